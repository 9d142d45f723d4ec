// Keeps the service's results up to date. After a change, predictions are requested first and
// alone. Neighbors, suggestions and the audit follow.

import { $ } from "../dom.js";
import { formatCount, formatInteger, formatPercent } from "../format.js";
import { readModelOptions, sliders } from "../settings.js";
import { runLatestTask, showResultReady } from "../tasks.js";
import { QUEUE_LENGTH } from "./queue.js";

const TOP_CLASS_COUNT = 5;
const NEIGHBOR_COUNT = 4;

export class Results {
  /** The latest predictions, which may be stale. Null without labels, and after an error. */
  predictions = null;
  /** Whether `predictions` match the current labels and options. */
  isCurrent = false;
  auditSummary = "";
  /** The nearest labeled `rows` of one `row`. */
  neighbors = { row: null, rows: [] };
  #view;
  #viewSignal;
  #suspects = [];
  #revision = 0;
  /** The signal of the task, while that waits for predictions. */
  #predictionSignal = null;
  #projectionKey = null;
  #isRefilling = false;
  #neighborController = null;

  constructor(view, signal) {
    this.#view = view;
    this.#viewSignal = signal;
  }

  /** The suspects of the last audit whose labels are unchanged, and which are not dismissed. */
  get suspects() {
    const { store, queue, classes } = this.#view;
    return this.#suspects.filter(
      (suspect) =>
        store.getLabel(suspect.row) === suspect.given &&
        classes.has(suspect.suggested) &&
        !queue.isDismissed(suspect),
    );
  }

  /**
   * Call it after a change of labels. A pending propagate request is not aborted, because a fast
   * labeler would then never see a result. Another follows it.
   */
  update() {
    if (this.#predictionSignal?.aborted === false) this.#revision++;
    else this.restart();
  }

  /** Aborts all pending requests, and starts again after `delayMs`. */
  restart(delayMs = 0) {
    this.isCurrent = false;
    this.#predictionSignal = null;
    this.#neighborController?.abort();
    return runLatestTask("Working…", (signal) => this.#fetchResults(signal), delayMs);
  }

  /** Fetches the neighbors of the selected row, and suggestions if few are left. */
  followSelection() {
    if (!this.isCurrent) return;
    this.#fetchNeighbors();
    this.#refillQueue();
  }

  async #fetchResults(signal) {
    const { certificate } = this.#view;
    if (certificate.isVerifying) return "Label each row of the sample. Predictions are hidden.";
    this.#predictionSignal = signal;
    try {
      while (!this.isCurrent) await this.#fetchPredictions(signal);
    } catch (error) {
      signal.throwIfAborted();
      [this.predictions, this.#suspects, this.auditSummary] = [null, [], ""];
      this.#view.renderPredictions();
      throw error;
    } finally {
      if (this.#predictionSignal === signal) this.#predictionSignal = null;
    }
    if (certificate.needsResult) {
      await certificate.fetchResult(signal);
      this.#view.render();
    }
    showResultReady(this.#formatSummary());
    // Let the browser paint the colors before the service competes with it for a processor.
    await new Promise((resolve) => (document.hidden ? resolve() : waitForPaint(resolve)));
    signal.throwIfAborted();
    await Promise.all([this.#fetchNeighbors(), this.#fetchAdvice(signal)]);
    return this.#formatSummary();
  }

  async #fetchPredictions(signal) {
    const { store } = this.#view;
    const model = readModelOptions();
    const projectionKey = `${$("projection").value} ${model.standardize} ${store.featuresId}`;
    if (projectionKey !== this.#projectionKey) {
      this.#view.renderProjection(await store.project(model, $("projection").value, signal));
      this.#projectionKey = projectionKey;
    }
    const revision = this.#revision;
    const hasLabels = store.labels.size > 0;
    this.predictions = hasLabels ? await store.propagate(model, TOP_CLASS_COUNT, signal) : null;
    this.isCurrent = revision === this.#revision;
    sliders.power.showAutomaticValue(this.predictions?.diagnostics.solver.s);
    sliders.radius.showAutomaticValue(this.predictions?.diagnostics.graph.epsilon);
    this.#view.renderPredictions();
    this.#refillQueue();
  }

  /** The options of the last solve. Only propagate accepts an `epsilon` of "auto". */
  get #model() {
    const epsilon = this.predictions?.diagnostics.graph.epsilon ?? undefined;
    return { ...readModelOptions(), epsilon };
  }

  /** Unlike the task, this survives new labels, so a fast labeler still gets suggestions. */
  #refillQueue() {
    if (!this.#view.queue.isLow || this.#isRefilling || this.#view.selected === null) return;
    this.#isRefilling = true;
    this.#fetchSuggestions(this.#viewSignal)
      .catch(() => {}) // The task sends the same request, and reports its error.
      .finally(() => (this.#isRefilling = false));
  }

  async #fetchSuggestions(signal) {
    const { store, queue } = this.#view;
    queue.rows = await store.suggest(this.#model, QUEUE_LENGTH, queue.excludedRows, signal);
    this.#view.render();
  }

  /** A failure here does not discard the predictions. */
  async #fetchAdvice(signal) {
    let [suspects, summary] = [[], this.#getAuditSkipReason()];
    try {
      await this.#fetchSuggestions(signal);
      if (!summary) {
        const audit = await this.#view.store.audit(this.#model, signal);
        const accuracy = formatPercent(audit.accuracy);
        suspects = audit.suspects;
        summary = accuracy ? `The others agree with ${accuracy} of the labels.` : "";
      }
    } catch (error) {
      signal.throwIfAborted();
      summary = `Not checked. ${error.message}`;
    }
    [this.#suspects, this.auditSummary] = [suspects, summary];
    this.#view.render();
  }

  async #fetchNeighbors() {
    const { store, selected: row } = this.#view;
    this.#neighborController?.abort();
    if (row === null || !store.labels.size) return;
    this.#neighborController = new AbortController();
    const signal = AbortSignal.any([this.#neighborController.signal, this.#viewSignal]);
    try {
      const rows = await store.findNeighbors(this.#model, row, NEIGHBOR_COUNT, signal);
      this.neighbors = { row, rows };
    } catch (error) {
      if (signal.aborted) return;
      this.neighbors = { row, rows: [], error: error.message };
    }
    this.#view.render();
  }

  /** In these cases the audit would flag correct labels too. */
  #getAuditSkipReason() {
    const classCount = this.predictions?.names.length ?? 0;
    if (classCount < 2 || this.#view.store.labels.size < 2 * classCount) {
      return "Labels can check each other once there are two to a class.";
    }
    const { collapsed } = this.predictions.diagnostics.regime;
    return collapsed ? "Not checked while the solution is collapsed." : "";
  }

  #formatSummary() {
    const { predictions } = this;
    if (!predictions) return "No labels yet. Press N for a good row to start with.";
    if (predictions.names.length < 2) return "Only one class so far. Label a point of another.";
    const labelCount = this.#view.store.labels.size;
    let count = -labelCount;
    for (let row = 0; row < predictions.rowCount; row++)
      count += predictions.getClassIndex(row) >= 0;
    return `${formatInteger(count)} predicted from ${formatCount(labelCount, "label")}.`;
  }
}

const waitForPaint = (callback) => requestAnimationFrame(() => setTimeout(callback));
