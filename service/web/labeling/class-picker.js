// The list of classes for the selected row, most probable first, with type-ahead.

import { $, setText, updateElement, updateList, watchButtons } from "../dom.js";
import { formatInteger, formatPercent } from "../format.js";
import { compareNaturally, normalizeName } from "./classes.js";
import { renderClassName } from "./class-name.js";

const MAX_OPTIONS = 200;

export const readClassName = (input) => input.value.trim().normalize();

export class ClassPicker {
  #view;
  #input = $("new-class");
  #names = [];
  /** The option that the arrow keys chose. Otherwise Enter takes the first. */
  #activeName = null;

  constructor(view, signal) {
    this.#view = view;
    const input = this.#input;
    input.value = "";
    const filterOptions = () => {
      this.#activeName = null;
      $("point-classes").scrollTop = 0;
      this.render();
    };
    for (const type of ["input", "focus"]) input.addEventListener(type, filterOptions, { signal });
    input.addEventListener("keydown", (event) => this.#handleKey(event), { signal });
    watchButtons($("point-classes"), (name) => this.#pick(name), signal);
  }

  open() {
    if (this.#view.selected !== null) this.#input.focus();
  }

  reset() {
    this.#input.value = "";
    this.#activeName = null;
    $("point-classes").scrollTop = 0;
  }

  render() {
    const { classes, candidates, selectedLabel } = this.#view;
    const names = this.#listNames();
    this.#names = names.slice(0, MAX_OPTIONS);
    const activeIndex = Math.max(this.#names.indexOf(this.#activeName), 0);
    updateList($("point-classes"), "option-template", this.#names, (option, name, index) => {
      const [swatch, text, probability, key] = option.children;
      const fraction = candidates.get(name);
      updateElement(option, {
        id: `class-option-${index}`,
        value: name,
        ariaSelected: String(index === activeIndex),
        ariaCurrent: String(name === selectedLabel),
      });
      renderClassName(swatch, text, classes, name);
      setText(probability, classes.has(name) ? (formatPercent(fraction) ?? "") : "new class");
      setText(key, classes.getKey(name) ?? "");
    });
    this.#input.setAttribute(
      "aria-activedescendant",
      names.length ? `class-option-${activeIndex}` : "",
    );
    const hiddenCount = names.length - MAX_OPTIONS;
    setText(
      $("more-classes"),
      hiddenCount > 0 ? `Type to find ${formatInteger(hiddenCount)} more.` : "",
    );
  }

  /** Lists the classes that contain every typed word, and last the typed name if it is new. */
  #listNames() {
    const { classes, candidates } = this.#view;
    const others = classes.names.filter((name) => !candidates.has(name)).sort(compareNaturally);
    const names = [...candidates.keys(), ...others];
    const text = readClassName(this.#input);
    if (!text) return names;
    const query = normalizeName(text) || text;
    const words = query.split(" ");
    const exactName = classes.findByName(text);
    const getRank = (name) => {
      const normalized = normalizeName(name) || name;
      if (name === exactName) return 0;
      if (normalized.startsWith(query)) return 1;
      if (words.every((word) => ` ${normalized}`.includes(` ${word}`))) return 2;
      return words.every((word) => normalized.includes(word)) ? 3 : null;
    };
    const byRank = Map.groupBy(names, getRank);
    const matches = [0, 1, 2, 3].flatMap((rank) => byRank.get(rank) ?? []);
    if (exactName !== null) return matches;
    // A number is complete as it is typed: 1 does not stand for 12.
    return /^\d+$/.test(text) ? [text, ...matches] : [...matches, text];
  }

  #handleKey(event) {
    const { key, shiftKey, isComposing } = event;
    const names = this.#names;
    const index = Math.max(names.indexOf(this.#activeName), 0);
    if (isComposing) return;
    if (key === "ArrowDown" || key === "ArrowUp") {
      this.#activeName = names.at((index + (key === "ArrowDown" ? 1 : -1)) % names.length);
      this.render();
      $("point-classes")
        .querySelector("[aria-selected=true]")
        ?.scrollIntoView({ block: "nearest" });
    } else if (key === "Enter") {
      // A repeat comes from the key press that opened the picker.
      if (!event.repeat) this.#pick(shiftKey ? readClassName(this.#input) : names[index]);
    } else if (key === "Escape") {
      this.#pick(null);
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  #pick(name) {
    this.reset();
    this.#view.focus();
    if (name) this.#view.assignLabel(name);
    else this.render();
  }
}
