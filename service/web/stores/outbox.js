// The label changes that a dataset has not acknowledged yet. They are kept in the browser, and
// sent again until it does, also after a reload.

import { loadValue, saveWork } from "../storage.js";
import { sleep } from "../wire/client.js";

const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 10_000;
const TRANSIENT_STATUSES = [0, 408, 429];

const activeOutboxes = new Set();
addEventListener("beforeunload", (event) => activeOutboxes.size && event.preventDefault());

const getStorageKey = (datasetName) => `outbox.${datasetName}`;

/** `entries` lists [row id, class name or null]. They are sent when the dataset is next opened. */
export function setPendingChanges(datasetName, entries) {
  saveWork(getStorageKey(datasetName), entries.length ? entries : null);
}

export class Outbox {
  /** The error of the last attempt, or null. */
  error = null;
  #datasetName;
  #send;
  #onChange;
  #addedCount = 0;
  #sentCount = 0;
  #attempt = Promise.withResolvers();

  /** `send(entries)` writes a Map of changes atomically. `onChange()` follows each attempt. */
  constructor(datasetName, send, onChange) {
    this.#datasetName = datasetName;
    this.#send = send;
    this.#onChange = onChange;
  }

  /** Maps a row id to its class name or null. It is read each time, because tabs share it. */
  get entries() {
    return new Map(loadValue(getStorageKey(this.#datasetName)));
  }

  /** Whether the service refused the changes, so that sending them again unchanged is futile. */
  get isRejected() {
    const status = this.error?.status;
    return this.error !== null && !(status >= 500 || TRANSIENT_STATUSES.includes(status));
  }

  add(entries) {
    setPendingChanges(this.#datasetName, [...new Map([...this.entries, ...entries])]);
    this.#addedCount++;
    this.#startSending();
  }

  /** Resolves once all earlier changes are acknowledged. Rejects if the service refuses them. */
  async flush() {
    const addedCount = this.#addedCount;
    this.#startSending();
    while (this.#sentCount < addedCount) {
      await this.#attempt.promise;
      if (this.isRejected) throw new Error(`Your labels are not saved. ${this.error.message}`);
    }
  }

  async #startSending() {
    if (activeOutboxes.has(this)) return;
    activeOutboxes.add(this);
    let delayMs = FIRST_RETRY_MS;
    while (this.#sentCount < this.#addedCount) {
      await this.#sendEntries();
      if (this.isRejected) break;
      if (this.error) await sleep(delayMs);
      delayMs = this.error ? Math.min(2 * delayMs, MAX_RETRY_MS) : FIRST_RETRY_MS;
    }
    activeOutboxes.delete(this);
  }

  async #sendEntries() {
    const [entries, addedCount] = [this.entries, this.#addedCount];
    try {
      if (entries.size) await this.#send(entries);
      // A row that was relabeled during the request is sent again.
      const remaining = [...this.entries].filter(([id, name]) => entries.get(id) !== name);
      setPendingChanges(this.#datasetName, remaining);
      [this.error, this.#sentCount] = [null, addedCount];
    } catch (error) {
      this.error = error;
    }
    this.#attempt.resolve();
    this.#attempt = Promise.withResolvers();
    this.#onChange();
  }
}
