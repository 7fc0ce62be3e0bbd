// The same matmuls side by side: against a varied value as lines, and across tables or chips as bars.

const SWEEP = { width: 600, height: 260, left: 64, right: 585, top: 10, bottom: 220 };
const sideColor = (place) => data.series[place % data.series.length];

function sweepChart({ varied, values }, lines) {
  const most = Math.max(...lines.flatMap((line) => line.timesUs.filter((us) => us != null)));
  const x = (place) => SWEEP.left + ((place + 0.5) / values.length) * (SWEEP.right - SWEEP.left);
  const y = (us) => SWEEP.bottom - (us / most) * (SWEEP.bottom - SWEEP.top);
  const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const everyOther = Math.ceil(values.length / MOST_TICKS);
  const marks = (line, place) => {
    const points = line.timesUs.map((us, at) => us != null && { at, us }).filter(Boolean);
    const path = points.map(({ at, us }, step) => `${step ? "L" : "M"}${x(at)} ${y(us)}`).join("");
    const dot = ({ at, us }) =>
      svg("circle", { cx: x(at), cy: y(us), r: 3.5, fill: sideColor(place) }, svg("title", {}, `${line.label}, ${varied}=${values[at]}: ${duration(us)}`));
    return [svg("path", { d: path, fill: "none", stroke: sideColor(place), "stroke-width": 2 }), points.map(dot)];
  };
  return [
    svg(
      "svg",
      { viewBox: `0 0 ${SWEEP.width} ${SWEEP.height}`, role: "img", "aria-label": `Predicted time against ${varied}` },
      [0, 0.5, 1].map((share) => [
        svg("path", { class: "grid", d: `M${SWEEP.left} ${y(share * most)}H${SWEEP.right}` }),
        text(SWEEP.left - 5, y(share * most) + 4, "end", share ? duration(share * most) : "0"),
      ]),
      values.map((value, place) => place % everyOther === 0 && text(x(place), SWEEP.bottom + 16, "middle", value)),
      text((SWEEP.left + SWEEP.right) / 2, SWEEP.height - 6, "middle", varied),
      lines.map(marks),
    ),
    legend(lines.map((line, place) => [line.label, sideColor(place)])),
  ];
}

function sideBars({ sides }, lines) {
  const group = ({ label, timesUs }) => {
    const most = Math.max(...timesUs);
    const bar = (us, place) => [
      html("div", { class: "track" }, us != null && html("div", { style: `width:${(100 * us) / most}%;background:${sideColor(place)}` })),
      html("span", { class: "number" }, us == null ? "missing" : duration(us)),
    ];
    return [html("b", { class: "label" }, breakable(label)), html("div", { class: "sides" }, timesUs.map(bar))];
  };
  return [legend(sides.map((side, place) => [side, sideColor(place)])), html("div", { class: "paired" }, lines.map(group))];
}

function drawComparison(place = 0) {
  const { comparison } = data;
  if (!comparison) return;
  const { lines, more } = comparison.runs[place];
  const option = (run, at) => html("option", { value: at, selected: at === place ? "" : null }, run.label);
  const onchange = (event) => (drawComparison(Number(event.target.value)), byId("compared-run").focus());
  replace(
    byId("comparison"),
    html("h2", {}, "Comparison ", html("small", {}, "count × predicted time")),
    html("p", {}, comparison.verdict),
    comparison.runs.length > 1 && html("div", { class: "controls" }, html("select", { id: "compared-run", "aria-label": "Token count", onchange }, comparison.runs.map(option))),
    lines.length > 0 && (comparison.varied ? sweepChart : sideBars)(comparison, lines),
    more > 0 && html("p", { class: "muted key" }, `The total also holds ${counted(more, "lighter matmul")}. “tilesat compare” lists them all.`),
  );
  byId("comparison").hidden = false;
}
