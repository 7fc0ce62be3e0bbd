// Totals for each chip and token count, and where their time goes.

const shown = (format) => (value) => (value == null ? "" : format(value));

const TOTAL_COLUMNS = [
  ["tokens", "tokens", shown(String)],
  ["total_us", "predicted", shown((us) => html("b", {}, duration(us)))],
  ["measured_us", "measured", shown(duration)],
  ["baseline_us", "baseline", shown(duration)],
  ["speedup", "speedup", shown(factor)],
  ["lower_bound_us", "roofline", shown(duration)],
  ["rows", "rows", String],
  ["rows_without_answer", "without answer", (count) => (count ? html("span", { class: "badge" }, count) : "")],
].filter(([key]) => data.groups.some((group) => group[key]));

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
    choosable(false, () => chooseGroup(index), [
      html("td", { class: "name", title: chipOf(group) }, chipOf(group)),
      TOTAL_COLUMNS.map(([key, , format]) => html("td", { class: "number" }, format(group[key]))),
      html("td", { class: "split" }, stack(group.byName, group.total_us, nameColor)),
    ]);
  const titles = TOTAL_COLUMNS.map(([, title]) => html("th", { class: "number" }, title));
  replace(
    byId("totals"),
    html("thead", {}, html("tr", {}, html("th", {}, "chip · kernel"), titles, html("th", {}, "by matmul"))),
    html("tbody", {}, data.groups.map(line)),
  );
}

function drawShares() {
  const group = data.groups[state.group];
  byId("totals").querySelector("[aria-current=true]")?.setAttribute("aria-current", false);
  byId("totals").tBodies[0].rows[state.group].setAttribute("aria-current", true);
  const tokens = group.tokens == null ? "" : `, ${group.tokens} token${group.tokens === 1 ? "" : "s"}`;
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
