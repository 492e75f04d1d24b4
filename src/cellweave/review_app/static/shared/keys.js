// The keyboard.

import { $, el, fill } from "./elements.js";

const NAMES = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", " ": "Space", Escape: "Esc" };
let bindings = [];

/** Each binding is [what it does, {key: action}, whether the footer lists it]. */
export function setKeys(list) {
  bindings = [...list.filter(Boolean), ["all keys", { "?": () => $("keys").showModal() }, true]];
  const line = ([text, keys]) =>
    el(
      "div",
      {},
      el(
        "span",
        {},
        Object.keys(keys).map((key) => el("kbd", {}, key)),
      ),
      el("span", {}, text),
    );
  fill($("footer"), bindings.filter((binding) => binding[2]).map(line));
  fill($("key-list"), bindings.map(line));
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if ($("keys").open || event.altKey) return;
  if (target === usedByMouse && key !== "Tab") target.blur();
  else if (target.matches("input:not([type=range], [type=checkbox], [type=color]), textarea, select")) {
    // While text is composed, as Japanese is, Enter and Esc belong to the input method.
    if (!event.isComposing && (key === "Escape" || (key === "Enter" && target.matches("input")))) {
      event.preventDefault();
      target.blur();
    }
    return;
  } else if (target.matches("button, a, input") && (key === "Enter" || key === " ")) return;
  else if (target.matches("input") && key.startsWith("Arrow")) return;
  const shift = event.shiftKey && /^([a-z]|Arrow.*)$/i.test(key) ? "Shift+" : "";
  const name = shift + (NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key));
  if ((event.ctrlKey || event.metaKey) && !/^(Shift\+)?[ZY]$/.test(name)) return;
  const action = bindings.find(([, keys]) => name in keys)?.[1][name];
  if (!action) return;
  event.preventDefault();
  // A key that is held down may move through things, but must not judge one after another.
  if (!event.repeat || /[↑↓←→+-]$/.test(name)) action();
});

// After the mouse has used a control that takes no text, the keys still belong to the page.
let usedByMouse = null;
addEventListener("pointerdown", ({ target }) => {
  const control = target.matches("input, select") ? target : (target.closest("label")?.control ?? target);
  usedByMouse = control.closest("button, a, select, [type=range], [type=checkbox], [type=color]");
});
addEventListener("keydown", ({ key }) => {
  if (key === "Tab") usedByMouse = null;
});
