// The classes that are proposed for the selected row.
// Their order is fixed once the user has had time to read it. Otherwise a response could replace
// the prediction between that moment and the key press that confirms it.

const MIN_READING_MS = 400;
const MIN_PROBABILITY = 0.005; // A smaller one is displayed as 0%.

export class Proposal {
  /** Maps a class name to its latest probability, or to undefined if that is not known. */
  candidates = new Map();
  #view;
  #isInvalid = false;
  #selectionTime = 0;

  constructor(view) {
    this.#view = view;
  }

  /** Call it when another row is selected. */
  reset() {
    this.candidates = new Map();
    this.#selectionTime = performance.now();
  }

  /** Proposes nothing until the predictions are current. For changes that make them misleading. */
  invalidate() {
    this.#isInvalid = true;
  }

  update() {
    const { selected, results, classes, certificate } = this.#view;
    const { predictions, isCurrent } = results;
    const isFixed = !this.#isInvalid && performance.now() - this.#selectionTime >= MIN_READING_MS;
    const names = isFixed ? [...this.candidates.keys()] : [];
    this.#isInvalid &&= !isCurrent;
    this.candidates = new Map();
    if (selected === null || !predictions || certificate.isVerifying || this.#isInvalid) return;
    const probabilities = predictions.getTopClasses(selected);
    const likely = [...probabilities].filter(
      ([, value], rank) => !rank || value >= MIN_PROBABILITY,
    );
    // If the best class was renamed or removed, the second best must not pass for the prediction.
    const allNames = [...names, ...likely.map(([name]) => name)];
    if (!classes.has(allNames[0])) return;
    for (const name of allNames) {
      if (classes.has(name)) this.candidates.set(name, probabilities.get(name));
    }
  }
}
