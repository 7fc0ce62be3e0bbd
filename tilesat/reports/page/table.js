// The table of rows: filtered, sorted, and shown a page at a time.

const PAGE_ROWS = 100;
const varies = (column) => distinct(column).length > 1;
const number = (key, title = key, format = String) => ({ key, title, format, isNumber: true });
const words = (key, title = key, format = String) => ({ key, title, format });
const present = (columns) => columns.filter((column) => column && (column.key === "number" || column.key in data.columns));

const GIVEN_COLUMNS = present([
  number("number", "#"),
  words("name"),
  varies("hw") && words("hw", "chip"),
  varies("kernel") && words("kernel"),
  varies("tokens") && number("tokens"),
  number("m_from", "m from"),
  number("m_to", "m to"),
  number("m"),
  number("k"),
  number("n"),
  distinct("batch").some((batch) => batch > 1) && number("batch"),
  varies("dtype") && words("dtype"),
  distinct("count").some((count) => count > 1) && number("count"),
  number("rank"),
  words("status", "status", badge),
  number("measured_us", "measured µs", microseconds),
  number("previous_us", "measured µs, earlier plan", microseconds),
]);
// A row without an answer has its reason in their place.
const ANSWER_COLUMNS = [
  number("time_us", "predicted µs", microseconds),
  ...present([
    number("error", "error", signedPercent),
    number("best_us", "best µs", microseconds),
    number("share", "share", percent),
    number("speedup", "speedup", factor),
    number("utilization", "of peak", percent),
    words("limited_by", "limited by"),
    number("cores_used", "cores"),
    words("variant_id", "variant"),
    words("plan"),
  ]),
];
const COLUMNS = [...GIVEN_COLUMNS, ...ANSWER_COLUMNS];
const SEARCHED = ["name", "hw", "kernel", "dtype", "m", "k", "n", "status", "reason", "limited_by", "plan"];
const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

const view = { sortBy: null, direction: 1, page: 0, choices: new Map(), rooflineTimer: null };
const collator = new Intl.Collator("en", { numeric: true });
const searchText = (row) => (row.text ??= SEARCHED.map((key) => row[key] ?? "").join("\n").toLowerCase());

// A word of the filter: a comparison such as m>=512, or else text to find.
function condition(word) {
  const [, key, sign, value] = word.match(/^(\w+)(<=|>=|<|>|=)(.+)$/) ?? [];
  if (!Object.hasOwn(data.columns, key)) return (row) => searchText(row).includes(word);
  if (sign === "=") return (row) => String(row[key]).toLowerCase() === value;
  return (row) => row[key] != null && COMPARISONS[sign](row[key], Number(value));
}

// Empty cells come last in either direction.
function compare(a, b) {
  const [left, right] = [a[view.sortBy], b[view.sortBy]];
  if (left == null || right == null) return (left == null) - (right == null);
  return view.direction * (typeof left === "number" ? left - right : collator.compare(left, right));
}

function arrangeRows() {
  const conditions = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean).map(condition);
  for (const [key, value] of view.choices) if (value) conditions.push((row) => String(row[key]) === value);
  state.matching = rows.filter((row) => conditions.every((holds) => holds(row)));
  if (view.sortBy) state.matching.sort(compare);
  turnTo(0);
}

function filterRows() {
  arrangeRows();
  // Thousands of points would hold up the next keystroke.
  clearTimeout(view.rooflineTimer);
  if (rows.length) view.rooflineTimer = setTimeout(drawRoofline, 250);
}

function sortBy(key, header) {
  Object.assign(view, { direction: view.sortBy === key ? -view.direction : 1, sortBy: key });
  byId("rows").querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
  arrangeRows();
}

function rowLine(row) {
  const cell = ({ key, format, isNumber }) =>
    html("td", { class: isNumber ? `number ${key}` : key, title: key === "name" ? row.name : null }, shown(format)(row[key]));
  const reason = () => html("td", { class: "reason", colspan: ANSWER_COLUMNS.length }, html("span", {}, row.reason));
  const cells = [GIVEN_COLUMNS.map(cell), row.time_us == null ? reason() : ANSWER_COLUMNS.map(cell)];
  return fill(choosable(row === state.row, () => chooseRow(row, true), cells), { "data-row": row.number }, []);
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
  if (top < 0 || top > box.clientHeight) box.scrollTop = line.offsetTop - box.clientHeight / 2;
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
  const onchange = (event) => {
    view.choices.set(key, event.target.value);
    filterRows();
  };
  const options = distinct(key).map((value) => html("option", { value }, value));
  return html("select", { id: `choose-${key}`, "aria-label": key, onchange }, html("option", { value: "" }, all), options);
}

function drawTable() {
  const header = ({ key, title, isNumber }) =>
    html("th", { class: isNumber ? "number" : null, "data-key": key, onclick: (event) => sortBy(key, event.currentTarget) }, html("button", {}, title));
  replace(byId("rows").tHead, html("tr", {}, COLUMNS.map(header)));
  const choices = { hw: "all chips", kernel: "all kernels", tokens: "all token counts", status: "any status" };
  replace(byId("choices"), Object.entries(choices).filter(([key]) => varies(key)).map(choice));
  byId("filter").addEventListener("input", filterRows);
  byId("previous").addEventListener("click", () => turnTo(view.page - 1));
  byId("next").addEventListener("click", () => turnTo(view.page + 1));
  arrangeRows();
}
