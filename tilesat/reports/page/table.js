// The table of rows: filtered, sorted, and shown a page at a time.

const PAGE_ROWS = 100;
const number = (key, title = key, format = String) => ({ key, title, format, isNumber: true });
const words = (key, title = key, format = String) => ({ key, title, format });
const present = (columns) => columns.filter((column) => column && (column.key === "number" || filledColumns.has(column.key)));
// A narrow screen leaves these out, to show the time beside the name.
const wideOnly = (columns) => present(columns).map((column) => ({ ...column, isWideOnly: true }));
const [hasChips, hasKernels, hasTokens] = ["hw", "kernel", "tokens"].map(varies);

const sizesOf = (row) => ([row.m, row.k, row.n].every((size) => size != null) ? `${row.m}×${row.k}×${row.n}` : null);

// A row's name and, below it, whatever else is needed to tell the row from others.
function nameCell(row) {
  const shape = row.label != null && (row.shape ?? sizesOf(row));
  const run = [hasTokens && row.tokens != null && counted(row.tokens, "token"), hasChips && row.hw, hasKernels && row.kernel];
  const place = [row.case, row.rank != null && `rank ${row.rank}`, row.status === "default" && "default"];
  const rest = below([shape, ...run, ...place].filter(Boolean).join(" · "));
  return html("td", { class: "name", title: row.name }, html("div", {}, html("span", {}, breakable(row.label ?? nameOf(row))), rest));
}

// A result from the device takes precedence over the model's status.
const deviceBadge = (row) => (row.failure != null ? badge("failed", row.failure) : row.isWinner ? badge("winner") : null);
const retuneBadge = (row) => row.retune && badge("retune", `retune #${row.retune}`);
const standing = (status, row) => deviceBadge(row) || (row.time_us != null && retuneBadge(row)) || badge(status);
const intervalOf = (row, format) => row.time_low_us != null && row.time_high_us != null && `${format(row.time_low_us)} – ${format(row.time_high_us)}`;
const predictedTime = (us, row) => [microseconds(us), intervalOf(row, microseconds) && below(intervalOf(row, microseconds))];

const GIVEN_COLUMNS = [
  ...wideOnly([number("number", "#")]),
  words("name"),
  ...(data.groups.some((group) => group.case) ? [{ ...words("case"), isWideOnly: true }] : []),
  ...wideOnly([
    hasChips && words("hw", "chip"),
    hasKernels && words("kernel"),
    hasTokens && number("tokens"),
    number("m_from", "m from"),
    number("m_to", "m to"),
    number("m"),
    number("k"),
    number("n"),
    distinct("batch").some((batch) => batch > 1) && number("batch"),
    varies("dtype") && words("dtype"),
    distinct("count").some((count) => count > 1) && number("count"),
    number("rank"),
    words("status", "status", standing),
    number("previous_us", "measured µs, earlier plan", microseconds),
  ]),
  ...present([number("measured_us", "measured µs", microseconds)]),
];
// A row without an answer has its reason in their place.
const ANSWER_COLUMNS = [
  number("time_us", "predicted µs", predictedTime),
  ...present([
    number("error", "error", signedPercent),
    number("best_us", "best µs", microseconds),
    number("saving_us", "saving µs, all calls", microseconds),
    number("share", "share", percent),
    number("speedup", "speedup", markedSpeedup),
    number("utilization", "of peak", percent),
    words("limited_by", "limited by"),
    number("cores_used", "cores"),
    words("variant_id", "variant"),
    words("plan"),
  ]),
];
const COLUMNS = [...GIVEN_COLUMNS, ...ANSWER_COLUMNS];
const CHOICES = Object.entries({ hw: "all chips", kernel: "all kernels", tokens: "all token counts", status: "any status" }).filter(([key]) => varies(key));

const view = { sortBy: null, direction: 1, page: 0, rooflineTimer: null };
const collator = new Intl.Collator("en", { numeric: true });
const classOf = ({ key, isNumber, isWideOnly }) => [key, isNumber && "number", isWideOnly && "wide"].filter(Boolean).join(" ");

// Empty cells come last in either direction.
function compare(a, b) {
  const [left, right] = [a[view.sortBy], b[view.sortBy]];
  if (left == null || right == null) return (left == null) - (right == null);
  return view.direction * (typeof left === "number" ? left - right : collator.compare(left, right));
}

