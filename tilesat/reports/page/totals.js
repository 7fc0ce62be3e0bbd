// Totals for each chip and token count, and where their time goes.

// A line whose chip, kernel or token count could not be read holds rows that may belong to another line.
const mayBelongTo = (stray, group) =>
  stray.isStray && (stray.hw == null || stray.hw === group.hw) && (typeof stray.tokens !== "number" || stray.tokens === group.tokens);

function incompleteness(group) {
  if (group.rows_without_answer) return below(badge("incomplete"), ` lacks ${group.rows_without_answer} of ${counted(group.rows, "row")}`);
  return data.groups.some((stray) => mayBelongTo(stray, group)) && below(badge("incomplete", "may be incomplete"));
}

const misfit = (group) => group.memory_warning && below(badge("misfit", "does not fit"), ` ${group.memory_warning}`);

const TOTAL_COLUMNS = [
  ["tokens", "tokens", shown(String)],
  ["total_us", "predicted", (us, group) => [html("b", {}, us == null ? "none" : duration(us)), incompleteness(group)]],
  ["best_us", "best plans, predicted", shown(duration)],
  ["measured_us", filledColumns.has("isWinner") ? "winners, measured" : "measured", shown(duration)],
  ["baseline_us", "baseline, predicted", shown(duration)],
  ["speedup", "predicted speedup", shown(markedSpeedup)],
  ["lower_bound_us", "roofline", shown(duration)],
  ["rows", "rows", String],
].filter(([key]) => key === "total_us" || data.groups.some((group) => group[key]));

// A name has one colour in every group. The heaviest names get them.
const nameColors = (() => {
  const weights = new Map();
  for (const group of data.groups) {
    for (const [name, us] of group.byName.slice(0, data.series.length)) {
      weights.set(name, (weights.get(name) ?? 0) + us / group.total_us);
    }
  }
  const names = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a));
  return new Map(names.map((name, place) => [name, data.series[place]]));
})();
const nameColor = (name) => nameColors.get(name) ?? GREY;

function stack(parts, totalUs, colorOf) {
  const part = ([label, us]) =>
    html("div", { style: `flex:${us / totalUs};background:${colorOf(label)}`, title: `${label}: ${duration(us)}` });
  return html("div", { class: "stack" }, parts.map(part));
}

function drawTotals() {
  const line = (group, index) =>
    choosable(false, () => chooseTotal(index), [
      html("td", { class: "name" }, html("div", {}, chipOf(group), misfit(group))),
      TOTAL_COLUMNS.map(([key, , format]) => html("td", { class: `number ${key}` }, format(group[key], group))),
      html("td", { class: "split" }, stack(group.byName, group.total_us, nameColor)),
    ]);
  const titles = TOTAL_COLUMNS.map(([, title]) => html("th", { class: "number" }, title));
  replace(
    byId("totals"),
    html("thead", {}, html("tr", {}, html("th", {}, "chip · kernel"), titles, html("th", {}, "by matmul"))),
    html("tbody", {}, data.groups.map(line)),
  );
  replace(byId("totals-key"), withinErrorKey(data.groups));
}

function drawShares() {
  const group = data.groups[state.group];
  byId("totals").querySelector("[aria-current=true]")?.setAttribute("aria-current", false);
  byId("totals").tBodies[0].rows[state.group].setAttribute("aria-current", true);
  const tokens = group.tokens == null ? "" : `, ${counted(group.tokens, "token")}`;
  replace(byId("shares-of"), `predicted; ${chipOf(group)}${tokens}`);
  if (!group.byName.length) return replace(byId("shares"), html("p", { class: "muted" }, "No row has an answer."));
  const line = ([label, us]) => ({ label, share: us / group.total_us, color: nameColor(label), amount: duration(us) });
  const colorOf = (limit) => limitColor(group.kernel, limit);
  replace(
    byId("shares"),
    bars(group.byName.map(line)),
    html("h3", {}, "By what limits each matmul"),
    stack(group.byLimit, group.total_us, colorOf),
    legend(group.byLimit.map(([limit, us]) => [`${limit} ${percent(us / group.total_us)}`, colorOf(limit)])),
  );
}
