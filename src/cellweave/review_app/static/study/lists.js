// The lists of stacks on the left, and their search.

import { $, el, fill, hint } from "../shared/elements.js";

export const dot = (kind, title = kind || "not judged") => el("i", { className: `dot ${kind}`, title });

const plain = (text) => text.normalize("NFKC").toLowerCase();

/** Says whether a stack's name or group has every word of the search. */
export const matches = ({ stack, group }) =>
  plain($("search").value)
    .split(/\s+/)
    .every((word) => plain(`${stack} ${group}`).includes(word));

/** Lists the rows that match the search. `marks` gives what follows a row's name. */
export function fillList(list, rows, chosen, choose, marks) {
  const line = (row) =>
    el(
      "li",
      { className: row.stack === chosen?.stack ? "chosen" : "", onclick: () => choose(row) },
      el("span", { className: "name" }, row.stack),
      el("span", { className: "marks" }, marks(row)),
    );
  const lines = rows.filter(matches).map(line);
  fill(list, lines.length ? lines : hint("No stack matches the search."));
  list.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

/** Returns the row before (-1) or after (1) the chosen one that matches the search, if there is one. */
export function neighbour(rows, chosen, step) {
  const at = rows.findIndex((row) => row.stack === chosen?.stack);
  return step > 0 ? rows.slice(at + 1).find(matches) : rows.slice(0, Math.max(at, 0)).findLast(matches);
}

/** Returns the first row from `start` on, and then from the beginning, that passes the test. */
export const findFrom = (rows, start, test) => rows.slice(Math.max(start, 0)).find(test) ?? rows.find(test);
