// The selected row: its cells, its label or prediction, and its nearest labeled rows.

import { $, renderDefinitions, setText, updateElement, updateList } from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { renderClassName } from "./class-name.js";

const MIN_TEXT_LENGTH = 30;
const MIN_TEXT_WORDS = 3;

const isFreeText = ({ text }) =>
  text.length >= MIN_TEXT_LENGTH || text.trim().split(" ").length >= MIN_TEXT_WORDS;

export function renderReadingPane(view) {
  const { store, selected: row, certificate, selectedLabel, selectedSuspect } = view;
  updateElement($("point"), { hidden: row === null });
  if (row === null) return;
  const { isVerifying } = certificate;
  setText($("point-title"), store.getRowName(row));
  setText($("point-summary"), describeRow(view));

  // An earlier run's predictions would influence the answer.
  const cells = store.getCells(row).filter(({ isResult }) => !(isResult && isVerifying));
  const toDefinition = ({ name, text }) => [name, text || "–"];
  renderDefinitions($("point-texts"), cells.filter(isFreeText).map(toDefinition));
  renderDefinitions(
    $("point-features"),
    cells.filter((cell) => !isFreeText(cell)).map(toDefinition),
  );
  const omittedCount = store.omittedColumnCount;
  setText(
    $("omitted"),
    omittedCount ? `Not shown: ${formatCount(omittedCount, "numeric column")}.` : "",
  );
  renderNeighbors(view);

  const isLabeled = selectedLabel !== null;
  updateElement($("confirm"), { disabled: !isLabeled && view.proposedClass === null });
  setText($("confirm-text"), isLabeled ? "Keep" : "Confirm");
  updateElement($("skip"), { hidden: isVerifying || (isLabeled && !selectedSuspect) });
  setText($("skip-text"), selectedSuspect ? "Dismiss" : "Skip");
  updateElement($("unlabel"), { hidden: !isLabeled });
}

function renderNeighbors({ store, classes, selected, results: { neighbors }, certificate }) {
  const isShown = neighbors.row === selected && !certificate.isVerifying;
  const rows = isShown ? neighbors.rows.filter((row) => store.labels.has(row)) : [];
  const error = isShown ? (neighbors.error ?? "") : "";
  updateElement($("nearest"), { hidden: !rows.length && !error });
  setText($("neighbors-error"), error);
  updateList($("neighbors"), "neighbor-template", rows, ({ firstElementChild: button }, row) => {
    const [swatch, name, excerpt] = button.children;
    const text = getExcerpt(store, row) ?? store.getRowName(row);
    updateElement(button, { value: String(row), title: text });
    renderClassName(swatch, name, classes, store.getLabel(row));
    setText(excerpt, text);
  });
}

/** Returns the row's longest free text, if it has any. */
export function getExcerpt(store, row) {
  const cells = store.getCells(row).filter((cell) => !cell.isResult && isFreeText(cell));
  return cells.sort((a, b) => b.text.length - a.text.length)[0]?.text;
}

function describeRow(view) {
  const { selected, selectedLabel, selectedSuspect, proposedClass, results, candidates } = view;
  if (!view.store.hasRow(selected)) return "This row was deleted.";
  if (view.certificate.isVerifying) {
    return selectedLabel === null ? "Choose its true class." : `Verified as ${selectedLabel}.`;
  }
  if (selectedSuspect) {
    return `Labeled ${selectedLabel}, but the other labels predict ${selectedSuspect.suggested}.`;
  }
  if (selectedLabel !== null) return `Labeled ${selectedLabel}.`;
  const prefix = view.queue.isSkipped(selected) ? "Skipped. " : "";
  const latestClass = results.predictions?.getName(selected);
  if (proposedClass === null) {
    return prefix + (latestClass === null ? "No label reaches this point." : "Not labeled.");
  }
  if (latestClass && latestClass !== proposedClass) {
    return `${prefix}Predicted ${proposedClass}; the newest labels favor ${latestClass}.`;
  }
  const confidence = formatPercent(candidates.get(proposedClass));
  return `${prefix}Predicted ${proposedClass}${confidence ? `, confidence ${confidence}` : ""}.`;
}
