// The report's data, and what the reader has chosen.

const data = JSON.parse(byId("data").textContent);
const GREY = "#a3adbd";

const rows = Array.from({ length: data.rowCount }, (_, index) => {
  const row = { number: index + 1 };
  for (const name in data.columns) row[name] = data.columns[name][index];
  return row;
});

const state = { group: 0, row: null, matching: rows };

const distinct = (column) => [...new Set(data.columns[column] ?? [])].filter((cell) => cell != null);
const chipOf = (item) => (item.hw == null ? "no chip" : item.kernel == null ? item.hw : `${item.hw} · ${item.kernel}`);
const nameOf = (row) => row.name ?? `Row ${row.number}`;

// Colours go to each kernel's limits in the order of the rows.
const limitsOf = new Map(distinct("kernel").map((kernel) => [kernel, new Set()]));
for (const row of rows) if (row.limited_by != null) limitsOf.get(row.kernel).add(row.limited_by);
const limitColor = (kernel, limit) => data.series[[...limitsOf.get(kernel)].indexOf(limit)] ?? GREY;

const openedChunks = new Map();

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

async function fromShelf(number) {
  const chunk = Math.floor(number / data.shelf.chunkItems);
  if (!openedChunks.has(chunk)) openedChunks.set(chunk, unpack(data.shelf.chunks[chunk]));
  return (await openedChunks.get(chunk))[number % data.shelf.chunkItems];
}
