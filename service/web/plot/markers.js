// Markers drawn over single points. Each has its own shape, so none depends on color.

import { ERROR_COLOR, TEXT_COLOR } from "./colors.js";

function strokeOutline(context, color, width) {
  for (const [strokeStyle, lineWidth] of [["#fff", width + 2.5], [color, width]]) {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" });
    context.stroke();
  }
}

function tracePolygon(context, x, y, radius, cornerCount) {
  context.beginPath();
  for (let corner = 0; corner < cornerCount; corner++) {
    const angle = (2 * Math.PI * corner) / cornerCount;
    context.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
  }
  context.closePath();
}

function traceCircle(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}

export function drawLabeled(context, x, y, color, radius) {
  traceCircle(context, x, y, radius);
  strokeOutline(context, TEXT_COLOR, 3);
  context.fillStyle = color;
  context.fill();
}

export function drawSuggested(context, x, y) {
  tracePolygon(context, x, y, 10, 4);
  strokeOutline(context, TEXT_COLOR, 1.75);
}

export function drawSuspect(context, x, y) {
  tracePolygon(context, x, y, 18, 3);
  strokeOutline(context, ERROR_COLOR, 2.25);
}

export function drawSelected(context, x, y) {
  traceCircle(context, x, y, 20);
  for (const [dx, dy] of [[1, 0], [0, 1], [-1, 0], [0, -1]]) {
    context.moveTo(x + 20 * dx, y + 20 * dy);
    context.lineTo(x + 27 * dx, y + 27 * dy);
  }
  strokeOutline(context, TEXT_COLOR, 2);
}
