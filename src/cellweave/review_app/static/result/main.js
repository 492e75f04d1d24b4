// The page for a tissue result: its tabs, keys and controls.

import { $, fill, option } from "../shared/elements.js";
import { onReturn, setUp, showTab } from "../shared/frame.js";
import { setKeys } from "../shared/keys.js";
import { get } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";
import { drawSample, isUnderWay, judge, stepInSample } from "./audit.js";
import { applyFix, EDITS } from "./card.js";
import { ask, choose, chooseRow, onCell, search, setTime, step } from "./choosing.js";
import { catchUp, travel } from "./editing.js";
import { follow, toggleBefore } from "./learning.js";
import { enlarge, showAll } from "./solid.js";
import { about, app, channels, chosen, flat, list, noun, slices } from "./state.js";
import { click, finishTracing, mergeWith, removeOutline, resizeBrush, stroke, useTool } from "./tools.js";
import "./types.js";

const openTab = inTurn(async (tab) => {
  Object.assign(app, { tab, tool: null, position: null });
  Object.assign(slices, { traced: [], before: false });
  showTab(tab);
  setKeys([...(tab === "audit" ? auditKeys : editKeys), ...viewKeys]);
  if (tab === "audit") return ask();
  await list.open({ learn: "changes" }[tab] ?? tab);
  await choose(chosen(), false);
});

function showOutlines(shown) {
  $("outlines").checked = slices.outlines = shown;
  slices.refresh();
}

async function pressAtCrosshair() {
  if (slices.radius) return stroke(slices.active.line([slices.cursor]));
  await click(...(await slices.atCursor()));
}

const [undo, redo] = ["undo", "redo"].map((op) => inTurn(() => travel(op)));
const upAndDown = (move) => ({ "↑": inTurn(() => move(-1)), "↓": inTurn(() => move(1)) });
const move = (axis, by) => inTurn(() => void slices.moveBy(slices.active[axis], by));
const mergeWithNeighbour = (n) =>
  onCell(() => app.tool === "merge" && app.cell.neighbours[n] && mergeWith(app.cell.neighbours[n]));

const editKeys = [
  [`previous, next ${noun}`, upAndDown(step), true],
  ...EDITS.map(([name, key, action]) => [name.toLowerCase(), { [key]: action }]),
  [
    "after M: merge with that neighbour",
    Object.fromEntries([...Array(9).keys()].map((n) => [n + 1, mergeWithNeighbour(n)])),
  ],
  ["brush size", { "[": () => resizeBrush(-2), "]": () => resizeBrush(2) }],
  !flat && ["complete the tracing", { Enter: inTurn(finishTracing) }],
  !flat && ["remove its last outline", { Backspace: inTurn(removeOutline) }],
  ["likely fix", { F: applyFix }, true],
  ["undo", { Z: undo }, true],
  ["redo", { Y: redo, "Shift+Z": redo }],
  ["find a label", { "/": () => $("search").focus() }, true],
  ["outlines before learning", { P: toggleBefore }],
  ["stop, or choose none", { Esc: inTurn(() => (app.tool ? useTool(null) : choose(null))) }, true],
];
const auditKeys = [
  ["right", { R: judge(true) }, true],
  ["wrong", { W: judge(false) }, true],
  ["back, forward", upAndDown(stepInSample), true],
  ["draw a sample", { Enter: drawSample }],
];
const viewKeys = [
  !flat && ["slice", { "←": move("axis", -1), "→": move("axis", 1) }, true],
  [
    "move the crosshair",
    { "Shift+←": move("u", -2), "Shift+→": move("u", 2), "Shift+↑": move("v", -2), "Shift+↓": move("v", 2) },
  ],
  ["click at the crosshair", { Space: inTurn(pressAtCrosshair) }],
  !flat && ["next view", { V: () => slices.activate(slices.views.at(slices.views.indexOf(slices.active) - 2)) }],
  ["zoom", { "+": () => slices.zoomBy(1.3), "-": () => slices.zoomBy(1 / 1.3) }, true],
  ["whole image", { 0: () => slices.fit() }],
  ["outlines", { O: () => showOutlines(!slices.outlines) }, true],
  ["contrast from what is in view", { C: () => channels.auto() }],
  !flat && [`all ${about.kind} in 3D; enlarge that`, { G: () => showAll(), "Shift+G": enlarge }],
  [
    "queue, table, learn, audit",
    { Q: () => openTab("queue"), T: () => openTab("table"), L: () => openTab("learn"), U: () => openTab("audit") },
  ],
];

setUp(about.title, openTab);
Object.assign(slices, { onClick: inTurn(click), onStroke: inTurn(stroke) });
list.onClick = inTurn(chooseRow);
$("gestures").textContent =
  `${flat ? "Scroll" : "Scroll for the next slice. Pinch, or scroll with Ctrl,"} to zoom. ` +
  "Drag to pan; while drawing, hold Shift for that.";
$("undo").onclick = undo;
$("redo").onclick = redo;
$("search").addEventListener("keydown", ({ key, target }) => key === "Enter" && inTurn(search)(target.value));
$("search").onfocus = ({ target }) => target.select();
$("outlines").onchange = ({ target }) => showOutlines(target.checked);
$("zoom-in").onclick = () => slices.zoomBy(1.3);
$("zoom-out").onclick = () => slices.zoomBy(1 / 1.3);
$("fit").onclick = () => slices.fit();
$("cubes").hidden = about.proportions_known || flat;
$("times").hidden = about.times < 2;
fill(
  $("time"),
  [...Array(about.times).keys()].map((time) => option(time)),
);
$("time").onchange = inTurn(() => setTime(+$("time").value));
onReturn((isOwn) => catchUp(isOwn).then(follow));
await openTab(isUnderWay() ? "audit" : "queue");
follow();
await slices.rest;
await get("prepare");
document.body.dataset.ready = true;
