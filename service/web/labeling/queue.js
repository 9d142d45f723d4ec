// The rows to label next, and those that the user has skipped or cleared of suspicion.

import { loadValue, saveValue } from "../storage.js";

/** Enough to go on at full speed while the next suggestions are computed. */
export const QUEUE_LENGTH = 16;
const LOW_QUEUE_LENGTH = 5;
const MAX_EXCLUDED_PASSED = 200;
// Consecutive multiples of it are evenly spread over the unit interval.
const GOLDEN_RATIO = 0.618034;

export class RowQueue {
  #store;
  #storageKey;
  #suggested = [];
  /** The rows that the user has moved on from, oldest first. */
  #passed = [];
  #skippedIds;
  /** Maps a row id to the label that the user has confirmed. */
  #confirmedLabels;

  constructor(store) {
    this.#store = store;
    this.#storageKey = `reviewed.${store.key}`;
    const { skipped, confirmed } = loadValue(this.#storageKey) ?? {};
    this.#skippedIds = new Set(skipped);
    this.#confirmedLabels = new Map(confirmed);
  }

  get rows() {
    const passed = new Set(this.#passed);
    return this.#suggested.filter((row) => this.#isOpen(row) && !passed.has(row));
  }

  set rows(rows) {
    this.#suggested = rows;
  }

  get isLow() {
    return this.rows.length < LOW_QUEUE_LENGTH;
  }

  /** The unlabeled rows that are not to be suggested. */
  get excludedRows() {
    const store = this.#store;
    const skipped = [...this.#skippedIds].map((id) => store.findRow(id));
    const rows = new Set([...skipped, ...this.#passed.slice(-MAX_EXCLUDED_PASSED)]);
    return [...rows].filter((row) => store.hasRow(row) && !store.labels.has(row));
  }

  get skippedCount() {
    return this.#skippedIds.size;
  }

  get dismissedCount() {
    return this.#confirmedLabels.size;
  }

  /**
   * Returns the row to select after `currentRow`, or null if none is left. It never waits for the
   * service: without suggestions, it takes the least confident row.
   */
  advance(currentRow, predictions) {
    if (currentRow !== null) this.#passed.push(currentRow);
    const findRow = () => this.rows[0] ?? this.#findLeastConfident(predictions);
    const row = findRow();
    if (row !== null) return row;
    this.#passed = currentRow === null ? [] : [currentRow];
    return findRow();
  }

  /** Returns the last row that the user moved on from, or null. */
  retreat() {
    this.#passed = this.#passed.filter((row) => this.#store.hasRow(row));
    return this.#passed.pop() ?? null;
  }

  isSkipped(row) {
    return this.#skippedIds.has(this.#store.getRowId(row));
  }

  skip(row) {
    this.#skippedIds.add(this.#store.getRowId(row));
    this.#save();
  }

  restoreSkipped() {
    this.#passed = this.#passed.filter((row) => !this.isSkipped(row));
    this.#skippedIds.clear();
    this.#save();
  }

  /** A suspect stays dismissed while its label is unchanged. */
  isDismissed({ row, given }) {
    return this.#confirmedLabels.get(this.#store.getRowId(row)) === given;
  }

  dismiss({ row, given }) {
    this.#confirmedLabels.set(this.#store.getRowId(row), given);
    this.#save();
  }

  restoreDismissed() {
    this.#confirmedLabels.clear();
    this.#save();
  }

  #isOpen(row) {
    return this.#store.hasRow(row) && !this.#store.labels.has(row) && !this.isSkipped(row);
  }

  #findLeastConfident(predictions) {
    const passed = new Set(this.#passed);
    let [bestRow, minScore] = [null, Infinity];
    for (let row = 0; row < this.#store.rowCount; row++) {
      const score = predictions ? predictions.getConfidence(row) || 0 : (row * GOLDEN_RATIO) % 1;
      if (score < minScore && this.#isOpen(row) && !passed.has(row))
        [bestRow, minScore] = [row, score];
    }
    return bestRow;
  }

  #save() {
    const state = { skipped: [...this.#skippedIds], confirmed: [...this.#confirmedLabels] };
    saveValue(this.#storageKey, this.skippedCount || this.dismissedCount ? state : null);
  }
}
