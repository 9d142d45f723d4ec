// A canvas that matches the device pixel ratio and is painted at most once per frame.

import { BACKGROUND_COLOR, toPixel } from "./colors.js";

const MAX_ANTIALIASED_DOTS = 20_000; // At a pixel ratio of 2.

export class Surface {
  width = 0;
  height = 0;
  #pixelRatio = 1;
  #paint;
  #image = null;
  #isFrameRequested = false;

  /** `paint(context)` works in CSS pixels. Painting ends when `signal` is aborted. */
  constructor(canvas, paint, signal) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.#paint = () => signal.aborted || paint(this.context);
    const observer = new ResizeObserver(() => this.#paintNow());
    observer.observe(canvas);
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.context.clearRect(0, 0, this.width, this.height);
    });
  }

  redraw() {
    if (this.#isFrameRequested) return;
    this.#isFrameRequested = true;
    requestAnimationFrame(() => {
      this.#isFrameRequested = false;
      this.#paintNow();
    });
  }

  #paintNow() {
    const { canvas } = this;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    if (!this.width || !this.height) return;
    this.#pixelRatio = Math.min(devicePixelRatio, 2);
    const [width, height] = [this.width, this.height].map((size) =>
      Math.round(size * this.#pixelRatio),
    );
    if (this.#image?.width !== width || this.#image.height !== height) {
      Object.assign(canvas, { width, height });
      this.#image = new ImageData(width, height);
    }
    this.context.setTransform(this.#pixelRatio, 0, 0, this.#pixelRatio, 0, 0);
    this.#paint();
  }

  /**
   * Clears the canvas and draws a dot per row, positioned by `transform`.
   * Writing pixels takes a few milliseconds, where 70,000 canvas arcs would take a hundred.
   */
  drawDots(xs, ys, colors, transform, radius) {
    const { width, height, data } = this.#image;
    const pixels = new Uint32Array(data.buffer).fill(toPixel(BACKGROUND_COLOR));
    const pixelRatio = this.#pixelRatio;
    // At high pixel density, antialiasing many dots is invisible and dominates the cost.
    const isAntialiased = pixelRatio < 2 || xs.length < MAX_ANTIALIASED_DOTS;
    const { extent, offsets, alphas } = rasterizeDisk(radius * pixelRatio, width, isAntialiased);
    for (let row = 0; row < xs.length; row++) {
      const x = Math.round(transform.toCanvasX(xs[row]) * pixelRatio);
      const y = Math.round(transform.toCanvasY(ys[row]) * pixelRatio);
      if (!(x >= extent && y >= extent && x < width - extent && y < height - extent)) continue;
      const center = y * width + x;
      const color = colors[row];
      for (let step = 0; step < offsets.length; step++) {
        const index = center + offsets[step];
        pixels[index] =
          alphas[step] === 256 ? color : blendPixels(pixels[index], color, alphas[step]);
      }
    }
    this.context.putImageData(this.#image, 0, 0);
  }
}

/** Returns a disk's pixels as offsets from its center, and their alphas in 256ths. */
function rasterizeDisk(radius, rowLength, isAntialiased) {
  const extent = Math.ceil(radius);
  const [offsets, alphas] = [[], []];
  for (let y = -extent; y <= extent; y++) {
    for (let x = -extent; x <= extent; x++) {
      const coverage = Math.min(radius + 0.5 - Math.hypot(x, y), 1);
      const alpha = isAntialiased ? coverage : Math.round(coverage);
      if (alpha < 0.1) continue;
      offsets.push(y * rowLength + x);
      alphas.push(Math.round(256 * alpha));
    }
  }
  return { extent, offsets: Int32Array.from(offsets), alphas: Int32Array.from(alphas) };
}

// Red and blue are 16 bits apart, so they share one multiplication.
function blendPixels(background, foreground, alpha) {
  const complement = 256 - alpha;
  const redBlue =
    (Math.imul(foreground & 0xff00ff, alpha) + Math.imul(background & 0xff00ff, complement)) >>> 8;
  const green = ((foreground & 0xff00) * alpha + (background & 0xff00) * complement) >>> 8;
  return 0xff000000 | (redBlue & 0xff00ff) | (green & 0xff00);
}

/** The radius decreases with the density of dots. */
export function getDotRadius({ width, height }, count) {
  return Math.min(Math.max(0.17 * Math.sqrt((width * height) / count), 1), 4.5);
}
