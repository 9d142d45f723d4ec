// The keys of the labeling view. They work wherever the focus is, except in a field or a dialog.

import { $ } from "../dom.js";
import { focusCertificatePanel } from "./certificate-panel.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHIFT_STEP_PIXELS = 60;
export const ZOOM_FACTOR = 1.5;
const TEXT_ENTRY = "dialog *, input:is([type=text], [type=number], [type=password])";
const CONTROL = "a, button, input, select, summary";

export function watchKeyboard(view, signal) {
  const { plot, classes } = view;
  const navigationActions = new Map([
    ["n", () => view.selectNext()],
    ["p", () => view.selectPrevious()],
    ["s", () => view.selectNextSuspect()],
    ["c", focusCertificatePanel],
    ["escape", () => view.select(null)],
    ["/", () => view.picker.open()],
    ["?", () => $("keys-dialog").showModal()],
    ["+", () => plot.camera?.zoomBy(ZOOM_FACTOR)],
    ["=", () => plot.camera?.zoomBy(ZOOM_FACTOR)],
    ["-", () => plot.camera?.zoomBy(1 / ZOOM_FACTOR)],
    ["f", () => plot.camera?.fit()],
  ]);
  /** These ignore auto-repeat, which would apply them to rows that the user has not seen. */
  const editActions = new Map([
    [" ", () => view.confirm()],
    ["enter", () => view.picker.open()],
    ["x", () => view.skip()],
    ["d", () => dispatchEvent(new Event("downloadrequest"))],
    ["delete", () => view.assignLabel(null)],
    ["backspace", () => view.assignLabel(null)],
  ]);

  function getAction({ key, shiftKey, target, repeat }) {
    if (Object.hasOwn(DIRECTIONS, key)) {
      const minDistance = shiftKey ? SHIFT_STEP_PIXELS : 0;
      const findRow = () => plot.findNeighbor(view.selected, DIRECTIONS[key], minDistance);
      return target === $("scatter") && (() => view.select(findRow()));
    }
    if ([" ", "Enter"].includes(key) && target.matches(CONTROL)) return null;
    const name = classes.findByKey(key);
    const edit = name === null ? editActions.get(key.toLowerCase()) : () => view.assignLabel(name);
    return edit ? () => repeat || edit() : navigationActions.get(key.toLowerCase());
  }

  function handleKey(event) {
    const { key, target, ctrlKey, metaKey, altKey, shiftKey } = event;
    if (!key || altKey || target.matches(TEXT_ENTRY)) return;
    const isUndo = key.toLowerCase() === "z" && !shiftKey;
    const action = ctrlKey || metaKey ? isUndo && (() => view.undo()) : getAction(event);
    if (!action) return;
    event.preventDefault();
    if (target.matches(CONTROL)) view.focus();
    action();
  }

  /** After a pointer click, Space must confirm the row, and not press the button again. */
  function releaseFocus({ detail, target }) {
    const button = target.closest("main button, header button");
    if (detail && button && [button, document.body].includes(document.activeElement)) view.focus();
  }

  addEventListener("keydown", handleKey, { signal });
  addEventListener("click", releaseFocus, { signal });
}
