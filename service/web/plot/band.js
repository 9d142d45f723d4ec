// The regression plot: samples, the fitted curve, its error bound and the prediction intervals.

import { formatNumber } from "../format.js";
import { getClassColor, TEXT_COLOR, toCssColor, toPixel } from "./colors.js";
import { getDotRadius, Surface } from "./surface.js";
import { getExtent, getTicks, Transform } from "./transform.js";

const SAMPLE_COLOR = [84, 96, 118];
const MAX_OPAQUE_SAMPLES = 3000; // More are drawn lighter, so that the band stays visible.
const FONT = "12px system-ui, sans-serif";
const INSET_PIXELS = 10;

export class BandPlot {
  #surface;
  #data = null;

  constructor(canvas, signal) {
    this.#surface = new Surface(canvas, (context) => this.#paint(context), signal);
  }

  /**
   * `data.samples` has xs and ys. `data.curve` has ascending xs, ys, the bounds on the function,
   * and the lowers and uppers of a new reading. Null clears.
   */
  setData(data) {
    this.#data = data && addPlotRanges(data);
    this.#surface.redraw();
  }

  #paint(context) {
    const { width, height } = this.#surface;
    if (!this.#data) return context.clearRect(0, 0, width, height);
    const { samples, colors, xRange, yRange } = this.#data;
    context.font = FONT;
    const yTicks = getTicks(yRange, height / 80);
    const tickWidths = yTicks.map((tick) => context.measureText(formatTick(tick)).width);
    const box = [Math.max(0, ...tickWidths) + 22, 40, width - 20, height - 52];
    const inner = box.map((side, index) => side + (index < 2 ? INSET_PIXELS : -INSET_PIXELS));
    const transform = new Transform(xRange, yRange, inner);
    const radius = Math.min(getDotRadius(this.#surface, 2 * colors.length), 3);
    this.#surface.drawDots(samples.xs, samples.ys, colors, transform, radius);
    this.#paintAxes(context, transform, box, getTicks(xRange, width / 110), yTicks);
    this.#paintCurve(context, transform);
  }

  #paintAxes(context, transform, [left, top, right, bottom], xTicks, yTicks) {
    const drawText = (text, x, y, textAlign) => {
      Object.assign(context, { textAlign, textBaseline: "middle", fillStyle: TEXT_COLOR });
      context.fillText(text, x, y);
    };
    const drawGridLine = (...box) => {
      context.fillStyle = "rgb(26 34 51 / 8%)";
      context.fillRect(...box.map(Math.round));
    };
    for (const tick of xTicks) {
      drawGridLine(transform.toCanvasX(tick), top, 1, bottom - top);
      drawText(formatTick(tick), transform.toCanvasX(tick), bottom + 14, "center");
    }
    for (const tick of yTicks) {
      drawGridLine(left, transform.toCanvasY(tick), right - left, 1);
      drawText(formatTick(tick), left - 8, transform.toCanvasY(tick), "right");
    }
    context.font = `600 ${FONT}`;
    drawText(this.#data.xName, (left + right) / 2, bottom + 36, "center");
    drawText(this.#data.yName, 14, top - 18, "left");
  }

  #paintCurve(context, transform) {
    const { curve, lows, highs } = this.#data;
    const stride = Math.ceil(curve.xs.length / (2 * this.#surface.width));
    const length = Math.ceil(curve.xs.length / stride);
    const indices = Array.from({ length }, (_, index) => index * stride);
    // Where several rows share a pixel, the band spans their extremes.
    const tracePath = (ys, order, reduce) => {
      for (const index of order) {
        const y = stride === 1 ? ys[index] : reduce(...ys.subarray(index, index + stride));
        context.lineTo(transform.toCanvasX(curve.xs[index]), transform.toCanvasY(y));
      }
    };
    const fillBand = (lowerYs, upperYs, opacity) => {
      context.beginPath();
      tracePath(upperYs, indices, Math.max);
      tracePath(lowerYs, indices.toReversed(), Math.min);
      context.fillStyle = toCssColor([...getClassColor(0), `/ ${opacity}`]);
      context.fill();
    };
    fillBand(curve.lowers, curve.uppers, "10%");
    fillBand(lows, highs, "24%");
    context.beginPath();
    tracePath(curve.ys, indices, (first) => first);
    const strokeStyle = toCssColor(getClassColor(0));
    Object.assign(context, { strokeStyle, lineWidth: 2, lineJoin: "round" });
    context.stroke();
  }
}

const formatTick = (tick) => formatNumber(tick, 12);

function addPlotRanges(data) {
  const { samples, curve } = data;
  const [lows, highs] = [-1, 1].map((side) =>
    curve.ys.map((y, index) => y + side * curve.bounds[index]),
  );
  const count = samples.xs.length;
  const opacity = count > MAX_OPAQUE_SAMPLES ? 0.4 : 1;
  const colors = new Uint32Array(count).fill(toPixel(SAMPLE_COLOR, opacity));
  const xRange = getExtent(curve.xs);
  const yRange = getExtent(samples.ys, lows, highs, curve.lowers, curve.uppers);
  return { ...data, lows, highs, colors, xRange, yRange };
}
