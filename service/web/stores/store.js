// Where the rows and labels of the labeling view live: a file in the tab, or a dataset.

/**
 * A row is an index from 0 to `rowCount`, which stays valid while the store is open. A label is a
 * class name. `model` holds the request fields `s`, `epsilon` and `standardize`.
 *
 * A subclass implements:
 * - `getRowId(row)`, `findRow(id)`: a string that identifies the row after a reload, and back.
 * - `getRowName(row)`; `getCells(row)`, as {name, text, isResult}; `toRowNumber`, for messages.
 * - `saveChanges(changes)`, which `writeLabels` calls; and `describeChanges()`, for the user.
 * - `project(model, method, signal)`: the projection response, with a `caption`.
 * - `propagate(model, topCount, signal)`: Predictions.
 * - `suggest(model, count, excludedRows, signal)`: rows.
 * - `audit(model, signal)`: {suspects: [{row, given, suggested}], accuracy}.
 * - `findNeighbors(model, row, count, signal)`: the nearest labeled rows.
 * - `certify(model, options, verified, signal)`: the certify response, with rows in `sample` and
 *   `accepted`. `verified` maps a row to a class name, or is null.
 * - `exportFile(predictions, certificate)`: {content, name}.
 *
 * Events: "labels", with changes in `detail` that were made elsewhere; "rows", if rows were added
 * or deleted; "status", if the result of `describeChanges` has changed.
 */
export class Store extends EventTarget {
  /** Identifies the store in the browser's storage. */
  key;
  /** Identifies the features of all rows. */
  featuresId;
  rowCount = 0;
  omittedColumnCount = 0;
  /** Maps a row to its class name. */
  labels = new Map();

  /** False for a row that was deleted. */
  hasRow() {
    return true;
  }

  /** The number of rows that are not deleted. */
  get liveRowCount() {
    return this.rowCount;
  }

  /** Returns a message if the store cannot hold a class called `name`. */
  findClassNameProblem() {
    return null;
  }

  /** Lets the user find the store again after a reload. */
  remember() {}

  /** Returns the changes that restore the original labels. */
  listReverts() {
    return [];
  }

  getLabel(row) {
    return this.labels.get(row) ?? null;
  }

  /** `changes` lists [row, class name or null]. */
  writeLabels(changes) {
    this.#applyChanges(changes);
    this.saveChanges(changes);
  }

  /** Replaces all labels. The event lists [row, new name, previous name]. */
  replaceLabels(labels) {
    const changes = [...new Set([...this.labels.keys(), ...labels.keys()])]
      .map((row) => [row, labels.get(row) ?? null, this.getLabel(row)])
      .filter(([, name, previous]) => name !== previous);
    this.#applyChanges(changes);
    if (changes.length) this.dispatchEvent(new CustomEvent("labels", { detail: changes }));
  }

  #applyChanges(changes) {
    for (const [row, name] of changes) applyLabel(this.labels, row, name);
  }
}

export function applyLabel(labels, row, name) {
  if (name === null) labels.delete(row);
  else labels.set(row, name);
}
