// A study's verdicts as this page knows them, and the controls that give one.

import { button, el, hint } from "../shared/elements.js";
import { get, save } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";

export const VERDICTS = {
  usable: "The right cell, with the right shape",
  inaccurate: "The right cell, but under about 75% overlap",
  missed: "Something other than the cell",
  rejected: "The image is unusable, for every recipe",
};
const keyOf = (row) => JSON.stringify([row.stack, row.recipe]);

export class Judging {
  rows = new Map();
  drafts = new Map(); // notes that wait for their verdict

  constructor(about, onChange) {
    Object.assign(this, { about, onChange, results: new Map(about.results.map((row) => [keyOf(row), row])) });
  }

  /** Returns what is known of a stack's mask: its measurements, doubts, verdict and note. */
  of(stack, recipe) {
    const key = keyOf({ stack, recipe });
    return { ...this.results.get(key), ...this.rows.get(key) };
  }

  take({ verdicts, success }) {
    for (const row of verdicts) this.rows.set(keyOf(row), row);
    this.success = success;
  }

  async load() {
    this.take(await get("verdicts"));
  }

  async give(stack, recipe, verdict) {
    const old = this.of(stack, recipe),
      note = this.drafts.get(keyOf(old)) ?? old.note;
    try {
      this.take(await save("verdict", { stack, recipe, verdict, note, was: [old.verdict, old.note] }));
      this.drafts.delete(keyOf(old));
    } catch (error) {
      if (error.status === 409) await this.load().then(this.onChange);
      throw error;
    }
  }

  /** Returns the buttons and the note for one mask. `judge` is given a verdict. */
  controls(stack, recipe, judge) {
    const row = this.of(stack, recipe);
    const buttons = Object.entries(VERDICTS).map(([verdict, title]) =>
      button(verdict[0].toUpperCase() + verdict.slice(1), verdict[0].toUpperCase(), () => judge(verdict), {
        title,
        className: verdict,
        ariaPressed: row.verdict === verdict,
      }),
    );
    const note = el("textarea", {
      rows: 2,
      maxLength: this.about.limits.note,
      ariaLabel: "Note",
      placeholder: "Note, saved with the verdict",
      value: this.drafts.get(keyOf(row)) ?? row.note,
      oninput: () => this.drafts.set(keyOf(row), note.value),
      onchange: inTurn(() => {
        const { verdict } = this.of(stack, recipe);
        return verdict && this.give(stack, recipe, verdict);
      }),
    });
    // If a redraw took the focus from a note, the rest of it would be typed as verdict keys.
    if (document.activeElement.matches("textarea")) queueMicrotask(() => note.focus());
    return [row.doubts && hint(`Flagged: ${row.doubts}.`), el("div", { className: "grid" }, buttons), note];
  }
}

export function verdictKeys(judge, panel) {
  return [
    ...Object.keys(VERDICTS).map((verdict) => [verdict, { [verdict[0].toUpperCase()]: () => judge(verdict) }, true]),
    ["withdraw the verdict", { Backspace: () => judge(null, true) }],
    ["note", { N: () => panel.querySelector("textarea")?.focus() }, true],
  ];
}

export const dot = (kind, title = kind || "not judged") => el("i", { className: `dot ${kind}`, title });

/** Returns a line of a list of stacks. */
export function stackLine(stack, chosen, onclick, ...marks) {
  return el(
    "li",
    { className: chosen ? "chosen" : "", onclick },
    el("span", { className: "name", title: stack }, stack),
    marks,
  );
}

export const reveal = (list) => list.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
