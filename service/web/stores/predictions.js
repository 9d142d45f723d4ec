// The most probable classes of every row, from one propagate response.

import { NdArray } from "../wire/npy.js";

const NO_CLASS = -1;

export class Predictions {
  #topCount;
  #classIndices;
  #probabilities;

  /**
   * `names` has the name of each of `response.classes`. `rows` has the store's row for each entry
   * of the response, if they differ.
   */
  constructor(response, names, rowCount, rows) {
    const { classes, top_classes: topClasses, top_probabilities: probabilities } = response;
    this.names = names;
    this.rowCount = rowCount;
    this.diagnostics = response.diagnostics;
    const topCount = (this.#topCount = probabilities.columnCount);
    this.#classIndices = new Int32Array(rowCount * topCount).fill(NO_CLASS);
    this.#probabilities = new Float64Array(rowCount * topCount).fill(NaN);
    const indexByClass = new Map(classes.map((value, index) => [value, index]));
    const isArray = topClasses instanceof NdArray;
    for (let entry = 0; entry < probabilities.rowCount; entry++) {
      const start = (rows ? rows[entry] : entry) * topCount;
      for (let rank = 0; rank < topCount; rank++) {
        const offset = entry * topCount + rank;
        const value = isArray ? topClasses.data[offset] : topClasses[entry]?.[rank];
        this.#classIndices[start + rank] = indexByClass.get(value) ?? NO_CLASS;
        this.#probabilities[start + rank] = probabilities.data[offset];
      }
    }
  }

  /** Returns an index into `names`, or −1 if no label reaches the row. */
  getClassIndex(row) {
    return this.#classIndices[row * this.#topCount] ?? NO_CLASS;
  }

  getName(row) {
    return this.names[this.getClassIndex(row)] ?? null;
  }

  /** NaN if no label reaches the row. */
  getConfidence(row) {
    return this.#probabilities[row * this.#topCount] ?? NaN;
  }

  /** Maps the row's most probable class names to their probabilities, best first. */
  getTopClasses(row) {
    const probabilities = new Map();
    for (let offset = row * this.#topCount; offset < (row + 1) * this.#topCount; offset++) {
      const name = this.names[this.#classIndices[offset]];
      if (name !== undefined) probabilities.set(name, this.#probabilities[offset]);
    }
    return probabilities;
  }
}
