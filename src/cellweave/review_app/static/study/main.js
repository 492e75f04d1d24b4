// The page for a study.

import { $ } from "../shared/elements.js";
import { onReturn, setUp, showTab } from "../shared/frame.js";
import { setKeys } from "../shared/keys.js";
import { number } from "../shared/numbers.js";
import { inTurn } from "../shared/turns.js";
import { Gallery } from "./gallery.js";
import { Notes } from "./notes.js";
import { Outlines } from "./outlines.js";
import { Study } from "./state.js";
import { Verdicts } from "./verdicts.js";

let current;
const study = new Study(async () => {
  const { stacks } = study.about;
  const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
  const groups = new Set(stacks.map((row) => row.group)).size;
  $("counts").textContent = `${counted(stacks.length, "stack")} · ${counted(groups, "group")}`;
  await current.open();
});
await study.load();
const notes = new Notes(study);
const tabs = {
  outlines: new Outlines(study),
  verdicts: new Verdicts(study, notes),
  gallery: new Gallery(study, notes),
};
const [undo, redo] = ["undo", "redo"].map((op) => inTurn(() => current.step(op)));

const open = inTurn(async (name) => {
  current?.leave?.();
  current = tabs[name];
  notes.show(null);
  showTab(name);
  history.replaceState(null, "", `#${name}`);
  setKeys([
    ...current.keys,
    ["undo", { Z: undo }, true],
    ["redo", { Y: redo, "Shift+Z": redo }],
    ["search", { "/": () => $("search").select() }],
    ["outlines, verdicts, gallery", { O: () => open("outlines"), V: () => open("verdicts"), G: () => open("gallery") }],
  ]);
  await study.refresh();
});

setUp(study.about.title, open);
$("undo").onclick = undo;
$("redo").onclick = redo;
$("search").oninput = inTurn(() => current.render());
onReturn(() => study.follow());
open(Object.keys(tabs).find((name) => location.hash === `#${name}`) ?? "outlines");
