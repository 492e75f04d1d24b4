// The chosen cell's card, and the audit's panel.

import { $, button, chip, el, facts, fill, hint, meter } from "../shared/elements.js";
import { number, percent, words } from "../shared/numbers.js";
import { flagsOf } from "./list.js";

export function renderCard({ about, cell, tab, tool, noun }, actions) {
  const title = (text, ...more) => el("div", { className: "row" }, el("h2", {}, text), more);
  if (!cell) {
    const start = tab === "queue" && button("Start the queue", "↓", actions.next, { className: "primary" });
    return fill($("card"), title(`No ${noun} chosen`), hint("Click one in any view or list."), start);
  }
  const { row, fix, neighbours } = cell,
    name = `${noun[0].toUpperCase()}${noun.slice(1)} ${row.label}`;
  const size = [words(about.size), number(row[about.size])];
  // An audit shows neither confidence nor fix, which would sway the answer.
  if (tab === "audit") return fill($("card"), title(name), facts([size]), hint("Editing is off during an audit."));
  const flags = [...flagsOf(row).map((flag) => chip(flag, "warn")), row.touches_border && chip("at the border")];
  const offer =
    fix &&
    !row.review &&
    el(
      "div",
      { className: "offer" },
      el("h3", {}, "Likely fix"),
      hint(fix.reason),
      button(
        { merge: `Merge with ${fix.other}`, split: "Split between them", delete: "Delete it" }[fix.op],
        "F",
        actions.fix,
        { className: "primary" },
      ),
    );
  const choices =
    tool === "merge" &&
    el(
      "div",
      { className: "offer" },
      el("h3", {}, "Merge with"),
      el(
        "div",
        { className: "grid three" },
        neighbours.slice(0, 9).map((label, n) =>
          button(String(label), String(n + 1), () => actions.mergeWith(label), {
            onpointerenter: () => actions.preview(label),
            onpointerleave: () => actions.preview(null),
          }),
        ),
      ),
      !neighbours.length && hint(`It touches none. Click any other ${noun}.`),
    );
  fill(
    $("card"),
    title(name, row.review && chip(row.review, "good")),
    facts([
      row.confidence != null && ["confidence", [meter(row.confidence), row.confidence.toFixed(2)]],
      size,
      row.sphericity != null && ["sphericity", number(row.sphericity)],
      row.nucleus_share != null && ["nucleus", percent(row.nucleus_share)],
      ["neighbours", number(row.neighbours)],
    ]),
    flags.some(Boolean) && el("div", { className: "chips" }, flags),
    el(
      "div",
      { className: "grid" },
      button("Accept", "A", actions.accept),
      button("Delete", "D", actions.delete),
      button("Merge", "M", actions.merge, { ariaPressed: tool === "merge" }),
      button("Split", "S", actions.split, { ariaPressed: tool === "split" }),
    ),
    choices || (!tool && offer),
  );
}

export function renderAudit({ about, state: { audit, count }, position, noun }, actions) {
  const size = el("input", { type: "number", id: "audit-size", min: 1, max: 10000, value: Math.min(count, 100) });
  const start = (text, className) => [
    el("label", { className: "row" }, "Sample size", size),
    button(text, !audit && "Enter", actions.sample, { className, disabled: !count }),
  ];
  if (!audit) {
    return fill(
      $("audit"),
      el("h2", {}, "How many are right?"),
      hint(
        `Judge a random sample of the ${about.kind}. You get the share that is right, with a 95% interval: the number for a methods section.`,
      ),
      hint("Make your corrections first. A sample of 100 gives about ±6 points, and 400 about ±3."),
      start("Draw a sample", "primary"),
    );
  }
  const { answers, judged, right, low, high } = audit,
    done = !answers.includes(null);
  const interval = el(
    "span",
    { className: "meter wide" },
    el("i", { style: `margin-left: ${100 * low}%; width: ${100 * (high - low)}%` }),
  );
  fill(
    $("audit"),
    position != null && [
      el(
        "div",
        { className: "row" },
        el("h2", {}, `Is this ${noun} right?`),
        hint(`${position + 1} of ${answers.length}`),
      ),
      meter(judged / answers.length),
      hint(`Right means one whole ${noun}, with an outline that you would measure. Scroll through its slices.`),
      el(
        "div",
        { className: "grid" },
        button("Right", "R", () => actions.judge(true), {
          className: "usable",
          ariaPressed: answers[position] === true,
        }),
        button("Wrong", "W", () => actions.judge(false), {
          className: "missed",
          ariaPressed: answers[position] === false,
        }),
      ),
    ],
    judged > 0 &&
      el(
        "div",
        { className: "figure" },
        el("h3", {}, done ? "Audit finished" : "So far"),
        el("b", {}, percent(right / judged), el("small", {}, " right")),
        interval,
        hint(done ? audit.sentence : `95% interval ${percent(low)} to ${percent(high)}`),
        done && hint("It is in the report."),
        audit.edits_since > 0 && hint(`The figure is about the ${about.kind} before your latest corrections.`),
      ),
    done && start("Draw a new sample", ""),
  );
}
