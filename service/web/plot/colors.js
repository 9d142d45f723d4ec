// Plot colors. The palette is distinguishable with the common forms of color blindness.

const PALETTE = [
  [37, 99, 201],
  [232, 122, 18],
  [12, 150, 118],
  [196, 62, 140],
  [86, 184, 230],
  [198, 170, 16],
  [112, 72, 184],
  [200, 48, 44],
  [122, 84, 52],
  [120, 182, 64],
];
const GOLDEN_ANGLE = 2.39996;

export const UNKNOWN_COLOR = [158, 165, 177];
export const BACKGROUND_COLOR = [255, 255, 255];
export const TEXT_COLOR = "#1a2233";
export const ERROR_COLOR = "#c81e3c";

export function getClassColor(index) {
  if (index === undefined) return UNKNOWN_COLOR;
  const getChannel = (phase) => Math.round(125 + 85 * Math.cos(index * GOLDEN_ANGLE + phase));
  return PALETTE[index] ?? [getChannel(0), getChannel(2.1), getChannel(4.2)];
}

export const toCssColor = (color) => `rgb(${color.join(" ")})`;

/** Returns an ImageData pixel: `color` blended over the background with `opacity`. */
export function toPixel(color, opacity = 1) {
  const [red, green, blue] = color.map(
    (channel, index) => BACKGROUND_COLOR[index] + (channel - BACKGROUND_COLOR[index]) * opacity,
  );
  return ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
}
