// A certificate in progress: its random sample, the user's answers, and the result.
// The answers are kept apart from the labels, so they never enter the fit.

import { computeHash } from "../hash.js";
import { readModelOptions } from "../settings.js";
import { loadValue, saveWork, watchValue } from "../storage.js";

export class Certificate {
  /** The request fields `precision`, `confidence_level` and `sample_size`, or null. */
  options = null;
  sample = [];
  /** Maps a row to the class that the user entered. */
  answers = new Map();
  /** The certify response. Null unless the answers were submitted and the sample is valid. */
  result = null;
  /** Whether the labels, the features or the model have changed since the sample was drawn. */
  isStale = false;
  #store;
  #storageKey;
  #fingerprint = null;
  #isSubmitted = false;
  #history = [];

  constructor(store, onChangeElsewhere, signal) {
    this.#store = store;
    this.#storageKey = `certificate.${store.key}`;
    this.#load();
    const reload = () => {
      this.#load();
      onChangeElsewhere();
    };
    watchValue(this.#storageKey, reload, signal);
  }

  get isVerifying() {
    return this.options !== null && !this.#isSubmitted;
  }

  get needsResult() {
    return this.#isSubmitted && !this.isStale && !this.result;
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  get remainingRows() {
    return this.sample.filter((row) => !this.answers.has(row));
  }

  /** Earlier answers are kept for the rows that are drawn again. */
  async drawSample(options, signal) {
    const model = readModelOptions();
    const fingerprint = this.#computeFingerprint();
    const { sample } = await this.#store.certify(model, options, null, signal);
    Object.assign(this, { options, sample, result: null });
    [this.#fingerprint, this.#isSubmitted] = [fingerprint, false];
    this.checkValidity();
    this.#save();
  }

  /** A `name` of null removes the answer. */
  setAnswer(row, name) {
    this.#history.push([row, this.answers.get(row) ?? null]);
    this.#writeAnswer(row, name);
  }

  /** Returns the restored rows. */
  undo() {
    if (!this.canUndo) return [];
    const [row, name] = this.#history.pop();
    this.#writeAnswer(row, name);
    return [row];
  }

  submit() {
    this.#isSubmitted = true;
    this.#save();
  }

  /** The answers for the rows of the sample. */
  get verified() {
    return new Map(this.sample.map((row) => [row, this.answers.get(row)]));
  }

  async fetchResult(signal) {
    this.result = await this.#store.certify(
      readModelOptions(),
      this.options,
      this.verified,
      signal,
    );
  }

  /** Call it after any change of labels, rows or settings. */
  checkValidity() {
    this.isStale = this.options !== null && this.#fingerprint !== this.#computeFingerprint();
    if (this.isStale) this.result = null;
  }

  discard() {
    saveWork(this.#storageKey, null);
    this.#load();
  }

  #writeAnswer(row, name) {
    if (name === null) this.answers.delete(row);
    else this.answers.set(row, name);
    this.#save();
  }

  #computeFingerprint() {
    const store = this.#store;
    const entries = [...store.labels].map(([row, name]) =>
      JSON.stringify([store.getRowId(row), name]),
    );
    return computeHash(JSON.stringify([store.featuresId, readModelOptions(), entries.sort()]));
  }

  #load() {
    const store = this.#store;
    const state = loadValue(this.#storageKey) ?? { options: null, sample: [], answers: [] };
    const answers = state.answers.map(([id, name]) => [store.findRow(id), name]);
    this.options = state.options;
    this.sample = state.sample.map((id) => store.findRow(id)).filter((row) => store.hasRow(row));
    this.answers = new Map(answers.filter(([row]) => store.hasRow(row)));
    [this.#fingerprint, this.#isSubmitted] = [state.fingerprint, state.isSubmitted ?? false];
    [this.result, this.#history] = [null, []];
    this.checkValidity();
  }

  #save() {
    const store = this.#store;
    saveWork(this.#storageKey, {
      options: this.options,
      fingerprint: this.#fingerprint,
      isSubmitted: this.#isSubmitted,
      sample: this.sample.map((row) => store.getRowId(row)),
      answers: [...this.answers].map(([row, name]) => [store.getRowId(row), name]),
    });
    store.remember();
  }
}
