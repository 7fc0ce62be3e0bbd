// The chosen row: its figures, cost breakdown, buffers, evidence and pictures.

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

function keyFigures(row, cells) {
  const comparison = row.error == null ? "measured; its plan is unknown" : `measured; error ${signedPercent(row.error)}`;
  const figures = [
    [row.time_us, duration, "predicted"],
    [row.measured_us, duration, row.time_us == null ? "measured" : comparison, "measured"],
    [row.previous_us, duration, "measured, with an earlier plan", "measured"],
    [row.best_us, duration, "best plan, predicted"],
    [row.lower_bound_us, duration, "roofline"],
    [row.speedup, factor, "against the baseline"],
    [row.utilization, percent, "of the chip's peak"],
    [row.cores_used, String, row.cores_used === 1 ? "core" : "cores"],
    [row.status === "feasible" ? cells.get("gap") : null, String, "gap to the proven bound"],
  ];
  const figure = ([value, format, label, kind]) =>
    html("div", { class: kind }, html("b", {}, format(value)), html("span", { class: "muted" }, label));
  return html("div", { class: "figures" }, figures.filter(([value]) => value != null).map(figure));
}

function account(row, cells, plan) {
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
  const fields = plan.fields.map((field) => html("span", {}, `${field} `, html("b", {}, cells.get(field))));
  const part = (...children) => html("div", {}, children);
  return html(
    "div",
    { class: "columns" },
    part(
      html("h3", {}, "Cost breakdown (predicted)"),
      bars(busy),
      html("p", { class: "muted" }, `Limited by ${row.limited_by}. These overlap, so they do not add up.`),
    ),
    part(html("h3", {}, "Buffers"), bars(buffers), html("h3", {}, "Evidence"), html("div", {}, cells.get("evidence") ?? "None given.")),
    part(html("h3", {}, "Plan"), html("div", { class: "chips" }, fields), html("p"), definitions(plan.notes)),
  );
}

function plotCommand(plan) {
  const command = html("pre", {}, plan.command);
  if (!plan.leftOut) return html("details", {}, html("summary", {}, "Save these pictures"), command);
  return [html("p", { class: "note" }, `This row's ${plan.leftOut} are left out of this large report. To draw them:`), command];
}

async function drawDetail(row) {
  const detail = await fromShelf(row.detail);
  const cells = new Map(data.cellNames.map((name, place) => [name, detail.cells[place]]).filter(([, cell]) => cell != null));
  const plan = detail.plan == null ? null : await fromShelf(detail.plan);
  const figures = await Promise.all((plan?.pictures ?? []).map(figureOf));
  // Another row may have been chosen meanwhile.
  if (row !== state.row) return;
  replace(
    byId("detail"),
    html("h2", {}, nameOf(row), " ", badge(row.status), " ", html("small", {}, `${shapeOf(cells)} on ${chipOf(row)}`)),
    keyFigures(row, cells),
    plan ? [account(row, cells, plan), figures, plotCommand(plan)] : html("p", { class: "note" }, row.reason),
    html("details", {}, html("summary", {}, "Every column"), definitions([...cells])),
  );
  byId("detail").dataset.row = row.number;
  byId("detail").hidden = false;
}
