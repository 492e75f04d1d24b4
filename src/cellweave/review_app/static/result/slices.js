// Three slice views that share a crosshair, a centre and a zoom. Points are [z, y, x] in voxels.

import { $, el } from "../shared/elements.js";
import { clamp } from "../shared/numbers.js";
import { AMBER, blend, outline, prepare, setScaleBar } from "../shared/painting.js";
import { onPointer } from "../shared/pointer.js";
import { getArrays } from "../shared/requests.js";
import { latest } from "../shared/turns.js";

const GRID = 32; // windows end on this grid, so that a small move needs no request

export class Slices {
  chosen = null;
  partner = null;
  marks = [];
  outlines = true;
  time = 0;
  revision = 0;

  /** `click` is given a point and its label. */
  constructor(about, channels, click) {
    Object.assign(this, { about, channels, click, shape: about.shape, spacing: about.spacing });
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

class View {
  scrolled = 0;

  /** `axis` is across the plane, `u` runs to the right, and `v` down. */
  constructor(slices, name, axis, u, v) {
    Object.assign(this, { slices, axis, u, v, element: $(name), picture: el("canvas"), overlay: el("canvas") });
    this.where = el("span", { className: "where" });
    this.bar = el("span", { className: "bar" });
    this.slider = el("input", {
      type: "range",
      max: slices.shape[axis] - 1,
      ariaLabel: `Slice along ${"zyx"[axis]}`,
      hidden: slices.shape[axis] < 2,
      oninput: () => slices.moveTo(slices.cursor.with(axis, +this.slider.value)),
    });
    const head = el("div", { className: "view-head" }, el("b", {}, name.toUpperCase()), this.where, this.slider);
    this.element.append(head, el("div", { className: "stage" }, this.picture, this.overlay, this.bar));
    this.load = latest(() => this.fetch());
    onPointer(this.overlay, {
      down: () => slices.activate(this),
      click: (place) => slices.click(...this.pick(place)),
      drag: (_, shift) => this.pan(shift),
      hover: (place) => {
        const label = place && this.pick(place)[1];
        if (label === this.hovered) return;
        this.hovered = label;
        this.draw();
      },
    });
    this.overlay.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  get size() {
    return [this.overlay.clientWidth || 1, this.overlay.clientHeight || 1];
  }

  get scales() {
    return [this.u, this.v].map((axis) => this.slices.zoom * this.slices.spacing[axis]);
  }

  toScreen(point, inset = 0.5) {
    const { size, scales } = this;
    return [this.u, this.v].map(
      (axis, n) => (point[axis] + inset - this.slices.centre[axis]) * scales[n] + size[n] / 2,
    );
  }

  toVoxels(place) {
    const { size, scales } = this;
    return [this.u, this.v].map((axis, n) => (place[n] - size[n] / 2) / scales[n] + this.slices.centre[axis]);
  }

  /** Returns the voxel that is drawn at a place, and its label. */
  pick(place) {
    const { data, u, v } = this,
      [across, down] = this.toVoxels(place);
    if (!data) return [this.slices.cursor, 0];
    const [column, row] = [
      [across, u],
      [down, v],
    ].map(([at, axis]) => Math.floor((at - data.start[axis]) / data.step[axis]));
    const inside = column >= 0 && column < data.width && row >= 0 && row < data.height;
    const point = data.start.with(u, data.start[u] + column * data.step[u]).with(v, data.start[v] + row * data.step[v]);
    return [point, inside ? data.labels[row * data.width + column] : 0];
  }

  pan(shift) {
    const { centre, shape } = this.slices,
      { scales } = this;
    for (const [n, axis] of [this.u, this.v].entries()) {
      centre[axis] = clamp(centre[axis] - shift[n] / scales[n], 0, shape[axis]);
    }
    this.slices.refresh(true);
  }

  wheel(event) {
    event.preventDefault();
    const { slices } = this,
      amount = event.deltaY * (event.deltaMode ? 40 : 1);
    slices.activate(this);
    if (event.ctrlKey || event.metaKey || slices.shape[this.axis] < 2) {
      const place = [event.offsetX, event.offsetY],
        before = this.toVoxels(place);
      slices.zoomBy(Math.exp(-clamp(amount, -25, 25) / 120));
      this.pan(this.toVoxels(place).map((after, n) => (after - before[n]) * this.scales[n]));
      return;
    }
    // A touchpad sends many small steps.
    this.scrolled += amount;
    if (Math.abs(this.scrolled) >= 30) {
      slices.moveBy(this.axis, Math.sign(this.scrolled));
      this.scrolled = 0;
    }
  }

  wanted() {
    const { cursor, shape, time, channels } = this.slices,
      start = [...cursor],
      size = [1, 1, 1],
      step = [1, 1, 1];
    const [first, last] = [[0, 0], this.size].map((place) => this.toVoxels(place));
    [this.u, this.v].forEach((axis, n) => {
      start[axis] = clamp(Math.floor(first[n] / GRID) * GRID, 0, shape[axis] - 1);
      size[axis] = clamp(Math.ceil(last[n] / GRID) * GRID, start[axis] + 1, shape[axis]) - start[axis];
      step[axis] = Math.max(1, Math.round(1 / this.scales[n] / Math.min(devicePixelRatio, 2)));
    });
    return { t: time, start, size, step, channel: channels.shown.map((channel) => channel.number) };
  }

  async fetch() {
    const query = this.wanted(),
      { revision } = this.slices,
      key = JSON.stringify([query, revision]);
    if (key === this.data?.key) return;
    const arrays = await getArrays("slice", query);
    const [width, height] = [this.u, this.v].map((axis) => arrays.labels.shape[axis]);
    if (this.u < this.v) for (const name in arrays) arrays[name] = transpose(arrays[name], width, height);
    this.data = { ...query, ...arrays, key, width, height };
    this.slices.channels.see(this.data, this.axis === 0);
    this.draw();
    Object.assign(this.element.dataset, { at: query.start[this.axis], revision });
  }

  draw() {
    const { slices, data, axis, u, v } = this;
    const label = this.hovered ? ` · ${slices.about.kind === "cells" ? "cell" : "nucleus"} ${this.hovered}` : "";
    this.where.textContent = `${"zyx"[axis]} = ${slices.cursor[axis]}${label}`;
    if (!this.slider.matches(":active")) this.slider.value = slices.cursor[axis];
    setScaleBar(this.bar, slices.zoom, 90, slices.about.unit);
    if (!data) return;
    this.element.classList.toggle("stale", data.start[axis] !== slices.cursor[axis] || data.t !== slices.time);
    // Most moves change only one view's picture; the others just get a new crosshair.
    const state = JSON.stringify([
      data.key,
      slices.centre[u],
      slices.centre[v],
      slices.zoom,
      this.size,
      slices.chosen,
      slices.partner,
      this.hovered,
      slices.outlines,
      slices.channels.version,
    ]);
    if (state !== this.state) this.drawPicture();
    this.state = state;
    this.drawMarks(prepare(this.overlay)[0]);
  }

  drawPicture() {
    const { slices, data, u, v, scales } = this,
      [context, ratio] = prepare(this.picture);
    const layers = slices.channels.layers(data),
      corner = this.toScreen(data.start, 0);
    if (data.version !== slices.channels.version) {
      Object.assign(data, { version: slices.channels.version, blended: blend(layers, data.width, data.height) });
    }
    const steps = [scales[0] * data.step[u], scales[1] * data.step[v]];
    context.drawImage(data.blended, ...corner, data.width * steps[0], data.height * steps[1]);
    if (!slices.outlines) return;
    const { width, height } = this.picture;
    const [columns, rows] = [
      [width, data.width],
      [height, data.height],
    ].map(([length, count], n) =>
      Int32Array.from({ length }, (_, at) => {
        const index = Math.floor(((at + 0.5) / ratio - corner[n]) / steps[n]);
        return index < count ? Math.max(index, -1) : -1;
      }),
    );
    const { chosen, partner } = slices;
    const look = {
      chosen,
      partner,
      hovered: this.hovered,
      fill: layers.length ? 0 : 0.3,
      opacity: chosen ? 0.65 : 0.8,
      thin: Math.round(ratio),
    };
    context.drawImage(outline(data, columns, rows, look), 0, 0, width / ratio, height / ratio);
  }

  drawMarks(context) {
    const [x, y] = this.toScreen(this.slices.cursor).map((at) => Math.floor(at) + 0.5),
      [width, height] = this.size;
    context.strokeStyle = "#ffffff55";
    context.stroke(new Path2D(`M0 ${y}H${x - 7}M${x + 7} ${y}H${width}M${x} 0V${y - 7}M${x} ${y + 7}V${height}`));
    Object.assign(context, { strokeStyle: "#000", fillStyle: `rgb(${AMBER})`, lineWidth: 1.5 });
    for (const mark of this.slices.marks) {
      context.globalAlpha = mark[this.axis] === this.slices.cursor[this.axis] ? 1 : 0.55;
      context.beginPath();
      context.arc(...this.toScreen(mark), 5, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    }
  }
}

function transpose(values, rows, columns) {
  const turned = new values.constructor(values.length);
  for (let r = 0; r < rows; r++) for (let c = 0; c < columns; c++) turned[c * rows + r] = values[r * columns + c];
  return turned;
}
