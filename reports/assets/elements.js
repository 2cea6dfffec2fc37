// What the page is made of: data parts, elements, and the marks of statuses.
"use strict";

const settings = JSON.parse(document.getElementById("settings").textContent);

// A run's text enters the page only through here, as text nodes.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

const code = (text) => element("code", {}, text);
const muted = (text) => element("span", { className: "muted" }, text);
const action = (label, onclick) => element("button", { className: "link", onclick }, label);
const withNote = (main, note) => element("div", {}, main, note && element("div", { className: "muted" }, note));

function plainTable(titles, rows) {
  const head = element(
    "tr",
    {},
    titles.map((title) => element("th", {}, title)),
  );
  const body = rows.map((cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element("td", {}, cell)),
    ),
  );
  return element("table", {}, element("thead", {}, head), element("tbody", {}, body));
}

const parts = new Map();

// Each file in data/ calls this.
function received(name, content) {
  parts.get(name).resolve(content);
}

function load(name) {
  if (!parts.has(name)) {
    const part = Promise.withResolvers();
    const onerror = () => part.reject(new Error(`data/${name}.js is missing. Keep the site's folder together.`));
    parts.set(name, part);
    document.head.append(element("script", { src: `data/${name}.js`, onerror }));
  }
  return parts.get(name).promise;
}

async function loadFrames(name) {
  return (await load(name)).map((frame) => {
    const rows = [];
    for (const [column, cells] of Object.entries(frame))
      cells.forEach((cell, place) => ((rows[place] ??= {})[column] = cell));
    return rows;
  });
}

// Some cases are shown by the first of these statuses that any of them has.
const MARKS = {
  mismatch: "✗",
  xfail: "△",
  pass: "✓",
  xpass: "▲",
  "by-design": "≈",
  inconclusive: "?",
  fallback: "↩",
  unsupported: "∅",
  "not-run": "–",
};
const statusesIn = (counts) => Object.keys(MARKS).filter((status) => counts[status]);
const spellCounts = (counts) =>
  statusesIn(counts)
    .map((status) => `${counts[status]} ${status}`)
    .join(", ");
const badge = (status, label = status) =>
  element("span", { className: `badge ${status}` }, `${MARKS[status]} ${label}`);

function cellButton(counts, name, onclick) {
  const [status] = statusesIn(counts);
  const title = `${name}: ${spellCounts(counts)}`;
  const share = counts[status] / counts.total;
  const label = status === "not-run" ? "not run" : `${MARKS[status]} ${counts[status]}`;
  const outOf = share < 1 && element("small", {}, `/${counts.total}`);
  const button = element("button", { className: `cell ${status}`, title, ariaLabel: title, onclick }, label, outOf);
  button.style.setProperty("--share", Math.sqrt(share));
  return button;
}

const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

document.addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS && event.target.matches("button.cell")) || event.altKey) return;
  const [down, right] = ARROWS[event.key];
  const start = event.target.closest("td");
  const rows = start.closest("tbody").rows;
  let [row, column] = [start.parentElement.sectionRowIndex, start.cellIndex];
  let cell;
  do cell = rows[(row += down)]?.cells[(column += right)];
  while (cell && !cell.querySelector("button.cell"));
  cell?.querySelector("button.cell").focus();
  event.preventDefault();
});
