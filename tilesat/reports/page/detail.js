// The chosen row: its figures, code, cost breakdown, buffers, evidence and pictures.

const kibibytes = (bytes) => (bytes / 1024).toLocaleString("en-US", { maximumFractionDigits: 1 });
const definitions = (pairs) => html("dl", {}, pairs.map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]));

function shapeOf(cells) {
  const sizes = ["m", "k", "n", "batch"].filter((key) => cells.has(key) && !(key === "batch" && cells.get(key) === "1"));
  const types = ["dtype", "b_dtype", "out_dtype"].map((key) => cells.get(key)).filter(Boolean);
  const isMixed = types.length === 3 && new Set(types).size > 1;
  return [
    sizes.map((key) => `${key}=${cells.get(key)}`).join(" "),
    isMixed ? `${types[0]} × ${types[1]} → ${types[2]}` : types[0],
    ...["trans_a", "trans_b", "bias"].filter((key) => cells.get(key) === "1"),
  ].filter(Boolean).join(", ");
}

function keyFigures(row) {
  const comparison = row.error == null ? "measured; its plan is unknown" : `measured; error ${signedPercent(row.error)}`;
  const interval = intervalOf(row, duration);
  const doubt = isWithinError(row) && below(WITHIN_ERROR, row.model_error != null && ` of ${percent(row.model_error)}`);
  const figures = [
    [row.time_us, duration, ["predicted", interval && below("80% prediction interval: ", html("span", { class: "whole" }, interval))]],
    [row.measured_us, duration, row.time_us == null ? "measured" : comparison, "measured"],
    [row.previous_us, duration, "measured, with an earlier plan", "measured"],
    [row.status === "default" ? null : row.default_us, duration, "measured, with the default", "measured"],
    [row.best_us, duration, "best plan, predicted"],
    [row.lower_bound_us, duration, "roofline"],
    [row.speedup, (ratio) => markedSpeedup(ratio, row), ["predicted, against the baseline", doubt]],
    [row.utilization, percent, "of the chip's peak"],
    [row.cores_used, String, row.cores_used === 1 ? "core" : "cores"],
    [row.status === "feasible" ? cellOf(row, "gap") : null, percent, "gap to the proven bound"],
  ];
  const figure = ([value, format, label, kind]) =>
    html("div", { class: kind }, html("b", {}, format(value)), html("span", { class: "muted" }, label));
  return html("div", { class: "figures" }, figures.filter(([value]) => value != null).map(figure));
}

// The picture of the overlaps is too wide to read on a phone.
function overlapBars(row) {
  const credits = [["second L0C buffer", cellOf(row, "db_credit_us")], ["UnitFlag", cellOf(row, "unit_flag_credit_us")]];
  if (credits.some(([, us]) => typeof us !== "number")) return null;
  const withNeitherUs = credits.reduce((sum, [, us]) => sum + us, row.time_us);
  const line = ([label, us]) => ({ label, share: us / withNeitherUs, color: data.series[2], amount: duration(us) });
  return html("div", { class: "narrow overlaps" }, html("h3", {}, "What the overlaps save"), bars(credits.map(line)));
}

function breakdown(row, cells, plan) {
  const busy = plan.busy.map(([label, us]) => ({
    label,
    share: us / row.time_us,
    color: label === row.limited_by ? data.series[1] : data.series[0],
    amount: duration(us),
  }));
  const buffers = plan.buffers.map(([label, used, available]) => ({
    label,
    share: used / available,
    color: data.series[2],
    amount: `${kibibytes(used)} of ${kibibytes(available)} KiB`,
  }));
  const chip = (name) => html("span", {}, `${name} `, html("b", {}, cells.get(name)));
  const chips = (names) => html("div", { class: "chips" }, names.filter((name) => cells.get(name)).map(chip));
  const basis = cells.has("interval_basis") && html("p", { class: "muted" }, `Prediction interval: ${cells.get("interval_basis")}`);
  const part = (...children) => html("div", {}, children);
  return html(
    "div",
    { class: "columns" },
    part(
      html("h3", {}, "Cost breakdown (predicted)"),
      bars(busy),
      html("p", { class: "muted" }, `Limited by ${row.limited_by}. These overlap, so they do not add up.`),
      overlapBars(row),
      html("h3", {}, "Evidence"),
      html("div", {}, cells.get("evidence") ?? "None given."),
      basis,
    ),
    part(html("h3", {}, "Buffers"), bars(buffers), html("h3", {}, "Options"), chips(plan.options)),
    part(
      html("h3", {}, isPlanUnknown(row) ? "Plan (the solver's, not the one timed)" : "Plan"),
      chips(plan.fields),
      html("p"),
      definitions([...plan.notes, ...(cells.has("baseline_plan") ? [["baseline", cells.get("baseline_plan")]] : [])]),
    ),
  );
}

function plotCommand(plan) {
  const command = html("pre", {}, plan.command);
  if (!plan.leftOut) return html("details", {}, html("summary", {}, "Save these pictures"), command);
  return [html("p", { class: "note" }, `This row's ${plan.leftOut} are left out of this large report. To draw them:`), command];
}

async function drawDetail(row) {
  const filled = [...tableColumns.keys()].filter((name) => cellOf(row, name) != null);
  const cells = new Map(filled.map((name) => [name, String(cellOf(row, name))]));
  const [plan, code] = await Promise.all([loadItem(row.breakdownAt), codeOf(row)]);
  const figures = await Promise.all((plan?.pictures ?? []).map(figureOf));
  // Another row may have been chosen meanwhile.
  if (row !== state.row) return;
  const badges = [badge(row.status), " ", retuneBadge(row), deviceBadge(row)];
  replace(
    byId("detail"),
    html("h2", {}, nameOf(row), row.rank != null && `, rank ${row.rank}`, " ", badges, " ", html("small", {}, `${shapeOf(cells)} on ${chipOf(row)}`)),
    keyFigures(row),
    !plan && html("p", { class: "note" }, row.reason),
    row.failure != null && html("p", { class: "note failure" }, `On the device: ${row.failure}. `, cells.get("timing_note")),
    cells.has("memory_warning") && html("p", { class: "note failure" }, `Does not fit: ${cells.get("memory_warning")}.`),
    row.retune && retuneAdvice(row),
    plan && breakdown(row, cells, plan),
    code,
    plan && [figures, plotCommand(plan)],
    html("details", {}, html("summary", {}, "Every column"), definitions([...cells])),
  );
  byId("detail").dataset.row = row.number;
  byId("detail").hidden = false;
}
