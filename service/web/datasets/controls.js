// The list of datasets on the start page, and the user's preferences for them.

import { $, createElement } from "../dom.js";
import { formatCount } from "../format.js";
import { loadValue, saveValue } from "../storage.js";
import { sendRequest } from "../wire/client.js";

export const preferences = {
  /** Never empty, because only a named author's suggestions are reserved. */
  get author() {
    const author = loadValue("author") || `labeler-${Math.random().toString(36).slice(2, 6)}`;
    saveValue("author", author);
    return author;
  },
  get exportFormat() {
    return $("export-format").value;
  },
};

export function bindAuthorField(input) {
  input.value = preferences.author;
  input.oninput = () => saveValue("author", input.value.trim() || null);
  input.onchange = () => (input.value = preferences.author);
}

/** Sets the URL's dataset, or removes it if `name` is null. */
export function setDatasetUrl(name) {
  const url = new URL(location);
  url.search = name === null ? "" : new URLSearchParams({ dataset: name });
  history.replaceState(null, "", url);
}

export const getUrlDataset = () => new URLSearchParams(location.search).get("dataset");

/** Unless `promptsForKey`, a service that needs its key gets a button in the place of the list. */
export async function renderDatasetList(openDataset, promptsForKey = false) {
  const createCard = (title, detail, onclick) => {
    const parts = [createElement("strong", {}, title), createElement("span", {}, detail)];
    return createElement("li", {}, createElement("button", { onclick }, ...parts));
  };
  const cards = [];
  try {
    for (let query = ""; query !== null;) {
      const page = await sendRequest("GET", `datasets${query}`, { promptsForKey });
      for (const { name, kind, row_count: rowCount, label_count: labelCount } of page.datasets) {
        const detail = `${formatCount(rowCount, "row")}, ${formatCount(labelCount, "label")}`;
        if (kind === "labels") cards.push(createCard(name, detail, () => openDataset(name)));
      }
      query = page.next_cursor && `?${new URLSearchParams({ cursor: page.next_cursor })}`;
    }
  } catch (error) {
    cards.push(
      createCard("List the datasets", error.message, () => renderDatasetList(openDataset, true)),
    );
  }
  $("datasets").replaceChildren(...cards);
  $("datasets-title").hidden = !cards.length;
}
