// Paging through each stack's projections and masks, to give verdicts.

import { $, button, chip, el, fill, hint, meter, option } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { number, percent } from "../shared/numbers.js";
import { get, getArrays } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";
import { Sight, VERDICTS, verdictButtons, verdictKeys } from "./judging.js";
import { dot, fillList, findFrom, matches, neighbour } from "./lists.js";
import { paintMosaic } from "./mosaic.js";
import { showHistory } from "./state.js";

export class Verdicts {
  stack = null; // on screen
  row = 0;
  justJudged = null; // until the user goes to another stack
  finished = false; // nothing was left to go on to, so one more key must not change the last verdict
  sight = new Sight($("mosaic"));

  constructor(study, notes) {
    Object.assign(this, { study, notes });
    const move = (by) => () => this.goTo(() => neighbour(this.order, this.stack, by));
    this.pickRow = inTurn((row) => this.set({ row, finished: false }));
    this.zoom = inTurn(() => this.set({ closer: !this.closer }));
    const both = (verdict) => [`Shift+${verdict[0].toUpperCase()}`, () => this.judge(verdict, { both: true })];
    this.keys = [
      ["previous, next stack", { "←": move(-1), "→": move(1) }, true],
      ["recipe", { "↑": () => this.pickRow(0), "↓": () => this.pickRow(1) }, true],
      ...verdictKeys((verdict) => this.judge(verdict)),
      ["for both recipes, or the one still open", Object.fromEntries(Object.keys(VERDICTS).map(both))],
      ["note", { N: () => this.note(this.justJudged ?? this.stack) }, true],
      ["note on this stack, and not on the one just judged", { "Shift+N": () => this.note(this.stack) }],
      ["closer", { C: this.zoom }, true],
    ];
    notes.box.addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && this.resume());
    notes.box.addEventListener("blur", () => {
      if (!notes.typing) this.interrupted = null;
    });
    new ResizeObserver(() => !$("mosaic").hidden && this.stack && this.renderMosaic()).observe($("mosaic"));
  }

  /** Orders the stacks, flagged ones first. Stays with the stack on screen, or goes to the first open one. */
  async open() {
    this.recipes ??= await get("recipes");
    const { study, stack: before } = this;
    const rank = ({ stack }) => {
      const rows = this.recipes.map((recipe) => study.of(stack, recipe));
      return (rows[0].doubts ? 0 : rows[1].doubts ? 2 : 4) + (rows[0].confidence ?? 1);
    };
    this.order = study.about.stacks
      .map((stack) => [rank(stack), stack])
      .sort((a, b) => a[0] - b[0])
      .map(([, stack]) => stack);
    const same =
      before && !this.finished && (study.find(before) ?? this.order.find(({ stack }) => stack === before.stack));
    const wanted = same || this.nextOpen(0);
    this.finished = !wanted;
    this.justJudged = null;
    await this.show(wanted ?? study.find(before ?? {}) ?? this.order[0]);
  }

  leave() {
    this.sight.lose();
  }

  set(state) {
    Object.assign(this, state).render();
  }

  openRecipes({ stack }) {
    return this.recipes.filter((recipe) => !this.study.of(stack, recipe).verdict);
  }

  nextOpen(start) {
    return findFrom(this.order, start, (stack) => this.openRecipes(stack).length && matches(stack));
  }

  /** Goes where the user wants to. `find` is asked in its turn, so that quick keys add up. */
  goTo(find) {
    this.justJudged = null;
    inTurn(async () => {
      this.finished = false;
      const stack = this.study.find(find() ?? {});
      if (stack) await this.show(stack);
    })();
  }

  async show(stack, row = Math.max(this.recipes.indexOf(this.openRecipes(stack)[0]), 0)) {
    this.sight.lose();
    const pictures = await this.study.current(getArrays("projections", { stack: stack.stack, recipe: this.recipes }));
    if (!pictures) return;
    this.set({ stack, pictures, row });
    this.sight.gain(stack);
  }

  /** Judges the chosen row or both. A correction stays with its stack; any other verdict goes on. */
  judge(verdict, { both = false, byKey = true } = {}) {
    this.justJudged = this.sight.seen?.stack ?? this.justJudged;
    this.sight.act(async (stack) => {
      if (this.finished && byKey && verdict)
        return toast("Nothing is left to judge. To change a verdict, choose its stack or its row first.", "warn");
      const open = this.openRecipes(stack),
        withCell = this.recipes.filter((recipe) => this.study.of(stack.stack, recipe).voxels);
      const chosen = [this.recipes[this.row]],
        recipes = (both && verdict !== "rejected" && [open, withCell].find((some) => some.length)) || chosen;
      await this.study.judge(stack, recipes, verdict);
      this.finished = false;
      const wasOpen = verdict === "rejected" ? open.length : recipes.some((recipe) => open.includes(recipe));
      const [left] = this.openRecipes(this.stack);
      if (!verdict || !wasOpen) return this.render();
      if (left) return this.set({ row: this.recipes.indexOf(left) });
      const next = this.nextOpen(this.order.indexOf(this.stack));
      if (next) return this.show(next);
      this.set({ finished: true });
      toast("That was the last stack to judge.");
    });
  }

  /** Opens a stack's note, and brings that stack back for as long as it is typed. */
  note(stack) {
    if (!stack) return;
    this.notes.edit(stack);
    const interrupted = {};
    this.interrupted = interrupted;
    inTurn(async () => {
      const wanted = this.study.find(stack);
      if (!wanted || wanted === this.stack) return;
      interrupted.stack = this.stack;
      await this.show(wanted);
    })();
  }

  resume() {
    const { interrupted } = this;
    inTurn(() => this.study.find(interrupted?.stack) && this.show(this.study.find(interrupted.stack)))();
  }

  async step(op) {
    const { change, answer } = (await this.study.step(op, this.study.history)) ?? {};
    if (!change) return;
    this.study.take(answer);
    Object.assign(this, { finished: false, justJudged: null });
    const stack = this.order.find((row) => row.stack === change.stack) ?? this.stack;
    await this.show(stack, Math.max(this.recipes.indexOf(change.recipe), 0));
  }

  async chooseRecipe(row, recipe) {
    this.sight.lose();
    const recipes = this.recipes.with(row, recipe);
    await this.study.save("recipes", { recipes });
    Object.assign(this, { recipes, finished: false });
    await this.show(this.stack);
  }

  render() {
    this.renderMosaic();
    const { study, recipes, stack, justJudged } = this;
    fillList(
      $("stacks"),
      this.order,
      stack,
      (row) => this.goTo(() => row),
      (row) => {
        const masks = recipes.map((recipe) => study.of(row.stack, recipe));
        return [
          masks[0].note && chip("note"),
          masks.some((mask) => mask.doubts) && chip("flagged", masks[0].doubts ? "warn" : ""),
          ...masks.map((mask) => dot(mask.verdict)),
        ];
      },
    );
    fill(
      $("judging"),
      el(
        "div",
        { className: "row" },
        el("h2", {}, `Is ${recipes[this.row]} right?`),
        hint(`${this.order.indexOf(stack) + 1} of ${this.order.length}`),
      ),
      verdictButtons(study.of(stack.stack, recipes[this.row]), (verdict) => this.judge(verdict, { byKey: false })),
    );
    this.notes.show(stack);
    $("note-keys").textContent =
      justJudged && justJudged !== stack ? `Shift+N writes here. N goes back to ${justJudged.stack}, just judged.` : "";
    showHistory(study.history);
    fill(
      $("success"),
      el("h3", {}, "Usable"),
      recipes.map((recipe) => successFigure(study.success.find((row) => row.recipe === recipe))),
    );
  }

  renderMosaic() {
    const strips = [null, ...this.recipes].map((recipe, n) => this.strip(recipe, n - 1));
    fill($("mosaic"), strips);
    paintMosaic(strips, this.stack, this.pictures, this.recipes, this.closer);
  }

  strip(recipe, row) {
    const onclick = () => recipe && this.pickRow(row);
    return el(
      "div",
      { className: `view ${row === this.row ? "active" : ""}` },
      el("div", { className: "view-head" }, recipe ? this.maskHeading(recipe, row) : this.imageHeading()),
      el("div", { className: "stage", onclick }, el("canvas"), !recipe && el("span", { className: "bar" })),
    );
  }

  imageHeading() {
    const { stack, group } = this.stack;
    return [
      el("b", { className: "name", title: stack }, stack),
      el("span", { className: "where" }, group),
      hint("XY, XZ, YZ"),
      el("span", { className: "switch" }, button("Closer", "", this.zoom, { ariaPressed: !!this.closer })),
    ];
  }

  maskHeading(recipe, row) {
    const { threshold, doubts, verdict } = this.study.of(this.stack.stack, recipe);
    const choices = this.study.about.recipes
      .filter((name) => name === recipe || !this.recipes.includes(name))
      .map((name) => Object.assign(option(name), { selected: name === recipe }));
    const onchange = inTurn(({ target }) => this.chooseRecipe(row, target.value));
    return [
      el("select", { ariaLabel: `Recipe ${row + 1}`, onchange }, choices),
      el("span", { className: "where" }, `threshold ${number(threshold)}`, doubts && ` · ${doubts}`),
      verdict && chip(verdict, verdict),
    ];
  }
}

function successFigure({ recipe, imaged, reviewed, unreviewed, usable, success, low, high, least, most }) {
  // The doubtful come first, so those judged so far say nothing about the rest.
  const share = unreviewed ? `${percent(least)}–${percent(most)}` : percent(success);
  return el(
    "div",
    { className: "figure" },
    el("b", {}, share, el("small", {}, ` ${recipe}`)),
    !unreviewed && hint(`95% interval ${percent(low)} to ${percent(high)}`),
    meter(reviewed / imaged),
    hint(`${number(usable)} of ${number(reviewed)} · ${number(unreviewed)} still to judge`),
  );
}
