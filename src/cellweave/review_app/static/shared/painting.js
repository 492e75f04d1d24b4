// Turning arrays into pixels.

import { el } from "./elements.js";

export const AMBER = [255, 190, 60];

/** Label colours. None is near amber, which marks the chosen cell. */
const PALETTE = [
  [86, 180, 233],
  [120, 220, 140],
  [240, 130, 200],
  [160, 140, 255],
  [70, 215, 205],
  [255, 125, 125],
  [175, 225, 90],
  [110, 150, 255],
  [215, 130, 255],
  [130, 225, 255],
  [60, 190, 120],
  [255, 160, 190],
  [190, 190, 255],
];
export const BY_LABEL = {
  name: "label",
  palette: PALETTE,
  mark: AMBER,
  colourOf: (label) => (label * 5) % PALETTE.length,
};
const PARTNER = [80, 240, 255],
  WHITE = [255, 255, 255];
// These canvases get new pixels for every picture, so keeping them on a graphics card only adds copies.
const contextOf = (canvas) => canvas.getContext("2d", { willReadFrequently: true });
const pixel = ([r, g, b], opacity) => r | (g << 8) | (b << 16) | (Math.round(255 * opacity) << 24);

/** Returns a canvas with a pixel per voxel. Each layer has values, low, high, a colour and perhaps a gamma. */
export function blend(layers, width, height) {
  const image = new ImageData(width, height),
    bytes = image.data;
  new Uint32Array(bytes.buffer).fill(pixel([0, 0, 0], 1));
  for (const {
    values,
    low,
    high,
    colour: [r, g, b],
    gamma = 1,
  } of layers) {
    const curve = Float32Array.from({ length: 1024 }, (_, level) => (level / 1023) ** gamma);
    const scale = 1023 / (high - low || 1);
    for (let i = 0; i < values.length; i++) {
      const level = (values[i] - low) * scale,
        share = curve[level < 0 ? 0 : level > 1023 ? 1023 : level | 0];
      bytes[4 * i] += share * r;
      bytes[4 * i + 1] += share * g;
      bytes[4 * i + 2] += share * b;
    }
  }
  return toCanvas(image);
}

function toCanvas(image) {
  const canvas = el("canvas", { width: image.width, height: image.height });
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

/**
 * Returns a canvas with outlines that keep their width on the screen at any zoom. Bold ones are twice as wide,
 * with a dark line inside, so that they show on bright tissue too.
 * `columns` and `rows` give each screen pixel's place in `labels`, or -1.
 */
export function outline({ labels, nuclei, width }, columns, rows, look) {
  const { chosen, partner, hovered, fill, opacity, thin, isBold, colouring = BY_LABEL } = look;
  const image = new ImageData(columns.length, rows.length),
    out = new Uint32Array(image.data.buffer);
  const style = (label) => {
    const wide = (isBold ? 3 : 2) * thin;
    if (label === chosen) return [pixel(colouring.mark, 1), pixel(colouring.mark, fill + 0.08), wide, true];
    if (label === partner) return [pixel(PARTNER, 1), pixel(PARTNER, fill + 0.1), wide, true];
    const colour = colouring.palette[colouring.colourOf(label)],
      lit = label === hovered;
    return [pixel(colour, lit ? 1 : opacity), pixel(colour, fill + (lit ? 0.2 : 0)), wide - thin, false];
  };
  const styles = new Map(),
    nuclear = pixel(WHITE, 0.55),
    dark = pixel([0, 0, 0], 0.7);
  const lastX = columns.length - 1,
    lastY = rows.length - 1;
  /** Tells whether `values` differ from `own` at this distance from a screen pixel. */
  const isEdge = (values, own, x, y, reach) => {
    const left = columns[Math.max(x - reach, 0)],
      right = columns[Math.min(x + reach, lastX)],
      up = rows[Math.max(y - reach, 0)],
      down = rows[Math.min(y + reach, lastY)];
    const row = rows[y] * width,
      column = columns[x];
    return (
      (left | right | up | down) < 0 ||
      values[row + left] !== own ||
      values[row + right] !== own ||
      values[up * width + column] !== own ||
      values[down * width + column] !== own
    );
  };
  let known = 0,
    edge,
    inside,
    reach,
    showsNucleus;
  for (let y = 0; y <= lastY; y++) {
    if (rows[y] < 0) continue;
    for (let x = 0; x <= lastX; x++) {
      const at = rows[y] * width + columns[x],
        label = columns[x] < 0 ? 0 : labels[at];
      if (!label) continue;
      if (label !== known) {
        if (!styles.has(label)) styles.set(label, style(label));
        known = label;
        [edge, inside, reach, showsNucleus] = styles.get(label);
      }
      let colour = inside;
      if (isEdge(labels, label, x, y, reach)) colour = edge;
      else if (isBold && isEdge(labels, label, x, y, reach + thin)) colour = dark;
      else if (showsNucleus && nuclei?.[at] && isEdge(nuclei, 1, x, y, 2 * thin)) colour = nuclear;
      out[y * columns.length + x] = colour;
    }
  }
  return toCanvas(image);
}

/** Sizes a canvas for the screen, and returns its context, cleared, in CSS pixels. */
export function prepare(canvas) {
  const ratio = Math.min(devicePixelRatio, 2),
    context = contextOf(canvas);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.max(1, Math.round(side * ratio)),
  );
  if (width === canvas.width && height === canvas.height) context.reset();
  else Object.assign(canvas, { width, height });
  context.scale(ratio, ratio);
  return [context, ratio];
}

/** Shows a round length of at most `most` pixels. */
export function setScaleBar(bar, pixelsPerUnit, most, unit) {
  const power = 10 ** Math.floor(Math.log10(most / pixelsPerUnit));
  const length = [5, 2, 1].map((k) => k * power).find((value) => value * pixelsPerUnit <= most * 1.001);
  bar.textContent = `${+length.toPrecision(1)} ${unit}`;
  bar.style.width = `${length * pixelsPerUnit}px`;
}
