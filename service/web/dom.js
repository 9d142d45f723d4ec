// DOM helpers. Text is inserted as text nodes, so no label can become markup.

export const $ = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

/** Assigns only the properties that differ, because an assignment can invalidate the layout. */
export function updateElement(node, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (node[name] !== value) node[name] = value;
  }
}

export const setText = (node, textContent) => updateElement(node, { textContent });

/** Replaces a list's items, and keeps the keyboard focus at the same index. */
export function replaceItems(list, items) {
  const focusIndex = [...list.querySelectorAll("button, input")].indexOf(document.activeElement);
  list.replaceChildren(...items);
  list.querySelectorAll("button, input")[focusIndex]?.focus({ preventScroll: true });
}

/**
 * Gives `list` a child for each of `items`, and calls `updateChild(child, item, index)`.
 * Existing children are reused, and new ones are cloned from the <template> `templateId`.
 */
export function updateList(list, templateId, items, updateChild) {
  while (list.childElementCount > items.length) list.lastElementChild.remove();
  for (let count = list.childElementCount; count < items.length; count++) {
    list.append($(templateId).content.firstElementChild.cloneNode(true));
  }
  [...list.children].forEach((child, index) => updateChild(child, items[index], index));
}

/**
 * Calls `onClick(value)` for a button in `list`. The value is read when the pointer goes down,
 * because a response can change the list during the click.
 */
export function watchButtons(list, onClick, signal) {
  let pressedValue;
  const readValue = ({ target }) => target.closest("button")?.value;
  const handleClick = (event) => {
    const value = (event.detail ? pressedValue : undefined) ?? readValue(event);
    if (value !== undefined) onClick(value);
  };
  list.addEventListener("pointerdown", (event) => (pressedValue = readValue(event)), { signal });
  list.addEventListener("click", handleClick, { signal });
}

/** `handlers` maps an element's id to its click handler. */
export function watchClicks(handlers, signal) {
  for (const [id, handler] of Object.entries(handlers)) {
    $(id).addEventListener("click", () => handler(), { signal });
  }
}

/** Fills a <dl> from [name, value, tooltip] rows, skipping those without a value. */
export function renderDefinitions(list, rows) {
  const defined = rows.filter(([, value]) => value !== null && value !== undefined);
  updateList(list, "definition-template", defined, (item, [name, value, title = ""]) => {
    updateElement(item, { title });
    setText(item.firstElementChild, name);
    setText(item.lastElementChild, value);
  });
}
