// The header and the tabs around a page.

import { $ } from "./elements.js";
import { inTurn } from "./turns.js";

const DOUBLE_CLICK_MS = 500;

export function showTab(name) {
  for (const tab of document.querySelectorAll("[role=tab]")) tab.ariaSelected = tab.dataset.tab === name;
  for (const pane of document.querySelectorAll("[data-pane]")) pane.hidden = !pane.dataset.pane.includes(name);
}

export function setUp(title, openTab) {
  document.title = `${title} · cellweave`;
  $("title").textContent = title;
  $("show-keys").onclick = () => $("keys").showModal();
  $("keys").onclick = () => $("keys").close();
  for (const tab of document.querySelectorAll("[role=tab]")) tab.onclick = () => openTab(tab.dataset.tab);
}

/** Has `catchUp` run when the user comes back to this tab, or with `true` when a lost reply has come. */
export function onReturn(catchUp) {
  addEventListener(
    "focus",
    inTurn(() => catchUp(false)),
  );
  addEventListener(
    "visibilitychange",
    inTurn(() => document.hidden || catchUp(false)),
  );
  addEventListener(
    "answered",
    inTurn(({ detail }) => catchUp(detail)),
  );
}

// A double click on a button is one click: the second would act on something that the user has not yet seen.
let lastClick = -Infinity;
addEventListener(
  "click",
  (event) => {
    if (!event.target.closest("button:not(.repeats)")) return;
    if (event.detail > 1 && event.timeStamp < lastClick + DOUBLE_CLICK_MS) event.stopPropagation();
    else lastClick = event.timeStamp;
  },
  true,
);
