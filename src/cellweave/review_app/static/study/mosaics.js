// Paging through each stack's projections and masks, to give verdicts.

import { $, button, chip, el, fill, hint, meter, option } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { clamp, number, percent, percentiles } from "../shared/numbers.js";
import { blend, outline, prepare, setScaleBar } from "../shared/painting.js";
import { getArrays } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";
import { dot, reveal, stackLine, VERDICTS, verdictKeys } from "./judging.js";

const PLANES = [
    ["xy", 2, 1],
    ["xz", 2, 0],
    ["yz", 1, 0],
  ],
  GAP = 8;

export class Mosaics {
  position = 0;
  row = 0;

  constructor(about, judging) {
    Object.assign(this, { about, judging });
    const move = (by) => inTurn(() => this.show(this.position + by));
    const pickRow = (row) => inTurn(() => this.set({ row }));
    this.judge = inTurn((verdict, stay) => this.give([this.recipes[this.row]], verdict, stay));
    this.zoom = inTurn(() => this.set({ closer: !this.closer }));
    const both = (verdict) => [`Shift+${verdict[0].toUpperCase()}`, inTurn(() => this.give(this.recipes, verdict))];
    this.keys = [
      ["previous, next stack", { "←": move(-1), "→": move(1) }, true],
      ["recipe", { "↑": pickRow(0), "↓": pickRow(1) }, true],
      ...verdictKeys(this.judge, $("judging")),
      ["closer", { C: this.zoom }, true],
      ["for both recipes", Object.fromEntries(Object.keys(VERDICTS).slice(0, 3).map(both)), true],
    ];
    new ResizeObserver(() => !$("mosaic").hidden && this.pictures && this.renderMosaic()).observe($("mosaic"));
  }

  /** Orders the stacks, flagged ones first, and goes to the first that lacks a verdict. */
  async open(recipes) {
    this.recipes ??= [...new Set([...recipes, "auto", "A12"])].slice(0, 2);
    const rank = ({ stack }) => {
      const rows = this.recipes.map((recipe) => this.judging.of(stack, recipe));
      return (rows[0].doubts ? 0 : rows[1].doubts ? 2 : 4) + (rows[0].confidence ?? 1);
    };
    this.order = this.about.stacks
      .map((stack) => [rank(stack), stack])
      .sort((a, b) => a[0] - b[0])
      .map(([, stack]) => stack);
    await this.show(this.order.findIndex(({ stack }) => this.firstOpen(stack) >= 0));
  }

  set(state) {
    Object.assign(this, state).render();
  }

  firstOpen(stack) {
    return this.recipes.findIndex((recipe) => !this.judging.of(stack, recipe).verdict);
  }

  async show(position) {
    const wanted = clamp(position, 0, this.order.length - 1),
      { stack } = this.order[wanted];
    this.pictures = await getArrays("projections", { stack, recipe: this.recipes });
    this.position = wanted;
    this.row = Math.max(this.firstOpen(stack), 0);
    this.render();
  }

  async give(recipes, verdict, stay) {
    const { stack } = this.order[this.position];
    for (const recipe of recipes) await this.judging.give(stack, recipe, verdict);
    const other = this.firstOpen(stack);
    if (!stay && other >= 0) this.row = other;
    else if (!stay && this.position + 1 < this.order.length) return this.show(this.position + 1);
    else if (!stay) toast("That was the last stack.");
    this.render();
  }

  render() {
    this.renderMosaic();
    const { judging, recipes } = this,
      current = this.order[this.position],
      { stack } = current;
    fill(
      $("stacks"),
      this.order.map((item, position) => {
        const rows = recipes.map((recipe) => judging.of(item.stack, recipe));
        const flag = rows.some((row) => row.doubts) && chip("flagged", rows[0].doubts ? "warn" : "");
        return stackLine(
          item.stack,
          item === current,
          inTurn(() => this.show(position)),
          flag,
          ...rows.map((row) => dot(row.verdict)),
        );
      }),
    );
    reveal($("stacks"));
    fill(
      $("judging"),
      el(
        "div",
        { className: "row" },
        el("h2", {}, `Is ${recipes[this.row]} right?`),
        hint(`${this.position + 1} of ${this.order.length}`),
      ),
      judging.controls(stack, recipes[this.row], this.judge),
    );
    fill(
      $("success"),
      el("h3", {}, "Usable"),
      recipes.map((recipe) => {
        const found = judging.success.find((row) => row.recipe === recipe);
        // The doubtful come first, so those judged so far say nothing about the rest.
        const share = found.unreviewed ? `${percent(found.least)}–${percent(found.most)}` : percent(found.success);
        return el(
          "div",
          { className: "figure" },
          el("b", {}, share, el("small", {}, ` ${recipe}`)),
          found.unreviewed === 0 && hint(`95% interval ${percent(found.low)} to ${percent(found.high)}`),
          meter(found.imaged / this.order.length),
          hint(`${number(found.usable)} of ${number(found.imaged)} · ${number(found.unreviewed)} still to judge`),
        );
      }),
    );
  }

