// Making elements. Text only ever becomes text nodes.

import { clamp } from "./numbers.js";

export const $ = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
}

export const button = (text, key, onclick, properties = {}) =>
  el("button", { onclick, ...properties }, el("span", {}, text), key && el("kbd", { ariaHidden: true }, key));
export const chip = (text, kind = "") => el("span", { className: `chip ${kind}` }, text);
export const hint = (...text) => el("p", { className: "hint" }, text);
export const option = (value, text = value) => el("option", { value }, text);
export const facts = (pairs) =>
  el(
    "dl",
    {},
    pairs.filter(Boolean).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
export const meter = (share) =>
  el("span", { className: "meter" }, el("i", { style: `width: ${100 * clamp(share, 0, 1)}%` }));
