// The dialog that renames, merges and removes a class.

import { $, setText } from "../dom.js";
import { formatCount } from "../format.js";
import { readClassName } from "./class-picker.js";

export function openClassDialog(view, name) {
  const { classes, store } = view;
  const [dialog, input] = [$("class-dialog"), $("class-name")];
  const labelCount = formatCount(
    [...store.labels.values()].filter((x) => x === name).length,
    "label",
  );

  /** A name that differs from another class only in case merges into that class. */
  function readNewName() {
    const text = readClassName(input);
    const existing = classes.findByName(text);
    return existing === null || existing === name ? text : existing;
  }

  function renderAction() {
    const newName = readNewName();
    const isMerge = newName !== name && classes.has(newName);
    setText($("rename-class"), isMerge ? "Merge" : "Rename");
    $("rename-class").disabled = !newName || newName === name;
    const hint = `It has ${labelCount}. To merge it, enter the name of another class.`;
    setText($("class-effect"), isMerge ? `Its ${labelCount} will become “${newName}”.` : hint);
  }

  function applyChange(newName) {
    dialog.close();
    view.replaceClass(name, newName);
  }

  setText($("class-title"), `Class “${name}”`);
  const otherNames = classes.names.filter((other) => other !== name);
  $("class-names").replaceChildren(...otherNames.map((other) => new Option("", other)));
  input.value = name;
  input.oninput = renderAction;
  input.form.onsubmit = (event) => {
    event.preventDefault();
    applyChange(readNewName());
  };
  $("remove-class").onclick = () => applyChange(null);
  renderAction();
  dialog.showModal();
  input.select();
}
