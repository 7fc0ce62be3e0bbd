// Reads the filter: comparisons such as m >= 512 or limited_by="in0 loads", and text to find.

const SEARCHED = ["name", "hw", "kernel", "dtype", "m", "k", "n", "status", "reason", "limited_by", "plan"];
const FRACTIONS = ["share", "utilization", "gap", "model_error", "joint_loss"];
const UNITS = { "": 1, "%": 0.01, x: 1, "×": 1, us: 1, µs: 1, μs: 1, ms: 1e3, s: 1e6 };
const MOST_SUGGESTIONS = 8;
const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const OTHER_SIGNS = { "==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "=<": "<=", "=>": ">=" };

const plainName = (name) => name.toLowerCase().replace(/[µμ]/g, "u").replace(/[\s_,]+/g, "_");
const unquoted = (word) => word.replace(/^["“”'](.*?)["“”']?$/, "$1");

// What can be compared, by a column's name or a heading. Of two with one name, the earlier counts.
const FIELDS = [
  ...[...tableColumns.keys()].map((name) => [name, name]),
  ...COLUMNS.flatMap(({ key, title }) => [title, title.replace(/ µs$/, "")].map((name) => [name, key, !tableColumns.has(key) || key in data.derived])),
  ...(filledColumns.has("retune") ? [["retune", "retune", true]] : []),
].map(([name, key, isDerived]) => ({ name, key, read: isDerived ? (row) => row[key] : (row) => cellOf(row, key) }));

// A name with spaces needs no quotes if it is a known one, and a number may stand apart from its unit.
const TERM = (() => {
  const escaped = (name) => name.replace(/[^\w\s]/g, "\\$&");
  const spaced = FIELDS.map(({ name }) => name).filter((name) => name.includes(" ")).sort((a, b) => b.length - a.length);
  const quoted = `["“”][^"“”]*["“”]?|'[^']*'`;
  const name = [quoted, ...spaced.map(escaped), "[^\\s<>=!≤≥≠]+"].join("|");
  const value = `${quoted}|[\\d.,]+ (?:%|[uµμm]s)(?!\\S)|\\S*`;
  return new RegExp(`(${name})\\s*(<=|>=|==|!=|<>|=<|=>|[<>=≤≥≠])\\s*(${value})|(${quoted}|\\S+)`, "gi");
})();

// The number that a text states, and how far another may lie from it and still be written so.
function readNumber(text) {
  const [, digits, decimals, unit] = text.toLowerCase().match(/^([-+]?(?:\d{1,3}(?:,\d{3})+|\d*)(?:\.(\d+))?(?:e[-+]?\d+)?) ?(\D*)$/) ?? [];
  const value = /\d/.test(digits) && Object.hasOwn(UNITS, unit) ? Number(digits.replaceAll(",", "")) * UNITS[unit] : NaN;
  if (Number.isNaN(value)) return null;
  return { value, unit, slack: decimals || unit === "%" ? 0.5 * 10 ** -(decimals?.length ?? 0) * UNITS[unit] : 0 };
}

// Users' own columns arrive as text.
const numberIn = (cell) => (typeof cell === "string" ? (readNumber(cell)?.value ?? NaN) : (cell ?? NaN));
const listed = (words) => words.slice(0, MOST_SUGGESTIONS).join(", ") + (words.length > MOST_SUGGESTIONS ? ", …" : "");

function unknownName(name) {
  const start = plainName(name).slice(0, 3);
  const near = [...new Set(FIELDS.map((field) => field.name))].filter((known) => plainName(known).includes(start));
  return `No column is named “${name}”. ${near.length ? `Similar: ${listed(near)}.` : "A row lists them under “Every column”."}`;
}

function equality({ name, read }, text) {
  const [wanted, lowered] = [readNumber(text), text.toLowerCase()];
  const holds = (row) => {
    const cell = read(row);
    if (String(cell ?? "").toLowerCase() === lowered) return true;
    if (name === "status" && shownWords(row).slice(0, 3).includes(lowered)) return true;
    const value = numberIn(cell);
    return wanted != null && Math.abs(value - wanted.value) <= (Number.isInteger(value) ? 0 : wanted.slack);
  };
  if (rows.some(holds)) return { holds };
  const values = [...new Set(rows.map(read))].filter((cell) => cell != null).map(String).sort(collator.compare);
  const choices = listed(values.map((value) => (value.includes(" ") ? `"${value}"` : value)));
  return { holds, complaint: `No row has ${name} “${text}”. ${values.length ? `It is one of: ${choices}.` : "It is empty throughout."}` };
}

function order({ name, key, read }, sign, text) {
  const wanted = readNumber(text);
  if (!wanted) return { holds: () => false, complaint: `${name} ${sign} needs a number, not “${text}”.` };
  const holds = (row) => ORDERS[sign](numberIn(read(row)), wanted.value);
  if (rows.every((row) => Number.isNaN(numberIn(read(row))))) return { holds, complaint: `${name} holds no numbers.` };
  const lacksPercent = FRACTIONS.includes(key) && !wanted.unit && wanted.value > 1;
  return { holds, complaint: lacksPercent && `${name} is a fraction: did you mean ${text}%?` };
}

function comparison(name, sign, value) {
  const field = FIELDS.find((each) => each.name === name) ?? FIELDS.find((each) => plainName(each.name) === plainName(name));
  if (!field) return { holds: () => false, complaint: unknownName(name) };
  if (!value) return { holds: () => true, complaint: `${name} ${sign} needs a value.` };
  const text = unquoted(value.replace(/,$/, ""));
  if (sign in ORDERS) return order(field, sign, text);
  const { holds, complaint } = equality(field, text);
  return { holds: sign === "=" ? holds : (row) => !holds(row), complaint };
}

// All that the status column can show, and the sizes as they are shown and as they are typed.
const shownWords = (row) => [row.isWinner && "winner", row.retune && "retune", row.failure, row.case, sizesOf(row), sizesOf(row)?.replaceAll("×", "x")];
const searchText = (row) => (row.text ??= [...SEARCHED.map((key) => row[key]), ...shownWords(row).filter(Boolean)].join("\n").toLowerCase());

function readFilter(text) {
  const terms = [...text.matchAll(TERM)]
    .filter(([whole]) => !/^(and|&&?|,)$/i.test(whole))
    .map(([, name, sign, value, word]) => {
      if (word == null) return comparison(unquoted(name), OTHER_SIGNS[sign] ?? sign, value);
      const wanted = unquoted(word).toLowerCase();
      return { holds: (row) => searchText(row).includes(wanted) };
    });
  return { conditions: terms.map(({ holds }) => holds), complaints: terms.map(({ complaint }) => complaint).filter(Boolean) };
}
