// JSON values in localStorage. One that the browser rejects lasts until the page closes.

const PREFIX = "fraclap.";

const unsavedValues = new Map();
const unsavedWork = new Set();
addEventListener("beforeunload", (event) => unsavedWork.size && event.preventDefault());

/** Returns null if there is no valid value. */
export function loadValue(key) {
  try {
    return JSON.parse(unsavedValues.get(key) ?? localStorage.getItem(PREFIX + key));
  } catch {
    return null;
  }
}

/** A `value` of null removes the key. */
export function saveValue(key, value) {
  try {
    if (value === null) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify(value));
    unsavedValues.delete(key);
  } catch {
    unsavedValues.set(key, JSON.stringify(value));
  }
}

/** Like `saveValue`, for the user's labels: if they are not stored, the page prompts on unload. */
export function saveWork(key, value) {
  saveValue(key, value);
  if (value === null || isStored(key)) unsavedWork.delete(key);
  else unsavedWork.add(key);
}

export const isStored = (key) => !unsavedValues.has(key);

/** Calls `onChange()` when another tab changes the value. */
export function watchValue(key, onChange, signal) {
  addEventListener("storage", (event) => event.key === PREFIX + key && onChange(), { signal });
}
