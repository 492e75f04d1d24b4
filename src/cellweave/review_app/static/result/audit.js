// The audit: a random sample, judged one cell at a time.

import { $, el, fill, hint, meter } from "../shared/elements.js";
import { Refusal } from "../shared/messages.js";
import { number, percent } from "../shared/numbers.js";
import { inTurn } from "../shared/turns.js";
import { ask, onCell } from "./choosing.js";
import { change } from "./editing.js";
import { about, app, flat, noun, onChange } from "./state.js";

export const isUnderWay = () => app.state.audit?.state === "open";

export function stepInSample(by) {
  const answers = app.state.audit?.answers ?? [],
    position = (app.position ?? answers.length) + by;
  return position >= 0 && position <= [...answers, null].indexOf(null) && ask(position);
}

export const drawSample = inTurn(async () => {
  if (isUnderWay()) return;
  const typed = $("audit-size").value.trim(),
    most = Math.min(app.state.count, about.limits.sample);
  if (!/^\d+$/.test(typed) || +typed < 1 || (+typed > most && most < app.state.count)) {
    throw new Refusal(`The sample size is a whole number from 1 to ${number(most)}.`);
  }
  await change({ op: "sample", size: Math.max(Math.min(+typed, most), 1) });
  await ask();
});

export const judge = (right) =>
  onCell(async () => {
    await change({ op: "judge", position: app.position, right });
    await ask();
  });

function figure({ state, judged, right, low, high, sentence, edits_since }) {
  const done = state === "finished";
  const interval = el("i", { style: `margin-left: ${100 * low}%; width: ${100 * (high - low)}%` });
  return el(
    "div",
    { className: "figure" },
    el("h3", {}, done ? "Audit finished" : "So far"),
    el("b", {}, percent(right / judged), el("small", {}, " right")),
    low != null && el("span", { className: "meter" }, interval),
    hint(done ? `${sentence} It is in the report.` : `95% interval ${percent(low)} to ${percent(high)}`),
    edits_since > 0 && hint(`The figure is about the ${about.kind} before your latest corrections.`),
  );
}

const introduction = () => [
  el("h2", {}, "How many are right?"),
  hint(`Judge a random sample of the ${about.kind}. You get the share that is right, with a 95% interval.`),
  hint("Make your corrections first. A sample of 100 gives about ±6 points, and 400 about ±3."),
];

onChange(() => {
  const { position, state } = app,
    { audit, earlier_audits: earlier } = state;
  $("time").disabled = app.tab === "audit" && position != null;
  if (app.tab !== "audit") return;
  $("question").hidden = position == null;
  $("position").textContent = position == null ? "" : `${position + 1} of ${audit?.answers.length}`;
  $("right").ariaPressed = audit?.answers[position] === true;
  $("wrong").ariaPressed = audit?.answers[position] === false;
  const meaning = `Right means one whole ${noun}, with an outline that you would measure.`;
  fill(
    $("findings"),
    !audit && introduction(),
    position != null && [
      meter(audit.judged / audit.answers.length),
      hint(meaning, !flat && " Scroll through its slices."),
    ],
    audit?.judged > 0 && figure(audit),
    earlier.length > 0 && [el("h3", {}, "Earlier audits"), ...earlier.map((sentence) => hint(sentence))],
  );
  $("abandoning").hidden = !isUnderWay();
  $("sampling").hidden = isUnderWay();
  Object.assign($("draw-sample"), {
    textContent: audit ? "Draw a new sample" : "Draw a sample",
    className: audit ? "" : "primary",
    disabled: !state.count,
  });
});

$("asked").textContent = `Is this ${noun} right?`;
$("audit-size").value = Math.min(app.state.count, 100);
$("draw-sample").onclick = drawSample;
$("right").onclick = judge(true);
$("wrong").onclick = judge(false);
$("abandon").onclick = inTurn(async () => {
  await change({ op: "abandon" });
  await ask();
});
