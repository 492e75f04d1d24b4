// The tools that take clicks and strokes in the slices.

import { $ } from "../shared/elements.js";
import { Refusal, toast } from "../shared/messages.js";
import { inTurn } from "../shared/turns.js";
import { choose } from "./choosing.js";
import { edit } from "./editing.js";
import { app, chosen, flat, noun, onChange, render, slices } from "./state.js";

const NEED_A_CELL = ["merge", "split", "erase"];
const target = () => [chosen()].filter(Boolean);
const targetName = () => (chosen() ? `${noun} ${chosen()}` : `a new ${noun}`);

export async function useTool(tool) {
  if (app.tab === "audit" || (NEED_A_CELL.includes(tool) && !app.cell)) return;
  app.tool = app.tool === tool ? null : tool;
  Object.assign(slices, { partner: null, marks: [], traced: [], before: false });
  app.fix = null;
  render();
  await (app.tool ? slices.refresh() : choose(chosen(), false));
}

export const mergeWith = (label) => edit("merge", [chosen(), label]);

export async function click(point, label) {
  if (app.tool === "merge") return label && mergeWith(label);
  slices.moveTo(point);
  if (app.tool === "add") {
    await edit("add", [], { points: [point] });
    app.picked = true;
  } else if (app.tool === "split") {
    if (label !== chosen()) throw new Refusal(`Click inside ${targetName()}, or press Esc.`);
    if (slices.marks.length) return edit("split", target(), { points: [slices.marks[0], point] });
    slices.marks = [point];
    render();
  } else if (app.tab !== "audit" && !slices.before && !slices.traced.length && label && label !== chosen()) {
    app.picked = true;
    await choose(label, false);
  }
}

/** Takes a `line`, which has an axis and points. That of a brush also has a radius. */
export async function stroke({ radius, ...line }) {
  if (app.tool === "trace") slices.traced.push(line);
  else if (app.tool === "brush" || (app.tool === "erase" && app.cell)) {
    await edit(app.tool, target(), { lines: [line], radius, ball: $("ball").checked });
  }
  render();
  if (app.tool === "trace" && flat) await finishTracing();
}

export async function finishTracing() {
  if (app.tool !== "trace") return;
  if (!slices.traced.length) return toast("Draw an outline first.", "warn");
  const lines = slices.traced;
  if (flat) slices.traced = []; // it cannot be added to
  await edit("trace", target(), { lines });
  await useTool(null);
}

export function removeOutline() {
  slices.traced.pop();
  render();
  return slices.refresh();
}

export const drawNew = inTurn(() => choose(null, false));

export function resizeBrush(by) {
  $("radius").stepUp(by);
  render();
  return slices.refresh(true);
}

function instruction() {
  const count = slices.traced.length;
  return {
    merge: `Click the ${noun} to merge with ${chosen()}.`,
    split: `Click inside ${slices.marks.length ? "the other" : "one"} half${flat ? "" : ", in any view or slice"}.`,
    add: `Click the middle of a ${noun} that was missed.`,
    brush: `Drag to paint ${targetName()}.`,
    erase: `Drag to erase from ${targetName()}.`,
    trace: count
      ? `${count} drawn. Trace more slices or views, or press Enter.`
      : `Drag all the way round ${targetName()}${flat ? "" : ", in a few slices"}.`,
  }[app.tool];
}

onChange(() => {
  if (NEED_A_CELL.includes(app.tool) && !app.cell) app.tool = null;
  const isBrush = app.tool === "brush" || app.tool === "erase";
  Object.assign(slices, { draws: isBrush || app.tool === "trace", radius: isBrush ? +$("radius").value : 0 });
  $("brush").hidden = !isBrush;
  $("banner").hidden = !app.tool && !slices.before;
  $("banner").textContent = app.tool ? `${instruction()} Esc stops.` : "Before learning. P shows the present.";
});
$("radius").oninput = render;
$("in-depth").hidden = flat;
