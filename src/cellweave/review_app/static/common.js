// What both pages use: elements, requests, messages and keys. Text only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const AMBER = [255, 190, 60];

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

export function number(value) {
  if (value == null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  const whole = Number.isInteger(value) || Math.abs(value) >= 100;
  return whole ? Math.round(value).toLocaleString("en") : value.toPrecision(Math.abs(value) < 1 ? 2 : 3);
}

export const words = (column) =>
  column.replace(/_um([23]?)$/, (_, power) => `, µm${{ 2: "²", 3: "³" }[power] ?? ""}`).replaceAll("_", " ");

export function percentiles(values, shares) {
  const step = Math.floor(values.length / 20000) | 1;
  const sample = Float32Array.from({ length: Math.ceil(values.length / step) }, (_, i) => values[i * step]).sort();
  return shares.map((share) => sample[Math.round(share * (sample.length - 1))]);
}

// Requests

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Refusal("cellweave review is not running. Start it again, and open its new address.");
  });
  if (response.ok) return response;
  const failed = { error: "cellweave review failed. Its terminal says why." };
  throw new Refusal((response.status < 500 ? await response.json() : failed).error, response.status);
}

function address(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}

export const get = async (path, query = {}) => (await request(address(path, query))).json();

export async function getArrays(path, query) {
  const buffer = await (await request(address(path, query))).arrayBuffer();
  const types = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array };
  const length = new DataView(buffer).getUint32(0, true);
  const { arrays, ...found } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let end = 4 + length;
  for (const [name, type, shape] of arrays) {
    const array = new types[type](
      buffer,
      Math.ceil(end / 4) * 4,
      shape.reduce((a, b) => a * b),
    );
    found[name] = Object.assign(array, { shape });
    end = array.byteOffset + array.byteLength;
  }
  return found;
}

export async function save(path, body) {
  const show = (text, kind) => Object.assign($("saved"), { textContent: text, className: kind });
  show("Saving…", "busy");
  try {
    const headers = { "Content-Type": "application/json" };
    const answer = await (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
    show("Saved", "good");
    return answer;
  } catch (error) {
    show("Not saved", "bad");
    throw error;
  }
}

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
    return (running ??= loop());
  };
}

let turn = Promise.resolve();

/** Makes an action wait for the ones before it, so that quick keys act in order. */
export const inTurn =
  (action) =>
  (...given) =>
    (turn = turn.then(() => action(...given)).catch(complain));

// Messages

let toastTimer;

export function toast(text, kind = "") {
  Object.assign($("toast"), { textContent: text, className: `shown ${kind}` });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").classList.remove("shown"), kind ? 8000 : 2500);
}

function complain(error) {
  toast(error.message, "bad");
  if (!(error instanceof Refusal)) console.error(error);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});

// Keys and tabs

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
  if (target.matches("input:not([type=range], [type=checkbox], [type=color]), textarea, select")) {
    if (key === "Escape" || (key === "Enter" && !event.shiftKey && !target.matches("select"))) {
      event.preventDefault();
      target.blur();
    }
    return;
  }
  if (target.matches("button, a, input") && (key === "Enter" || key === " ")) return;
  if (target.matches("input") && key.startsWith("Arrow")) return;
  const shift = event.shiftKey && /^([a-z]|Arrow.*)$/i.test(key) ? "Shift+" : "";
  const name = shift + (NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key));
  if ((event.ctrlKey || event.metaKey) && !/^(Shift\+)?[ZY]$/.test(name)) return;
  const action = bindings.find(([, keys]) => name in keys)?.[1][name];
  if (!action) return;
  event.preventDefault();
  // A key that is held down may move through things, but must not judge one after another.
  if (!event.repeat || /[↑↓←→+-]$/.test(name)) action();
});

// After the mouse has used a control, the keys belong to the page again.
let byMouse = false;
addEventListener("pointerdown", () => (byMouse = true));
addEventListener("keydown", () => (byMouse = false));
addEventListener("click", ({ target }) => byMouse && target.closest("button, a, [type=checkbox]")?.blur());
addEventListener("change", ({ target }) => byMouse && target.matches("select, [type=range]") && target.blur());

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

/** Tells clicks from drags. Positions are in CSS pixels within the element. */
export function onPointer(element, { down, drag, up, click, hover }) {
  let start = null,
    last,
    moved;
  const place = (event) => [event.offsetX, event.offsetY];
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    [start, last, moved] = [place(event), place(event), false];
    down?.(start, event);
  };
  element.onpointermove = (event) => {
    const now = place(event);
    if (!start) return hover?.(now);
    moved ||= Math.hypot(now[0] - start[0], now[1] - start[1]) > 4;
    if (!moved) return;
    drag?.(now, [now[0] - last[0], now[1] - last[1]]);
    last = now;
  };
  element.onpointerup = (event) => {
    if (start && moved) up?.();
    else if (start && event.button === 0) click?.(start);
    start = null;
  };
  element.onpointerleave = () => hover?.(null);
}
