// The page's tables, one for each view.
"use strict";

const PLACE = [textColumn("op", "op", (row) => element("b", {}, row.op)), textColumn("back end", "backend")];
const byBackend = (rows) => filterOn(rows, "back end", "backend");

function changes(rows) {
  const opened = (row) => row.place && action("finding", () => openFinding(row.place));
  return {
    rows,
    columns: [
      textColumn("change", "change", (row) =>
        element("span", { className: `badge ${row.change.replaceAll(" ", "-")}` }, row.change),
      ),
      ...PLACE,
      textColumn("was → now", "now", (row) => withNote(`${row.was} → ${row.now}`, opened(row))),
      numberColumn("cases", "cases"),
      textColumn("example", "call", (row) => withNote(code(row.call), row.detail)),
    ],
    words: (row) => [row.change, row.op, row.backend, row.was, row.now, row.call, row.detail, row.finding],
    filters: [filterOn(rows, "change", "change"), byBackend(rows)],
  };
}

function heat(cells) {
  const mismatches = (row) => [...row.cells.values()].reduce((sum, cell) => sum + cell.mismatch, 0);
  const rows = [...Map.groupBy(cells, (cell) => cell.op)]
    .map(([op, own]) => ({ op, cells: new Map(own.map((cell) => [cell.backend, cell])) }))
    .sort((one, other) => mismatches(other) - mismatches(one));
  const column = (backend) => ({
    title: backend,
    numeric: true,
    className: "heat",
    shownFor: ([, chosen]) => !chosen || chosen === backend,
    value: (row) => row.cells.get(backend)?.mismatch ?? -1,
    show: ({ op, cells }) => {
      const cell = cells.get(backend);
      return cell ? cellButton(cell, `${op} on ${backend}`, () => openCell(cell)) : muted("not run");
    },
  });
  const statuses = Object.keys(MARKS).filter((status) => cells.some((cell) => cell[status]));
  const has = (row, status, backend) =>
    [...row.cells.values()].some((cell) => cell[status] && (!backend || cell.backend === backend));
  return {
    name: "ops",
    rows,
    pageLength: 25,
    columns: [PLACE[0], ...settings.backends.map(column)],
    words: (row) => [row.op],
    filters: [
      { title: "status", choices: statuses, keeps: (row, status, [, backend]) => has(row, status, backend) },
      { title: "back end", choices: settings.backends, keeps: (row, backend) => row.cells.has(backend) },
    ],
    legend: statuses.map((status) => badge(status)),
  };
}

function findings(rows) {
  const isNew = (row) => row.new && element("span", { className: "badge new-failure" }, "new");
  return {
    rows: rows.sort((one, other) => other.new - one.new || other.cases - one.cases),
    columns: [
      ...PLACE,
      textColumn("fault", "fault", (row) => withNote([findingLink(row), " ", isNew(row)], row.note)),
      numberColumn("cases", "cases"),
      textColumn("smallest found, and dtypes", "call", (row) => withNote(code(row.call), row.dtypes)),
    ],
    words: (row) => [row.finding, row.op, row.backend, row.fault, row.note, row.call, row.dtypes],
    filters: [byBackend(rows), filterOn(rows, "kind", "kind")],
  };
}

function xfails(rows) {
  const age = (row) => withNote(`${row.at_least ? "≥ " : ""}${row.days}`, row.since.slice(0, 10));
  return {
    rows,
    columns: [
      ...PLACE,
      textColumn("kind", "kind"),
      textColumn("reason", "reason", (row) => withNote(row.reason, code(row.call))),
      numberColumn("cases", "cases"),
      numberColumn("age in days", "days", age),
    ],
    words: (row) => [row.op, row.backend, row.kind, row.reason, row.call],
    filters: [byBackend(rows), filterOn(rows, "kind", "kind")],
  };
}

function spellUlps(ulps) {
  if (!Number.isFinite(ulps)) return "∞";
  return ulps < 1e4 ? String(Number(ulps.toFixed(ulps < 10 ? 2 : 0))) : ulps.toExponential(0).replace("+", "");
}

function accuracy(cells) {
  const sizeOf = (ulps) => (ulps >= 0 ? Math.min(ulps, Number.MAX_VALUE) : -1);
  const rows = [...Map.groupBy(cells, (cell) => `${cell.op}\0${cell.backend}`).values()].map((own) => ({
    op: own[0].op,
    backend: own[0].backend,
    cells: own,
  }));
  const column = (dtype) => {
    const cellOf = (row) => row.cells.find((cell) => cell.dtype === dtype);
    const show = (row) => {
      const cell = cellOf(row);
      if (!cell) return "";
      const title = `${cell.cases} cases, median ${spellUlps(cell.median)}`;
      const failed =
        cell.max !== cell.max_not_failing && element("div", { className: "bad" }, `✗ ${spellUlps(cell.max)}`);
      return element("div", { title }, cell.max_not_failing >= 0 && spellUlps(cell.max_not_failing), failed);
    };
    return { title: SHORT_DTYPES.get(dtype) ?? dtype, numeric: true, value: (row) => sizeOf(cellOf(row)?.max), show };
  };
  return {
    rows,
    columns: [...PLACE, ...inDtypeOrder(cells.map((cell) => cell.dtype)).map(column)],
    words: (row) => [row.op, row.backend],
    filters: [byBackend(rows)],
  };
}

const VIEWS = { changes, heat, findings, disagreements: findings, xfails, accuracy };
const FEW_ROWS = 3000;

function whenWanted(host) {
  return new Promise((resolve) => {
    new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && resolve()).observe(host);
  });
}

async function fill(host) {
  const name = host.dataset.view;
  try {
    // A long table would hold up the page, so it waits until the reader gets there.
    if (host.dataset.rows > FEW_ROWS) await whenWanted(host);
    const [rows] = await loadFrames(name);
    await dataTable(host, { name, ...VIEWS[name](rows) });
  } catch (error) {
    host.replaceChildren(element("p", { className: "notice" }, `⚠ ${error.message}`));
  }
  host.ariaBusy = "false";
  host.tabIndex = -1;
}

document.querySelectorAll(".lazy").forEach(fill);
