// The URL records what the reader sees, as #row=12&filter=m>512, for links and for the Back button.

const addressNow = () => new URLSearchParams(location.hash.slice(1));

function addressWith(rowNumber) {
  const entries = [
    ["row", rowNumber],
    ["total", state.isGroupChosen && state.group + 1],
    ["filter", byId("filter").value],
    ...CHOICES.map(([key]) => [key, byId(`choose-${key}`).value]),
    ["sort", view.sortBy && (view.direction < 0 ? "-" : "") + view.sortBy],
  ];
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

// Choosing a row is a step in the history. Filtering and sorting only change the current step.
const amendAddress = () => history.replaceState(null, "", addressWith(addressNow().get("row")));

function recordRow(row) {
  if (addressNow().get("row") !== String(row.number)) history.pushState(null, "", addressWith(row.number));
}

// Sets the controls, and returns the row that the address names, if any.
function readAddress() {
  const address = addressNow();
  byId("filter").value = address.get("filter") ?? "";
  for (const [key] of CHOICES) {
    const select = byId(`choose-${key}`);
    select.selectedIndex = Math.max(0, [...select.options].findIndex(({ value }) => value === address.get(key)));
  }
  const sort = address.get("sort") ?? "";
  view.sortBy = COLUMNS.find(({ key }) => key === sort.replace(/^-/, ""))?.key ?? null;
  view.direction = sort.startsWith("-") ? -1 : 1;
  return rows[Number(address.get("row")) - 1];
}
