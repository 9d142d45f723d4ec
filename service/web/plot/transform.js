// The transform from data coordinates to canvas coordinates.

export function getExtent(...lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const value of list) {
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  const margin = high > low ? 0 : Math.abs(low) / 2 || 1;
  return [low - margin, high + margin];
}

export class Transform {
  /** Maps the ranges [low, high] to the box [left, top, right, bottom], with y upward. */
  constructor([xLow, xHigh], [yLow, yHigh], [left, top, right, bottom]) {
    Object.assign(this, { xLow, yLow, left, bottom });
    this.xScale = (right - left) / (xHigh - xLow);
    this.yScale = (bottom - top) / (yHigh - yLow);
  }

  toCanvasX(value) {
    return this.left + (value - this.xLow) * this.xScale;
  }

  toCanvasY(value) {
    return this.bottom - (value - this.yLow) * this.yScale;
  }
}

/** Returns about `count` round numbers in a range. */
export function getTicks([low, high], count) {
  const minStep = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}
