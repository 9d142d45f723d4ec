// The scatter plot, with hit testing for clicks and arrow keys.

import { Camera } from "./camera.js";
import { getClassColor, toCssColor, toPixel, UNKNOWN_COLOR } from "./colors.js";
import { watchGestures } from "./gestures.js";
import * as markers from "./markers.js";
import { getDotRadius, Surface } from "./surface.js";

const SHADE_COUNT = 32;
const MIN_OPACITY = 0.24;
const MAX_MARKERS = 1500; // More markers of one kind would hide the points.
const POINT_HIT_PIXELS = 22;
const MARKER_HIT_PIXELS = 10;

export class ScatterPlot {
  /** `labeled` maps a row to its class name, and `classes` gives that a color. */
  #markers = { labeled: new Map(), suggested: [], suspects: [], selected: null };
  #surface;
  #xs;
  #ys;
  #colors = new Uint32Array();

  constructor(canvas, onTap, signal) {
    this.#surface = new Surface(canvas, (context) => this.#paint(context), signal);
    const gestures = {
      tap: (x, y) => this.camera && onTap(this.#findRowAt(x, y)),
      pan: (...args) => this.camera?.pan(...args),
      zoomBy: (...args) => this.camera?.zoomBy(...args),
    };
    watchGestures(canvas, gestures, signal);
  }

  setCoordinates(coordinates) {
    [this.#xs, this.#ys] = [coordinates.getColumn(0), coordinates.getColumn(1)];
    this.camera = new Camera(this.#surface, this.#xs, this.#ys);
    if (this.#colors.length !== this.#xs.length) this.setColors(null);
  }

  /** Colors by class and confidence. Points without a prediction are gray. */
  setColors(predictions, classes) {
    this.#colors = new Uint32Array(this.#xs?.length).fill(toPixel(UNKNOWN_COLOR));
    const chanceLevel = 1 / Math.max(predictions?.names.length ?? 2, 2);
    for (let row = 0; predictions && row < this.#colors.length; row++) {
      const classIndex = predictions.getClassIndex(row);
      if (classIndex < 0) continue;
      const certainty =
        Math.max(predictions.getConfidence(row) - chanceLevel, 0) / (1 - chanceLevel);
      const shades = getShades(classes.getSlot(predictions.names[classIndex]));
      this.#colors[row] = shades[Math.round(SHADE_COUNT * certainty)];
    }
    this.#surface.redraw();
  }

  setMarkers(markedRows) {
    Object.assign(this.#markers, markedRows);
    this.#surface.redraw();
  }

  panIntoView(row) {
    if (Number.isFinite(this.#xs?.[row])) this.camera.panIntoView(this.#xs[row], this.#ys[row]);
  }

  /**
   * Returns the nearest row in direction [dx, dy], more than `minDistance` pixels away.
   * If `row` is null, returns the row nearest the center.
   */
  findNeighbor(row, [dx, dy], minDistance) {
    if (!this.camera) return row;
    const { width, height } = this.#surface;
    if (row === null) return this.#findMinCostRow(width / 2, height / 2, getSquaredNorm);
    const getCost = (x, y) => {
      const [along, across] = [x * dx + y * dy, x * dy - y * dx];
      return along > minDistance ? getSquaredNorm(along, 3 * across) : Infinity;
    };
    const { transform } = this.camera;
    const [x, y] = [transform.toCanvasX(this.#xs[row]), transform.toCanvasY(this.#ys[row])];
    return this.#findMinCostRow(x, y, getCost) ?? row;
  }

  /** Marked points take priority over the unmarked points around them. */
  #findRowAt(x, y) {
    const { labeled, suggested, suspects } = this.#markers;
    const labeledRows = labeled.size > MAX_MARKERS ? [] : labeled.keys();
    const markedRows = [...suggested, ...suspects, ...labeledRows];
    const makeDistanceCost = (radius) => (dx, dy) =>
      getSquaredNorm(dx, dy) <= radius ** 2 ? getSquaredNorm(dx, dy) : Infinity;
    return (
      this.#findMinCostRow(x, y, makeDistanceCost(MARKER_HIT_PIXELS), markedRows) ??
      this.#findMinCostRow(x, y, makeDistanceCost(POINT_HIT_PIXELS))
    );
  }

  #findMinCostRow(x, y, getCost, rows = this.#xs.keys()) {
    const { transform } = this.camera;
    let [bestRow, minCost] = [null, Infinity];
    for (const row of rows) {
      const dx = transform.toCanvasX(this.#xs[row]) - x;
      const cost = getCost(dx, transform.toCanvasY(this.#ys[row]) - y);
      if (cost < minCost) [bestRow, minCost] = [row, cost];
    }
    return bestRow;
  }

  #paint(context) {
    if (!this.camera) return;
    const { transform, zoom } = this.camera;
    const { width, height } = this.#surface;
    const radius = getDotRadius(this.#surface, this.#xs.length / zoom ** 1.5);
    this.#surface.drawDots(this.#xs, this.#ys, this.#colors, transform, radius);

    const drawMarkers = (rows, drawMarker) => {
      const inView = [];
      for (const row of rows) {
        const [x, y] = [transform.toCanvasX(this.#xs[row]), transform.toCanvasY(this.#ys[row])];
        if (x < 0 || y < 0 || x > width || y > height) continue;
        if (inView.push([x, y, row]) > MAX_MARKERS) return;
      }
      for (const [x, y, row] of inView) drawMarker(context, x, y, row, inView.length);
    };
    const { labeled, classes, suggested, suspects, selected } = this.#markers;
    drawMarkers(selected === null ? [] : [selected], markers.drawSelected);
    drawMarkers(labeled.keys(), (_, x, y, row, count) => {
      const color = toCssColor(getClassColor(classes.getSlot(labeled.get(row))));
      markers.drawLabeled(context, x, y, color, count > 200 ? 3 : 5.5);
    });
    drawMarkers(suggested, markers.drawSuggested);
    drawMarkers(suspects, markers.drawSuspect);
  }
}

const getSquaredNorm = (x, y) => x * x + y * y;

const shadesBySlot = new Map();

/** Returns the pixels of a class's color, from the palest to the full one. */
function getShades(slot) {
  if (!shadesBySlot.has(slot)) {
    const getPixel = (_, shade) =>
      toPixel(getClassColor(slot), MIN_OPACITY + ((1 - MIN_OPACITY) * shade) / SHADE_COUNT);
    shadesBySlot.set(slot, Uint32Array.from({ length: SHADE_COUNT + 1 }, getPixel));
  }
  return shadesBySlot.get(slot);
}
