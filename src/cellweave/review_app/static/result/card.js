// The chosen cell's card. Its buttons never move, so that a second click hits what the first did.

import { $, button, chip, el, facts, fill, hint, meter } from "../shared/elements.js";
import { number, percent } from "../shared/numbers.js";
import { inTurn } from "../shared/turns.js";
import { onCell, step } from "./choosing.js";
import { edit } from "./editing.js";
import { flagsOf } from "./list.js";
import { about, app, chosen, flat, list, noun, onChange, slices } from "./state.js";
import { drawNew, finishTracing, mergeWith, removeOutline, useTool } from "./tools.js";

const tool = (name) => inTurn(() => useTool(name));

/** Each edit's name, key and action, and whether it needs a chosen cell. */
export const EDITS = [
  ["Accept", "A", onCell(() => edit("accept", [chosen()])), true],
  ["Delete", "D", onCell(() => edit("delete", [chosen()])), true],
  ["Merge", "M", tool("merge"), true],
  ["Split", "S", tool("split"), true],
  ["Add", "N", tool("add"), false],
  ["Trace", "X", tool("trace"), false],
  ["Brush", "B", tool("brush"), false],
  ["Erase", "E", tool("erase"), true],
];
const buttons = EDITS.map(([name, key, action]) => button(name, key, action));
fill($("edits"), buttons);

export const applyFix = onCell(
  () => app.fix && edit(app.fix.op, [chosen(), app.fix.other].filter(Boolean), { points: app.fix.points }),
);

function details({ row }) {
  const size = [list.title(about.size), number(row[about.size])];
  // An audit shows neither confidence nor flags, which would sway the answer.
  if (app.tab === "audit") return [facts([size]), hint("Editing is off during an audit.")];
  const flags = [...flagsOf(row).map((flag) => chip(flag, "warn")), row.touches_border && chip("at the border")];
  return [
    facts([
      row.confidence != null && ["confidence", [meter(row.confidence), row.confidence.toFixed(2)]],
      size,
      row.sphericity != null && ["sphericity", number(row.sphericity)],
      row.nucleus_share != null && ["nucleus", percent(row.nucleus_share)],
      row.cell_type != null && ["cell type", number(row.cell_type)],
      ["neighbours", number(row.neighbours)],
    ]),
    flags.some(Boolean) && el("div", { className: "chips" }, flags),
  ];
}

function mergeChoices({ neighbours }) {
  const preview = (label) => app.tool === "merge" && Object.assign(slices, { partner: label }).refresh();
  const choice = (label, n) =>
    button(
      String(label),
      String(n + 1),
      onCell(() => mergeWith(label)),
      {
        onpointerenter: () => preview(label),
        onpointerleave: () => preview(null),
      },
    );
  return [
    el("h3", {}, "Merge with"),
    el("div", { className: "grid three" }, neighbours.slice(0, 9).map(choice)),
    !neighbours.length && hint(`It touches none. Click any other ${noun} in the picture.`),
  ];
}

function offer() {
  const { tool, cell, fix, tab } = app,
    primary = { className: "primary" };
  if (tool === "merge") return mergeChoices(cell);
  if (tool === "trace" || tool === "brush") {
    const disabled = !slices.traced.length;
    return [
      cell && button(`Draw a new ${noun} instead`, null, drawNew),
      tool === "trace" &&
        !flat && [
          button("Complete in 3D", "Enter", inTurn(finishTracing), { ...primary, disabled }),
          button("Remove the last", "⌫", inTurn(removeOutline), { disabled }),
        ],
    ];
  }
  if (!cell && !tool && tab === "queue")
    return button(
      "Start the queue",
      "↓",
      inTurn(() => step(1)),
      primary,
    );
  if (!fix) return [];
  const text = fix.other ? `Merge with ${fix.other}` : "Split at the marks";
  return [el("h3", {}, "Likely fix"), hint(fix.reason), button(text, "F", applyFix, primary)];
}

let offered;
onChange(() => {
  const { cell, tab } = app,
    name = cell ? `${noun[0].toUpperCase()}${noun.slice(1)} ${chosen()}` : `No ${noun} chosen`;
  fill($("heading"), el("h2", {}, name), tab !== "audit" && cell?.row.review && chip(cell.row.review, "good"));
  $("edits").hidden = tab === "audit";
  EDITS.forEach(([name, , , needsCell], n) => {
    Object.assign(buttons[n], { disabled: needsCell && !cell, ariaPressed: app.tool === name.toLowerCase() || null });
  });
  fill($("details"), cell ? details(cell) : tab !== "audit" && hint("Click one in any view or list."));
  // Rebuilt only when it changes, so that no button is replaced between the press and the release.
  const now = JSON.stringify([tab, app.tool, chosen(), app.state.revision, app.fix, slices.traced.length]);
  if (now !== offered) fill($("offer"), offer());
  offered = now;
});
