// Entry point: opens a file or a dataset in its view, and downloads the view's result.

import * as datasets from "./datasets/controls.js";
import { openSaveDialog } from "./datasets/save-dialog.js";
import { $ } from "./dom.js";
import { LabelingView } from "./labeling/view.js";
import { renderWarnings } from "./messages.js";
import { RegressionView } from "./regression/view.js";
import { applySettings, setDefaultStandardize, watchSettings } from "./settings.js";
import { loadValue, saveValue } from "./storage.js";
import { DatasetStore } from "./stores/dataset-store.js";
import { FileStore } from "./stores/file-store.js";
import { downloadFile, watchForFiles } from "./table/files.js";
import { renderTablePanel } from "./table/panel.js";
import { renderRecentFiles } from "./table/recent.js";
import { renderSamples } from "./table/samples.js";
import { TableSource } from "./table/source.js";
import { runLatestTask, showError } from "./tasks.js";

// The feature checkboxes and the sheet control already show these.
const REDUNDANT_NOTICES = ["columns_used", "sheet_selected"];

/** The open file. Null on the start page and for a dataset. */
let source = null;
let view = null;
/** Aborting it removes the view's listeners and clears its plot. */
let viewController = null;
let isDownloadPending = false;

/** `load(signal)` returns the file's content. `choices` are those of an earlier visit. */
function openFile(name, load, choices) {
  runLatestTask(`Reading ${name}…`, async (signal) => {
    let newSource;
    try {
      newSource = new TableSource(name, await load(signal));
      await newSource.open(signal, choices);
    } catch (error) {
      signal.throwIfAborted();
      // An unreadable file leaves the open table unchanged.
      if (view) {
        view.refresh();
        return showError(`${name}: ${error.message}`);
      }
      // Show the controls that the message refers to.
      if (error.detail?.parts?.some(({ kind }) => kind === "option")) {
        setSource(newSource);
        renderSource(source.features);
        $("read-options").open = true;
      }
      throw error;
    }
    setSource(newSource);
    readTable();
  });
}

function openDataset(name) {
  setSource(null, name);
  document.body.dataset.view = "start";
  runLatestTask(`Opening ${name}…`, async (signal) => {
    viewController = new AbortController();
    const store = new DatasetStore(name, datasets.preferences, viewController.signal);
    await store.open(signal);
    document.body.dataset.view = "labels";
    $("dataset-title").textContent = name;
    $("projection-field").hidden = false;
    datasets.bindAuthorField($("author"));
    setDefaultStandardize(false);
    showView(new LabelingView(store, viewController.signal));
    view.focus();
  });
}

function setSource(newSource, datasetName = null) {
  closeView();
  source = newSource;
  datasets.setDatasetUrl(datasetName);
  document.title = `${datasetName ?? source.name} · fraclap`;
  document.body.classList.toggle("dataset", datasetName !== null);
  applySettings(source?.choices.settings);
}

function renderSource(features) {
  document.body.dataset.view = source.choices.kind;
  const rereadTable = () => {
    source.remember();
    readTable();
  };
  const inspectColumns = () => {
    closeView();
    runLatestTask("Reading…", async (signal) => {
      await source.inspectColumns(signal);
      rereadTable();
    });
  };
  renderTablePanel(source, features, { readTable: rereadTable, inspectColumns });
}

function readTable() {
  closeView();
  renderSource(source.features);
  runLatestTask("Reading…", async (signal) => {
    const table = await source.readTable(signal).catch((error) => {
      $("read-options").open ||= !signal.aborted;
      throw error;
    });
    renderSource(table.feature_columns.map((index) => source.columns[index].key));
    const notices = table.notices.filter(({ code }) => !REDUNDANT_NOTICES.includes(code));
    renderWarnings($("notes"), notices, source.toRowNumber);
    setDefaultStandardize(table.standardize);
    $("projection-field").hidden = table.points.columnCount <= 2;
    viewController = new AbortController();
    const { signal: viewSignal } = viewController;
    if (source.choices.kind === "values") showView(new RegressionView(source, table, viewSignal));
    else showView(new LabelingView(new FileStore(source, table, viewSignal), viewSignal));
  });
}

function showView(newView) {
  view = newView;
  document.body.classList.remove("no-points");
  view.refresh();
}

function closeView() {
  viewController?.abort();
  view = null;
  isDownloadPending = false;
  document.body.classList.add("no-points");
  $("notes").replaceChildren();
}

async function downloadResult() {
  try {
    if (view?.hasResult) downloadFile(await view.exportFile());
  } catch (error) {
    showError(error.message, downloadResult);
  }
}

/** A download that was requested by key waits for the running task's result. */
function updateDownload() {
  $("download").disabled = !view?.hasResult;
  if (!isDownloadPending || document.body.dataset.state === "working") return;
  isDownloadPending = false;
  downloadResult();
}

watchForFiles(openFile);
renderSamples(openFile);
renderRecentFiles(openFile);
watchSettings(() => source?.remember());
datasets.renderDatasetList(openDataset);
$("save").onclick = () => openSaveDialog(source, view, openDataset);
$("download").onclick = downloadResult;
$("show-keys").onclick = () => $("keys-dialog").showModal();
$("auto-advance").checked = loadValue("autoAdvance") ?? false;
$("auto-advance").onchange = () => saveValue("autoAdvance", $("auto-advance").checked);
for (const button of document.querySelectorAll("dialog .close")) {
  button.onclick = () => button.closest("dialog").close();
}
addEventListener("statechange", updateDownload);
addEventListener("downloadrequest", () => {
  isDownloadPending = true;
  updateDownload();
});
if (datasets.getUrlDataset()) openDataset(datasets.getUrlDataset());
