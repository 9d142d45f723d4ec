// The dialog that saves the open file, with its edits, as a dataset.

import { $, setText } from "../dom.js";
import { readModelOptions, readSettings } from "../settings.js";
import { getDatasetPath } from "../stores/dataset-store.js";
import { setPendingChanges } from "../stores/outbox.js";
import { sendRequest } from "../wire/client.js";
import { bindAuthorField, preferences } from "./controls.js";

// The service detects the format from the content, for any of the media types of tables.
const TABLE_MEDIA_TYPE = "text/csv";

/** `onSave(name)` is called once the dataset exists. */
export function openSaveDialog(source, { store, results }, onSave) {
  const [dialog, input, button] = [$("save-dialog"), $("dataset-name"), $("save-dataset")];
  const createdNames = new Set();

  async function saveDataset(name) {
    const path = getDatasetPath(name);
    const request = readGraphOptions(results.predictions);
    const dataset = await sendRequest("PUT", path, { request }).catch((error) => {
      if (error.detail?.code !== "dataset_exists") throw error;
    });
    if (!dataset || (dataset.row_count && !createdNames.has(name))) {
      throw new Error(`A dataset called “${name}” exists already. Choose another name.`);
    }
    createdNames.add(name);
    const options = {
      file: source.file,
      fileType: TABLE_MEDIA_TYPE,
      toRowNumber: source.toRowNumber,
    };
    await sendRequest("POST", `${path}/rows?${makeUploadQuery(source)}`, options);
    // The ids of the first rows of a dataset are their row numbers.
    const edits = [...store.edits].map(([row, label]) => [String(source.toRowNumber(row)), label]);
    setPendingChanges(name, edits);
  }

  input.form.onsubmit = async (event) => {
    event.preventDefault();
    const name = input.value;
    setText($("save-error"), "");
    Object.assign(button, { disabled: true, textContent: "Saving…" });
    try {
      await saveDataset(name);
      dialog.close();
      onSave(name);
    } catch (error) {
      setText($("save-error"), error.message);
      if (!dialog.open) dialog.showModal();
    }
    Object.assign(button, { disabled: false, textContent: "Save" });
  };
  input.value = source.name
    .replace(/\.\w+$/, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+/, "");
  bindAuthorField($("save-author"));
  setText($("save-error"), "");
  dialog.showModal();
  input.select();
}

function readGraphOptions(predictions) {
  const { epsilon, standardize } = readModelOptions();
  const radius =
    epsilon === "auto" ? (predictions?.diagnostics.graph.epsilon ?? undefined) : epsilon;
  if (radius !== undefined) return { epsilon: radius, standardize };
  return { standardize: readSettings().standardize };
}

function makeUploadQuery({ readOptions: { target, ...options }, choices: { unlabeled } }) {
  const parameters = { ...options, label_column: target, unlabeled, author: preferences.author };
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, item]),
  );
  return new URLSearchParams(pairs);
}
