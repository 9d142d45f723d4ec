// A table in the tab: the labels in its file, overridden by the user's edits.
// Edits are saved as [[row, name or null], ...] under "labels." and the table's id. Browsers hold
// edits of earlier versions, so the key and the format must not change.

import { formatCount, formatInteger } from "../format.js";
import { isStored, loadValue, saveWork, watchValue } from "../storage.js";
import { postRequest } from "../wire/client.js";
import { NdArray } from "../wire/npy.js";
import { Predictions } from "./predictions.js";
import { applyLabel, Store } from "./store.js";

export class FileStore extends Store {
  /** Maps a row to its new class name, or to null if its label was removed. */
  edits;
  #source;
  #table;
  #editsKey;
  #cachedPoints;

  constructor(source, table, signal) {
    super();
    this.#source = source;
    this.#table = table;
    this.#cachedPoints = table.cached_points;
    this.key = table.id;
    this.featuresId = table.cached_points.id;
    this.rowCount = table.points.rowCount;
    this.omittedColumnCount = source.columns.length - table.cells.length - (table.target !== null);
    this.toRowNumber = source.toRowNumber;
    this.#editsKey = `labels.${table.id}`;
    this.#loadEdits();
    // Reload the edits of another tab on the same table, so that neither overwrites the other's.
    watchValue(this.#editsKey, () => this.#loadEdits(), signal);
  }

  getRowId(row) {
    return String(row);
  }

  findRow(id) {
    return Number(id);
  }

  getRowName(row) {
    return `Row ${formatInteger(this.toRowNumber(row))}`;
  }

  getCells(row) {
    return this.#table.cells.map(({ name, cells, is_result: isResult }) => ({
      name,
      text: cells[row],
      isResult,
    }));
  }

  saveChanges(changes) {
    for (const [row, name] of changes) {
      if (name === this.#table.labels[row]) this.edits.delete(row);
      else this.edits.set(row, name);
    }
    saveWork(this.#editsKey, this.edits.size ? [...this.edits] : null);
    this.remember();
  }

  remember() {
    this.#source.remember();
  }

  listReverts() {
    return [...this.edits.keys()].map((row) => [row, this.#table.labels[row]]);
  }

  describeChanges() {
    if (!this.edits.size) return { text: "" };
    const isKept = isStored(this.#editsKey);
    const status = isKept ? "kept in this browser" : "not kept by this browser: download them";
    return { text: `${formatCount(this.edits.size, "edit")}, ${status}.`, isProblem: !isKept };
  }

  async project({ standardize }, method, signal) {
    const projection = await this.#post("projection", { standardize, method }, signal);
    const { features, is_encoded: isEncoded } = this.#table;
    const axes = `${features[0]} across, ${features[1] ?? "rows spread out"} upwards`;
    return { ...projection, caption: isEncoded ? "Encoded features" : axes };
  }

  async propagate(model, topCount, signal) {
    const { names, labels } = this.#encodeLabels();
    const response = await this.#post("propagate", { ...model, labels, top_k: topCount }, signal);
    return new Predictions(response, names, this.rowCount);
  }

  async suggest(model, count, exclude, signal) {
    const { labels } = this.#encodeLabels();
    return (await this.#post("suggest", { ...model, labels, count, exclude }, signal)).indices;
  }

  async audit(model, signal) {
    const { names, labels } = this.#encodeLabels();
    const response = await this.#post("audit", { ...model, labels }, signal);
    const suspects = response.suspects.map(({ index, given, suggested }) => ({
      row: index,
      given: names[given],
      suggested: names[suggested],
    }));
    return { suspects, accuracy: response.loo_accuracy };
  }

  async findNeighbors({ standardize }, index, count, signal) {
    const request = { standardize, index, candidates: [...this.labels.keys()], count };
    return (await this.#post("neighbors", request, signal)).indices;
  }

  certify(model, options, verified, signal) {
    const request = { ...model, ...options, labels: Object.fromEntries(this.labels) };
    if (verified) request.verified = Object.fromEntries(verified);
    return this.#post("certify", request, signal);
  }

  exportFile(predictions, certificate) {
    const rows = [...this.#table.labels.keys()];
    const added = {
      prediction: rows.map((row) => predictions.getName(row)),
      confidence: new NdArray(Float64Array.from(rows, (row) => predictions.getConfidence(row))),
    };
    if (certificate) {
      const accepted = new Set(certificate.result.accepted);
      added.accepted = rows.map((row) => String(accepted.has(row)));
      added.verified = rows.map((row) => certificate.answers.get(row) ?? null);
    }
    return this.#source.writeTable({ edits: Object.fromEntries(this.edits), added });
  }

  /** Classes are sent as indices into the sorted names, so that the response has binary arrays. */
  #encodeLabels() {
    const names = [...new Set(this.labels.values())].sort();
    const indexByName = new Map(names.map((name, index) => [name, index]));
    const labels = {};
    for (const [row, name] of this.labels) labels[row] = indexByName.get(name);
    return { names, labels };
  }

  /** Refers to the points in the service's cache, and restores them there if they were evicted. */
  async #post(path, request, signal) {
    for (let attempt = 0; ; attempt++) {
      const points = this.#cachedPoints ?? this.#table.points;
      try {
        return await postRequest(path, { ...request, points }, signal, this.toRowNumber);
      } catch (error) {
        if (error.detail?.code !== "points_not_cached") throw error;
        // A second miss means that the cache cannot hold the points.
        this.#cachedPoints = attempt ? null : (await this.#source.readTable(signal)).cached_points;
      }
    }
  }

  #loadEdits() {
    const edits = loadValue(this.#editsKey);
    this.edits = new Map(Array.isArray(edits) ? edits.filter(Array.isArray) : []);
    const labels = new Map();
    this.#table.labels.forEach((name, row) => applyLabel(labels, row, name));
    for (const [row, name] of this.edits) applyLabel(labels, row, name);
    this.replaceLabels(labels);
  }
}
