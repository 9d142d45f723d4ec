// The regression view of one table: a kernel fit of its value column, with the error bound.

import { $, renderDefinitions } from "../dom.js";
import { formatCount, formatInteger, formatNumber, formatPercent } from "../format.js";
import { renderWarnings } from "../messages.js";
import { BandPlot } from "../plot/band.js";
import { getExtent } from "../plot/transform.js";
import { sliders, watchSettings } from "../settings.js";
import { runLatestTask } from "../tasks.js";
import { postRequest } from "../wire/client.js";
import { NdArray } from "../wire/npy.js";

const CURVE_POINT_COUNT = 400;

export class RegressionView {
  /** Null unless it matches the current options. */
  response = null;
  #source;
  #table;
  #plot;
  #observedRows;
  /** With one feature, the evenly spaced x values of the plotted curve. */
  #curveXs = null;
  #samples;

  constructor(source, table, signal) {
    this.#source = source;
    this.#table = table;
    this.#plot = new BandPlot($("band"), signal);
    watchSettings((delayMs) => this.refresh(delayMs), signal);

    const { points, values } = table;
    this.#observedRows = [...values.data.keys()].filter((row) => !Number.isNaN(values.data[row]));
    if (!this.#observedRows.length) {
      throw new Error(`The column ${table.target} holds no values to fit.`);
    }
    let queries = points;
    if (points.columnCount === 1) {
      const [low, high] = getExtent(points.data);
      const getCurveX = (_, index) => low + ((high - low) * index) / (CURVE_POINT_COUNT - 1);
      this.#curveXs = new Float64Array(CURVE_POINT_COUNT).map(getCurveX);
      queries = new NdArray(Float64Array.from([...points.data, ...this.#curveXs]));
    }
    this.#samples = {
      points: points.takeRows(this.#observedRows),
      values: values.takeRows(this.#observedRows),
      queries,
    };
    this.#renderResponse(null);
  }

  get hasResult() {
    return this.response !== null;
  }

  exportFile() {
    const takeTableRows = (data) => new NdArray(data.slice(0, this.#table.points.rowCount));
    const { predictions, error_bounds: bounds } = this.response;
    const [lowers, uppers] = splitIntervals(this.response);
    return this.#source.writeTable({
      added: {
        prediction: takeTableRows(predictions.data),
        error_bound: takeTableRows(bounds.data),
        prediction_lower: takeTableRows(lowers),
        prediction_upper: takeTableRows(uppers),
      },
    });
  }

  refresh(delayMs = 0) {
    this.response = null;
    return runLatestTask("Working…", async (signal) => {
      const request = {
        ...this.#samples,
        kernel: { name: $("kernel").value },
        filter: { lambda: sliders.smoothing.value },
        confidence: Number($("level").value),
      };
      let response = null;
      try {
        response = await postRequest("kernel-regression", request, signal, this.#toRowNumber);
      } finally {
        if (!signal.aborted) this.#renderResponse(response);
      }
      const sampleText = formatCount(this.#observedRows.length, "reading");
      return `${formatInteger(this.#table.points.rowCount)} rows predicted from ${sampleText}.`;
    }, delayMs);
  }

  /** `queries` start with the table's rows; the other fields hold only the observed rows. */
  #toRowNumber = (row, field) =>
    this.#source.toRowNumber(field === "queries" ? row : this.#observedRows[row]);

  #renderResponse(response) {
    this.#plot.setData(response && this.#buildPlotData(response));
    renderWarnings($("warnings"), response?.diagnostics.warnings ?? [], this.#toRowNumber);
    renderDefinitions($("diagnostics"), response ? listDiagnostics(response) : []);
    const level = formatPercent(response?.bound.confidence);
    $("caption").textContent =
      level && `Dark band: ${level} bound on the function. Light band: ${level} of new readings`;
    sliders.smoothing.showAutomaticValue(response?.diagnostics.lambda);
    this.response = response;
  }

  /** Plots against a single feature, or else against the rows in order of prediction. */
  #buildPlotData(response) {
    const [predictions, bounds] = [response.predictions.data, response.error_bounds.data];
    const [lowers, uppers] = splitIntervals(response);
    const makeCurve = (xs, select) => ({
      xs,
      ys: select(predictions),
      bounds: select(bounds),
      lowers: select(lowers),
      uppers: select(uppers),
    });
    const { points, features, target } = this.#table;
    const ys = this.#samples.values.data;
    if (this.#curveXs) {
      return {
        samples: { xs: this.#samples.points.data, ys },
        curve: makeCurve(this.#curveXs, (array) => array.subarray(points.rowCount)),
        xName: features[0],
        yName: target,
      };
    }
    const order = [...predictions.keys()].sort((a, b) => predictions[a] - predictions[b]);
    const ranks = new Float64Array(order.length);
    order.forEach((row, index) => (ranks[row] = index + 1));
    const reorder = (numbers) => Float64Array.from(order, (row) => numbers[row]);
    return {
      samples: { xs: this.#observedRows.map((row) => ranks[row]), ys },
      curve: makeCurve(reorder(ranks), reorder),
      xName: `rows in order of prediction, from ${features.length} features`,
      yName: target,
    };
  }
}

/** The lower and the upper limits of the prediction intervals, which arrive as n × 2. */
function splitIntervals({ prediction_intervals: { data } }) {
  return [0, 1].map((side) => data.filter((_, index) => index % 2 === side));
}

function listDiagnostics({ bound, diagnostics }) {
  const scales = [diagnostics.length_scale].flat().map((scale) => formatNumber(scale));
  return [
    ["Bound", bound.kind,
      "An estimated bound takes the noise and the function's norm from the data."],
    ["Noise", formatNumber(bound.noise), "The readings' typical standard deviation."],
    ["Smoothing λ", formatNumber(diagnostics.lambda)],
    ["Length scale", scales.length > 3 ? "one per feature" : scales.join(", ")],
    ["Degrees of freedom", formatNumber(diagnostics.effective_dimension)],
    ["Leave-one-out error", formatNumber(diagnostics.loo_rmse),
      "Root mean square, against the readings."],
    ["Fill distance", formatNumber(diagnostics.fill_distance),
      "The largest distance to the nearest reading."],
  ];
}
