// Ties the parts together.

function chooseGroup(index) {
  state.group = index;
  drawShares();
  drawRoofline();
}

function showRow(row) {
  state.row = row;
  if (row.group !== state.group) chooseGroup(row.group);
  markChosenPoint();
  markChosenLine();
  return drawDetail(row);
}

async function revealRow(row) {
  await showRow(row);
  const hidden = byId("detail").getBoundingClientRect().top - 0.55 * innerHeight;
  if (row === state.row && hidden > 0) scrollBy({ top: hidden, behavior: "smooth" });
}

function chooseRow(row) {
  revealRow(row);
  recordRow(row);
}

// The first to retune, or else the heaviest of those in sight.
function leadingRow() {
  if (toRetune.length || gainers.length) return toRetune[0] ?? gainers[0];
  const inSight = (state.matching.length ? state.matching : rows).slice(0, PAGE_ROWS);
  return inSight.filter((row) => row.group === inSight[0].group).reduce((a, b) => (b.share > a.share ? b : a));
}

async function followAddress() {
  const row = readAddress();
  arrangeRows();
  if (!rows.length) return;
  chooseGroup((row ?? leadingRow()).group);
  await (row ? revealRow(row) : showRow(leadingRow()));
}

drawRetune();
drawGains();
drawTotals();
drawTable();
addEventListener("hashchange", followAddress);
await followAddress();
document.body.dataset.ready = "";
