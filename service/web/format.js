// Number formatting. A non-finite value is formatted as null.

const ifFinite =
  (format) =>
  (value, ...options) =>
    Number.isFinite(value) ? format(value, ...options) : null;

export const roundSignificant = (value, digits = 3) => Number(value.toPrecision(digits));

export const formatInteger = (value) => value.toLocaleString("en");

export const formatCount = (count, noun) =>
  `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = ifFinite((fraction) => `${Math.round(100 * fraction)}%`);

export const formatNumber = ifFinite((value, digits = 3) => {
  const magnitude = Math.abs(value);
  const rounded = roundSignificant(value, digits);
  return magnitude !== 0 && (magnitude < 1e-3 || magnitude >= 1e9)
    ? rounded.toExponential()
    : String(rounded);
});
