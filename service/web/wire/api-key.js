// The API key. It is held only in this module: never in storage, the URL or the DOM.

import { $ } from "../dom.js";

let key = null;
let pendingPrompt = null;

export const getApiKey = () => key;

/** Resolves to whether a key other than `rejectedKey` is set. Concurrent calls share a dialog. */
export async function replaceApiKey(rejectedKey) {
  if (key !== rejectedKey) return true;
  pendingPrompt ??= promptForKey(rejectedKey !== null).finally(() => (pendingPrompt = null));
  return pendingPrompt;
}

function promptForKey(wasRejected) {
  const dialog = $("key-dialog");
  const input = $("key");
  $("key-wrong").hidden = !wasRejected;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const isSubmitted = dialog.returnValue === "use";
      // A header holds bytes, and the service compares those of the key in UTF-8.
      if (isSubmitted) key = String.fromCharCode(...new TextEncoder().encode(input.value.trim()));
      input.value = "";
      resolve(isSubmitted);
    };
  });
}
