// The labeling view of one store: the selected row, and the user's actions on it.
// Only an action changes the selection. A response never does.

import { $, setText, watchButtons, watchClicks } from "../dom.js";
import { formatPercent } from "../format.js";
import { ScatterPlot } from "../plot/scatter.js";
import { sliders, watchSettings } from "../settings.js";
import { showError } from "../tasks.js";
import { renderCertificatePanel, watchCertificatePanel } from "./certificate-panel.js";
import { Certificate } from "./certificate.js";
import { openClassDialog } from "./class-dialog.js";
import { ClassPicker } from "./class-picker.js";
import { watchKeyboard, ZOOM_FACTOR } from "./keyboard.js";
import { LabelEditor } from "./labels.js";
import * as panels from "./panels.js";
import { Proposal } from "./proposal.js";
import { RowQueue } from "./queue.js";
import { renderReadingPane } from "./reading-pane.js";
import { Results } from "./results.js";

export class LabelingView {
  selected = null;
  #proposal = new Proposal(this);
  /** Whether the user is going through the suspects, and not through the suggestions. */
  #isReviewing = false;

  constructor(store, signal) {
    this.store = store;
    this.editor = new LabelEditor(store, () => this.#followLabels(), signal);
    this.classes = this.editor.classes;
    this.queue = new RowQueue(store);
    this.certificate = new Certificate(store, () => this.refresh(), signal);
    this.results = new Results(this, signal);
    this.picker = new ClassPicker(this, signal);
    this.plot = new ScatterPlot($("scatter"), (row) => this.select(row), signal);
    if (this.certificate.isVerifying) this.selected = this.certificate.remainingRows[0] ?? null;
    this.#watchControls(signal);
    setText($("caption"), "");
    this.renderPredictions();
  }

  get hasResult() {
    return (
      this.results.isCurrent && this.results.predictions !== null && !this.certificate.needsResult
    );
  }

  get unlabeledCount() {
    return this.store.liveRowCount - this.store.labels.size;
  }

  /** The label of the selected row or, while a sample is verified, its answer. */
  get selectedLabel() {
    const { isVerifying, answers } = this.certificate;
    return (isVerifying ? answers : this.store.labels).get(this.selected) ?? null;
  }

  get selectedSuspect() {
    if (this.certificate.isVerifying) return undefined;
    return this.results.suspects.find(({ row }) => row === this.selected);
  }

  /** Maps the selected row's most probable classes to their probabilities. */
  get candidates() {
    return this.#proposal.candidates;
  }

  get proposedClass() {
    return this.candidates.keys().next().value ?? null;
  }

  exportFile() {
    const { results, certificate } = this;
    return this.store.exportFile(results.predictions, certificate.result ? certificate : null);
  }

  /** Requests all results again. */
  refresh(delayMs = 0) {
    this.certificate.checkValidity();
    this.classes.add(this.certificate.answers.values());
    const { isVerifying, sample } = this.certificate;
    if (isVerifying && !sample.includes(this.selected)) this.selected = null;
    const task = this.results.restart(delayMs);
    this.render();
    return task;
  }

  /** Call it when the verification of a sample starts or ends. */
  changeMode() {
    this.refresh();
    this.select(this.certificate.isVerifying ? (this.certificate.remainingRows[0] ?? null) : null);
    this.focus();
  }

  /** Moves the focus to where every key works. */
  focus() {
    $(this.certificate.isVerifying ? "reading-pane" : "scatter").focus({ preventScroll: true });
  }

  select(row, isReviewing = false) {
    if (row !== this.selected) {
      this.picker.reset();
      $("point-content").scrollTop = 0;
    }
    [this.selected, this.#isReviewing] = [row, isReviewing];
    this.#proposal.reset();
    if (row !== null && !this.certificate.isVerifying) this.plot.panIntoView(row);
    this.results.followSelection();
    this.render();
  }

  selectNext() {
    const { certificate, queue, selected, results } = this;
    if (!certificate.isVerifying) return this.select(queue.advance(selected, results.predictions));
    const remaining = certificate.remainingRows;
    const position = certificate.sample.indexOf(selected);
    const later = new Set(certificate.sample.slice(position + 1));
    this.select(remaining.find((row) => later.has(row)) ?? remaining[0] ?? selected);
    if (!remaining.length) $("certify").focus();
  }

  selectPrevious() {
    const { isVerifying, sample } = this.certificate;
    const row = isVerifying ? sample[sample.indexOf(this.selected) - 1] : this.queue.retreat();
    this.select(row ?? this.selected);
  }

  selectNextSuspect() {
    if (this.certificate.isVerifying) return;
    const rows = this.results.suspects.map(({ row }) => row);
    this.select(rows[(rows.indexOf(this.selected) + 1) % rows.length] ?? this.selected, true);
  }

  /** A `name` of null removes the label. */
  assignLabel(name) {
    if (this.selected === null || !this.#checkClassName(name)) return;
    if (name === null) this.#proposal.invalidate();
    this.#writeLabel(name);
    if (name !== null && $("auto-advance").checked) this.#advance();
  }

  /** Accepts the displayed prediction, or keeps the existing label, and moves on. */
  confirm() {
    if (this.selected === null) return this.selectNext();
    if (this.selectedSuspect) this.queue.dismiss(this.selectedSuspect);
    if (this.selectedLabel === null) {
      if (this.proposedClass === null) return;
      this.#writeLabel(this.proposedClass);
    }
    this.#advance();
  }

  /** Skips an unlabeled row for good, or dismisses a suspect, and moves on. */
  skip() {
    if (this.selected === null || this.certificate.isVerifying) return;
    if (this.selectedSuspect) this.queue.dismiss(this.selectedSuspect);
    else if (this.selectedLabel === null) this.queue.skip(this.selected);
    this.#advance();
  }

  undo() {
    const rows = (this.certificate.isVerifying ? this.certificate : this.editor).undo();
    if (rows.length === 1) this.select(rows[0]);
    this.#proposal.invalidate();
    this.render();
  }

  /** Renames a class, merges it into an existing one or, if `newName` is null, removes it. */
  replaceClass(name, newName) {
    if (!this.#checkClassName(newName)) return;
    this.#proposal.invalidate();
    this.editor.replaceClass(name, newName);
    this.focus();
  }

  renderProjection({ coordinates, radii: { low, high }, method, explained, caption }) {
    this.plot.setCoordinates(coordinates);
    sliders.radius.setRange(low / 2, Math.max(high, 1.5 * low));
    sliders.radius.showAutomaticValue(low);
    const captions = {
      neighbors: "Neighbor layout: distances are distorted",
      principal: `Principal axes, ${formatPercent(explained)} of the variance`,
    };
    setText($("caption"), captions[method] ?? caption);
  }

  renderPredictions() {
    const { predictions } = this.results;
    this.summary = panels.summarizePredictions(this.store, predictions);
    this.plot.setColors(predictions, this.classes);
    panels.renderDiagnostics(this);
    this.render();
  }

  render() {
    const { store, classes, queue, results, selected } = this;
    document.body.classList.toggle("verifying", this.certificate.isVerifying);
    this.#proposal.update();
    this.plot.setMarkers({
      labeled: store.labels,
      classes,
      suggested: queue.rows.slice(0, panels.SHOWN_SUGGESTIONS),
      suspects: results.suspects.map(({ row }) => row),
      selected,
    });
    renderReadingPane(this);
    if (selected !== null) this.picker.render();
    panels.renderProgress(this);
    panels.renderAdvice(this);
    panels.renderClasses(this);
    renderCertificatePanel(this);
  }

  #advance() {
    const hasSuspects = this.results.suspects.some(({ row }) => row !== this.selected);
    if (this.#isReviewing && hasSuspects) this.selectNextSuspect();
    else this.selectNext();
  }

  #checkClassName(name) {
    const problem = name === null ? null : this.store.findClassNameProblem(name);
    if (problem) showError(problem);
    return !problem;
  }

  #writeLabel(name) {
    if (!this.store.hasRow(this.selected)) return;
    if (!this.certificate.isVerifying) return this.editor.setLabels([[this.selected, name]]);
    this.classes.add([name]);
    this.certificate.setAnswer(this.selected, name);
    this.render();
  }

  #followLabels() {
    this.certificate.checkValidity();
    this.results.update();
    this.render();
  }

  #watchControls(signal) {
    const { store, queue } = this;
    const selectRow = (isReviewing) => (value) => {
      this.select(Number(value), isReviewing);
      this.focus();
    };
    const clickHandlers = {
      confirm: () => this.confirm(),
      next: () => this.selectNext(),
      "start-labeling": () => {
        this.selectNext();
        this.focus();
      },
      "auto-advance": () => this.focus(),
      skip: () => this.skip(),
      unlabel: () => this.assignLabel(null),
      undo: () => this.undo(),
      revert: () => this.editor.setLabels(store.listReverts()),
      "restore-skipped": () => {
        queue.restoreSkipped();
        this.refresh();
      },
      "restore-dismissed": () => {
        queue.restoreDismissed();
        this.render();
      },
      "zoom-in": () => this.plot.camera?.zoomBy(ZOOM_FACTOR),
      "zoom-out": () => this.plot.camera?.zoomBy(1 / ZOOM_FACTOR),
      "zoom-fit": () => this.plot.camera?.fit(),
    };
    const followSettings = (delayMs) => {
      this.#proposal.invalidate();
      this.refresh(delayMs);
    };
    watchClicks(clickHandlers, signal);
    watchButtons($("suggested"), selectRow(false), signal);
    watchButtons($("neighbors"), selectRow(false), signal);
    watchButtons($("suspects"), selectRow(true), signal);
    watchButtons($("classes"), (name) => openClassDialog(this, name), signal);
    watchSettings(followSettings, signal);
    watchCertificatePanel(this, signal);
    watchKeyboard(this, signal);
    store.addEventListener("rows", () => this.refresh(), { signal });
    store.addEventListener("status", () => panels.renderProgress(this), { signal });
    signal.addEventListener("abort", () => document.body.classList.remove("verifying"));
  }
}
