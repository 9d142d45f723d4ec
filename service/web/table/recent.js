// The files that the user last worked on. Choices are in localStorage, and content in IndexedDB.

import { $, createElement } from "../dom.js";
import { loadValue, saveValue } from "../storage.js";

const STORAGE_KEY = "recent";
const MAX_FILES = 5;
const DATABASE_NAME = "fraclap";
const OBJECT_STORE = "files";

const listRecentFiles = () => loadValue(STORAGE_KEY) ?? [];

export const findRecentFile = (id) => listRecentFiles().find((entry) => entry.id === id);

export function rememberFile({ id, name, file, choices, columns, selection }) {
  const targetName = columns.find(({ key }) => key === selection.target)?.name;
  const others = listRecentFiles().filter((entry) => entry.id !== id);
  saveRecentFiles([{ id, name, choices, targetName }, ...others].slice(0, MAX_FILES));
  // `add` fails if the content is stored already. Without it, resuming asks for the file.
  runRequest("readwrite", (files) => files.add(file, id)).catch(() => {});
}

/** `openFile(name, load, choices)` receives a function that loads the file's content. */
export function renderRecentFiles(openFile) {
  const createItem = ({ id, name, choices, targetName }) => {
    const load = async () => {
      const file = await runRequest("readonly", (files) => files.get(id)).catch(() => null);
      if (file) return file;
      throw new Error(
        `This browser did not keep ${name}. Open the file again to get your work back.`,
      );
    };
    const forget = () => {
      saveRecentFiles(listRecentFiles().filter((entry) => entry.id !== id));
      renderRecentFiles(openFile);
    };
    const detail = targetName === undefined ? "No label column" : `Column “${targetName}”`;
    const parts = [
      createElement("strong", {}, `Resume ${name}`),
      createElement("span", {}, detail),
    ];
    const title = "Remove the copy of the file from this browser. Your edits stay.";
    return createElement(
      "li",
      {},
      createElement("button", { onclick: () => openFile(name, load, choices) }, ...parts),
      createElement("button", { className: "link", onclick: forget, title }, "Forget"),
    );
  };
  $("recent").replaceChildren(...listRecentFiles().map(createItem));
}

function saveRecentFiles(entries) {
  const keptIds = new Set(entries.map(({ id }) => id));
  for (const { id } of listRecentFiles()) {
    if (!keptIds.has(id)) runRequest("readwrite", (files) => files.delete(id)).catch(() => {});
  }
  saveValue(STORAGE_KEY, entries.length ? entries : null);
}

/** Resolves to the result of `createRequest(objectStore)`, once its transaction is complete. */
function runRequest(mode, createRequest) {
  return new Promise((resolve, reject) => {
    const connection = indexedDB.open(DATABASE_NAME);
    connection.onupgradeneeded = () => connection.result.createObjectStore(OBJECT_STORE);
    connection.onerror = () => reject(connection.error);
    connection.onsuccess = () => {
      const transaction = connection.result.transaction(OBJECT_STORE, mode);
      const request = createRequest(transaction.objectStore(OBJECT_STORE));
      // Firefox would also report an unhandled failure as an error of the page.
      request.onerror = (event) => event.preventDefault();
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      connection.result.close();
    };
  });
}
