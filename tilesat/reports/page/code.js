// A row's code, and its best plan's, with buttons that copy them.

const LANGUAGE_NAMES = { python: "Python", c: "C", cpp: "C++", json: "JSON", bank: "knowledge bank entry" };

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served without TLS has only the older way.
    const onCopy = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    addEventListener("copy", onCopy, { once: true });
    return document.execCommand("copy");
  }
}

async function codeBlock(title, kind, place) {
  if (place == null) return null;
  const { language, preamble: preambleAt, text, remark } = await loadItem(place);
  const preamble = await loadItem(preambleAt);
  const outcome = html("span", { class: "muted", role: "status" });
  const button = (label, content) =>
    html("button", { onclick: async () => replace(outcome, (await copy(content)) ? "Copied" : "The browser refused: select the text") }, label);
  const heading = html("h3", {}, title, text && ` (${LANGUAGE_NAMES[language] ?? language})`);
  const buttons = [button("Copy", preamble ? `${preamble}\n${text}` : text), preamble && button("Copy without preamble", text)];
  return html(
    "div",
    { class: `code ${kind} ${language}` },
    html("div", { class: "controls" }, heading, text && [outcome, buttons]),
    text && html("pre", {}, text),
    remark && html("p", { class: text ? "muted" : "note" }, remark),
    preamble && html("details", {}, html("summary", {}, "The preamble, which a file needs once"), html("pre", {}, preamble)),
  );
}

function ownTitle(row, best) {
  if (row.status === "default") return "Code for the default";
  return row.best_plan && !best ? "Code for this plan, which none beats" : "Code for this plan";
}

async function codeOf(row) {
  const best = await codeBlock("Code for the best plan", "best", row.bestCodeAt);
  const own = await codeBlock(ownTitle(row, best), "own", row.codeAt);
  return [best, own && row.retune && best ? html("details", {}, html("summary", {}, "The code for this row's own plan"), own) : own];
}
