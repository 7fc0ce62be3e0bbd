// Paints the marks of tilesat.reports.drawing.marks. What a picture shows is decided there.

const PAINTERS = {
  Box: ({ x, y, width, height, fill, stroke, radius, tip }) =>
    svg("rect", { x, y, width, height, rx: radius, fill: fill || "none", stroke: stroke || null }, tip ? svg("title", {}, tip) : null),
  Text: ({ x, y, text, color, anchor, size, bold }) =>
    svg("text", { x, y, dy: "0.35em", fill: color, "text-anchor": anchor, "font-size": size, "font-weight": bold ? 700 : null }, text),
  Lines: ({ ends, color, width, dashed }) =>
    svg("path", {
      d: ends.map((value, place) => ["M", " ", "L", " "][place % 4] + value).join(""),
      stroke: color,
      "stroke-width": width,
      "stroke-dasharray": dashed ? "4 3" : null,
      "stroke-linecap": dashed ? null : "round",
    }),
};

// A mark arrives as the list of its fields, and each kind has a different number of them.
const kindByLength = new Map(Object.entries(data.markFields).map(([kind, fields]) => [fields.length, kind]));

function paint(values) {
  const kind = kindByLength.get(values.length);
  return PAINTERS[kind](Object.fromEntries(data.markFields[kind].map((field, place) => [field, values[place]])));
}

async function figureOf({ title, caption, height, layers }) {
  const marks = (await Promise.all(layers.map(loadItem))).flat().map(paint);
  const drawing = svg("svg", { viewBox: `0 0 ${data.pictureWidth} ${height}`, role: "img", "aria-label": title }, marks);
  return html("figure", {}, html("h3", {}, title), height > 0 && html("div", { onclick: ({ currentTarget }) => currentTarget.classList.toggle("enlarged") }, drawing), html("figcaption", {}, caption, height > 0 && html("span", { class: "narrow" }, "Tap the picture to enlarge it.")));
}