// The controls are the only record of the filter, so the table cannot disagree with them.
function arrangeRows() {
  const { conditions, complaints } = readFilter(byId("filter").value);
  for (const [key] of CHOICES) {
    const { value } = byId(`choose-${key}`);
    if (value) conditions.push((row) => String(row[key]) === value);
  }
  replace(byId("complaints"), complaints.join(" "));
  state.matching = rows.filter((row) => conditions.every((holds) => holds(row)));
  if (view.sortBy) state.matching.sort(compare);
  for (const header of byId("rows").tHead.rows[0].cells) {
    header.ariaSort = header.dataset.key !== view.sortBy ? null : view.direction > 0 ? "ascending" : "descending";
  }
  turnTo(0);
}

function filterRows() {
  arrangeRows();
  // Thousands of points would hold up the next keystroke.
  clearTimeout(view.rooflineTimer);
  if (rows.length) view.rooflineTimer = setTimeout(drawRoofline, 250);
  amendAddress();
}

function sortBy(key) {
  Object.assign(view, { direction: view.sortBy === key ? -view.direction : 1, sortBy: key });
  arrangeRows();
  amendAddress();
}

// A narrow screen has no status column.
function withBadge(cell, row) {
  const { className, textContent } = standing(row.status, row);
  return fill(cell, {}, [html("small", { class: `narrow ${className}` }, textContent)]);
}

function rowLine(row) {
  const cell = (column) =>
    column.key === "name" ? withBadge(nameCell(row), row) : html("td", { class: classOf(column) }, shown(column.format)(row[column.key], row));
  const best = row.best_us != null && below(`Its best plan is predicted to take ${duration(row.best_us)}.`);
  const reason = () => html("td", { class: `reason ${row.status}`, colspan: ANSWER_COLUMNS.length }, html("span", {}, row.reason, best));
  const cells = [GIVEN_COLUMNS.map(cell), row.time_us == null ? reason() : ANSWER_COLUMNS.map(cell)];
  return fill(choosable(row === state.row, () => chooseRow(row), cells), { "data-row": row.number }, []);
}

function turnTo(page) {
  view.page = page;
  const [first, count] = [page * PAGE_ROWS, state.matching.length];
  const onPage = state.matching.slice(first, first + PAGE_ROWS);
  replace(byId("rows").tBodies[0], onPage.map(rowLine));
  byId("rows").parentNode.scrollTop = 0;
  replace(byId("shown"), count ? `${first + 1}–${first + onPage.length} of ${count}` : "No row matches");
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_ROWS >= count;
}

// Unlike scrollIntoView, this leaves the window where it is.
function scrollWithin(box, line) {
  const top = line.offsetTop - box.scrollTop;
  if (top < 0 || top + line.offsetHeight > box.clientHeight) box.scrollTop = line.offsetTop - box.clientHeight / 2;
}

function markChosenLine() {
  const place = state.matching.indexOf(state.row);
  if (place >= 0 && Math.floor(place / PAGE_ROWS) !== view.page) turnTo(Math.floor(place / PAGE_ROWS));
  for (const line of byId("rows").tBodies[0].rows) {
    const isChosen = Number(line.dataset.row) === state.row.number;
    line.setAttribute("aria-current", isChosen);
    if (isChosen) scrollWithin(byId("rows").parentNode, line);
  }
}

function choice([key, all]) {
  const options = distinct(key).map((value) => html("option", { value }, value));
  return html("select", { id: `choose-${key}`, "aria-label": key, autocomplete: "off", onchange: filterRows }, html("option", { value: "" }, all), options);
}

function drawTable() {
  const header = (column) =>
    html("th", { class: classOf(column), "data-key": column.key, onclick: () => sortBy(column.key) }, html("button", {}, column.title));
  replace(byId("rows").tHead, html("tr", {}, COLUMNS.map(header)));
  replace(byId("choices"), CHOICES.map(choice));
  const intervalKey = filledColumns.has("time_low_us") && "Below a predicted time is its 80% prediction interval. ";
  replace(byId("rows-key"), intervalKey, withinErrorKey(rows));
  byId("filter").addEventListener("input", filterRows);
  byId("previous").addEventListener("click", () => turnTo(view.page - 1));
  byId("next").addEventListener("click", () => turnTo(view.page + 1));
}
