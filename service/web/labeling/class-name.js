// A class name beside a swatch of its color.

import { createElement } from "../dom.js";
import { getClassColor, toCssColor } from "../plot/colors.js";

export function renderClassName(swatch, text, classes, name) {
  const slot = classes.getSlot(name);
  if (swatch.dataset.slot !== String(slot)) {
    swatch.dataset.slot = slot;
    swatch.style.background = toCssColor(getClassColor(slot));
  }
  if (text.textContent === name) return;
  // Let a long name wrap after its underscores.
  text.replaceChildren(...name.split(/(?<=_)/).flatMap((part) => [part, createElement("wbr")]));
}
