// Edits of a store's labels and classes, and their undo history.

import { ClassList } from "./classes.js";

/** By store key, so that a history outlives the view when its table is read again. */
const histories = new Map();

export class LabelEditor {
  #store;
  #history;
  #onChange;

  constructor(store, onChange, signal) {
    this.#store = store;
    this.#onChange = onChange;
    this.classes = new ClassList(store.key, new Set(store.labels.values()));
    if (!histories.has(store.key)) histories.set(store.key, []);
    this.#history = histories.get(store.key);
    store.addEventListener("labels", ({ detail }) => this.#followChanges(detail), { signal });
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  /** `changes` lists [row, class name or null]. They are undone together. */
  setLabels(changes) {
    const effective = changes.filter(([row, name]) => name !== this.#store.getLabel(row));
    if (!effective.length) return;
    this.#recordChanges(effective);
    this.classes.add(effective.map(([, name]) => name));
    this.#writeChanges(effective);
  }

  /** Renames a class, merges it into an existing one or, if `newName` is null, removes it. */
  replaceClass(name, newName) {
    const changes = [...this.#store.labels]
      .filter(([, label]) => label === name)
      .map(([row]) => [row, newName]);
    this.#recordChanges(changes);
    this.classes.replace(name, newName);
    this.#writeChanges(changes);
  }

  /** Returns the restored rows. A label that was changed elsewhere in the meantime stays. */
  undo() {
    if (!this.canUndo) return [];
    const store = this.#store;
    const { entries, slots } = this.#history.pop();
    const changes = entries
      .map(({ id, name, previous }) => ({ row: store.findRow(id), name, previous }))
      .filter(({ row, name }) => store.hasRow(row) && store.getLabel(row) === name)
      .map(({ row, previous }) => [row, previous]);
    if (changes.length) store.writeLabels(changes);
    this.classes.restore(slots, store.labels.values());
    this.#onChange();
    return changes.map(([row]) => row);
  }

  #recordChanges(changes) {
    const entries = changes.map(([row, name]) => ({
      id: this.#store.getRowId(row),
      name,
      previous: this.#store.getLabel(row),
    }));
    this.#history.push({ entries, slots: this.classes.slots });
  }

  #writeChanges(changes) {
    if (changes.length) this.#store.writeLabels(changes);
    this.#onChange();
  }

  /** A class that lost its last label elsewhere was renamed, merged or removed there. */
  #followChanges(changes) {
    const usedNames = new Set(this.#store.labels.values());
    for (const [, name, previous] of changes) {
      if (this.classes.has(previous) && !usedNames.has(previous))
        this.classes.replace(previous, name);
    }
    this.classes.add(usedNames);
    this.#onChange();
  }
}
