// An open file, and the user's choices of how to read it. The service does all the parsing.

import { readSettings } from "../settings.js";
import { postRequest } from "../wire/client.js";
import { findRecentFile, rememberFile } from "./recent.js";

const EXTENSION = /^(.*?)(\.(?:csv|tsv|txt|dat|xlsx|jsonl|ndjson|parquet)|\.npy)?$/is;

export class TableSource {
  /**
   * JSON data. `kind` is "labels" or "values". Under each of those two is a selection: the `target`
   * and, if the user chose them, the feature `columns` and the `text_column`, as column keys.
   */
  choices = { kind: "labels", labels: {}, values: {} };
  columns = [];
  sheets = [];
  rowCount = 0;
  #rowNumbers = [];
  #rememberedState = null;

  constructor(name, content) {
    this.name = name;
    this.file = new Blob([content]);
  }

  /** Inspects the file, and restores the choices that were last made for it. */
  async open(signal, choices) {
    if (choices) this.choices = choices;
    await this.inspectColumns(signal, choices);
    const recent = findRecentFile(this.id);
    if (recent && !choices) await this.open(signal, recent.choices);
  }

  /** Fetches the columns. Unless `keepsSelections`, the selections become the inferred ones. */
  async inspectColumns(signal, keepsSelections = false) {
    const { header, sheet } = this.choices;
    const response = await postRequest(
      "tables/columns",
      { file: this.file, header, sheet },
      signal,
    );
    const { id, columns, sheets = [], rows: rowCount } = response;
    Object.assign(this, { id, columns, sheets, rowCount });
    this.#rowNumbers = response.row_numbers.data;
    if (keepsSelections) return;
    Object.assign(this.choices, {
      sheet: response.sheet,
      kind: response.kind,
      labels: { target: response.label_column },
      values: { target: response.value_column },
    });
  }

  get selection() {
    return this.choices[this.choices.kind];
  }

  /** The keys of the feature columns, as far as they are known before the table is read. */
  get features() {
    const { target, columns, text_column: textColumn } = this.selection;
    const defaults = this.columns.filter((column) => column.is_feature).map(({ key }) => key);
    const selected = [
      ...(columns ?? (textColumn ? [] : defaults)),
      ...(textColumn ? [textColumn] : []),
    ];
    return selected.filter((key) => key !== target);
  }

  get readOptions() {
    const { header, decimal, sheet } = this.choices;
    return { header, decimal, sheet, ...this.selection };
  }

  /** Returns the spreadsheet row number of a zero-based row. */
  toRowNumber = (row) => this.#rowNumbers[row];

  async readTable(signal) {
    const { kind, unlabeled } = this.choices;
    if (this.selection.columns && !this.features.length)
      throw new Error("Select at least one feature.");
    if (kind === "values" && !this.selection.target) {
      throw new Error("A regression needs a numeric “Value column”, and none is selected.");
    }
    const isLabeling = kind === "labels";
    const request = {
      file: this.file,
      ...this.readOptions,
      kind,
      unlabeled,
      cells: isLabeling,
      cache: isLabeling,
    };
    return postRequest("tables/read", request, signal, this.toRowNumber);
  }

  /** Returns the `content` and `name` of the file with a view's edits and output columns. */
  async writeTable(outputColumns) {
    const request = { file: this.file, ...this.readOptions, ...outputColumns };
    const { file, text } = await postRequest("tables/write", request, undefined, this.toRowNumber);
    const [, stem, extension = ".csv"] = this.name.match(EXTENSION);
    return {
      content: file ?? text,
      name: `${stem}-predicted${extension.replace(/\.npy/i, ".csv")}`,
    };
  }

  /** Keeps the file and the choices in the browser, so that the start page can offer to resume. */
  remember() {
    this.choices.settings = readSettings();
    const state = JSON.stringify(this.choices);
    if (this.id && state !== this.#rememberedState) rememberFile(this);
    this.#rememberedState = state;
  }
}
