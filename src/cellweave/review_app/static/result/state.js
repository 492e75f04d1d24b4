// What the page knows, and the parts that show it.

import { $ } from "../shared/elements.js";
import { get } from "../shared/requests.js";
import { Channels } from "./channels.js";
import { CellList } from "./list.js";
import { Slices } from "./slices.js";

export const [about, first] = await Promise.all([get("about"), get("state")]);
export const noun = about.kind === "cells" ? "cell" : "nucleus";
export const flat = about.shape[0] === 1;
export const app = {
  state: first, // of the log, as the server last told it
  tab: "queue",
  time: 0,
  cell: null,
  picked: false, // whether the cell was chosen in the picture, and not from a list
  fix: null, // the edit on offer for the cell
  tool: null,
  position: null, // in the audit's sample
};
export const chosen = () => app.cell?.row.label ?? null;

const [depth, height, width] = about.shape.map((side, axis) => side * about.spacing[axis]);
$("views").classList.toggle("flat", flat);
$("views").classList.toggle("thin", depth < 0.4 * Math.min(height, width));
export const channels = new Channels(about, () => slices.refresh());
export const slices = new Slices(about, channels);
export const list = new CellList(about);

const renderers = [];

/** Has `show` called whenever `app` has changed. */
export const onChange = (show) => renderers.push(show);

export function render() {
  for (const show of renderers) show();
}
