// A canvas on which one polygon is drawn over a projection. Points are [x, y] in its pixels.

import { $ } from "../shared/elements.js";
import { clamp, percentiles } from "../shared/numbers.js";
import { AMBER, blend, prepare, setScaleBar } from "../shared/painting.js";
import { onPointer } from "../shared/pointer.js";

// In screen pixels.
const GRIP = 8, // how near a click must be to take a point
  SLIP = 25, // a stroke that stays this near to its start was meant as a click
  LEAST_AREA = 400; // of a trace that closes by itself
const DOUBLE_CLICK_MS = 500;

export class Drawing {
  points = [];
  borders = [];
  closed = false;
  enabled = false;

  /** `done` is called when the polygon has been closed, or a point of a closed one moved. */
  constructor(mostPoints, { done, changed }) {
    Object.assign(this, { mostPoints, done, changed, canvas: $("drawing") });
    onPointer(this.canvas, {
      down: (place, event) => {
        this.held = this.near(place);
        this.panning = event.button > 0 || !this.enabled || (this.closed && this.held < 0);
        this.stroke = { start: place, first: this.points.length, reach: 0 };
      },
      drag: (place, shift) => this.drag(place, shift),
      up: () => this.endStroke(),
      click: (place) => this.click(place),
      hover: (place) => {
        this.pen = place && this.picture && this.toImage(place);
        this.draw();
      },
    });
    this.canvas.addEventListener("lostpointercapture", () => (this.stroke = null));
    this.canvas.ondblclick = () => !this.closed && this.close();
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 150), [event.offsetX, event.offsetY]);
      },
      { passive: false },
    );
    $("gamma").oninput = () => this.develop();
    new ResizeObserver(() => this.canvas.clientWidth && this.values && this.fit()).observe(this.canvas);
  }

  /** `spacing` is a pixel's width and height in µm. */
  show(values, spacing) {
    Object.assign(this, { values, spacing, sides: [values.shape[1], values.shape[0]], pen: null });
    this.stroke = null;
    this.fit();
    this.develop();
  }

  /** Whether a new picture or outline would now take away something that the user has begun. */
  get busy() {
    return !!this.stroke || (!this.closed && this.points.length > 0);
  }

  /** `borders` are those of an outline from a file, which has no points to move. */
  set({ points = [], closed = points.length > 0, borders = [] } = {}) {
    Object.assign(this, { points: structuredClone(points), closed, borders });
    this.update();
  }

  develop() {
    const [low, high] = percentiles(this.values, [0.01, 0.999]);
    this.picture = blend(
      [{ values: this.values, low, high, gamma: 1 - $("gamma").value, colour: [240, 240, 240] }],
      ...this.sides,
    );
    this.draw();
  }

  fit() {
    const room = [this.canvas.clientWidth, this.canvas.clientHeight],
      lengths = this.sides.map((side, n) => side * this.spacing[n]);
    this.zoom = 0.96 * Math.min(...room.map((pixels, n) => pixels / lengths[n]));
    this.corner = room.map((pixels, n) => (pixels - lengths[n] * this.zoom) / 2);
    this.draw();
  }

  zoomBy(
    factor,
    around = this.pen ? this.toScreen(this.pen) : [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2],
  ) {
    this.zoom *= factor;
    this.corner = this.corner.map((at, n) => around[n] + (at - around[n]) * factor);
    this.draw();
  }

  toScreen(point) {
    return point.map((at, n) => this.corner[n] + at * this.spacing[n] * this.zoom);
  }

  toImage(place) {
    return place.map(
      (at, n) => +clamp((at - this.corner[n]) / this.spacing[n] / this.zoom, 0, this.sides[n]).toFixed(2),
    );
  }

  near(place, points = this.points, reach = GRIP) {
    const distances = points.map((point) => distance(this.toScreen(point), place));
    const least = Math.min(...distances);
    return least < reach ? distances.indexOf(least) : -1;
  }

  click(place) {
    // The second half of a double click must not start an outline on the view that the first half brought up.
    const [before, time] = this.clicked ?? [];
    this.clicked = [place, performance.now()];
    if (before && distance(before, place) < GRIP && performance.now() - time < DOUBLE_CLICK_MS) return;
    if (this.near(place) < 0) this.add(this.toImage(place));
    else if (this.near(place) === 0 && !this.closed) this.close();
  }

  endStroke() {
    if (this.panning || !this.stroke) return;
    const { start, first, reach } = this.stroke;
    if (this.closed) return this.close();
    if (this.held < 0 && reach < SLIP) {
      this.points.length = first;
      this.click(start);
    } else if (!first && isLoop(this.points.map((point) => this.toScreen(point)))) return this.close();
    this.update();
  }

  drag(place, shift) {
    if (!this.stroke) return; // it began on another picture
    this.stroke.reach = Math.max(this.stroke.reach, distance(place, this.stroke.start));
    if (this.panning) this.corner = this.corner.map((at, n) => at + shift[n]);
    else if (this.held >= 0) this.points[this.held] = this.toImage(place);
    else if (this.near(place, this.points.slice(-1), 5) < 0) {
      this.pen = this.toImage(place);
      this.add();
    }
    this.draw();
  }

  /** Moves the pen by screen pixels, for drawing with the keys. */
  movePen(shift) {
    const place = this.toScreen(this.pen ?? this.sides.map((side) => side / 2));
    this.pen = this.toImage(place.map((at, n) => at + shift[n]));
    this.draw();
  }

  add(point = this.pen ?? this.sides.map((side) => side / 2)) {
    if (!this.enabled || this.closed || this.points.length >= this.mostPoints) return;
    this.points.push(point);
    this.update();
  }

  removeLast() {
    this.points.pop();
    this.closed = false;
    this.update();
  }

  close() {
    if (this.points.length < 3) return;
    const wasOpen = !this.closed;
    this.closed = true;
    this.update();
    this.done(structuredClone(this.points), wasOpen);
  }

  update() {
    this.changed();
    this.draw();
  }

  draw() {
    if (!this.picture || !this.corner) return;
    const [context] = prepare(this.canvas),
      places = this.points.map((point) => this.toScreen(point));
    const pen = this.enabled && !this.closed && this.pen && this.toScreen(this.pen);
    context.drawImage(this.picture, ...this.corner, ...this.sides.map((side, n) => side * this.spacing[n] * this.zoom));
    setScaleBar($("drawing-bar"), this.zoom, 100, "µm");
    Object.assign(context, {
      strokeStyle: `rgb(${AMBER})`,
      fillStyle: `rgb(${AMBER}, 0.14)`,
      lineWidth: 1.5,
      lineJoin: "round",
    });
    context.setLineDash([5, 4]);
    for (const ring of this.borders) {
      context.beginPath();
      for (const point of ring) context.lineTo(...this.toScreen(point));
      context.stroke();
    }
    context.setLineDash([]);
    const path = new Path2D();
    for (const place of pen ? [...places, pen] : places) path.lineTo(...place);
    if (this.closed) {
      path.closePath();
      context.fill(path, "evenodd");
    }
    context.stroke(path);
    context.fillStyle = `rgb(${AMBER})`;
    places.forEach(([x, y], n) => {
      const half = !n && !this.closed ? 5 : places.length > 60 ? 1.5 : 3;
      context.fillRect(x - half, y - half, 2 * half, 2 * half);
    });
    if (pen) context.strokeRect(pen[0] - 3, pen[1] - 3, 6, 6);
  }
}

const distance = ([x, y], [u, v]) => Math.hypot(x - u, y - v);

/** Says whether a trace went around something, and came most of the way back. */
function isLoop(places) {
  const area = places.reduce((sum, [x, y], n) => sum + x * places.at(n - 1)[1] - y * places.at(n - 1)[0], 0) / 2;
  const reach = Math.max(...places.map((place) => distance(place, places[0])));
  return Math.abs(area) > LEAST_AREA && distance(places[0], places.at(-1)) < 0.4 * reach;
}
