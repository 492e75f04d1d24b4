// The mouse, pen or finger.

/** Tells clicks from drags. Positions are in CSS pixels within the element. */
export function onPointer(element, { down, drag, up, click, hover }) {
  let start = null,
    last,
    moved;
  const place = (event) => [event.offsetX, event.offsetY];
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    [start, last, moved] = [place(event), place(event), false];
    down?.(start, event);
  };
  element.onpointermove = (event) => {
    const now = place(event);
    if (!start) return hover?.(now);
    moved ||= Math.hypot(now[0] - start[0], now[1] - start[1]) > 4;
    if (!moved) return;
    drag?.(now, [now[0] - last[0], now[1] - last[1]]);
    last = now;
  };
  element.onpointerup = (event) => {
    if (start && moved) up?.();
    else if (start && event.button === 0) click?.(start);
    start = null;
  };
  element.onpointerleave = () => hover?.(null);
}
