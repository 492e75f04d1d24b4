// Painting a stack's three projections, and the same under each recipe's mask.

import { percentiles } from "../shared/numbers.js";
import { blend, outline, prepare, setScaleBar } from "../shared/painting.js";

const PLANES = [
    ["xy", 2, 1],
    ["xz", 2, 0],
    ["yz", 1, 0],
  ],
  GAP = 8;

/** Paints the image in the first strip, and a recipe in each of the others. `closer` zooms to the masks. */
export function paintMosaic(strips, stack, pictures, recipes, closer) {
  const [low, high] = percentiles(pictures.xy, [0.01, 0.998]);
  const greys = PLANES.map(([view]) => {
    const values = pictures[view];
    return blend([{ values, low, high, gamma: 0.7, colour: [235, 235, 235] }], values.shape[1], values.shape[0]);
  });
  const spans = spansAround(stack, pictures, closer ? recipes : []);
  for (const [n, recipe] of [null, ...recipes].entries()) paint(strips[n], stack, pictures, spans, greys, recipe);
}

/** The start and length in voxels, along z, y and x, of what is around these recipes' masks, or else of the stack. */
function spansAround({ depth, height, width }, pictures, recipes) {
  const sides = [depth, height, width],
    low = [...sides],
    high = [0, 0, 0];
  for (const recipe of recipes) {
    for (const [view, across, down] of PLANES) {
      pictures[`${recipe} ${view}`].forEach((inside, i) => {
        if (!inside) return;
        for (const [axis, at] of [
          [across, i % sides[across]],
          [down, Math.floor(i / sides[across])],
        ]) {
          [low[axis], high[axis]] = [Math.min(low[axis], at), Math.max(high[axis], at + 1)];
        }
      });
    }
  }
  return sides.map((side, axis) => {
    const margin = Math.ceil(0.15 * (high[axis] - low[axis])) + 2,
      start = Math.max(low[axis] - margin, 0);
    return high[axis] ? [start, Math.min(high[axis] + margin, side) - start] : [0, side];
  });
}

/** Draws the three projections side by side at one scale, in true proportions. */
function paint(strip, stack, pictures, spans, greys, recipe) {
  const canvas = strip.querySelector("canvas"),
    [context, ratio] = prepare(canvas);
  const lengths = [..."zyx"].map((axis, n) => spans[n][1] * stack[`voxel_${axis}_um`]),
    [z, y, x] = lengths;
  const scale = Math.min((canvas.clientWidth - 4 * GAP) / (2 * x + y), (canvas.clientHeight - GAP) / Math.max(y, z));
  let left = (canvas.clientWidth - 2 * GAP - (2 * x + y) * scale) / 2;
  if (!recipe) setScaleBar(strip.querySelector(".bar"), scale, 70, "µm");
  PLANES.forEach(([view, across, down], n) => {
    const [width, height] = [across, down].map((axis) => Math.max(1, Math.round(lengths[axis] * scale)));
    const place = [Math.round(left), Math.round((canvas.clientHeight - height) / 2), width, height];
    left += width + GAP;
    context.globalAlpha = recipe ? 0.55 : 1; // dim, so that the mask stands out and what it left out still shows
    context.drawImage(greys[n], spans[across][0], spans[down][0], spans[across][1], spans[down][1], ...place);
    context.globalAlpha = 1;
    if (!recipe) return;
    const labels = pictures[`${recipe} ${view}`];
    const [columns, rows] = [
      [width, spans[across]],
      [height, spans[down]],
    ].map(([pixels, [start, count]]) => {
      const length = Math.round(pixels * ratio);
      return Int32Array.from({ length }, (_, at) => start + ((at + 0.5) * count) / length);
    });
    const look = { chosen: 1, fill: 0.42, thin: Math.round(ratio) / 2 };
    context.drawImage(outline({ labels, width: labels.shape[1] }, columns, rows, look), ...place);
  });
}
