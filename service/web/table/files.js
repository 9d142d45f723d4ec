// File input, by dialog or drag and drop, and file download.

import { $, createElement } from "../dom.js";
import { showError } from "../tasks.js";

const REVOKE_DELAY_MS = 60_000;

/** `openFile(name, load)` receives a file's name and a function that loads its content. */
export function watchForFiles(openFile) {
  // Copy the content: a browser cannot reread a file that has changed on disk.
  const readFile = (file) => openFile(file.name, () => file.arrayBuffer());
  $("open").onclick = $("drop-zone").onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length) readFile($("file").files[0]);
    $("file").value = "";
  };

  const setHighlight = (isOn) => document.body.classList.toggle("dropping", isOn);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setHighlight(true);
  });
  addEventListener("dragleave", () => setHighlight(false));
  addEventListener("drop", (event) => {
    const { files } = event.dataTransfer;
    setHighlight(false);
    if (!files.length) return;
    event.preventDefault();
    if (files.length === 1) readFile(files[0]);
    else showError("Drop one table at a time.");
  });
}

export function downloadFile({ content, name }) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_DELAY_MS);
}
