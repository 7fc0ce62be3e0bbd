// The report's data, and what the reader has chosen.

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const packed = JSON.parse(byId("data").textContent);
const openedChunks = new Map();

async function loadItem(number) {
  if (number == null) return null;
  const chunk = Math.floor(number / packed.chunkItems);
  if (!openedChunks.has(chunk)) openedChunks.set(chunk, unpack(packed.chunks[chunk]));
  return (await openedChunks.get(chunk))[number % packed.chunkItems];
}

const data = await unpack(packed.overview);
const GREY = "#a3adbd";

// Every column of the table, the user's own included.
const tableColumns = new Map(data.cells);
const cellOf = (row, name) => tableColumns.get(name)?.[row.number - 1] ?? null;

// The columns that the page itself works with become properties of a row.
const TEXTS = ["name", "hw", "kernel", "dtype", "status", "reason", "limited_by", "variant_id", "best_plan", "measured_plan", "changes", "speedup_verdict"];
const NUMBERS = [
  ...["m", "k", "n", "batch", "count", "tokens", "rank", "m_from", "m_to", "cores_used", "utilization", "speedup", "model_error", "error"],
  ...["time_us", "time_low_us", "time_high_us", "measured_us", "previous_us", "lower_bound_us", "best_us", "saving_us", "baseline_us"],
];
const converted = (names, convert) => names.map((name) => [name, tableColumns.get(name)?.map(convert) ?? []]);
const filledColumns = new Map(
  [
    ...converted(TEXTS, (cell) => (cell == null ? null : String(cell))),
    // A malformed row may have text here. Its detail shows that.
    ...converted(NUMBERS, (cell) => (typeof cell === "number" ? cell : null)),
    ...Object.entries(data.derived),
  ].filter(([, cells]) => cells.some((cell) => cell != null)),
);

const rows = Array.from({ length: data.rowCount }, (_, index) => {
  const row = { number: index + 1 };
  for (const [name, cells] of filledColumns) row[name] = cells[index];
  return row;
});

for (const row of rows) row.case = data.groups[row.group].case;

const state = { group: 0, row: null, matching: rows };

const distinct = (column) => [...new Set(filledColumns.get(column))].filter((cell) => cell != null);
const varies = (column) => distinct(column).length > 1;
const chipOf = (item) => [item.hw ?? "no chip", item.hw != null && item.kernel, item.case].filter(Boolean).join(" · ");
const nameOf = (row) => row.name ?? row.shape ?? `Row ${row.number}`;
const isWithinError = (item) => item.speedup_verdict === "within_error";
// The row's time was measured, but not for the plan that the row holds: the solver filled that in.
const isPlanUnknown = (row) => row.measured_plan != null && row.measured_us != null;

// Colours go to each kernel's limits in the order of the rows.
const limitsOf = new Map(distinct("kernel").map((kernel) => [kernel, new Set()]));
for (const row of rows) if (row.limited_by != null) limitsOf.get(row.kernel).add(row.limited_by);
const limitColor = (kernel, limit) => data.series[[...limitsOf.get(kernel)].indexOf(limit)] ?? GREY;
