// Tables with search, filters, sorting and pages, on DataTables.
"use strict";

const library = load("datatables").then(async (source) => {
  const module = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return module.default;
});

// A column has a `title`, a `value` to sort by, and may `show` a row as an element or be `shownFor` only some choices.
// A filter has a `title`, its `choices`, and says whether it `keeps` a row.
async function dataTable(host, { name, rows, columns, words, filters = [], legend = [], pageLength = 10 }) {
  const DataTable = await library;
  const head = element(
    "tr",
    {},
    columns.map(({ title }) => element("th", {}, title)),
  );
  const table = element("table", { className: name }, element("thead", {}, head));
  const search = element("input", { type: "search", placeholder: "Search", ariaLabel: `Search the ${name}` });
  const menus = filters.map(({ title, choices }) =>
    element(
      "select",
      { ariaLabel: title },
      new Option(`any ${title}`, ""),
      choices.map((c) => new Option(c, c)),
    ),
  );
  host.replaceChildren(
    element("div", { className: "controls" }, search, menus, element("span", { className: "legend" }, legend)),
    table,
  );

  const view = new DataTable(table, {
    data: rows,
    pageLength,
    order: [],
    autoWidth: false,
    orderClasses: false,
    layout: {
      topStart: null,
      topEnd: null,
      bottomStart: ["pageLength", "info"],
      bottomEnd: { paging: { firstLast: false } },
    },
    lengthMenu: [10, 25, 100, 500],
    language: {
      lengthMenu: "_MENU_ a page",
      info: "_START_–_END_ of _TOTAL_",
      infoEmpty: "",
      zeroRecords: "Nothing matches.",
    },
    columns: columns.map(({ value, show, numeric, className }) => ({
      data: null,
      // DataTables would read a string as HTML, in a cell and in its own search.
      searchable: false,
      render: { sort: value, display: (row) => element("div", {}, (show ?? value)(row)) },
      type: numeric ? "num" : "string",
      orderSequence: numeric ? ["desc", "asc", ""] : ["asc", "desc", ""],
      className: className ?? (numeric ? "number" : ""),
    })),
  });

  const refilter = () => {
    const wanted = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = menus.map((menu) => menu.value);
    const matches = (row) =>
      wanted.every((word) => (row.searched ??= words(row).join(" ").toLowerCase()).includes(word));
    const kept = (row) => filters.every(({ keeps }, place) => !chosen[place] || keeps(row, chosen[place], chosen));
    columns.forEach(({ shownFor }, place) => shownFor && view.column(place).visible(shownFor(chosen), false));
    view.search.fixed("ours", (_, row) => kept(row) && matches(row)).draw();
  };
  for (const control of [search, ...menus]) control.addEventListener("input", refilter);
}

const textColumn = (title, key, show) => ({ title, value: (row) => row[key], show });
const numberColumn = (title, key, show) => ({ ...textColumn(title, key, show), numeric: true });

function filterOn(rows, title, key) {
  return { title, choices: [...new Set(rows.map((row) => row[key]))], keeps: (row, choice) => row[key] === choice };
}
