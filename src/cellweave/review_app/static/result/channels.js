// Which channels are shown, in what colour and contrast.

import { $, el, fill } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { percentiles } from "../shared/numbers.js";

const SPARE = [
  [255, 90, 200],
  [255, 150, 40],
  [60, 220, 220],
  [240, 230, 70],
  [255, 80, 80],
  [150, 110, 255],
];
const hex = (rgb) => `#${rgb.map((part) => part.toString(16).padStart(2, "0")).join("")}`;
const rgb = (text) => [1, 3, 5].map((at) => parseInt(text.slice(at, at + 2), 16));

/** The sliders' range follows the levels, and not the brightest voxel, which may be one speck. */
function levels(low, high) {
  const span = Math.abs(high - low) || 1;
  return { low, high, range: [Math.max(low - span, Math.min(low, 0)), high + 1.5 * span] };
}

export class Channels {
  version = 0;

  constructor({ title, channels, colours, limits }, onChange) {
    Object.assign(this, { onChange, most: limits.channels });
    const first = Object.keys(colours).slice(0, this.most).map(Number);
    this.key = `channels ${JSON.stringify([title, channels])}`;
    this.all =
      JSON.parse(localStorage.getItem(this.key)) ??
      channels.map((name, number) => ({
        name,
        number,
        on: first.includes(number),
        colour: colours[number] ?? SPARE[number % SPARE.length],
      }));
    $("channel-panel").hidden = !channels.length;
    $("auto").onclick = () => this.auto();
    this.render();
  }

  get shown() {
    return this.all.filter((channel) => channel.on);
  }

  layers(data) {
    const ready = this.shown.filter((channel) => channel.range && data[channel.number]);
    // Below full brightness, so that outlines show on a bright membrane.
    return ready.map((c) => ({ ...c, values: data[c.number], colour: c.colour.map((part) => 0.85 * part) }));
  }

  /** Sets the contrast of channels that have none yet from a slice. */
  see(data, isMain) {
    if (isMain) this.main = data;
    if (this.main)
      this.fit(
        this.shown.filter((channel) => !channel.range),
        data,
      );
  }

  auto() {
    if (!this.main || this.fit(this.shown, this.main)) return;
    toast("Nothing is in view to set the contrast by, so it stays as it is.", "warn");
  }

  /** Sets the contrast of those channels that show anything in a slice, and tells whether any does. */
  fit(channels, data) {
    const fitted = channels.filter((channel) => {
      const [least, low, high, most] = percentiles(data[channel.number] ?? [], [0, 0.02, 0.995, 1]);
      return most > least && Object.assign(channel, levels(low, high > low ? high : most));
    });
    if (!fitted.length) return false;
    this.render();
    this.changed();
    return true;
  }

  set(channel, settings) {
    Object.assign(channel, settings);
    this.changed();
  }

  changed() {
    this.version++;
    localStorage.setItem(this.key, JSON.stringify(this.all));
    this.onChange();
  }

  /** Returns the slider and the box for one end of a channel's contrast. */
  level(channel, end, text) {
    const written = () => +channel[end].toPrecision(5);
    const slider = el("input", {
      type: "range",
      step: "any",
      ariaLabel: `${channel.name} ${text}`,
      oninput: () => {
        this.set(channel, { [end]: +slider.value });
        box.value = written();
      },
    });
    const box = el("input", {
      value: written(),
      inputMode: "decimal",
      ariaLabel: `${channel.name} ${text} value`,
      onchange: () => {
        const typed = { ...channel, [end]: box.value.trim() ? Number(box.value) : NaN };
        if (Number.isFinite(typed[end])) this.set(channel, levels(typed.low, typed.high));
        else toast("Type a number, such as 250 or 0.5.", "bad");
        box.value = written();
        box
          .closest(".levels")
          .querySelectorAll("[type=range]")
          .forEach((one) => void one.follow());
      },
    });
    slider.follow = () => Object.assign(slider, { min: channel.range[0], max: channel.range[1], value: channel[end] });
    return [el("span", {}, text), slider.follow(), box];
  }

  render() {
    fill(
      $("channels"),
      this.all.map((channel) => {
        const { name } = channel;
        const toggle = el("input", {
          type: "checkbox",
          checked: channel.on,
          onchange: () => {
            if (toggle.checked && this.shown.length >= this.most)
              toast(`At most ${this.most} channels can be shown at once.`, "bad");
            else channel.on = toggle.checked;
            this.render();
            this.changed();
          },
        });
        const colour = el("input", {
          type: "color",
          value: hex(channel.colour),
          ariaLabel: `${name} colour`,
          oninput: () => this.set(channel, { colour: rgb(colour.value) }),
        });
        return el(
          "div",
          { className: "channel" },
          el("div", { className: "row" }, el("label", { title: name }, toggle, el("span", {}, name)), colour),
          channel.on &&
            channel.range &&
            el(
              "div",
              { className: "levels" },
              this.level(channel, "low", "black"),
              this.level(channel, "high", "white"),
            ),
        );
      }),
    );
  }
}
