// The order in which actions run.

import { complain } from "./messages.js";

/** Runs `work` now or, if it is running, once more afterwards. The promise ends when it has caught up. */
export function latest(work) {
  let running = null,
    again = false;
  const loop = async () => {
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    running ??= loop();
    return running;
  };
}

let turn = Promise.resolve();

/** Makes an action wait for the ones before it, so that quick keys act in order. */
export const inTurn =
  (action) =>
  (...given) =>
    (turn = turn.then(() => action(...given)).catch(complain));
