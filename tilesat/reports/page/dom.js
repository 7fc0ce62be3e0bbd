// Elements and figures. Text only ever enters the page as text nodes and attribute values.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

// The parser knows SVG's namespace.
const SVG = Object.assign(document.createElement("div"), { innerHTML: "<svg></svg>" }).firstChild.namespaceURI;
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

function replace(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

const formats = new Map();
function fixed(value, digits) {
  if (!formats.has(digits)) {
    formats.set(digits, new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }));
  }
  return formats.get(digits).format(value);
}

const microseconds = (us) => fixed(us, us > 0 ? Math.max(2, 2 - Math.floor(Math.log10(us))) : 2);
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const signedPercent = (share) => `${share < 0 ? "" : "+"}${(100 * share).toFixed(1)}%`;
const factor = (ratio) => `${ratio.toFixed(2)}×`;
const shown = (format) => (value, item) => (value == null ? "" : format(value, item));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
// A name breaks between its words, before it breaks inside one.
const breakable = (name) => name.split(/(?<=[._/…])|(?<=[a-z])(?=[A-Z])/).map((word) => [word, html("wbr")]);
const below = (...children) => html("small", { class: "below" }, children);

const WITHIN_ERROR = "within the model's error";
const markedSpeedup = (ratio, item) =>
  isWithinError(item) ? html("span", { class: "unsure", title: WITHIN_ERROR }, `~${factor(ratio)}`) : factor(ratio);
const withinErrorKey = (items) => items.some(isWithinError) && `~ marks a speedup ${WITHIN_ERROR}: time both plans before you rely on it. `;

function duration(us) {
  if (us >= 1e6) return `${fixed(us / 1e6, 2)} s`;
  return us >= 1e3 ? `${fixed(us / 1e3, 2)} ms` : `${microseconds(us)} µs`;
}

// Each line is {label, share, color, amount}.
function bars(lines) {
  const bar = ({ label, share, color, amount }) => [
    html("span", { class: "label", title: label }, breakable(label)),
    html("div", { class: "track" }, html("div", { style: `width:${100 * Math.min(1, share)}%;background:${color}` })),
    html("span", { class: "number" }, amount),
    html("span", { class: "number muted" }, percent(share)),
  ];
  return html("div", { class: "bars" }, lines.map(bar));
}

function legend(entries) {
  const key = ([label, color]) => html("span", {}, html("i", { style: `background:${color}` }), label);
  return html("div", { class: "legend" }, entries.map(key));
}

const badge = (kind, text = kind) => html("span", { class: `badge ${kind}` }, text);

// A table row that the pointer or the keyboard can choose.
function choosable(isChosen, choose, cells) {
  const onkeydown = (event) => {
    const line = event.currentTarget;
    const lines = line.parentNode.children;
    const next = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling, Home: lines[0], End: lines[lines.length - 1] };
    if (event.key === "Enter" || event.key === " ") choose();
    else if (event.key in next) next[event.key]?.focus();
    else return;
    event.preventDefault();
  };
  return html("tr", { tabindex: 0, "aria-current": isChosen, onclick: choose, onkeydown }, cells);
}
