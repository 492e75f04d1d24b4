// Saving changes, taking them back, and following those that were made elsewhere.

import { $ } from "../shared/elements.js";
import { Refusal, toast } from "../shared/messages.js";
import { number } from "../shared/numbers.js";
import { get, save } from "../shared/requests.js";
import { ask, choose, setTime, step } from "./choosing.js";
import { about, app, chosen, list, noun, onChange, render, slices } from "./state.js";

const foreign = new Set(); // the revisions that other tabs made while this one was open

function adopt(now) {
  app.state = now;
  slices.revision = now.revision;
  if (!now.learned) slices.before = false;
}

function describe({ op, labels: [a, b] }) {
  return {
    accept: `Accepted ${a}`,
    delete: `Deleted ${a}`,
    merge: `Merged ${b} into ${a}`,
    split: `Split ${b} off ${a}`,
    add: `Added ${a}`,
    draw: `Redrew ${a}`,
    learn: "Segmented again after learning",
  }[op];
}

/** Shows what has happened since this tab last looked. `isOwn` says that the tab did it itself. */
export async function catchUp(isOwn = false) {
  const before = app.state;
  adopt(await get("state"));
  const { revision, undo } = app.state;
  if (revision === before.revision) return render();
  const isNew = undo?.number > before.revision;
  if (!isOwn && !(isNew && undo.op === "learn")) {
    for (let made = before.revision + 1; made <= revision; made++) foreign.add(made);
    toast(isNew ? `In another tab: ${describe(undo)}` : "This result was changed in another tab.", "warn");
  }
  await (app.state.learned?.round === before.learned?.round ? list.load() : list.restart());
  if (app.tab === "audit") return ask();
  await choose(chosen(), false).catch(() => choose(null));
}

export async function change(body) {
  try {
    adopt(await save("change", { revision: app.state.revision, t: app.time, ...body }));
  } catch (error) {
    if (error.status === 409) await catchUp();
    throw error;
  }
}

export async function edit(op, labels, more = {}) {
  if (slices.before) throw new Refusal("These are the outlines from before learning. Press P for the present ones.");
  const isApart = op === "merge" && !app.cell.neighbours.includes(labels[1]);
  await change({ op, labels, ...more });
  const { undo } = app.state;
  toast(describe(undo) + (isApart ? ", which it does not touch. Z takes that back." : ""), isApart ? "warn" : "");
  await list.load();
  if (op !== "accept" && op !== "delete") return choose(undo.op === "delete" ? null : undo.labels[0], false);
  // A cell that was picked in the picture keeps the picture where it is.
  if (app.picked || !list.page.total) return choose(op === "accept" ? labels[0] : null, false);
  await step(1);
}

/** Undoes or redoes. An edit from another tab is named first, and undone only when that is asked for again. */
export async function travel(op) {
  const last = app.state[op];
  if (!last || app.tab === "audit") return;
  if (op === "undo" && foreign.delete(last.number)) {
    throw new Refusal(`The last edit is from another tab: ${describe(last)}. Undo again to take it back.`);
  }
  await change({ op });
  toast(`${op === "undo" ? "Undone" : "Redone"}: ${describe(last)}`);
  await setTime(last.t ?? app.time);
  if (last.op === "learn") return Promise.all([list.restart(), choose(null)]);
  const label = last.op === (op === "undo" ? "add" : "delete") ? null : last.labels[0];
  await list.load(label && op === "undo" && !app.picked ? { anchor: label } : undefined);
  await choose(label, !app.tool && label !== chosen());
}

onChange(() => {
  const { count, reviewed } = app.state;
  $("counts").textContent = `${number(count)} ${count === 1 ? noun : about.kind} · ${number(reviewed)} reviewed`;
  for (const op of ["undo", "redo"]) {
    const last = app.state[op];
    Object.assign($(op), { disabled: !last || app.tab === "audit", title: last ? describe(last) : "" });
  }
});
adopt(app.state);
