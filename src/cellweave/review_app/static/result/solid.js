// The 3D view: the chosen cell with its neighbours, or all cells.

import { $ } from "../shared/elements.js";
import { clamp, number } from "../shared/numbers.js";
import { getArrays } from "../shared/requests.js";
import { Scene, unpackMeshes } from "../shared/scene.js";
import { inTurn, latest } from "../shared/turns.js";
import { choose } from "./choosing.js";
import { about, app, chosen, flat, noun, onChange, slices } from "./state.js";
import { mergeWith } from "./tools.js";

const scene = new Scene($("shapes"), {
  tilt: [3, -4],
  hover: (label) => ($("scene-hover").textContent = label ? `${noun} ${label}` : ""),
  pick: inTurn((label) => (app.tool === "merge" ? mergeWith(label) : app.tab !== "audit" && choose(label))),
});
let whole = false,
  timer,
  shown,
  all;

/** The view is slow without a graphics card, so it waits until the keys rest. */
function schedule() {
  clearTimeout(timer);
  timer = setTimeout(draw, 350);
}

async function fetchMeshes(label) {
  const key = `${app.time} ${app.state.revision}`,
    isWhole = whole;
  if (whole && all?.key === key) return all;
  if (!whole && !label) return { meshes: [], exact: true };
  const reply = await getArrays("meshes", { t: app.time, label: whole ? null : label });
  const found = { meshes: unpackMeshes(reply), exact: reply.exact, key };
  if (isWhole) all = found;
  return found;
}

const draw = latest(async () => {
  timer = null;
  const label = chosen(),
    subject = whole ? `all ${app.time}` : `${app.time} ${label}`;
  $("scene-note").textContent = whole || label ? "Drawing…" : `Choose a ${noun} to see it with its neighbours.`;
  const found = await fetchMeshes(label);
  if (timer || (!found.meshes.length && !scene.subject)) return;
  const { palette, mark, colourOf } = slices.colouring,
    isRough = !found.exact;
  const meshes = found.meshes.map((mesh) => ({ ...mesh, colour: colourOf(mesh.label) }));
  // Around a chosen cell the others are glass, and the more of them lie in front of it, the clearer.
  const opacity = !label ? 1 : whole ? clamp(0.35 / Math.cbrt(meshes.length), 0.015, 0.16) : 0.16;
  // The first layer is the same whichever cell is chosen: plotly tells what is under a resting mouse from
  // the picture before.
  const own = found.meshes.filter((mesh) => mesh.label === label);
  const layers = [
    { meshes, palette, flat: isRough, opacity },
    { meshes: own, palette: [mark], flat: isRough },
  ];
  await scene.draw(layers, subject, { room: 0.95 });
  if (whole || label)
    $("scene-note").textContent = isRough ? `Rough shapes of ${number(meshes.length)} ${about.kind}` : "";
  Object.assign($("shapes").dataset, { shown: whole ? "all" : label, chosen: label });
});

export function showAll(wanted = !whole) {
  whole = wanted;
  $("near").ariaPressed = !whole;
  $("whole").ariaPressed = whole;
  draw();
}

function reset() {
  scene.subject &&= "reset";
  draw();
}

export function enlarge() {
  $("enlarge").ariaPressed = $("solid").classList.toggle("enlarged");
  reset();
}

onChange(() => {
  const now = [app.time, chosen(), app.state.revision, slices.colouring.name].join();
  if (!flat && now !== shown) schedule();
  shown = now;
});
addEventListener("keydown", () => timer && schedule());
$("near").onclick = () => showAll(false);
$("whole").onclick = () => showAll(true);
$("reset").onclick = reset;
$("enlarge").onclick = enlarge;
