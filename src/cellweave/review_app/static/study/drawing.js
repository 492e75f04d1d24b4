// A canvas on which one polygon is drawn over a projection. Points are [x, y] in its pixels.

import { $ } from "../shared/elements.js";
import { clamp, percentiles } from "../shared/numbers.js";
import { AMBER, blend, prepare, setScaleBar } from "../shared/painting.js";
import { onPointer } from "../shared/pointer.js";

const GRIP = 8; // how near, in screen pixels, a click must be to take a point

export class Drawing {
  points = [];
  closed = false;
  enabled = false;

  /** `done` is called when the polygon has been closed, or a point of a closed one moved. */
  constructor(mostPoints, { done, changed }) {
    Object.assign(this, { mostPoints, done, changed, canvas: $("drawing") });
    onPointer(this.canvas, {
      down: (place, event) => {
        this.held = this.near(place);
        this.panning = event.button > 0 || !this.enabled || (this.closed && this.held < 0);
        this.tracing = !this.points.length;
      },
      drag: (place, shift) => this.drag(place, shift),
      up: () => !this.panning && (this.closed || this.tracing) && this.close(),
      click: (place) => {
        if (this.near(place) < 0) this.add(this.toImage(place));
        else if (this.near(place) === 0 && !this.closed) this.close();
      },
      hover: (place) => {
        this.pen = place && this.picture && this.toImage(place);
        this.draw();
      },
    });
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
  show(values, spacing, points) {
    Object.assign(this, { values, spacing, sides: [values.shape[1], values.shape[0]], pen: null });
    this.set(points);
    this.fit();
    this.develop();
  }

  set(points) {
    this.points = structuredClone(points ?? []);
    this.closed = this.points.length > 0;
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

  near([x, y], points = this.points, reach = GRIP) {
    const distances = points.map((point) => this.toScreen(point)).map(([u, v]) => Math.hypot(u - x, v - y));
    const least = Math.min(...distances);
    return least < reach ? distances.indexOf(least) : -1;
  }

  drag(place, shift) {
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
