// The page for a tissue result.

import { $, fill, option } from "../shared/elements.js";
import { setUp, showTab } from "../shared/frame.js";
import { setKeys } from "../shared/keys.js";
import { toast } from "../shared/messages.js";
import { number } from "../shared/numbers.js";
import { AMBER, colourOf, PALETTE } from "../shared/painting.js";
import { get, getArrays, save } from "../shared/requests.js";
import { Scene, unpackMeshes } from "../shared/scene.js";
import { inTurn, latest } from "../shared/turns.js";
import { Channels } from "./channels.js";
import { CellList } from "./list.js";
import { renderAudit, renderCard } from "./panels.js";
import { Slices } from "./slices.js";

const [about, state] = await Promise.all([get("about"), get("state")]);
const noun = about.kind === "cells" ? "cell" : "nucleus";
const app = { about, state, noun, tab: "queue", time: 0, cell: null, tool: null, position: null, whole: false };
const chosen = () => app.cell?.row.label ?? null;

const [depth, height, width] = about.shape.map((side, axis) => side * about.spacing[axis]);
$("views").classList.toggle("flat", about.shape[0] === 1);
$("views").classList.toggle("thin", depth < 0.4 * Math.min(height, width));
const channels = new Channels(about, () => slices.refresh());
const slices = new Slices(about, channels, inTurn(click));
const list = new CellList(about, inTurn(pickCell));
const scene = new Scene($("shapes"), {
  tilt: [3, -4],
  hover: (label) => ($("scene-hover").textContent = label ? `${noun} ${label}` : ""),
  pick: inTurn(pickCell),
});

// Choosing

async function choose(label, frame = true) {
  if (frame) app.picked = false;
  app.cell = label ? await get("cell", { t: app.time, label }) : null;
  const { row, point, fix } = app.cell ?? {},
    offered = app.tab !== "audit" && !row?.review ? fix : null;
  app.tool = null;
  Object.assign(slices, { chosen: chosen(), partner: offered?.other, marks: offered?.points ?? [] });
  render();
  await Promise.all([row && frame ? slices.frame(row, point) : slices.refresh(), list.show(chosen())]);
  scheduleScene();
}

function pickCell(label) {
  if (app.tool === "merge") return mergeWith(label);
  if (app.tab !== "audit") return choose(label);
}

async function click(point, label) {
  if (app.tool === "merge") return label && mergeWith(label);
  if (app.tool === "split") {
    if (label !== chosen()) return toast(`Click inside ${noun} ${chosen()}, or press Esc.`, "bad");
    if (slices.marks.length) return edit("split", [chosen()], [slices.marks[0], point]);
    slices.marks = [point];
    render();
  }
  slices.moveTo(point);
  if (app.tab === "audit" || !label || label === chosen()) return;
  app.picked = true;
  await choose(label, false);
}

async function step(by) {
  if (app.tab === "audit") {
    const answers = app.state.audit?.answers ?? [],
      open = [...answers, null].indexOf(null);
    const position = (app.position ?? answers.length) + by;
    return position >= 0 && position <= open && ask(position);
  }
  // A cell that was just corrected has left the queue, whose next one has moved up into its place.
  const position = list.position < 0 ? list.place : Math.max(list.position + by, 0);
  const label = await list.labelAt(position);
  if (label) await choose(label);
}

async function setTime(time) {
  if (time === app.time) return;
  $("time").value = app.time = slices.time = list.time = time;
  await Promise.all([choose(null), list.load({ start: 0 })]);
  list.place = 0;
}

async function openTab(tab) {
  app.tab = tab;
  showTab(tab);
  setKeys([...(tab === "audit" ? auditKeys : editKeys), ...viewKeys]);
  if (tab === "audit") return ask();
  Object.assign(list, { queue: tab === "queue", place: 0 });
  await Promise.all([list.load({ holding: list.queue ? null : chosen() }), choose(chosen(), false)]);
}

// Changing

function adopt(now) {
  app.state = now;
  slices.revision = now.revision;
}

/** Shows what another tab did. */
async function catchUp() {
  const now = await get("state");
  if (now.revision === app.state.revision) return;
  adopt(now);
  await Promise.all([list.load(), app.tab === "audit" ? ask() : choose(null)]);
}

async function change(body) {
  try {
    adopt(await save("change", { revision: app.state.revision, t: app.time, ...body }));
  } catch (error) {
    if (error.status === 409) await catchUp();
    throw error;
  }
}

function describe({ op, labels: [a, b] }) {
  return {
    accept: `Accepted ${a}`,
    delete: `Deleted ${a}`,
    merge: `Merged ${b} into ${a}`,
    split: `Split ${b} off ${a}`,
  }[op];
}

