// Teaching the model, and seeing what that changed.

import { $, button, el, fill, hint, meter } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { number } from "../shared/numbers.js";
import { post } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";
import { choose } from "./choosing.js";
import { catchUp, change } from "./editing.js";
import { about, app, list, onChange, render, slices } from "./state.js";

const INSTALL = "pip install 'cellweave[train]'";
let timer;

/** Asks for the progress until the learning has ended. The review goes on meanwhile. */
export function follow() {
  clearTimeout(timer);
  if (!app.state.progress.running) return;
  timer = setTimeout(
    inTurn(async () => {
      follow();
      await catchUp();
      const { running, outcome, error } = app.state.progress;
      if (!running && app.tab !== "learn") toast(error ?? `${outcome} See the tab Learn.`, error ? "bad" : "good");
      follow();
    }),
    700,
  );
}

const control = (path) =>
  inTurn(async () => {
    await post(path);
    await catchUp();
    follow();
  });

export function toggleBefore() {
  if (!app.state.learned || app.tool) return;
  slices.before = !slices.before;
  render();
  return slices.refresh();
}

const goBack = inTurn(async () => {
  const round = app.state.learned?.round;
  while (round && app.state.learned?.round === round) await change({ op: "undo" });
  toast("The outlines from before learning are back. Redo brings the new ones again.");
  await Promise.all([list.restart(), choose(null)]);
});

function changes({ sentence, changed, model, edits_since }) {
  return [
    hint(sentence),
    el("p", {}, `${number(changed.new)} new, ${number(changed.reshaped)} reshaped, ${number(changed.gone)} gone`),
    el(
      "div",
      { className: "grid" },
      button("Before", "P", toggleBefore, { ariaPressed: slices.before }),
      button("Go back", null, goBack),
    ),
    edits_since > 0 && hint(`Going back also undoes your edits since (${number(edits_since)}).`),
    hint(el("a", { href: "api/model", download: "model.onnx" }, "The model file"), ", for segment and batch:"),
    el("code", {}, `--model ${/^[\w/.:\\-]+$/.test(model) ? model : `"${model}"`}`),
  ];
}

function status({ running, step, done, outcome, improved, error }) {
  if (running) return [meter(done), hint(`${step}${done ? `: ${Math.round(100 * done)}%` : "…"}`)];
  if (error) return el("p", { className: "problem" }, error);
  if (app.state.can_learn) return outcome && !improved && hint(outcome);
  return [hint("Learning needs PyTorch. Run this, and reload the page:"), el("code", {}, INSTALL)];
}

let shown;
onChange(() => {
  const { can_learn, reviewed, deleted, learned, progress } = app.state;
  document.querySelector("[data-tab=learn]").textContent = progress.running ? "Learning…" : "Learn";
  $("taught").textContent =
    reviewed + deleted
      ? `The model learns from the ${about.kind} that you reviewed (${number(reviewed)}) or deleted (${number(deleted)}), and finds the others again. Yours stay as they are.`
      : `Accept, correct or delete about 20 ${about.kind} of the queue first. The model then learns from them.`;
  $("start-learning").disabled = !can_learn || progress.running || !(reviewed + deleted);
  $("stop-learning").disabled = !progress.running;
  fill($("progress"), status(progress));
  // Rebuilt only when it changes, so that the progress does not take a click or a selection away.
  const now = JSON.stringify([learned, slices.before]);
  if (now !== shown) fill($("learned"), learned && changes(learned));
  shown = now;
});
$("start-learning").onclick = control("learn");
$("stop-learning").onclick = control("stop");
