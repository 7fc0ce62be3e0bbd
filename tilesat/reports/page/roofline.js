// The rows of the chosen chip under its roofs.

const PLOT = { width: 600, height: 300, left: 54, right: 590, top: 10, bottom: 262 };
const MOST_TICKS = 12;

function logScale(values, from, to) {
  const least = Math.log10(values.reduce((a, b) => Math.min(a, b))) - 0.2;
  const most = Math.log10(values.reduce((a, b) => Math.max(a, b))) + 0.3;
  const [low, high] = [Math.min(least, Math.floor(most) - 1), most];
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  const powers = Array.from({ length: Math.floor(high) - Math.ceil(low) + 1 }, (_, step) => Math.ceil(low) + step);
  const ticks = powers.filter((power) => power % Math.ceil(powers.length / MOST_TICKS) === 0).map((power) => Number(`1e${power}`));
  return Object.assign(scale, { low: 10 ** low, high: 10 ** high, ticks });
}

// Types and fidelities have their own peaks. Those within 3% of each other are one roof.
function roofsOf(points) {
  const isNear = (a, b) => Math.abs(a / b - 1) < 0.03;
  const roofs = [];
  for (const { peak_tflops: peak, peak_tb_s: rate } of points.filter((row) => row.peak_tflops != null)) {
    if (!roofs.some((roof) => isNear(roof.peak, peak) && isNear(roof.rate, rate))) roofs.push({ peak, rate });
  }
  return roofs;
}

const measuredTflops = (row) => (row.tflops * row.time_us) / row.measured_us;

function rooflineAxes(x, y) {
  const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const label = (tick) => (tick < 1e-3 || tick > 1e5 ? tick.toExponential() : tick);
  return [
    x.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${x(tick)} ${PLOT.top}V${PLOT.bottom}` }),
      text(x(tick), PLOT.bottom + 14, "middle", label(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${PLOT.left} ${y(tick)}H${PLOT.right}` }),
      text(PLOT.left - 5, y(tick) + 4, "end", label(tick)),
    ]),
    text((PLOT.left + PLOT.right) / 2, PLOT.height - 5, "middle", "FLOP for each byte that must move"),
    svg("text", { transform: `translate(11 ${PLOT.bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, "TFLOP/s"),
  ];
}

function roofMarks(roofs, x, y) {
  if (!roofs.length) return null;
  const rates = [...new Set(roofs.map(({ rate }) => rate))].sort((a, b) => a - b);
  const roof = ({ peak, rate }) => {
    const start = Math.max(x.low, y.low / rate);
    return svg("path", { class: "roof", d: `M${x(start)} ${y(start * rate)}L${x(peak / rate)} ${y(peak)}H${PLOT.right}` });
  };
  const peaks = [...new Set(roofs.map(({ peak }) => peak))].sort((a, b) => a - b);
  const words = `roofs: ${peaks.join(", ")} TFLOP/s; ${rates.join(", ")} TB/s`;
  return [roofs.map(roof), svg("text", { x: PLOT.right - 4, y: PLOT.bottom - 8, "text-anchor": "end" }, words)];
}

function pointMarks(row, x, y, radius) {
  const [cx, color] = [x(row.flop_per_byte), limitColor(row.kernel, row.limited_by)];
  const opacity = row.group === state.group ? 0.9 : 0.3;
  const onclick = () => chooseRow(row);
  const point = (tflops, kind, look) =>
    svg(
      "circle",
      { cx, cy: y(tflops), r: radius, "fill-opacity": opacity, "stroke-opacity": opacity, ...look, onclick },
      svg("title", {}, `${nameOf(row)}, ${sizesOf(row)}: ${tflops.toPrecision(3)} TFLOP/s ${kind}`),
    );
  return [
    row.measured_us ? point(measuredTflops(row), "measured", { fill: "#fff", stroke: color, "stroke-width": 1.5 }) : null,
    point(row.tflops, "predicted", { fill: color }),
  ];
}

let markChosenPoint = () => {};

function drawRoofline() {
  const group = data.groups[state.group];
  const isOnChip = (row) => row.tflops != null && row.hw === group.hw && row.kernel === group.kernel;
  const [all, points] = [rows.filter(isOnChip), state.matching.filter(isOnChip)];
  replace(byId("roofline-of"), `predicted; ${chipOf(group)}`);
  if (!all.length) return replace(byId("roofline"), html("p", { class: "muted" }, "No row has an answer."));
  const [roofs, measured] = [roofsOf(all), all.filter((row) => row.measured_us)];
  const x = logScale([...all.map((row) => row.flop_per_byte), ...roofs.map(({ peak, rate }) => peak / rate)], PLOT.left, PLOT.right);
  const heights = [...all.map((row) => row.tflops), ...measured.map(measuredTflops), ...roofs.map(({ peak }) => peak)];
  const y = logScale(heights, PLOT.bottom, PLOT.top);
  const ring = svg("circle", { class: "chosen" });
  markChosenPoint = (row = state.row) =>
    fill(ring, row && isOnChip(row) ? { cx: x(row.flop_per_byte), cy: y(row.tflops), r: 8 } : { r: 0 }, []);
  markChosenPoint();
  const marks = points.map((row) => pointMarks(row, x, y, all.length > 300 ? 2.5 : 4.5));
  const hints = ["Padding is not counted as work."];
  if (all.some((row) => row.group !== state.group)) hints.push("Pale points are other token counts.");
  if (measured.length) hints.push("Hollow points are measured.");
  if (points.length < all.length) hints.push(`The filter leaves ${points.length} of ${all.length} rows.`);
  replace(
    byId("roofline"),
    svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Roofline" }, rooflineAxes(x, y), roofMarks(roofs, x, y), marks, ring),
    legend([...new Set(all.map((row) => row.limited_by))].map((limit) => [`limited by ${limit}`, limitColor(group.kernel, limit)])),
    html("p", { class: "muted" }, hints.join(" ")),
  );
}
