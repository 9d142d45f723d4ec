// The page's single running task, with its status line and error banner.

import { $ } from "./dom.js";
import { sleep } from "./wire/client.js";

let controller = null;

/**
 * Aborts the previous task and runs `task(signal)`, which returns the final status text.
 * Without `delayMs`, it starts synchronously.
 * While it runs, the displayed result is marked as stale.
 */
export async function runLatestTask(status, task, delayMs = 0) {
  controller?.abort();
  const { signal } = (controller = new AbortController());
  setState("working", status);
  $("error").hidden = true;
  try {
    if (delayMs) await sleep(delayMs);
    signal.throwIfAborted();
    const finalStatus = await task(signal);
    if (!signal.aborted) setState("ready", finalStatus);
  } catch (error) {
    if (signal.aborted) return;
    setState("failed", "No result.");
    showError(error.message, () => runLatestTask(status, task));
  }
}

/** Marks the displayed result as current while the task continues. */
export function showResultReady(status) {
  setState("result-ready", status);
}

export function showError(message, retry) {
  $("error-text").textContent = message;
  $("retry").hidden = !retry;
  $("retry").onclick = () => {
    $("error").hidden = true;
    retry();
  };
  $("error").hidden = false;
}

function setState(state, status) {
  document.body.dataset.state = state;
  $("status").textContent = status;
  dispatchEvent(new Event("statechange"));
}
