// Ties the parts together. The address keeps the chosen row, as #row=12.

function chooseGroup(index) {
  state.group = index;
  drawShares();
  drawRoofline();
}

async function chooseRow(row, isByReader) {
  state.row = row;
  if (row.group !== state.group) chooseGroup(row.group);
  markChosenPoint();
  if (isByReader) markChosenLine();
  await drawDetail(row);
  if (!isByReader || row !== state.row) return;
  history.replaceState(null, "", `#row=${row.number}`);
  const hidden = byId("detail").getBoundingClientRect().top - 0.55 * innerHeight;
  if (hidden > 0) scrollBy({ top: hidden, behavior: "smooth" });
}

function followAddress() {
  const row = rows[Number(location.hash.match(/^#row=(\d+)$/)?.[1]) - 1];
  if (row) chooseRow(row, true);
  return row;
}

function start() {
  drawTotals();
  drawTable();
  if (!rows.length) return;
  chooseGroup(0);
  addEventListener("hashchange", followAddress);
  if (followAddress()) return;
  const firstGroup = rows.slice(0, PAGE_ROWS).filter((row) => row.group === 0);
  chooseRow(firstGroup.reduce((a, b) => (b.share > a.share ? b : a)), false);
  markChosenLine();
}

start();
