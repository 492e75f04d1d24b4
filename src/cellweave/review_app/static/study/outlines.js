// Outlining the sampled stacks. No mask is ever fetched here.

import { $, button, chip, el, facts, fill, hint, meter, option } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { clamp, number } from "../shared/numbers.js";
import { get, getArrays, save } from "../shared/requests.js";
import { inTurn, latest } from "../shared/turns.js";
import { Drawing } from "./drawing.js";
import { dot, reveal, stackLine } from "./judging.js";

const VIEWS = ["xy", "xz", "yz"];

export class Outlines {
  position = 0; // three for each stack of the sample
  rater = "";
  saved = [];

  constructor(about) {
    this.about = about;
    this.drawing = new Drawing(about.limits.points, {
      done: (points, wasOpen) => {
        const { place, rater } = this;
        inTurn(() => this.store(place, rater, points, wasOpen))();
      },
      changed: () => this.renderActions(),
    });
    const { drawing } = this;
    this.go = inTurn((position) => this.show(position));
    this.clear = inTurn(() => (this.find() ? this.store(this.place, this.rater, []) : drawing.set([])));
    this.evaluate = latest(async () => {
      this.evaluation = await get("evaluation");
      this.renderAccuracy(this.evaluation);
    });
    const move = (by) => inTurn(() => this.show(this.position + by));
    const pen = (prefix, step) =>
      Object.fromEntries(
        Object.entries({ "←": [-1, 0], "→": [1, 0], "↑": [0, -1], "↓": [0, 1] }).map(([key, way]) => [
          prefix + key,
          inTurn(() => drawing.movePen(way.map((part) => part * step))),
        ]),
      );
    this.keys = [
      ["previous, next view", { P: move(-1), N: move(1) }, true],
      ["move the pen", pen("", 12), true],
      ["move it finely", pen("Shift+", 2)],
      ["add a point", { Space: inTurn(() => drawing.add()) }, true],
      ["close and save", { Enter: inTurn(() => drawing.close()) }, true],
      ["remove the last point", { Backspace: inTurn(() => drawing.removeLast()) }, true],
      ["back to what is saved", { Esc: inTurn(() => drawing.set(this.find()?.points)) }],
      ["delete the outline", { Delete: this.clear }],
      ["zoom", { "+": () => drawing.zoomBy(1.3), "-": () => drawing.zoomBy(1 / 1.3) }, true],
      ["whole picture", { 0: () => drawing.fit() }],
      ["type your name", { R: () => $("rater").focus() }],
    ];
    $("rater").maxLength = about.limits.name;
    $("rater").onchange = inTurn(() => this.open());
  }

  get place() {
    return { stack: this.about.sample[Math.floor(this.position / 3)].stack, view: VIEWS[this.position % 3] };
  }

  find({ stack, view } = this.place) {
    return this.saved.find((outline) => outline.stack === stack && outline.view === view);
  }

  /** The first position from `start` on, and then from the beginning, that has no outline; or -1. */
  nextOpen(start) {
    const all = this.about.sample.flatMap(({ stack }) => VIEWS.map((view) => !this.find({ stack, view })));
    return all.includes(true, start) ? all.indexOf(true, start) : all.indexOf(true);
  }

  async open() {
    this.rater = $("rater").value.trim();
    this.saved = this.rater ? await get("outlines", { rater: this.rater }) : [];
    this.drawing.enabled = !!this.rater;
    await this.show(this.nextOpen(0));
  }

  async show(position) {
    this.position = clamp(position, 0, 3 * this.about.sample.length - 1);
    const { stack, view } = this.place,
      sizes = this.about.stacks.find((row) => row.stack === stack);
    if (stack !== this.loaded) [this.projections, this.loaded] = [await getArrays("projections", { stack }), stack];
    this.drawing.show(
      this.projections[view],
      [...view].map((axis) => sizes[`voxel_${axis}_um`]),
      this.find()?.points,
    );
    this.render();
  }

  async store(place, rater, points, goOn) {
    const old = this.find(place);
    try {
      const now = await save("outline", { ...place, rater, points, was: old?.stamp ?? null });
      this.saved = [...this.saved.filter((outline) => outline !== old), now].filter(Boolean);
    } catch (error) {
      if (error.status === 409) {
        this.saved = await get("outlines", { rater });
        await this.show(this.position);
      } else {
        // The points stay, open, so that they can be saved again.
        Object.assign(this.drawing, { closed: false }).update();
      }
      throw error;
    }
    this.evaluate();
    const next = goOn ? this.nextOpen(this.position) : -1;
    if (goOn)
      toast(
        next < 0
          ? "The whole sample is outlined. Verdicts come next."
          : `Saved ${place.view.toUpperCase()} of ${place.stack}`,
      );
    if (next >= 0 || !points.length) await this.show(next >= 0 ? next : this.position);
    else this.render();
  }

  render() {
    const { stack: current } = this.place,
      first = this.position - (this.position % 3);
    fill(
      $("sample"),
      this.about.sample.map(({ stack, role }, n) =>
        stackLine(
          stack,
          stack === current,
          () => this.go(3 * n),
          chip(role),
          ...VIEWS.map((view) => dot(this.find({ stack, view }) ? "good" : "", view.toUpperCase())),
        ),
      ),
    );
    reveal($("sample"));
    fill(
      $("projection"),
      VIEWS.map((view, n) =>
        button(view.toUpperCase(), "", () => this.go(first + n), { ariaPressed: first + n === this.position }),
      ),
    );
    $("drawing-name").textContent = current;
    this.renderActions();
  }

  renderActions() {
    const { points, closed } = this.drawing,
      saved = this.find();
    fill(
      $("drawing-actions"),
      button("Save", "Enter", () => this.drawing.close(), {
        className: "primary",
        disabled: closed || points.length < 3,
      }),
      button("Delete", "Del", this.clear, { disabled: !saved && !points.length }),
    );
    $("drawing-note").textContent = !this.rater
      ? "Type your name under Rater to start drawing."
      : closed
        ? "Drag a point to move it."
        : points.length
          ? "Click the first point, or press Enter, to close the outline."
          : saved
            ? "Your outline of this view came from a file. A new one replaces it."
            : "";
  }

  renderAccuracy({ accuracy, precision, raters, notices }) {
    fill(
      $("raters"),
      raters.map((name) => option(name)),
    );
    fill(
      $("accuracy"),
      el("h3", {}, "Accuracy, mean Dice"),
      accuracy.length
        ? [
            facts(accuracy.map((row) => [row.recipe, [meter(row.dice), row.dice.toFixed(3)]])),
            hint(
              `From ${number(accuracy[0].views)} outlined view${accuracy[0].views > 1 ? "s" : ""}. Above 0.7 is good.`,
            ),
          ]
        : hint("It appears with the first outline."),
      el("h3", {}, "Precision, between raters"),
      precision.pairs
        ? facts([
            ["mean Dice", precision.mean.toFixed(3)],
            ["standard deviation", precision.sd?.toFixed(3) ?? "–"],
            ["pairs", number(precision.pairs)],
          ])
        : hint("It needs two raters on the same view."),
      notices.map((notice) => hint(notice)),
    );
  }
}
