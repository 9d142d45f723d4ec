// Words the service's errors and warnings in the page's terms, from their `parts`.
// An element's data-options or data-operations attribute lists the names that its text labels.

import { setText, updateList } from "./dom.js";
import { formatInteger } from "./format.js";

/**
 * Returns the text of an error or a warning. `toRowNumber(row, field)` converts a zero-based row
 * of the request. Falls back to `message` if a part cannot be converted.
 */
export function formatMessage({ message, parts, field }, toRowNumber) {
  const texts = parts?.map((part) => {
    if (typeof part === "string") return part;
    if (part.kind === "option" || part.kind === "operation") return formatReference(part);
    const rowNumber = part.kind === "row" ? toRowNumber?.(part.target, field) : undefined;
    return rowNumber === undefined ? null : `row ${formatInteger(rowNumber)}`;
  });
  return texts && !texts.includes(null) ? texts.join("") : message;
}

/** Fills a list with `warnings`, as text. */
export function renderWarnings(list, warnings, toRowNumber) {
  const texts = warnings.map((warning) => formatMessage(warning, toRowNumber));
  updateList(list, "item-template", texts, setText);
}

function formatReference({ kind, target, value }) {
  const label = findLabel(`${kind}s`, target);
  const name = label ? `“${label.textContent}”` : `\`${target}\``;
  if (value === null || value === undefined) return name;
  const control = label?.closest("label")?.control;
  if (control?.type === "checkbox") return `${name} ${value ? "on" : "off"}`;
  const choice = [...(control?.options ?? [])].find((option) => option.value === String(value));
  return `${name} = ${choice ? `“${choice.text}”` : JSON.stringify(value)}`;
}

/** Returns the label of the control for `name` in the current view, if there is one. */
function findLabel(attribute, name) {
  const otherView = document.body.dataset.view === "values" ? ".for-labels" : ".for-values";
  return [...document.querySelectorAll(`[data-${attribute}]`)].find(
    (label) => label.dataset[attribute].split(" ").includes(name) && !label.closest(otherView),
  );
}
