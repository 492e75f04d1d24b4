// The controls that give a verdict, and the rule that a verdict needs a picture that was seen.

import { button, el, hint } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { inTurn } from "../shared/turns.js";

export const VERDICTS = {
  usable: "The right cell, with the right shape",
  inaccurate: "The right cell, but under about 75% overlap",
  missed: "Something other than the cell",
  rejected: "The image is unusable, for every recipe",
};
const REACTION_MS = 250; // a key that comes sooner after a picture was meant for the one before

/** What is on screen. `element` has the attribute data-seen from the time when it can be judged. */
export class Sight {
  seen = null;

  constructor(element) {
    this.element = element;
  }

  lose() {
    clearTimeout(this.timer);
    this.seen = null;
    delete this.element.dataset.seen;
  }

  /** Call this when a stack's picture has been drawn. */
  gain(stack) {
    this.lose();
    this.timer = setTimeout(() => {
      this.seen = { stack };
      this.element.dataset.seen = stack.stack;
    }, REACTION_MS);
  }

  /** Runs an action on the stack in sight, in its turn, unless another picture has come up by then. */
  act(action) {
    const { seen } = this;
    inTurn(async () => {
      if (!seen || seen !== this.seen) return toast("Not judged: that came before the picture did.", "warn");
      try {
        await action(seen.stack);
      } catch (error) {
        if (seen === this.seen) this.gain(seen.stack); // keys that are waiting counted on this one
        throw error;
      }
    })();
  }
}

/** Returns the buttons for one mask. `judge` is given a verdict. */
export function verdictButtons(mask, judge) {
  const buttons = Object.entries(VERDICTS).map(([verdict, title]) =>
    button(
      verdict[0].toUpperCase() + verdict.slice(1),
      verdict[0].toUpperCase(),
      ({ detail: clicks }) => clicks < 2 && judge(verdict),
      { title, className: verdict, ariaPressed: mask.verdict === verdict },
    ),
  );
  return [mask.doubts && hint(`Flagged: ${mask.doubts}.`), el("div", { className: "grid" }, buttons)];
}

export const verdictKeys = (judge) => [
  ...Object.keys(VERDICTS).map((verdict) => [verdict, { [verdict[0].toUpperCase()]: () => judge(verdict) }, true]),
  ["withdraw the verdict", { Backspace: () => judge(null) }],
];
