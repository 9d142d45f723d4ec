// Mouse and touch on a canvas: tap, drag, wheel and pinch.

const MAX_TAP_PIXELS = 5;

export function watchGestures(canvas, { tap, pan, zoomBy }, signal) {
  const pointers = new Map();
  let dragDistance = 0;

  const listen = (type, listener) =>
    canvas.addEventListener(type, listener, { signal, passive: false });
  const getPosition = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };

  listen("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, getPosition(event));
    dragDistance = pointers.size > 1 ? Infinity : 0;
  });
  listen("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [[x0, y0], [x, y]] = [pointers.get(event.pointerId), getPosition(event)];
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pointers.set(event.pointerId, [x, y]);
    dragDistance += Math.hypot(x - x0, y - y0);
    if (other) {
      const getDistance = (fromX, fromY) =>
        Math.max(Math.hypot(fromX - other[0], fromY - other[1]), 1);
      zoomBy(getDistance(x, y) / getDistance(x0, y0), ...other);
    } else if (dragDistance > MAX_TAP_PIXELS) pan(x - x0, y - y0);
  });
  listen("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && dragDistance <= MAX_TAP_PIXELS)
      tap(...getPosition(event));
  });
  listen("pointercancel", (event) => pointers.delete(event.pointerId));
  listen("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    zoomBy(Math.exp(-pixels / 500), ...getPosition(event));
  });
}
