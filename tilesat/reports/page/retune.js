// What to retune first, for a table from `evaluate --best`. The order is that of the terminal's list.

const FIRST_TO_RETUNE = 10;
const MOST_CHANGES_LISTED = 4;
const toRetune = rows.filter((row) => row.retune).sort((a, b) => a.retune - b.retune);

// The fields of the best plan that the row's own plan lacks, or all of them if that plan is unknown.
function changesOf(row) {
  if (row.changes && !isPlanUnknown(row)) {
    const listed = [...row.changes.matchAll(/(\w+) (\S+?)->(\S+?)(?:, |$)/g)];
    return listed.map(([, name, own, best]) => ({ name, best, own: own === "none" ? null : own }));
  }
  const fields = row.best_plan.split(" ").map((word) => word.split("="));
  const change = ([name, best]) => ({ name, best, own: isPlanUnknown(row) ? null : cellOf(row, name) });
  return fields.map(change).filter(({ best, own }) => String(own) !== best);
}

function changeChips(row, most = Infinity) {
  const changes = changesOf(row);
  // The fields that the user has set come first, and none of them is hidden.
  if (row.changes) most = Math.max(most, changes.filter(({ own }) => own != null).length);
  const chip = ({ name, best, own }) => html("span", {}, `${name} `, own != null && `${own} → `, html("b", {}, best));
  return html("div", { class: "chips" }, changes.slice(0, most).map(chip), changes.length > most && html("span", {}, `${changes.length - most} more`));
}

function retuneAdvice(row) {
  const saving = () => `The best plan is predicted to save ${duration(row.saving_us)} over ${counted(row.count, "call")}`;
  const against = isPlanUnknown(row) ? ", against the measured time of a plan that is unknown" : "";
  const doubt = row.isSavingUnsure ? ` (${WITHIN_ERROR})` : "";
  const advice = row.time_us == null ? "The best legal plan" : saving() + doubt + against;
  return html("div", { class: "note advice" }, `${advice}:`, changeChips(row));
}

const leadCell = (kind, ...children) => html("td", { class: kind }, children);
const savingBar = (share) => html("div", { class: "track wide" }, html("div", { style: `width:${100 * share}%;background:${data.series[1]}` }));
const leadLine = (row, cells) => fill(choosable(false, () => chooseRow(row), cells), { "data-row": row.number }, []);

// The first of a list's rows, with a button for more.
function leadTable(titles, listed, line, most = FIRST_TO_RETUNE) {
  const header = html("tr", {}, titles.map(([title, kind]) => html("th", { class: kind }, title)));
  const onclick = () => table.replaceWith(leadTable(titles, listed, line, most + PAGE_ROWS));
  const table = html(
    "div",
    {},
    html("div", { class: "scroll whole" }, html("table", {}, html("thead", {}, header), html("tbody", {}, listed.slice(0, most).map(line)))),
    listed.length > most && html("div", { class: "controls more" }, html("button", { onclick }, `Show more (${listed.length - most} left)`)),
  );
  return table;
}

function retuneLine(row, largestSavingUs) {
  const [nowUs, kind] = isPlanUnknown(row) ? [row.measured_us, "measured"] : [row.time_us, "predicted"];
  const now = row.time_us == null ? badge(row.status) : [html("span", { class: kind }, duration(nowUs)), below(kind)];
  const saving = () => html("b", { class: row.isSavingUnsure ? "unsure" : null }, row.isSavingUnsure && "~", duration(row.saving_us));
  return leadLine(row, [
    leadCell("number wide", row.retune),
    nameCell(row),
    leadCell("number saving", row.time_us != null && [saving(), savingBar(row.saving_us / largestSavingUs)]),
    leadCell("number", now),
    leadCell("number wide", duration(row.best_us), below("predicted")),
    leadCell("number wide", row.count),
    leadCell("changes wide", changeChips(row, MOST_CHANGES_LISTED)),
  ]);
}

function retuneSummary() {
  const legal = toRetune.filter((row) => row.time_us != null);
  const illegalCount = toRetune.length - legal.length;
  // Savings on different chips or token counts belong to different runs.
  const isOneTotal = new Set(legal.map((row) => row.group)).size === 1;
  const total = isOneTotal && [", and are predicted to save ", html("b", {}, duration(legal.reduce((sum, row) => sum + row.saving_us, 0))), " in all"];
  return [
    illegalCount > 0 && `Illegal plans (${illegalCount}) come first, since they do not run at all. `,
    legal.length > 0 && [`Better plans exist for ${counted(legal.length, "row")}`, total, ". "],
    "Choose a row for its best plan's code.",
  ];
}

function drawRetune() {
  if (!filledColumns.has("best_us")) return;
  const [section, heading] = [byId("retune"), html("h2", {}, "Retune first")];
  section.hidden = false;
  if (!toRetune.length) return replace(section, heading, `Nothing to retune: no row is ${100 * data.leastGain}% slower than its best plan.`);
  const largestSavingUs = toRetune.reduce((largest, row) => Math.max(largest, row.saving_us ?? 0), 0);
  const titles = [["order", "number wide"], ["name"], ["predicted saving", "number"], ["now", "number"], ["best plan", "number wide"], ["count", "number wide"], ["what to set", "wide"]];
  const caution = " Where a row states no block sizes, “now” is its measured time, so the saving also holds the model's error.";
  const doubt = toRetune.some((row) => row.isSavingUnsure) && ` ~ marks one ${WITHIN_ERROR}: time both plans.`;
  replace(
    section,
    heading,
    html("p", {}, retuneSummary()),
    leadTable(titles, toRetune, (row) => retuneLine(row, largestSavingUs)),
    html("p", { class: "muted key" }, "A saving is count × (now − best plan).", doubt, toRetune.some(isPlanUnknown) && caution),
  );
}
