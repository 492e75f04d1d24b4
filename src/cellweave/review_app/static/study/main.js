// The page for a study.

import { $ } from "../shared/elements.js";
import { setUp, showTab } from "../shared/frame.js";
import { setKeys } from "../shared/keys.js";
import { number } from "../shared/numbers.js";
import { get } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";
import { Gallery } from "./gallery.js";
import { Judging } from "./judging.js";
import { Mosaics } from "./mosaics.js";
import { Outlines } from "./outlines.js";

const about = await get("about");
const judging = new Judging(about, () => current.render());
const outlines = new Outlines(about);
const tabs = { outlines, verdicts: new Mosaics(about, judging), gallery: new Gallery(about, judging) };
let current;

const open = inTurn(async (name) => {
  // Verdicts start with the recipes that the outlines have shown to be best.
  if (name === "outlines") outlines.evaluate();
  else await Promise.all([judging.load(), outlines.evaluation || outlines.evaluate()]);
  showTab(name);
  history.replaceState(null, "", `#${name}`);
  current = tabs[name];
  setKeys([
    ...current.keys,
    ["outlines, verdicts, gallery", { O: () => open("outlines"), V: () => open("verdicts"), G: () => open("gallery") }],
  ]);
  await current.open(outlines.evaluation?.recipes);
});

setUp(about.title, open);
const groups = new Set(about.stacks.map((row) => row.group)).size;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
$("counts").textContent = `${counted(about.stacks.length, "stack")} · ${counted(groups, "group")}`;
open(Object.keys(tabs).find((name) => location.hash === `#${name}`) ?? "outlines");
