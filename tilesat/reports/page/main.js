// Ties the parts together.

function chooseGroup(index) {
  state.group = index;
  drawShares();
  drawRoofline();
}

// A total that the reader chose is kept in the URL. One that only follows the chosen row is not.
function chooseTotal(index) {
  state.isGroupChosen = true;
  chooseGroup(index);
  amendAddress();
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

async function chooseRow(row) {
  const origin = document.activeElement;
  state.isGroupChosen = false;
  const revealed = revealRow(row);
  recordRow(row);
  await revealed;
  // The next Tab reaches the row's code, and Escape goes back. If the focus has moved meanwhile, leave it there.
  if (row !== state.row || ![origin, document.body].includes(document.activeElement)) return;
  byId("detail").focus({ preventScroll: true });
  byId("detail").onkeydown = ({ key }) => {
    if (key === "Escape") origin.focus();
  };
}

// The first row to retune, or else the visible row with the largest share of the time.
function leadingRow() {
  const matching = new Set(state.matching);
  const leader = [...toRetune, ...gainers].find((row) => matching.has(row));
  if (leader) return leader;
  const inSight = (state.matching.length ? state.matching : rows).slice(0, PAGE_ROWS);
  return inSight.filter((row) => row.group === inSight[0].group).reduce((a, b) => (b.share > a.share ? b : a));
}

async function followAddress() {
  const row = readAddress();
  arrangeRows();
  if (!rows.length) return;
  chooseGroup((row ?? leadingRow()).group);
  const total = Number(addressNow().get("total")) - 1;
  if (row || state.matching.length) await (row ? revealRow(row) : showRow(leadingRow()));
  else byId("detail").hidden = true;
  state.isGroupChosen = total in data.groups;
  if (state.isGroupChosen) chooseGroup(total);
}

drawComparison();
drawRetune();
drawGains();
drawTotals();
drawTable();
addEventListener("hashchange", followAddress);
await followAddress();
document.body.dataset.ready = "";