  renderMosaic() {
    const { recipes } = this,
      current = this.order[this.position];
    const strips = [null, ...recipes].map((recipe, n) => this.strip(current, recipe, n - 1));
    fill($("mosaic"), strips);
    const [low, high] = percentiles(this.pictures.xy, [0.01, 0.998]);
    const greys = PLANES.map(([view]) => {
      const values = this.pictures[view];
      return blend([{ values, low, high, gamma: 0.7, colour: [235, 235, 235] }], values.shape[1], values.shape[0]);
    });
    const spans = this.spans(current);
    for (const [n, recipe] of [null, ...recipes].entries()) this.paint(strips[n], current, spans, greys, recipe);
  }

  strip({ stack, group }, recipe, row) {
    const found = recipe && this.judging.of(stack, recipe);
    const choose = inTurn(({ target }) => {
      this.recipes = this.recipes.with(row, target.value);
      return this.show(this.position);
    });
    const others = this.about.recipes.filter((name) => name === recipe || !this.recipes.includes(name));
    const head = recipe
      ? [
          Object.assign(
            el(
              "select",
              { ariaLabel: `Recipe ${row + 1}`, onchange: choose },
              others.map((name) => option(name)),
            ),
            { value: recipe },
          ),
          el(
            "span",
            { className: "where" },
            `threshold ${number(found.threshold)}`,
            found.doubts && ` · ${found.doubts}`,
          ),
          found.verdict && chip(found.verdict, found.verdict),
        ]
      : [
          el("b", { className: "name" }, stack),
          el("span", { className: "where" }, group),
          hint("XY, XZ, YZ"),
          el("span", { className: "switch" }, button("Closer", "", this.zoom, { ariaPressed: !!this.closer })),
        ];
    const onclick = inTurn(() => recipe && this.set({ row }));
    return el(
      "div",
      { className: `view ${row === this.row ? "active" : ""}` },
      el("div", { className: "view-head" }, head),
      el("div", { className: "stage", onclick }, el("canvas"), !recipe && el("span", { className: "bar" })),
    );
  }

  /** The start and length in voxels, along z, y and x, of the whole stack or of what is around its masks. */
  spans({ depth, height, width }) {
    const sides = [depth, height, width],
      low = [...sides],
      high = [0, 0, 0];
    for (const recipe of this.closer ? this.recipes : []) {
      for (const [view, across, down] of PLANES) {
        this.pictures[`${recipe} ${view}`].forEach((inside, i) => {
          if (!inside) return;
          for (const [axis, at] of [
            [across, i % sides[across]],
            [down, Math.floor(i / sides[across])],
          ]) {
            [low[axis], high[axis]] = [Math.min(low[axis], at), Math.max(high[axis], at + 1)];
          }
        });
      }
    }
    return sides.map((side, axis) => {
      const margin = Math.ceil(0.15 * (high[axis] - low[axis])) + 2,
        start = Math.max(low[axis] - margin, 0);
      return high[axis] ? [start, Math.min(high[axis] + margin, side) - start] : [0, side];
    });
  }

  /** Draws the three projections side by side at one scale, in true proportions. */
  paint(strip, stack, spans, greys, recipe) {
    const canvas = strip.querySelector("canvas"),
      [context, ratio] = prepare(canvas);
    const lengths = [..."zyx"].map((axis, n) => spans[n][1] * stack[`voxel_${axis}_um`]),
      [z, y, x] = lengths;
    const scale = Math.min((canvas.clientWidth - 4 * GAP) / (2 * x + y), (canvas.clientHeight - GAP) / Math.max(y, z));
    let left = (canvas.clientWidth - 2 * GAP - (2 * x + y) * scale) / 2;
    if (!recipe) setScaleBar(strip.querySelector(".bar"), scale, 70, "µm");
    PLANES.forEach(([view, across, down], n) => {
      const [width, height] = [across, down].map((axis) => Math.max(1, Math.round(lengths[axis] * scale)));
      const place = [Math.round(left), Math.round((canvas.clientHeight - height) / 2), width, height];
      left += width + GAP;
      context.globalAlpha = recipe ? 0.55 : 1; // dim, so that the mask stands out and what it left out still shows
      context.drawImage(greys[n], spans[across][0], spans[down][0], spans[across][1], spans[down][1], ...place);
      context.globalAlpha = 1;
      if (!recipe) return;
      const labels = this.pictures[`${recipe} ${view}`];
      const [columns, rows] = [
        [width, spans[across]],
        [height, spans[down]],
      ].map(([pixels, [start, count]]) => {
        const length = Math.round(pixels * ratio);
        return Int32Array.from({ length }, (_, at) => start + ((at + 0.5) * count) / length);
      });
      const look = { chosen: 1, fill: 0.42, thin: Math.round(ratio) / 2 };
      context.drawImage(outline({ labels, width: labels.shape[1] }, columns, rows, look), ...place);
    });
  }
}
