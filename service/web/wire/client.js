// The HTTP client of the service.

import { formatMessage } from "../messages.js";
import { getApiKey, replaceApiKey } from "./api-key.js";
import { decode, encode } from "./msgpack.js";

const MSGPACK = "application/msgpack";
const RETRY_STATUSES = [429, 503];
const MAX_RETRIES = 3;
// Replaces the service's hint to send arrays in binary, which applies only to programs.
const TOO_LARGE_MESSAGE =
  "The table is larger than this service accepts. Use the fraclap command line, or raise " +
  "FRACLAP_MAX_TEXT_BYTES and FRACLAP_MAX_BODY_BYTES.";

/** Its message can be displayed. `status` is 0 without a response, and `detail` the API's error. */
export class RequestError extends Error {
  constructor(message, status = 0, detail = {}) {
    super(message);
    this.status = status;
    this.detail = detail;
  }
}

/** Returns the decoded response. `toRowNumber` is passed to `formatMessage`. */
export const postRequest = (path, request, signal, toRowNumber) =>
  sendRequest("POST", path, { request, signal, toRowNumber });

/**
 * Returns the decoded response or, with `accept`, its content as a Blob.
 * The body is `request` as MessagePack, or else `file` with the media type `fileType`.
 */
export async function sendRequest(method, path, options = {}) {
  const { request, file, fileType = MSGPACK, accept, signal, toRowNumber } = options;
  const { promptsForKey = true } = options;
  const body = request ? encode(request) : file;
  const headers = { Accept: accept ?? MSGPACK, ...(body && { "Content-Type": fileType }) };
  for (let retries = 0; ;) {
    const key = getApiKey();
    if (key !== null) headers.Authorization = `Bearer ${key}`;
    const { response, content } = await fetchContent(path, { method, headers, body, signal });
    if (response.ok) return accept ? new Blob([content]) : decode(content);
    if (response.status === 401) {
      const hasNewKey = promptsForKey && (await replaceApiKey(key));
      if (!hasNewKey) throw new RequestError("This service needs its key.", 401);
    } else if (RETRY_STATUSES.includes(response.status) && retries++ < MAX_RETRIES) {
      await sleep(1000 * (Number(response.headers.get("Retry-After")) || 1));
    } else {
      throw parseError(response.status, content, toRowNumber);
    }
  }
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

async function fetchContent(path, options) {
  try {
    const response = await fetch(`v1/${path}`, { ...options, cache: "no-store" });
    return { response, content: await response.arrayBuffer() };
  } catch {
    throw new RequestError(
      "The service cannot be reached. Check that it is running, then try again.",
    );
  } finally {
    options.signal?.throwIfAborted();
  }
}

function parseError(status, content, toRowNumber) {
  let error;
  try {
    ({ error } = JSON.parse(new TextDecoder().decode(content)));
  } catch {
    // A proxy's error page is not JSON.
  }
  if (!error?.message) return new RequestError(`The service returned status ${status}.`, status);
  const isTooLarge = error.code === "body_too_large";
  const message = isTooLarge ? TOO_LARGE_MESSAGE : formatMessage(error, toRowNumber);
  return new RequestError(message, status, error);
}
