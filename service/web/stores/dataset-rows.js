// The ids and cells of a dataset's rows. A row keeps its index when others are added or deleted.

import { computeHash } from "../hash.js";
import { sendRequest } from "../wire/client.js";

const PAGE_SIZE = 10_000;
const RESULT_NAME = /^(prediction|confidence|score|accepted|top_class|top_probability)(_.+)?$/;
const LONG_VECTOR = /^\[[-+\d.,e\s]{200}/;

function formatCell(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return LONG_VECTOR.test(text) ? `${text.slice(0, 20)}…]` : text;
}

export class DatasetRows {
  ids = [];
  /** A hash of the ids that exist. */
  hash = 0;
  #path;
  #rowById = new Map();
  /** The `metadata` and `text` of each row that exists. */
  #contents = new Map();

  constructor(path) {
    this.#path = path;
  }

  get liveCount() {
    return this.#contents.size;
  }

  has(row) {
    return this.#contents.has(row);
  }

  /** Returns −1 for an unknown id. */
  find(id) {
    return this.#rowById.get(id) ?? -1;
  }

  getCells(row) {
    const { metadata = {}, text } = this.#contents.get(row) ?? {};
    const cells = Object.entries(metadata).map(([name, value]) => ({
      name,
      text: formatCell(value),
      isResult: RESULT_NAME.test(name),
    }));
    const isRepeated = !text || cells.some((cell) => cell.text.trim().normalize() === text);
    return isRepeated ? cells : [{ name: "text", text, isResult: false }, ...cells];
  }

  async load(signal) {
    const pages = [];
    for (let offset = 0; offset !== undefined; offset = pages.at(-1).next_offset) {
      const path = `${this.#path}/rows?offset=${offset}&limit=${PAGE_SIZE}`;
      pages.push(await sendRequest("GET", path, { signal }));
    }
    this.#contents = new Map();
    for (const { ids, metadata, texts } of pages) {
      ids.forEach((id, index) => {
        if (!this.#rowById.has(id)) this.#rowById.set(id, this.ids.push(id) - 1);
        this.#contents.set(this.find(id), { metadata: metadata[index], text: texts?.[index] });
      });
    }
    this.hash = computeHash(JSON.stringify(pages.flatMap(({ ids }) => ids)));
  }
}
