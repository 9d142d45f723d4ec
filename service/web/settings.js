// The model controls of both views. They outlive a view, so rereading a table resets none.

import { $ } from "./dom.js";
import { Slider } from "./slider.js";

// Merges the events of a dragged slider, without a noticeable delay.
const DRAG_DELAY_MS = 30;
const SELECT_DEFAULTS = {
  graph: "neighbors",
  projection: "auto",
  kernel: "matern52",
  level: "0.95",
};

const events = new EventTarget();
/** Undefined until the user sets the checkbox, which otherwise shows the table's default. */
let standardize;

function notifyChange(isDragging = false) {
  $("radius").classList.toggle("idle", $("graph").value !== "radius");
  events.dispatchEvent(new CustomEvent("change", { detail: isDragging ? DRAG_DELAY_MS : 0 }));
}

export const sliders = {
  power: new Slider($("power"), "Power s", "s", notifyChange),
  radius: new Slider($("radius"), "Radius ε", "epsilon", (isDragging) => {
    $("graph").value = "radius";
    notifyChange(isDragging);
  }),
  smoothing: new Slider($("smoothing"), "Smoothing λ", "filter.lambda lambda", notifyChange),
};
sliders.power.setRange(0.5, 32);
sliders.smoothing.setRange(1e-9, 1);
for (const id of Object.keys(SELECT_DEFAULTS)) $(id).onchange = () => notifyChange();
$("standardize").onchange = () => {
  standardize = $("standardize").checked;
  notifyChange();
};

/** Calls `onChange(delayMs)` after a change, with the time to wait for a further one. */
export function watchSettings(onChange, signal) {
  events.addEventListener("change", ({ detail }) => onChange(detail), { signal });
}

/** Returns the values of all controls, as JSON data for `applySettings`. */
export function readSettings() {
  return Object.fromEntries([
    ["standardize", standardize],
    ...Object.entries(sliders).map(([name, slider]) => [name, slider.value]),
    ...Object.keys(SELECT_DEFAULTS).map((id) => [id, $(id).value]),
  ]);
}

/** A control that `settings` lacks gets its default. */
export function applySettings(settings = {}) {
  standardize = settings.standardize;
  for (const [name, slider] of Object.entries(sliders)) slider.value = settings[name] ?? "auto";
  for (const [id, value] of Object.entries(SELECT_DEFAULTS)) $(id).value = settings[id] ?? value;
  $("radius").classList.toggle("idle", $("graph").value !== "radius");
}

export function setDefaultStandardize(isOn) {
  $("standardize").checked = standardize ?? isOn;
}

/** Returns the request fields of the labeling model. */
export function readModelOptions() {
  const epsilon = $("graph").value === "radius" ? sliders.radius.value : undefined;
  return { s: sliders.power.value, epsilon, standardize: $("standardize").checked };
}
