// Runs before the page, and puts an unreliable network between it and the real service.

const sendRequest = window.fetch;
const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

window.network = {
  latencyMs: 0,
  /** Responses of the paths that end with it are withheld until it is reset. */
  heldPath: null,
  /** "request" or "response": the part of every exchange that is lost. */
  loses: null,
  /** {event: "start" or "end", path, byteCount}, in order. */
  log: [],
};

window.fetch = async (path, options) => {
  const byteCount = options.body?.size ?? options.body?.length ?? 0;
  network.log.push({ event: "start", path, byteCount });
  try {
    await sleep(network.latencyMs / 2);
    if (network.loses === "request") throw new TypeError("The request was lost.");
    const response = await sendRequest(path, options);
    await sleep(network.latencyMs / 2);
    while (network.heldPath && path.endsWith(network.heldPath)) await sleep(10);
    if (network.loses === "response") throw new TypeError("The response was lost.");
    return response;
  } finally {
    network.log.push({ event: "end", path, byteCount });
  }
};
