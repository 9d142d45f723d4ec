// A dataset on the service, which other labelers change too.
// The labels are the service's, overridden by the changes that are still in the outbox.

import { formatCount } from "../format.js";
import { sendRequest, sleep } from "../wire/client.js";
import { NdArray } from "../wire/npy.js";
import { DatasetRows } from "./dataset-rows.js";
import { Outbox } from "./outbox.js";
import { Predictions } from "./predictions.js";
import { applyLabel, Store } from "./store.js";

const POLL_INTERVAL_MS = 2000;

export const getDatasetPath = (name) => `datasets/${encodeURIComponent(name)}`;

export class DatasetStore extends Store {
  #path;
  #signal;
  #preferences;
  #rows;
  #outbox;
  /** Maps a row id to its class name on the service. */
  #savedLabels = new Map();
  /** The JavaScript type of the service's classes. */
  #classType = "string";
  /** Every change up to this version is known here. */
  #version = -1;
  #acknowledgedVersion = -1;
  #droppedCount = 0;
  #pollError = null;

  /** `preferences` has the current `author` and `exportFormat`. `signal` closes the store. */
  constructor(name, preferences, signal) {
    super();
    this.name = name;
    this.key = `dataset.${name}`;
    this.#path = getDatasetPath(name);
    [this.#preferences, this.#signal] = [preferences, signal];
    this.#rows = new DatasetRows(this.#path);
    const notifyStatus = () => this.dispatchEvent(new Event("status"));
    this.#outbox = new Outbox(name, (entries) => this.#sendLabels(entries), notifyStatus);
  }

  async open(signal) {
    const { kind, row_count: rowCount } = await sendRequest("GET", this.#path, { signal });
    if (kind === "values")
      throw new Error("This dataset holds real values, and the page labels classes.");
    if (!rowCount) throw new Error("This dataset has no rows yet.");
    await this.#loadRows(signal);
    await this.#loadLabels(signal);
    this.#outbox.add([]);
    this.#pollChanges();
  }

  get liveRowCount() {
    return this.#rows.liveCount;
  }

  hasRow(row) {
    return this.#rows.has(row);
  }

  getRowId(row) {
    return this.#rows.ids[row];
  }

  findRow(id) {
    return this.#rows.find(id);
  }

  getRowName(row) {
    const id = this.getRowId(row);
    return /^\d+$/.test(id) ? `Row ${id}` : id;
  }

  getCells(row) {
    return this.#rows.getCells(row);
  }

  findClassNameProblem(name) {
    if (typeof this.#parseClass(name) === this.#classType) return null;
    const expected = this.#classType === "number" ? "integers" : "true and false";
    return `The classes of this dataset are ${expected}, so “${name}” cannot be one.`;
  }

  saveChanges(changes) {
    this.#outbox.add(changes.map(([row, name]) => [this.getRowId(row), name]));
  }

  /** Only changes that the service has refused can be discarded. */
  listReverts() {
    const ids = this.#outbox.isRejected ? [...this.#outbox.entries.keys()] : [];
    const changes = ids.map((id) => [this.findRow(id), this.#savedLabels.get(id) ?? null]);
    return changes.filter(([row]) => this.hasRow(row));
  }

  describeChanges() {
    const { entries, error, isRejected } = this.#outbox;
    const pending = formatCount(entries.size, "change");
    if (entries.size && error) {
      const outlook = isRejected ? error.message : "The page keeps trying.";
      return {
        text: `${pending} not saved yet, and kept in this browser. ${outlook}`,
        isProblem: true,
      };
    }
    if (entries.size) return { text: `Saving ${pending}…` };
    if (this.#pollError) {
      const text = `Others’ changes are not shown. ${this.#pollError.message}`;
      return { text, isProblem: true };
    }
    if (!this.#droppedCount) return { text: "All changes are saved." };
    const dropped = formatCount(this.#droppedCount, "label");
    return { text: `All changes are saved, except ${dropped} of deleted rows.`, isProblem: true };
  }

  async project(model, method, signal) {
    const response = await this.#post("projection", { method }, signal);
    const rows = await this.#findAllRows(response.ids, signal);
    const coordinates = new Float64Array(2 * this.rowCount).fill(NaN);
    rows.forEach((row, entry) => {
      if (row >= 0)
        coordinates.set(response.coordinates.data.subarray(2 * entry, 2 * entry + 2), 2 * row);
    });
    return { ...response, coordinates: new NdArray(coordinates, [this.rowCount, 2]), caption: "" };
  }

  async propagate(model, topCount, signal) {
    await this.#outbox.flush();
    const response = await this.#post("propagate", { top_k: topCount }, signal);
    const rows = await this.#findAllRows(response.ids, signal);
    if (response.version > this.#version) await this.#loadLabels(signal);
    return new Predictions(response, response.classes.map(String), this.rowCount, rows);
  }

  async suggest(model, count, excludedRows, signal) {
    const exclude = excludedRows.map((row) => this.getRowId(row));
    const request = { count, exclude, author: this.#preferences.author };
    return this.#findRows((await this.#post("suggest", request, signal)).ids);
  }

  async audit(model, signal) {
    const response = await this.#post("audit", {}, signal);
    const suspects = response.suspects.map(({ id, given, suggested }) => ({
      row: this.findRow(id),
      given: String(given),
      suggested: String(suggested),
    }));
    return { suspects, accuracy: response.loo_accuracy };
  }

  async findNeighbors(model, row, count, signal) {
    const request = { id: this.getRowId(row), count };
    return this.#findRows((await this.#post("neighbors", request, signal)).ids);
  }

  async certify(model, options, verified, signal) {
    await this.#outbox.flush();
    const response = await this.#post(
      "certify",
      this.#makeCertifyRequest(options, verified),
      signal,
    );
    const [sample, accepted] = [response.sample, response.accepted ?? []];
    return { ...response, sample: this.#findRows(sample), accepted: this.#findRows(accepted) };
  }

  async exportFile(predictions, certificate) {
    const format = this.#preferences.exportFormat;
    const request = certificate && {
      format,
      certificate: this.#makeCertifyRequest(certificate.options, certificate.verified),
    };
    const path = `${this.#path}/export${request ? "" : `?format=${format}`}`;
    const content = await sendRequest(request ? "POST" : "GET", path, { request, accept: "*/*" });
    return { content, name: `${this.name}.${format}` };
  }

  #post(operation, request, signal) {
    return sendRequest("POST", `${this.#path}/${operation}`, { request, signal });
  }

  #makeCertifyRequest(options, verified) {
    if (!verified) return options;
    const entries = [...verified].map(([row, name]) => [
      this.getRowId(row),
      this.#parseClass(name),
    ]);
    return { ...options, verified: Object.fromEntries(entries) };
  }

  /** Converts a name to the type of the service's classes, if it is a literal of that type. */
  #parseClass(name) {
    const patterns = { number: /^(0|-?[1-9]\d{0,14})$/, boolean: /^(true|false)$/ };
    return name !== null && patterns[this.#classType]?.test(name) ? JSON.parse(name) : name;
  }

  #findRows(ids) {
    return ids.map((id) => this.findRow(id)).filter((row) => this.hasRow(row));
  }

  /** `ids` lists the whole dataset. The rows are loaded again if it has changed. */
  async #findAllRows(ids, signal) {
    const rows = ids.map((id) => this.findRow(id));
    if (rows.length === this.liveRowCount && rows.every((row) => this.hasRow(row))) return rows;
    await this.#loadRows(signal);
    signal.throwIfAborted();
    return ids.map((id) => this.findRow(id));
  }

  async #sendLabels(entries, mayReload = true) {
    const existing = [...entries].filter(([id]) => this.hasRow(this.findRow(id)));
    const labels = Object.fromEntries(existing.map(([id, name]) => [id, this.#parseClass(name)]));
    const request = { labels, author: this.#preferences.author };
    try {
      const { version } = await sendRequest("PATCH", `${this.#path}/labels`, { request });
      if (version === this.#version + 1) this.#version = version;
      this.#acknowledgedVersion = version;
    } catch (error) {
      if (error.detail?.code !== "unknown_id" || !mayReload) throw error;
      await this.#loadRows();
      return this.#sendLabels(entries, false);
    }
    for (const [id, name] of existing) applyLabel(this.#savedLabels, id, name);
    this.#droppedCount += entries.size - existing.length;
  }

  async #loadRows(signal) {
    await this.#rows.load(signal);
    [this.rowCount, this.featuresId] = [this.#rows.ids.length, this.#rows.hash];
    this.#mergeLabels();
    this.dispatchEvent(new Event("rows"));
  }

  /** Returns whether the version has risen although the labels are the same, so rows changed. */
  async #loadLabels(signal) {
    const { labels, version } = await sendRequest("GET", `${this.#path}/labels`, { signal });
    // The response was overtaken by a later write or read. The next poll catches up.
    if (version < Math.max(this.#acknowledgedVersion, this.#version)) return false;
    const entries = Object.entries(labels);
    const [previous, isNewVersion] = [this.#savedLabels, version > this.#version];
    if (entries.length) this.#classType = typeof entries[0][1];
    this.#savedLabels = new Map(entries.map(([id, value]) => [id, String(value)]));
    this.#version = version;
    this.#mergeLabels();
    const isUnchanged = ([id, name]) => previous.get(id) === name;
    const hasSameSize = entries.length === previous.size;
    return isNewVersion && hasSameSize && [...this.#savedLabels].every(isUnchanged);
  }

  #mergeLabels() {
    const labels = new Map();
    for (const [id, name] of [...this.#savedLabels, ...this.#outbox.entries]) {
      if (this.hasRow(this.findRow(id))) applyLabel(labels, this.findRow(id), name);
    }
    this.replaceLabels(labels);
  }

  async #pollChanges() {
    const signal = this.#signal;
    const options = { signal, promptsForKey: false };
    while (!signal.aborted) {
      await sleep(POLL_INTERVAL_MS);
      if (document.hidden) continue;
      try {
        const { version, row_count: rowCount } = await sendRequest("GET", this.#path, options);
        if (version > this.#version) {
          const haveRowsChanged = await this.#loadLabels(signal);
          if (haveRowsChanged || rowCount !== this.liveRowCount) await this.#loadRows(signal);
        }
        this.#pollError = null;
      } catch (error) {
        this.#pollError = error;
      }
      this.dispatchEvent(new Event("status"));
    }
  }
}
