// The controls that set how the open table is read.

import { $, createElement, replaceItems } from "../dom.js";
import { formatCount } from "../format.js";

/**
 * A change of columns calls `readTable()`. A change of sheet or header calls `inspectColumns()`.
 * `features` are the keys of the columns in use.
 */
export function renderTablePanel(source, features, { readTable, inspectColumns }) {
  const { columns, selection, choices, sheets } = source;
  const isLabeling = choices.kind === "labels";
  $("table-name").textContent = source.name;
  const sizes = [formatCount(source.rowCount, "row"), formatCount(columns.length, "column")];
  $("table-size").textContent = columns.length ? sizes.join(", ") : "";

  /** Sets `owner[field]` from the control `id`. The empty value unsets it. */
  const bindControl = (id, owner, field, onChange, parse = String) => {
    $(id).value = owner[field] ?? "";
    $(id).onchange = () => {
      owner[field] = $(id).value ? parse($(id).value) : undefined;
      onChange();
    };
  };
  for (const tab of document.getElementsByName("view")) {
    tab.checked = tab.value === choices.kind;
    tab.onchange = () => {
      choices.kind = tab.value;
      readTable();
    };
  }

  const titles = makeColumnTitles(columns);
  const createOption = ({ key }) => new Option(titles.get(key), key);
  const targets = columns.filter((column) => isLabeling || column.is_numeric).map(createOption);
  if (isLabeling) targets.unshift(new Option("None: start from nothing", ""));
  $("target").replaceChildren(...targets);
  bindControl("target", selection, "target", () => {
    if (selection.text_column === selection.target) selection.text_column = undefined;
    readTable();
  });

  const candidates = columns.filter(({ key }) => key !== selection.target);
  const textOptions = candidates.filter((column) => !column.is_numeric).map(createOption);
  $("text-column").replaceChildren(new Option("Automatic", ""), ...textOptions);
  $("text-column-field").hidden = !textOptions.length;
  bindControl("text-column", selection, "text_column", () => {
    selection.columns = undefined;
    readTable();
  });

  const selected = new Set(features);
  const createCheckbox = ({ key }) => {
    const onchange = () => {
      if (!selected.delete(key)) selected.add(key);
      if (!selected.has(selection.text_column)) selection.text_column = undefined;
      selection.columns = columns
        .map((column) => column.key)
        .filter((other) => selected.has(other));
      readTable();
    };
    const input = createElement("input", {
      type: "checkbox",
      checked: selected.has(key),
      onchange,
    });
    const text = createElement("bdi", { className: "name" }, titles.get(key));
    return createElement("label", { className: "check" }, input, text);
  };
  replaceItems($("features"), candidates.map(createCheckbox));

  $("sheet").replaceChildren(...sheets.map((name) => new Option(name, name)));
  $("sheet-field").hidden = sheets.length < 2;
  bindControl("sheet", choices, "sheet", inspectColumns);
  bindControl("header", choices, "header", inspectColumns, JSON.parse);
  bindControl("decimal", choices, "decimal", columns.length ? readTable : inspectColumns);
  bindControl("unlabeled", choices, "unlabeled", columns.length ? readTable : inspectColumns);
}

/** Maps each column's key to its name, with its number if another column has that name too. */
function makeColumnTitles(columns) {
  const groups = Map.groupBy(columns, ({ name }) => name);
  const makeTitle = (name, index) =>
    groups.get(name).length > 1 ? `${name} (column ${index + 1})` : name;
  return new Map(columns.map(({ key, name }, index) => [key, makeTitle(name, index)]));
}