async function edit(op, labels, points = []) {
  await change({ op, labels, points });
  toast(describe(app.state.undo));
  const { place, position } = list;
  const then = async (label, frame) => {
    await Promise.all([choose(label, frame), list.load()]);
    if (list.position < 0) list.place = place; // the cell has left the queue, which goes on where it was
  };
  if (op === "merge" || op === "split") return then(app.state.undo.labels[0], false);
  // A cell that was picked in the picture keeps the picture where it is.
  if (app.picked) return then(op === "accept" ? labels[0] : null, false);
  const next = position >= 0 && list.page.rows[position - list.page.start + 1];
  if (next) return then(next.label, true);
  await list.load();
  await choose(await list.labelAt(place + (op === "accept" && !list.queue ? 1 : 0)));
}

const mergeWith = (label) => edit("merge", [chosen(), label]);

async function travel(op) {
  const last = app.state[op];
  if (!last || app.tab === "audit") return;
  await change({ op });
  toast(`${op === "undo" ? "Undone" : "Redone"}: ${describe(last)}`);
  await setTime(last.t);
  await list.load();
  await choose(op === "redo" && last.op === "delete" ? null : last.labels[0]);
}

function useTool(tool) {
  if (app.tool === tool || !tool) return choose(chosen(), false);
  app.tool = tool;
  Object.assign(slices, { partner: null, marks: [] }).refresh();
  render();
}

/** Shows a cell of the audit's sample: by default, the first that has no answer. */
async function ask(position = app.state.audit?.answers.indexOf(null)) {
  const [time, label] = app.state.audit?.cells[position] ?? [];
  app.position = label ? position : null;
  if (label) await setTime(time);
  await choose(label).catch(async (error) => {
    await choose(null);
    throw error;
  });
}

async function drawSample() {
  await change({ op: "sample", size: +$("audit-size").value });
  await ask();
}

async function judge(right) {
  if (app.tab !== "audit" || !app.cell) return;
  await change({ op: "judge", position: app.position, right });
  await ask();
}

const onCell = (action) => inTurn((...given) => app.cell && app.tab !== "audit" && action(...given));
const actions = {
  next: inTurn(() => step(1)),
  previous: inTurn(() => step(-1)),
  accept: onCell(() => edit("accept", [chosen()])),
  delete: onCell(() => edit("delete", [chosen()])),
  merge: onCell(() => useTool("merge")),
  split: onCell(() => useTool("split")),
  cancel: onCell(() => (app.tool ? useTool(null) : choose(null))),
  mergeWith: onCell(mergeWith),
  mergeWithNeighbour: onCell(
    (n) => app.tool === "merge" && app.cell.neighbours[n] && mergeWith(app.cell.neighbours[n]),
  ),
  preview: (label) => app.tool === "merge" && Object.assign(slices, { partner: label }).refresh(),
  fix: onCell(() => {
    const { fix, row } = app.cell;
    return fix && !row.review && edit(fix.op, [row.label, fix.other].filter(Boolean), fix.points);
  }),
  undo: inTurn(() => travel("undo")),
  redo: inTurn(() => travel("redo")),
  sample: inTurn(drawSample),
  judge: inTurn(judge),
  open: inTurn(openTab),
};

// Showing

function render() {
  const { count, reviewed, undo, redo } = app.state,
    auditing = app.tab === "audit";
  $("counts").textContent = `${number(count)} ${count === 1 ? noun : about.kind} · ${number(reviewed)} reviewed`;
  for (const [id, last] of [
    ["undo", undo],
    ["redo", redo],
  ]) {
    Object.assign($(id), { disabled: !last || auditing, title: last ? describe(last) : "" });
  }
  $("banner").hidden = !app.tool;
  $("banner").textContent =
    app.tool === "merge"
      ? `Click the ${noun} to merge with ${chosen()}. Esc cancels.`
      : `Click inside ${slices.marks.length ? "the other" : "one"} half, in any view or slice. Esc cancels.`;
  renderCard(app, actions);
  if (auditing) renderAudit(app, actions);
}

let sceneTimer, allMeshes;

/** The 3D view is slow without a graphics card, so it waits until the keys rest. */
function scheduleScene() {
  clearTimeout(sceneTimer);
  sceneTimer = setTimeout(drawScene, 350);
}
addEventListener("keydown", () => sceneTimer && scheduleScene());

