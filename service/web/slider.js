// A positive option: automatic, or a number that is dragged on a log scale or typed.

import { createElement } from "./dom.js";
import { formatNumber, roundSignificant } from "./format.js";

const STEP_COUNT = 60;

export class Slider {
  #range;
  #number;
  #automatic;
  #low = 1;
  #high = 10;
  #value = 1;

  /**
   * `options` lists the request fields that it controls, for `formatMessage`.
   * `onChange(isDragging)` is called after each change by the user.
   */
  constructor(parent, name, options, onChange) {
    const createInput = (type, ariaLabel, attributes) =>
      createElement("input", { type, ariaLabel, ...attributes });
    this.#range = createInput("range", name, { min: 0, max: STEP_COUNT });
    this.#number = createInput("number", `${name}, exactly`, { step: "any" });
    this.#automatic = createInput("checkbox", `Choose ${name} for me`, { checked: true });
    const label = createElement("span", {}, name);
    label.dataset.options = options;
    parent.className = "slider";
    parent.replaceChildren(
      label,
      createElement("label", { className: "check" }, this.#automatic, "auto"),
      this.#number,
      this.#range,
    );

    const setManualValue = (value, isDragging) => {
      this.value = value;
      onChange(isDragging);
    };
    this.#range.oninput = () => {
      const step = this.#range.value;
      const value = this.#low * (this.#high / this.#low) ** (step / STEP_COUNT);
      setManualValue(roundSignificant(value), true);
      this.#range.value = step;
    };
    this.#number.onchange = () => {
      const typed = this.#number.valueAsNumber;
      if (typed > 0) setManualValue(typed, false);
      else this.#setValue(this.#value);
    };
    this.#automatic.onchange = () => onChange(false);
  }

  get value() {
    return this.#automatic.checked ? "auto" : this.#value;
  }

  set value(value) {
    this.#automatic.checked = value === "auto";
    if (value !== "auto") this.#setValue(value);
  }

  setRange(low, high) {
    [this.#low, this.#high] = [low, high];
    this.#setValue(this.#value);
  }

  /** Shows the value that the service selected, unless the user set one or is typing. */
  showAutomaticValue(value) {
    const isTyping = document.activeElement === this.#number;
    if (this.#automatic.checked && value > 0 && !isTyping) this.#setValue(roundSignificant(value));
  }

  #setValue(value) {
    this.#value = value;
    this.#number.value = formatNumber(value, 15);
    this.#range.value =
      (STEP_COUNT * Math.log(value / this.#low)) / Math.log(this.#high / this.#low);
    this.#range.ariaValueText = value;
  }
}
