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

export class Channels {
  version = 0;

  constructor({ channels, colours, limits }, onChange) {
    Object.assign(this, { onChange, most: limits.channels });
    const first = Object.keys(colours).slice(0, this.most).map(Number);
    this.all = channels.map((name, number) => ({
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

  /** Sets the contrast of channels that have none yet from an XY slice. */
  see(data, isMain) {
    if (!isMain) return;
    this.main = data;
    const unset = this.shown.filter((channel) => !channel.range && data[channel.number]);
    for (const channel of unset) {
      const [least, low, high, most] = percentiles(data[channel.number], [0, 0.02, 0.997, 1]);
      if (most === least) continue; // an empty plane says nothing; a later one will
      Object.assign(channel, { low, high: high > low ? high : most, range: [Math.min(least, 0), 2 * most - least] });
    }
    if (!unset.some((channel) => channel.range)) return;
    this.render();
    this.changed();
  }

  auto() {
    for (const channel of this.shown) channel.range = null;
    if (this.main) this.see(this.main, true);
  }

  set(channel, settings) {
    Object.assign(channel, settings);
    this.changed();
  }

  changed() {
    this.version++;
    this.onChange();
  }

  render() {
    fill(
      $("channels"),
      this.all.map((channel) => {
        const { name } = channel;
        const slider = (end, text) =>
          el(
            "label",
            {},
            text,
            el("input", {
              type: "range",
              min: channel.range[0],
              max: channel.range[1],
              step: (channel.range[1] - channel.range[0]) / 200,
              value: channel[end],
              ariaLabel: `${name} ${text}`,
              oninput: ({ target }) => this.set(channel, { [end]: +target.value }),
            }),
          );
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
            el("div", { className: "levels" }, slider("low", "black"), slider("high", "white")),
        );
      }),
    );
  }
}
