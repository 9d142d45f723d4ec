// The visible region of a scatter plot. Both axes share one scale, which preserves distances.

import { getExtent, Transform } from "./transform.js";

const MARGIN_PIXELS = 30;

export class Camera {
  #surface;
  #ranges;
  #center;
  zoom = 1;

  constructor(surface, xs, ys) {
    this.#surface = surface;
    this.#ranges = [getExtent(xs), getExtent(ys)];
    this.fit();
  }

  /** CSS pixels per unit of the data. */
  get scale() {
    const sizes = [this.#surface.width, this.#surface.height];
    const scales = this.#ranges.map(
      ([low, high], axis) => (sizes[axis] - 2 * MARGIN_PIXELS) / (high - low),
    );
    return this.zoom * Math.min(...scales);
  }

  get transform() {
    const { width, height } = this.#surface;
    const getRange = (center, size) => [-0.5, 0.5].map((end) => center + (end * size) / this.scale);
    const [x, y] = this.#center;
    return new Transform(getRange(x, width), getRange(y, height), [0, 0, width, height]);
  }

  fit() {
    this.zoom = 1;
    this.#center = this.#ranges.map(([low, high]) => (low + high) / 2);
    this.#surface.redraw();
  }

  pan(dx, dy) {
    const [x, y] = this.#center;
    this.#center = [x - dx / this.scale, y + dy / this.scale];
    this.#surface.redraw();
  }

  /** Zooms by `factor`, keeping the pixel (x, y) fixed. */
  zoomBy(factor, x = this.#surface.width / 2, y = this.#surface.height / 2) {
    const [dx, dy] = [x - this.#surface.width / 2, y - this.#surface.height / 2];
    this.pan(-dx, -dy);
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.5), 1e6);
    this.pan(dx, dy);
  }

  /** Centers on the data point (x, y) if it is out of view. */
  panIntoView(x, y) {
    const { transform } = this;
    const { width, height } = this.#surface;
    const isInside = (position, size) =>
      position > MARGIN_PIXELS / 2 && position < size - MARGIN_PIXELS / 2;
    if (isInside(transform.toCanvasX(x), width) && isInside(transform.toCanvasY(y), height)) return;
    this.#center = [x, y];
    this.#surface.redraw();
  }
}
