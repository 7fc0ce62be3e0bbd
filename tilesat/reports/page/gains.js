// The top section for a table without best plans: the winners of a timed table, or else the gains over the baseline.

const MEASURED_GAINS = {
  title: "Measured winners",
  kind: "measured",
  rival: "default",
  holds: (row) => row.isWinner,
  timesUs: (row) => [row.default_us, row.measured_us],
  key: "These are the rows that “tilesat export --fastest” writes.",
};
const PREDICTED_GAINS = {
  title: "Retune first",
  kind: "predicted",
  rival: "baseline",
  // A runner-up has no share.
  holds: (row) => row.speedup_verdict === "faster" && row.baseline_us != null && row.share != null,
  timesUs: (row) => [row.baseline_us, row.time_us],
  key: "Gains within the model's error are left out. Time a plan before you ship it.",
};
const gains = filledColumns.has("isWinner") ? MEASURED_GAINS : PREDICTED_GAINS;

function gainUs(row) {
  const [rivalUs, ownUs] = gains.timesUs(row);
  return rivalUs == null ? 0 : (row.winnerCount ?? row.count) * (rivalUs - ownUs);
}

const hasOtherLead = gains === PREDICTED_GAINS && (filledColumns.has("best_us") || filledColumns.has("m_from") || data.groups.some((group) => group.case));
const gainers = hasOtherLead ? [] : rows.filter(gains.holds).sort((a, b) => gainUs(b) - gainUs(a));

function gainLine(row) {
  const [rivalUs, ownUs] = gains.timesUs(row);
  const time = (us) => (us == null ? "no time" : [html("span", { class: gains.kind }, duration(us)), below(gains.kind)]);
  const saving = () => [html("b", {}, duration(gainUs(row))), savingBar(gainUs(row) / gainUs(gainers[0]))];
  return leadLine(row, [
    nameCell(row),
    leadCell("number saving", gainUs(row) > 0 ? saving() : row.status === "default" && "keep the default", row.lacksCode && below("cannot be exported")),
    leadCell("number wide", time(rivalUs)),
    leadCell("number", time(ownUs)),
    leadCell("number wide", row.winnerCount ?? row.count),
    leadCell("changes wide muted", row.plan),
  ]);
}

function drawGains() {
  if (!gainers.length) return;
  const ahead = gainers.filter((row) => gainUs(row) > 0);
  const lead = gains === MEASURED_GAINS ? "A plan beat the default" : "A plan is predicted to beat the baseline";
  const hasRival = gainers.some((row) => gains.timesUs(row)[0] != null);
  // Savings on different chips or token counts belong to different runs.
  const isOneTotal = new Set(ahead.map((row) => row.group)).size === 1;
  const total = isOneTotal && [", by ", html("b", {}, duration(ahead.reduce((sum, row) => sum + gainUs(row), 0))), " in all"];
  const titles = [["name"], [`${gains.kind} saving`, "number"], [gains.rival, "number wide"], ["fastest", "number"], ["count", "number wide"], ["plan", "wide"]];
  replace(
    byId("gains"),
    html("h2", {}, gains.title),
    html("p", {}, hasRival ? `${lead} for ${counted(ahead.length, "matmul")}` : `These plans measured fastest; no default was timed`, total, ". Choose a row for its code."),
    leadTable(titles, gainers, gainLine),
    html("p", { class: "muted key" }, `A saving is count × (${gains.rival} − fastest). ${gains.key}`),
  );
  byId("gains").hidden = false;
}
