// Three slice views that share a crosshair, a centre and a zoom. Points are [z, y, x] in voxels.

import { $ } from "../shared/elements.js";
import { clamp } from "../shared/numbers.js";
import { BY_LABEL } from "../shared/painting.js";
import { GRID, View } from "./view.js";

export class Slices {
  chosen = null;
  partner = null;
  marks = [];
  outlines = true;
  time = 0;
  revision = 0;
  colouring = BY_LABEL;
  before = false; // whether the labels are those from before the last learning
  draws = false; // whether a drag draws a line, where it would pan
  radius = 0; // of the brush, in screen pixels
  traced = []; // the outlines of a tracing so far
  onClick; // is given a point and its label
  onStroke; // is given a line

  constructor(about, channels) {
    Object.assign(this, { about, channels, shape: about.shape, spacing: about.spacing });
    this.cursor = this.shape.map((side) => side >> 1);
    const planes = [
      ["xy", 0, 2, 1],
      ["xz", 1, 2, 0],
      ["yz", 2, 0, 1],
    ].slice(0, this.shape[0] > 1 ? 3 : 1);
    this.views = planes.map((plane) => new View(this, ...plane));
    this.activate(this.views[0]);
    this.fit();
    new ResizeObserver(() => (this.zoom === this.fitted ? this.fit() : this.zoomBy(1))).observe($("xy"));
  }

  activate(view) {
    this.active = view;
    for (const other of this.views) other.element.classList.toggle("active", other === view);
  }

  /** The zoom, in pixels per µm, at which each view shows these lengths along z, y and x. */
  zoomFor(lengths, pick = Math.min) {
    return pick(...this.views.flatMap(({ u, v, size }) => [size[0] / lengths[u], size[1] / lengths[v]]));
  }

  fit() {
    const lengths = this.shape.map((side, axis) => side * this.spacing[axis]);
    this.centre = this.shape.map((side) => side / 2);
    this.zoom = this.fitted = 0.98 * this.zoomFor(lengths);
    return this.zoomBy(1);
  }

  zoomBy(factor) {
    // Of an image that is wider than the largest slice, only a part is ever in view.
    const most = this.about.limits.side - 4 * GRID;
    const widest = this.shape.map((side, axis) => (side > most + 4 * GRID ? most * this.spacing[axis] : Infinity));
    const whole = this.zoomFor(this.shape.map((side, axis) => side * this.spacing[axis]));
    this.zoom = clamp(
      this.zoom * factor,
      Math.max(this.zoomFor(widest, Math.max), whole / 2),
      Math.max(40 / this.spacing[2], whole),
    );
    return this.refresh();
  }

  /** Centres a cell, with room around it. */
  frame(row, point) {
    const lengths = [..."zyx"].map((axis, n) => (row[`${axis}_stop`] - row[`${axis}_start`]) * this.spacing[n]);
    const side = Math.max(2.2 * Math.max(...lengths.slice(this.shape[0] > 1 ? 0 : 1)), 48 * this.spacing[2]);
    this.cursor = [...point];
    for (const view of this.views) view.hovered = null;
    this.centre = [..."zyx"].map((axis) => (row[`${axis}_start`] + row[`${axis}_stop`]) / 2);
    this.zoom = this.zoomFor([side, side, side]);
    return this.zoomBy(1);
  }

  moveTo(point) {
    this.cursor = point.map((at, axis) => clamp(at, 0, this.shape[axis] - 1));
    for (const { u, v, size } of this.views) {
      [u, v].forEach((axis, n) => {
        const away = Math.abs(this.cursor[axis] - this.centre[axis]) * this.spacing[axis] * this.zoom;
        if (away > size[n] / 2) this.centre[axis] = this.cursor[axis];
      });
    }
    return this.refresh();
  }

  moveBy(axis, step) {
    return this.moveTo(this.cursor.with(axis, this.cursor[axis] + step));
  }

  /** Fetches what is missing. It ends with the XY view, which goes first: the others may take a whole file. */
  async refresh(atOnce = false) {
    const [main, ...sides] = this.views;
    // What is already here is redrawn at once for a drag, and otherwise only if the new slices are slow.
    const draw = () => {
      for (const view of this.views) view.draw();
    };
    const timer = atOnce ? draw() : setTimeout(draw, 200);
    await main.load();
    main.draw();
    this.rest = Promise.all(sides.map((view) => view.load())).then(() => {
      clearTimeout(timer);
      draw();
    });
  }

  /** Returns the crosshair's voxel and its label. */
  async atCursor() {
    const { active } = this;
    await active.load();
    return active.pick(active.toScreen(this.cursor));
  }
}
