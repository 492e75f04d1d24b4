// The word in the header. It says "Saved" only when all that was done or typed is on disk.

import { $ } from "./elements.js";

const unsaved = new Map();
let underWay = 0,
  outcome = ["", ""];

function show() {
  const waiting = underWay ? "Saving…" : [...unsaved.values()][0];
  const [textContent, className] =
    waiting && (underWay || !["bad", "warn"].includes(outcome[1])) ? [waiting, "busy"] : outcome;
  Object.assign($("saved"), { textContent, className });
}

/** Records what `owner` holds that is not on disk. Without a text, it holds nothing. */
export function setUnsaved(owner, text) {
  if (text) unsaved.set(owner, text);
  else unsaved.delete(owner);
  show();
}

export function setOutcome(kind) {
  outcome = [{ good: "Saved", warn: "No answer", bad: "Not saved" }[kind], kind];
  show();
}

/** Shows how a save goes, and returns its outcome. */
export async function tracked(saving) {
  underWay++;
  show();
  try {
    const answer = await saving;
    setOutcome("good");
    return answer;
  } catch (error) {
    setOutcome(error.status === 0 ? "warn" : "bad");
    throw error;
  } finally {
    underWay--;
    show();
  }
}

addEventListener("beforeunload", (event) => (underWay || unsaved.size) && event.preventDefault());
