// What a cell of the heat map and a finding open. Escape closes each, and the focus goes back.
"use strict";

async function openDialog(build) {
  const [title, ...content] = await build().catch((error) => ["This cannot be shown", element("p", {}, error.message)]);
  const close = element("button", { onclick: () => dialog.close() }, "Close");
  const header = element("header", {}, element("h2", {}, title), close);
  const dialog = element(
    "dialog",
    { ariaLabel: title, onclose: () => dialog.remove() },
    element("div", {}, header, content),
  );
  dialog.onmousedown = (event) => event.target === dialog && dialog.close();
  document.body.append(dialog);
  dialog.showModal();
}

function copyable(what, text) {
  const block = element("pre", { tabIndex: 0 }, text);
  const said = element("span", { role: "status", className: "muted" });
  const onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      said.textContent = "Copied";
    } catch {
      // A site on plain HTTP has no clipboard.
      getSelection().selectAllChildren(block);
      said.textContent = "Selected: press Ctrl-C";
    }
  };
  return [element("div", { className: "controls" }, element("button", { onclick }, `Copy ${what}`), said), block];
}

const openFinding = (place) =>
  openDialog(async () => {
    const [part, index] = place.split("/");
    const { title, facts, script, command } = (await loadFrames(`details-${part}`))[0][index];
    const list = facts.map(([label, words]) => [element("dt", {}, label), element("dd", {}, code(words))]);
    const source = script ? copyable("script", script) : command && copyable("command", command);
    return [
      title,
      element("dl", {}, list),
      source || element("p", { className: "muted" }, "This finding has no script."),
    ];
  });

const findingLink = (finding) => action(finding.fault || finding.kind, () => openFinding(finding.place));

const SHORT_DTYPES = new Map(settings.dtypes);
const DTYPE_RANKS = new Map(settings.dtypes.map(([name], rank) => [name, rank]));

function inDtypeOrder(names) {
  const rank = (name) => DTYPE_RANKS.get(name) ?? DTYPE_RANKS.size;
  return [...new Set(names)].sort((one, other) => rank(one) - rank(other));
}

function dtypeGrid(cells, choose) {
  const [firsts, seconds] = ["first", "second"].map((key) => inDtypeOrder(cells.map((cell) => cell[key])));
  const heading = (name, scope, label) => element("th", { scope, title: name }, label ?? name);
  const rows = firsts.map((first) => {
    const buttons = seconds.map((second) => {
      const cell = cells.find((cell) => cell.first === first && cell.second === second);
      return element("td", {}, cell && cellButton(cell, `${first} with ${second}`, () => choose(cell)));
    });
    return element("tr", {}, heading(first, "row"), buttons);
  });
  const columns = seconds.map((name) =>
    heading(name, "col", name.startsWith("Python") ? name : SHORT_DTYPES.get(name)),
  );
  const head = element(
    "thead",
    {},
    element("tr", {}, element("th", { className: "muted" }, "first ↓ second →"), columns),
  );
  return element(
    "div",
    { className: "scroll" },
    element("table", { className: "grid" }, head, element("tbody", {}, rows)),
  );
}

function caseList(cases) {
  const most = 200;
  const order = Object.keys(MARKS);
  const shown = cases.toSorted((one, other) => order.indexOf(one.status) - order.indexOf(other.status)).slice(0, most);
  const rows = shown.map((row) => [
    withNote(badge(row.status), row.kind),
    withNote(code(row.call), row.case_id),
    withNote(row.detail, row.reason),
  ]);
  const rest = cases.length > most && element("p", { className: "muted" }, `And ${cases.length - most} more.`);
  return element("div", {}, cases.length ? plainTable(["status", "case", "detail"], rows) : muted("None."), rest);
}

const openCell = (counts) =>
  openDialog(async () => {
    const { op, backend, part } = counts;
    const frames = await loadFrames(`cells-${part}`);
    const [cells, cases, findings] = frames.map((rows) =>
      rows.filter((row) => row.op === op && row.backend === backend),
    );
    const title = element("h3", { ariaLive: "polite" }, "Cases that did not pass");
    const list = element("div", { className: "cases" }, caseList(cases));
    const choose = ({ first, second }) => {
      title.textContent = `Cases of ${first} with ${second} that did not pass`;
      list.replaceChildren(caseList(cases.filter((row) => row.first === first && row.second === second)));
      title.scrollIntoView({ block: "nearest" });
    };
    const faults = findings.map((finding) => [
      withNote(findingLink(finding), finding.note),
      finding.cases,
      finding.dtypes,
    ]);
    return [
      `${op} on ${backend}`,
      element(
        "p",
        { className: "legend" },
        statusesIn(counts).map((status) => badge(status, `${counts[status]} ${status}`)),
      ),
      dtypeGrid(cells, choose),
      faults.length > 0 && [element("h3", {}, "Findings"), plainTable(["fault", "cases", "dtypes"], faults)],
      title,
      list,
    ];
  });
