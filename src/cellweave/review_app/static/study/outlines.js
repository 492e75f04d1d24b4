// Outlining the sampled stacks. No mask is ever fetched here.

import { $, button, chip, el, facts, fill, hint, meter, option } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { number } from "../shared/numbers.js";
import { get, getArrays } from "../shared/requests.js";
import { setUnsaved } from "../shared/status.js";
import { inTurn, latest } from "../shared/turns.js";
import { Drafts } from "./drafts.js";
import { Drawing } from "./drawing.js";
import { dot, fillList, findFrom } from "./lists.js";
import { showHistory } from "./state.js";

const VIEWS = ["xy", "xz", "yz"];
const samePlace = (one, other) => one?.stack === other?.stack && one?.view === other?.view;

export class Outlines {
  place = null; // the stack and the view on screen
  own = {}; // a rater's name, outlines and history, as last fetched
  drafts = new Drafts("outlines"); // the points of outlines that are not closed

  constructor(study) {
    this.study = study;
    this.drawing = new Drawing(study.about.limits.points, {
      done: (points, wasOpen) => {
        const { place, rater } = this;
        inTurn(() => this.store(place, rater, points, wasOpen))();
      },
      changed: () => this.keepDraft(),
    });
    const { drawing } = this;
    this.go = inTurn((place) => this.show(place));
    this.clear = inTurn(() => (this.saved() ? this.store(this.place, this.rater, []) : drawing.set()));
    this.evaluate = latest(async () => renderAccuracy(await get("evaluation")));
    const move = (by) => inTurn(() => this.show(this.places[this.position + by] ?? this.place));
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
      ["back to what is saved", { Esc: inTurn(() => this.revert()) }],
      ["delete the outline", { Delete: this.clear }],
      ["zoom", { "+": () => drawing.zoomBy(1.3), "-": () => drawing.zoomBy(1 / 1.3) }, true],
      ["whole picture", { 0: () => drawing.fit() }],
      ["type your name", { R: () => $("rater").focus() }],
    ];
    this.setUpName($("rater"));
  }

  /** A name holds from its first letter. Only Enter moves to another view: a click is meant for the one on screen. */
  setUpName(input) {
    const key = `${location.pathname} rater`;
    Object.assign(input, { maxLength: this.study.about.limits.name, value: sessionStorage.getItem(key) ?? "" });
    this.rater = input.value.trim();
    input.oninput = () => {
      sessionStorage.setItem(key, input.value);
      this.drawing.clicked = null; // two raters' clicks are no double click
      if (this.place) this.drafts.put(this.draftKey());
      this.rater = input.value.trim();
      if (this.place) this.showPoints();
    };
    input.onchange = inTurn(async () => {
      await this.fetchOwn(this.rater);
      this.showPoints();
    });
    input.onkeydown = ({ key, isComposing }) => {
      if (key !== "Enter" || isComposing) return;
      inTurn(async () => {
        await this.fetchOwn(this.rater);
        await this.show(this.nextOpen(0) ?? this.place, { unlessBusy: true });
      })();
    };
  }

  get places() {
    return this.study.about.sample.flatMap(({ stack }) => VIEWS.map((view) => ({ ...this.byName.get(stack), view })));
  }

  get position() {
    return this.places.findIndex((place) => samePlace(place, this.place));
  }

  saved(place = this.place, rater = this.rater) {
    return this.own.rater === rater ? this.own.outlines?.find((outline) => samePlace(outline, place)) : undefined;
  }

  draftKey({ image, view } = this.place, rater = this.rater) {
    return JSON.stringify([image, view, rater.toLowerCase()]);
  }

  nextOpen(start) {
    return findFrom(this.places, start, (place) => !this.saved(place));
  }

  async fetchOwn(rater) {
    this.own = { rater, ...(rater && (await get("outlines", { rater }))) };
  }

  async open() {
    this.byName = new Map(this.study.about.stacks.map((row) => [row.stack, row]));
    this.projections = null;
    this.evaluate();
    await this.fetchOwn(this.rater);
    const { places, place } = this,
      stack = (this.study.find(place ?? {}) ?? place)?.stack;
    const before = places.find((other) => samePlace(other, { stack, view: place?.view }));
    const begun = places.find((other) => this.drafts.get(this.draftKey(other)));
    await this.show(before ?? begun ?? this.nextOpen(0) ?? places[0]);
  }

  async show(place, { unlessBusy = false } = {}) {
    const { stack, view } = place;
    const projections =
      (stack === this.place?.stack && this.projections) ||
      (await this.study.current(getArrays("projections", { stack })));
    if (!projections || (unlessBusy && this.drawing.busy)) return;
    Object.assign(this, { place, projections });
    this.drawing.show(
      projections[view],
      [...view].map((axis) => place[`voxel_${axis}_um`]),
    );
    this.showPoints(true);
  }

  /** Shows the rater's draft or outline of this view. Unless the view is new, points that are being drawn stay. */
  showPoints(isNew = false) {
    const { drawing } = this,
      points = this.drafts.get(this.draftKey());
    drawing.enabled = !!this.rater;
    if (isNew || !drawing.busy) drawing.set(points ? { points, closed: false } : this.saved());
    else this.keepDraft();
    this.render();
  }

  revert() {
    this.drafts.put(this.draftKey());
    this.showPoints(true);
  }

  keepDraft() {
    const { points, closed } = this.drawing;
    if (!closed) this.drafts.put(this.draftKey(), points.length > 0 && structuredClone(points));
    this.renderActions();
  }

  async store(place, rater, points, goOn) {
    const { stack, image, view } = place,
      key = this.draftKey(place, rater);
    // The points stay as a draft until they are on disk, so that they can be saved again.
    this.drafts.put(key, points.length > 0 && points);
    try {
      if (this.own.rater !== rater) await this.fetchOwn(rater);
      const was = this.saved(place, rater)?.stamp ?? null;
      this.own = { rater, ...(await this.study.save("outline", { stack, image, view, rater, points, was })) };
    } catch (error) {
      this.showPoints(true);
      throw error;
    }
    this.drafts.put(key);
    this.evaluate();
    if (await this.study.follow(this.own.revision)) return;
    const next = goOn && this.nextOpen(this.position);
    toast(goOn && !next ? "The whole sample is outlined. Verdicts come next." : `Saved: ${this.own.history.undo.text}`);
    if (next) await this.show(next, { unlessBusy: true });
    else this.showPoints();
  }

  /** Takes back the last point of an open outline, or else the last change that was saved. */
  async step(op) {
    const { drawing, rater } = this;
    if (drawing.busy) return op === "undo" ? drawing.removeLast() : toast("Close this outline first.", "warn");
    const { change, answer } = (await this.study.step(op, this.history, rater)) ?? {};
    if (!change) return;
    this.own = { rater, ...answer };
    this.evaluate();
    await this.show(this.places.find((place) => samePlace(place, change)) ?? this.place);
  }

  get history() {
    return this.own.rater === this.rater ? this.own.history : null;
  }

  render() {
    const { place } = this,
      at = (stack, view) => ({ ...this.byName.get(stack), view });
    const state = (other) => (this.drafts.get(this.draftKey(other)) ? "warn" : this.saved(other) ? "good" : "");
    fillList(
      $("sample"),
      this.study.about.sample,
      place,
      ({ stack }) => this.go(at(stack, "xy")),
      ({ stack, role }) => [chip(role), ...VIEWS.map((view) => dot(state(at(stack, view)), view.toUpperCase()))],
    );
    fill(
      $("projection"),
      VIEWS.map((view) =>
        button(view.toUpperCase(), "", () => this.go({ ...place, view }), { ariaPressed: view === place.view }),
      ),
    );
    Object.assign($("drawing-name"), { textContent: place.stack, title: place.stack });
    this.renderActions();
  }

  renderActions() {
    const { points, closed, borders } = this.drawing;
    setUnsaved(this, this.places.some((place) => this.drafts.get(this.draftKey(place))) && "An outline is not closed");
    showHistory({ ...this.history, ...(!closed && points.length && { undo: { text: "the last point" }, redo: null }) });
    fill(
      $("drawing-actions"),
      button("Save", "Enter", () => this.drawing.close(), {
        className: "primary",
        disabled: closed || points.length < 3,
      }),
      button("Delete", "Del", this.clear, { disabled: !this.saved() && !points.length }),
    );
    const [, note = ""] =
      [
        [!this.rater, "Type your name under Rater to start drawing."],
        [closed, "Drag a point to move it."],
        [points.length, "Click the first point, or press Enter, to close the outline."],
        [borders.length, "This outline came from a file. A new one replaces it."],
        [this.saved(), "You have an outline of this view. Esc shows it, and a new one replaces it."],
      ].find(([applies]) => applies) ?? [];
    $("drawing-note").textContent = note;
  }
}

function renderAccuracy({ accuracy, precision, raters, notices }) {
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
