// One slice view: what it fetches and draws, and what the pointer does in it.

import { $, el } from "../shared/elements.js";
import { clamp } from "../shared/numbers.js";
import { AMBER, blend, outline, prepare, setScaleBar } from "../shared/painting.js";
import { onPointer } from "../shared/pointer.js";
import { getArrays } from "../shared/requests.js";
import { latest } from "../shared/turns.js";

export const GRID = 32; // windows end on this grid, so that a small move needs no request

export class View {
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
      down: (place, event) => {
        slices.activate(this);
        const draws = slices.draws && !event.button && !event.shiftKey;
        this.stroke = draws ? this.line([this.toPoint(place)]) : null;
      },
      drag: (place, shift) => {
        if (!this.stroke) return this.pan(shift);
        this.pointer = place;
        this.stroke.points.push(this.toPoint(place));
        this.draw();
      },
      up: () => this.endStroke(),
      click: (place) => {
        if (this.stroke?.radius) return this.endStroke();
        this.stroke = null;
        slices.onClick(...this.pick(place));
      },
      hover: (place) => {
        const label = place && this.pick(place)[1];
        this.pointer = place;
        if (label === this.hovered && !slices.radius) return;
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

  /** Returns where a place is in the volume. A voxel's centre has whole numbers. */
  toPoint(place) {
    const [across, down] = this.toVoxels(place).map((at) => +(at - 0.5).toFixed(1));
    return this.slices.cursor.with(this.u, across).with(this.v, down);
  }

  /** Returns a line in this view, with the radius in µm that the brush has at this zoom. */
  line(points) {
    return { axis: this.axis, points, radius: this.slices.radius / this.slices.zoom };
  }

  /** The line stays in view until its outcome is. */
  async endStroke() {
    const { stroke } = this;
    if (!stroke) return;
    await this.slices.onStroke(stroke);
    if (this.stroke === stroke) this.stroke = null;
    await this.slices.refresh(true);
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
    if (this.stroke && event.buttons) return; // a line lies in one slice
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
    const { cursor, shape, time, channels, before } = this.slices,
      start = [...cursor],
      size = [1, 1, 1],
      step = [1, 1, 1];
    const [first, last] = [[0, 0], this.size].map((place) => this.toVoxels(place));
    [this.u, this.v].forEach((axis, n) => {
      start[axis] = clamp(Math.floor(first[n] / GRID) * GRID, 0, shape[axis] - 1);
      size[axis] = clamp(Math.ceil(last[n] / GRID) * GRID, start[axis] + 1, shape[axis]) - start[axis];
      step[axis] = Math.max(1, Math.round(1 / this.scales[n] / Math.min(devicePixelRatio, 2)));
    });
    return { t: time, start, size, step, before, channel: channels.shown.map((channel) => channel.number) };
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
    const label = this.hovered ? `${slices.about.kind === "cells" ? "cell" : "nucleus"} ${this.hovered}` : "";
    this.where.textContent = [slices.shape[axis] > 1 && `${"zyx"[axis]} = ${slices.cursor[axis]}`, label]
      .filter(Boolean)
      .join(" · ");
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
      slices.colouring.name,
      slices.channels.version,
    ]);
    if (state !== this.state) this.drawPicture();
    this.state = state;
    const [context] = prepare(this.overlay);
    this.drawLines(context);
    this.drawMarks(context);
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
    const { chosen, partner, colouring } = slices;
    const look = {
      chosen,
      partner,
      hovered: this.hovered,
      fill: layers.length ? 0 : 0.3,
      colouring,
      opacity: 1,
      isBold: Math.min(...steps) >= 2,
      thin: Math.round(ratio),
    };
    context.drawImage(outline(data, columns, rows, look), 0, 0, width / ratio, height / ratio);
  }

  /** Draws the brush and the lines. Outlines in other planes are faint, or seen edge on. */
  drawLines(context) {
    const { slices, stroke, axis } = this;
    context.save();
    Object.assign(context, { strokeStyle: `rgb(${AMBER})`, lineCap: "round", lineJoin: "round" });
    for (const line of [...slices.traced, stroke].filter(Boolean)) {
      const places = [line.points[0], ...line.points].map((point) => this.toScreen(point));
      const isHere = line.axis !== axis || line.points[0][axis] === slices.cursor[axis];
      context.globalAlpha = line.radius || !isHere ? 0.4 : 1;
      context.lineWidth = 2 * (line.radius * slices.zoom || 1);
      context.stroke(new Path2D(`M${places.join("L")}${line === stroke ? "" : "Z"}`));
    }
    if (slices.radius && this.pointer) {
      Object.assign(context, { globalAlpha: 1, lineWidth: 1 });
      context.beginPath();
      context.arc(...this.pointer, slices.radius, 0, 2 * Math.PI);
      context.stroke();
    }
    context.restore();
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
