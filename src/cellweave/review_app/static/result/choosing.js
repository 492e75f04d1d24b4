// Choosing a cell, and with it the fix on offer.

import { $ } from "../shared/elements.js";
import { Refusal } from "../shared/messages.js";
import { get } from "../shared/requests.js";
import { inTurn, latest } from "../shared/turns.js";
import { app, chosen, list, noun, render, slices } from "./state.js";

export async function choose(label, frame = true) {
  if (frame) app.picked = false;
  app.cell = label ? await get("cell", { t: app.time, label }) : null;
  const { row, point } = app.cell ?? {};
  if (app.tool === "merge" || app.tool === "split") app.tool = null;
  if (frame) Object.assign(slices, { before: false, traced: [] });
  slices.chosen = chosen();
  showFix(null);
  await Promise.all([row && frame ? slices.frame(row, point) : slices.refresh(), list.show(chosen())]);
  findFix();
}

function showFix(fix) {
  app.fix = fix;
  Object.assign(slices, { partner: fix?.other, marks: fix?.points ?? [] });
  render();
}

/** The model takes a moment over this, so the cell is shown first. */
const findFix = latest(async () => {
  const { cell } = app,
    isWanted = () => cell && cell === app.cell && !cell.row.review && !app.tool && app.tab !== "audit";
  await new Promise((resume) => setTimeout(resume, 200));
  if (!isWanted()) return;
  const fix = await get("fix", { t: app.time, label: cell.row.label });
  if (!fix || !isWanted()) return;
  showFix(fix);
  await slices.refresh();
});

/** Chooses a row of the list. A cell that the last learning removed is shown as it was before. */
export async function chooseRow(row) {
  if (!row) return;
  list.enter(row);
  if (row.change !== "gone") return choose(row.label);
  await choose(null);
  Object.assign(slices, { before: true, chosen: row.label });
  render();
  await Promise.all([list.show(row.label), slices.frame(row, [row.z, row.y, row.x].map(Math.round))]);
}

export const step = async (by) => chooseRow(await list.neighbour(by));

export async function search(text) {
  const digits = text.replace(/[\s,]/g, "");
  if (!/^\d+$/.test(digits) || !+digits || +digits >= 2 ** 32) {
    throw new Refusal(`Type the label of a ${noun}, which is a whole number from 1.`);
  }
  await choose(+digits);
}

/** Shows a cell of the audit's sample: by default, the first that has no answer. */
export async function ask(position = app.state.audit?.answers.indexOf(null)) {
  const [time, label] = app.state.audit?.cells[position] ?? [];
  app.position = label ? position : null;
  if (label) await setTime(time);
  await choose(label).catch(async (error) => {
    await choose(null);
    throw error;
  });
}

export async function setTime(time) {
  if (time === app.time) return;
  $("time").value = app.time = slices.time = list.time = time;
  slices.traced = [];
  await choose(null);
  await list.restart();
}

/**
 * Makes an action on the chosen cell. Keys act in the order that they were pressed. A click acts only on
 * the cell that was shown when it came, which a slow reply may have replaced since.
 */
export const onCell = (action) => (event) => {
  const seen = chosen();
  return inTurn(() => app.cell && (!event || chosen() === seen) && action())();
};
