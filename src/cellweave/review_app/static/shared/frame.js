// The header and the tabs around a page.

import { $ } from "./elements.js";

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
