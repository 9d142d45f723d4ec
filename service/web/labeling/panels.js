// The lists beside the plot: progress, suggestions, suspect labels, classes and diagnostics.

import { $, renderDefinitions, setText, updateElement, updateList } from "../dom.js";
import { formatCount, formatInteger, formatNumber, formatPercent } from "../format.js";
import { renderWarnings } from "../messages.js";
import { renderClassName } from "./class-name.js";
import { getExcerpt } from "./reading-pane.js";

export const SHOWN_SUGGESTIONS = 5;
const SHOWN_SUSPECTS = 5;
const MAX_CLASSES = 1000;
const HIGH_CONFIDENCE = 0.9;
const THEORY_TEXT = {
  too_sparse: "ε too small",
  ill_posed: "ill-posed",
  proven: "proven to converge",
  supported: "expected to converge",
  open: "undecided",
};

/** Returns the row count of each predicted class, and statistics of the unlabeled rows. */
export function summarizePredictions(store, predictions) {
  const counts = new Int32Array(predictions?.names.length ?? 0);
  let [unlabeledCount, unreachedCount, confidentCount, confidenceSum] = [0, 0, 0, 0];
  for (let row = 0; row < (predictions?.rowCount ?? 0); row++) {
    if (!store.hasRow(row)) continue;
    const classIndex = predictions.getClassIndex(row);
    if (classIndex < 0) unreachedCount++;
    else counts[classIndex]++;
    if (store.labels.has(row)) continue;
    const confidence = predictions.getConfidence(row) || 0;
    unlabeledCount++;
    confidenceSum += confidence;
    confidentCount += confidence >= HIGH_CONFIDENCE;
  }
  // With one class, every confidence is 1.
  const divisor = counts.length > 1 ? unlabeledCount : NaN;
  return {
    classSizes: new Map(predictions?.names.map((name, index) => [name, counts[index]])),
    unreachedCount,
    meanConfidence: confidenceSum / divisor,
    confidentFraction: confidentCount / divisor,
  };
}

export function renderProgress({ store, editor, certificate, unlabeledCount, summary }) {
  const rowCount = store.labels.size + unlabeledCount;
  renderDefinitions($("progress"), [
    ["Labeled", `${formatInteger(store.labels.size)} of ${formatInteger(rowCount)}`],
    [
      "Expected accuracy",
      formatPercent(summary.meanConfidence) ?? "–",
      "The mean confidence of the unlabeled rows. A certificate measures the accuracy.",
    ],
    [
      "Confident predictions",
      formatPercent(summary.confidentFraction) ?? "–",
      `The unlabeled rows with a confidence of ${formatPercent(HIGH_CONFIDENCE)} or more.`,
    ],
  ]);
  updateElement($("confident-share"), { value: summary.confidentFraction || 0 });
  const { text, isProblem = false } = store.describeChanges();
  setText($("edits"), text);
  $("edits").classList.toggle("problem", isProblem);
  updateElement($("undo"), { disabled: !(certificate.isVerifying ? certificate : editor).canUndo });
  updateElement($("revert"), { hidden: !store.listReverts().length });
}

export function renderClasses({ store, classes, summary }) {
  const labelCounts = new Map();
  for (const name of store.labels.values()) labelCounts.set(name, (labelCounts.get(name) ?? 0) + 1);
  const { names } = classes;
  const formatCell = (count) => (count === undefined ? "–" : formatInteger(count));
  updateList($("classes"), "class-template", names.slice(0, MAX_CLASSES), ({ cells }, name) => {
    const button = cells[0].firstElementChild;
    updateElement(button, { value: name });
    renderClassName(...button.children, classes, name);
    setText(cells[1], formatCell(labelCounts.get(name)));
    setText(cells[2], formatCell(summary.classSizes.get(name)));
  });
  const notes = [
    names.length > MAX_CLASSES && `And ${formatInteger(names.length - MAX_CLASSES)} more.`,
    summary.unreachedCount && `${formatCount(summary.unreachedCount, "row")} unreached.`,
  ];
  setText($("class-notes"), notes.filter(Boolean).join(" "));
}

export function renderAdvice({ store, queue, results, selected }) {
  const renderLinks = (list, links) =>
    updateList(list, "row-template", links, ({ firstElementChild: button }, [row, detail]) => {
      updateElement(button, {
        value: String(row),
        title: detail,
        ariaCurrent: String(row === selected),
      });
      setText(button.firstElementChild, store.getRowName(row));
      setText(button.lastElementChild, detail);
    });
  const { suspects, auditSummary } = results;
  const toSuggestionLink = (row) => [row, getExcerpt(store, row) ?? ""];
  const toSuspectLink = ({ row, given, suggested }) => [row, `${given} → ${suggested}`];
  renderLinks($("suggested"), queue.rows.slice(0, SHOWN_SUGGESTIONS).map(toSuggestionLink));
  renderLinks($("suspects"), suspects.slice(0, SHOWN_SUSPECTS).map(toSuspectLink));
  const hiddenCount = suspects.length - SHOWN_SUSPECTS;
  const prefix = hiddenCount > 0 ? `And ${formatInteger(hiddenCount)} more. ` : "";
  setText($("audit"), prefix + auditSummary);
  for (const [state, count] of [
    ["skipped", queue.skippedCount],
    ["dismissed", queue.dismissedCount],
  ]) {
    const textContent = `Restore ${formatInteger(count)} ${state}`;
    updateElement($(`restore-${state}`), { hidden: !count, textContent });
  }
}

export function renderDiagnostics({ store, results: { predictions } }) {
  const { graph, solver, regime, warnings = [] } = predictions?.diagnostics ?? {};
  renderWarnings($("warnings"), warnings, store.toRowNumber);
  if (!predictions) return renderDefinitions($("diagnostics"), []);
  renderDefinitions($("diagnostics"), [
    ["Power s", formatNumber(solver.s)],
    ["Radius ε", formatNumber(graph.epsilon)],
    [
      "Spikiness",
      formatNumber(regime.spikiness, 2),
      "0 is smooth; 1 is a constant with a spike at each label.",
    ],
    [
      "Overshoot",
      formatNumber(regime.overshoot),
      "The range of the solution over the range of the labels.",
    ],
    [
      "Theory",
      THEORY_TEXT[regime.theory],
      "Where s and ε lie among the known orders of convergence.",
    ],
    [
      "Connected from ε",
      formatNumber(regime.connectivity_radius),
      "The smallest ε that connects all the points.",
    ],
    ["Edges", formatInteger(graph.edges)],
    ["Components", formatInteger(graph.components)],
  ]);
}
