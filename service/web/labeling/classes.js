// The classes of a store. Each has a slot, which determines its color and its digit key.

import { loadValue, saveValue } from "../storage.js";

const STORAGE_KEY = "classes";
const MAX_LAYOUTS = 20;
const KEYS = [..."1234567890"];

export const compareNaturally = new Intl.Collator("en", { numeric: true }).compare;

/** Ignores case, accents, and the differences between spaces, hyphens and underscores. */
export const normalizeName = (name) =>
  name
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[\s_-]+/g, " ")
    .trim()
    .toLowerCase();

export class ClassList {
  /** The name in each slot, or null. */
  #slots;
  #slotByName;
  #storeKey;

  /**
   * Restores the slots of the store, or else those of the latest store that had all of `names`.
   * A download and a saved dataset thus keep the keys of the file that they came from.
   */
  constructor(storeKey, names) {
    this.#storeKey = storeKey;
    const layouts = loadValue(STORAGE_KEY) ?? [];
    const layout =
      layouts.find(({ key }) => key === storeKey) ??
      layouts.find(({ slots }) => names.isSubsetOf(new Set(slots)));
    const slots = layout?.slots.map((name) => (names.has(name) ? name : null));
    this.restore(slots ?? [], names);
  }

  /** In slot order. */
  get names() {
    return this.#slots.filter((name) => name !== null);
  }

  /** A copy, for `restore`. */
  get slots() {
    return [...this.#slots];
  }

  has(name) {
    return this.#slotByName.has(name);
  }

  getSlot(name) {
    return this.#slotByName.get(name);
  }

  getKey(name) {
    return KEYS[this.getSlot(name)];
  }

  findByKey(key) {
    return this.#slots[KEYS.indexOf(key)] ?? null;
  }

  /** Returns the class that `text` names, exactly or but for case and separators, or null. */
  findByName(text) {
    const normalized = normalizeName(text);
    if (this.has(text)) return text;
    return (normalized && this.names.find((name) => normalizeName(name) === normalized)) || null;
  }

  /** Adds those of `names` that are missing. */
  add(names) {
    const missing = [...new Set(names)].filter((name) => name !== null && !this.has(name));
    if (missing.length) this.restore(this.#slots, missing);
  }

  /** `newName` takes the slot of `name`, unless it is null or has a slot already. */
  replace(name, newName) {
    const replacement = this.has(newName) ? null : newName;
    this.restore(
      this.#slots.map((other) => (other === name ? replacement : other)),
      [],
    );
  }

  /** Sets all slots, and then assigns one to each of `names` that has none. */
  restore(slots, names) {
    const missing = [...new Set(names).difference(new Set(slots))].sort(compareNaturally);
    const assigned = [...slots];
    for (const name of missing) assigned[findFreeSlot(assigned, name)] = name;
    this.#slots = Array.from(assigned, (name) => name ?? null);
    this.#slotByName = new Map(this.#slots.map((name, slot) => [name, slot]));
    this.#slotByName.delete(null);
    const others = (loadValue(STORAGE_KEY) ?? []).filter(({ key }) => key !== this.#storeKey);
    const layouts = [{ key: this.#storeKey, slots: this.#slots }, ...others];
    saveValue(STORAGE_KEY, layouts.slice(0, MAX_LAYOUTS));
  }
}

/** A class that is named by a number gets no key but that number. */
function findFreeSlot(slots, name) {
  const isFree = (slot) => (slots[slot] ?? null) === null;
  if (KEYS.includes(name) && isFree(KEYS.indexOf(name))) return KEYS.indexOf(name);
  let slot = /^\d+$/.test(name) ? KEYS.length : 0;
  while (!isFree(slot)) slot++;
  return slot;
}
