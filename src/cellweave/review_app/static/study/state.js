// The study as this page knows it, and keeping up with runs and other tabs.

import { $ } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { get, save } from "../shared/requests.js";

const keyOf = (stack, recipe) => JSON.stringify([stack, recipe]);

export class Study {
  /** `reopen` shows the present tab anew. */
  constructor(reopen) {
    this.reopen = reopen;
  }

  async load() {
    const [about, verdicts] = await Promise.all([get("about"), get("verdicts")]);
    this.about = about;
    this.masks = new Map(about.results.map((row) => [keyOf(row.stack, row.recipe), row]));
    this.take(verdicts);
  }

  take({ verdicts = [], success = this.success, history }) {
    for (const row of verdicts) Object.assign(this.of(row.stack, row.recipe) ?? {}, row);
    Object.assign(this, { success, history });
  }

  /** Returns what is known of a stack's mask: its digests, measurements, doubts, verdict and note. */
  of(stack, recipe) {
    return this.masks.get(keyOf(stack, recipe));
  }

  /** Returns the stack that has these pixels now, perhaps under another name. */
  find({ stack, image } = {}) {
    const same = this.about.stacks.filter((row) => row.image === image);
    return same.find((row) => row.stack === stack) ?? same[0];
  }

  async catchUp() {
    await this.load();
    await this.reopen();
  }

  /** Takes in what other tabs have saved, and shows the present tab. */
  async refresh() {
    const verdicts = await get("verdicts");
    if (await this.follow(verdicts.revision)) return;
    this.take(verdicts);
    await this.reopen();
  }

  /** Catches up if a run has changed the study, and says whether it had. */
  async follow(revision) {
    if ((revision ?? (await get("revision"))) === this.about.revision) return false;
    await this.catchUp();
    toast("A run has changed the study. It is now shown as it stands.", "warn");
    return true;
  }

  /** Waits for pictures, and returns them unless a run has changed the study. */
  async current(request) {
    const pictures = await request.catch(async (error) => {
      if (!(await this.follow())) throw error;
    });
    return pictures && !(await this.follow(pictures.revision)) ? pictures : null;
  }

  /** Saves something. If the server finds that the page is out of date, the page catches up. */
  async save(path, body) {
    try {
      return await save(path, body);
    } catch (error) {
      if (error.status === 409) await this.catchUp();
      throw error;
    }
  }

  /** Gives a verdict on some masks of a stack or, with null, withdraws it. */
  async judge({ stack, image }, recipes, verdict) {
    const rows = recipes.map((recipe) => this.of(stack, recipe));
    if (!verdict && !rows.some((row) => row.verdict === "rejected" || (row.given && row.voxels)))
      return toast("There is no verdict here to withdraw.", "warn");
    const shown = Object.fromEntries(rows.map((row) => [row.recipe, [row.mask, row.verdict]]));
    const answer = await this.save("verdict", { stack, image, shown, verdict });
    toast(`Saved: ${answer.history.undo.text}`);
    if (!(await this.follow(answer.revision))) this.take(answer);
  }

  /** Undoes or redoes the next change of a history. Returns that change and the reply, if there is one. */
  async step(op, history, rater) {
    const change = history?.[op];
    if (!change) return toast(`There is nothing to ${op}.`, "warn");
    const answer = await this.save("step", { op, change: change.change, rater });
    toast(`${op === "undo" ? "Undone" : "Redone"}: ${change.text}`);
    return { change, answer };
  }
}

export function showHistory(history) {
  for (const op of ["undo", "redo"])
    Object.assign($(op), { disabled: !history?.[op], title: history?.[op]?.text ?? "" });
}