const drawScene = latest(async () => {
  sceneTimer = null;
  const { whole, time: t } = app,
    label = chosen(),
    key = `${t} ${app.state.revision}`;
  let found = { meshes: [], exact: true };
  const fetchMeshes = (query) =>
    getArrays("meshes", query).then((reply) => ({ meshes: unpackMeshes(reply), exact: reply.exact, key }));
  $("scene-note").textContent = whole || label ? "Drawing…" : `Choose a ${noun} to see it with its neighbours.`;
  if (whole) found = allMeshes = allMeshes?.key === key ? allMeshes : await fetchMeshes({ t });
  else if (label) found = await fetchMeshes({ t, label });
  if (sceneTimer || (!found.meshes.length && !scene.subject)) return;
  const palette = [...PALETTE, AMBER],
    flat = !found.exact;
  const meshes = found.meshes.map((mesh) => ({
    ...mesh,
    colour: mesh.label === label ? PALETTE.length : colourOf(mesh.label),
  }));
  const [own, others] = [true, false].map((is) => meshes.filter((mesh) => (mesh.label === label) === is));
  const layers = [
    { meshes: own, palette, flat },
    { meshes: others, palette, flat, opacity: whole ? 1 : 0.16 },
  ];
  await scene.draw(layers, whole ? `all ${t}` : `${t} ${label}`, { room: 0.95 });
  if (whole || label)
    $("scene-note").textContent = flat ? `Rough shapes of ${number(meshes.length)} ${about.kind}` : "";
  $("shapes").dataset.shown = whole ? "all" : label;
});

function showWhole(whole) {
  app.whole = whole;
  $("near").ariaPressed = !whole;
  $("whole").ariaPressed = whole;
  drawScene();
}

function showOutlines(shown) {
  $("outlines").checked = slices.outlines = shown;
  slices.refresh();
}

const move = (axis, by) => inTurn(() => void slices.moveBy(slices.active[axis], by));
const editKeys = [
  [`previous, next ${noun}`, { "↑": actions.previous, "↓": actions.next }, true],
  ["accept", { A: actions.accept }, true],
  ["delete", { D: actions.delete }, true],
  ["merge", { M: actions.merge }, true],
  [
    "after M: merge with that neighbour",
    Object.fromEntries([...Array(9).keys()].map((n) => [n + 1, () => actions.mergeWithNeighbour(n)])),
  ],
  ["split", { S: actions.split }, true],
  ["likely fix", { F: actions.fix }, true],
  ["undo", { Z: actions.undo }, true],
  ["redo", { Y: actions.redo, "Shift+Z": actions.redo }],
  ["cancel, or choose none", { Esc: actions.cancel }],
];
const auditKeys = [
  ["right", { R: () => actions.judge(true) }, true],
  ["wrong", { W: () => actions.judge(false) }, true],
  ["back, forward", { "↑": actions.previous, "↓": actions.next }, true],
  ["draw the first sample", { Enter: inTurn(() => !app.state.audit && drawSample()) }],
];
const viewKeys = [
  ["slice", { "←": move("axis", -1), "→": move("axis", 1) }, true],
  [
    "move the crosshair",
    { "Shift+←": move("u", -2), "Shift+→": move("u", 2), "Shift+↑": move("v", -2), "Shift+↓": move("v", 2) },
  ],
  ["click at the crosshair", { Space: inTurn(async () => click(...(await slices.atCursor()))) }],
  [
    "next view",
    { V: () => slices.activate(slices.views.at(slices.views.indexOf(slices.active) + 1 - slices.views.length)) },
  ],
  ["zoom", { "+": () => slices.zoomBy(1.3), "-": () => slices.zoomBy(1 / 1.3) }, true],
  ["whole image", { 0: () => slices.fit() }],
  ["outlines", { O: () => showOutlines(!slices.outlines) }, true],
  ["contrast from this slice", { C: () => channels.auto() }],
  [`all ${about.kind} in 3D`, { G: () => showWhole(!app.whole) }],
  [
    "queue, table, audit",
    { Q: () => actions.open("queue"), T: () => actions.open("table"), U: () => actions.open("audit") },
  ],
];

setUp(about.title, actions.open);
$("undo").onclick = actions.undo;
$("redo").onclick = actions.redo;
$("near").onclick = () => showWhole(false);
$("whole").onclick = () => showWhole(true);
$("outlines").onchange = ({ target }) => showOutlines(target.checked);
$("zoom-in").onclick = () => slices.zoomBy(1.3);
$("zoom-out").onclick = () => slices.zoomBy(1 / 1.3);
$("fit").onclick = () => slices.fit();
$("cubes").hidden = about.proportions_known;
$("times").hidden = about.times < 2;
fill(
  $("time"),
  [...Array(about.times).keys()].map((time) => option(time)),
);
$("time").onchange = inTurn(() => setTime(+$("time").value));
addEventListener("focus", inTurn(catchUp));
adopt(state);
await actions.open("queue");
await slices.rest;
await get("prepare");
document.body.dataset.ready = true;
