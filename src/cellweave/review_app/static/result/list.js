// The queue and the table. The server sorts them, and sends a page at a time.

import { $, chip, el, fill, hint, meter, option } from "../shared/elements.js";
import { number, words } from "../shared/numbers.js";
import { get } from "../shared/requests.js";

const FLAGS = ["no_nucleus", "several_nuclei", "stray_nucleus"];
export const flagsOf = (row) => FLAGS.filter((flag) => row[flag]).map(words);

export class CellList {
  queue = true;
  sort = "label";
  descending = false;
  time = 0;
  chosen = null;
  place = 0; // where the user last was in the list
  page = { start: 0, total: 0, rows: [] };

  constructor(about, choose) {
    Object.assign(this, { about, choose });
    const fixed = ["label", "confidence", about.size];
    fill(
      $("column"),
      about.columns.filter((name) => !fixed.includes(name)).map((name) => option(name, words(name))),
    );
    $("column").value = "sphericity";
    $("column").onchange = () => this.sortBy($("column").value);
    $("earlier").onclick = () => this.load({ start: this.page.start - about.limits.page });
    $("later").onclick = () => this.load({ start: this.page.start + about.limits.page });
  }

  /** The chosen cell's position in the whole list, or -1. */
  get position() {
    const index = this.page.rows.findIndex((row) => row.label === this.chosen);
    return index < 0 ? -1 : this.page.start + index;
  }

  async load(where = { start: this.page.start, holding: this.queue ? null : this.chosen }) {
    const order = this.queue ? {} : { sort: this.sort, descending: this.descending };
    const asked = get("cells", { t: this.time, ...order, ...where });
    this.asked = asked;
    const page = await asked;
    if (asked !== this.asked) return;
    this.page = page;
    this.render();
  }

  async labelAt(position) {
    const wanted = Math.min(position, this.page.total - 1);
    if (wanted >= 0 && !this.page.rows[wanted - this.page.start]) await this.load({ start: wanted });
    return this.page.rows[wanted - this.page.start]?.label;
  }

  async show(label) {
    this.chosen = label;
    // The queue keeps the user's place; the table goes to the cell.
    if (label && this.position < 0 && !this.queue) await this.load();
    else this.mark();
  }

  sortBy(name) {
    this.descending = this.sort === name && !this.descending;
    this.sort = name;
    return this.load({ start: 0 });
  }

  mark() {
    if (this.position >= 0) this.place = this.position;
    for (const row of $("list").querySelectorAll("tbody tr"))
      row.classList.toggle("chosen", +row.dataset.label === this.chosen);
    $("list").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  }

  render() {
    const { start, total, rows } = this.page,
      { size } = this.about;
    const columns = this.queue ? ["label", "confidence", size] : ["label", "confidence", size, $("column").value];
    const title = (name) => ({ volume_um3: "µm³", confidence: this.queue ? name : "conf." })[name] ?? words(name);
    const heading = (name) => {
      const ariaSort = !this.queue && name === this.sort ? (this.descending ? "descending" : "ascending") : null;
      const text = this.queue ? title(name) : el("button", { onclick: () => this.sortBy(name) }, title(name));
      return el("th", { ariaSort, title: words(name) }, text);
    };
    const cell = (row, name) => {
      if (name === "label")
        return [String(row.label), row.review && el("i", { className: "tick", title: row.review }, "✓")];
      if (name !== "confidence" || row[name] == null) return number(row[name]);
      return [this.queue && meter(row[name]), row[name].toFixed(2)];
    };
    const line = (row) => {
      const flags = flagsOf(row),
        flag = this.queue && el("td", { title: flags.join(", ") }, flags[0] && chip("!", "warn"));
      const element = el(
        "tr",
        { onclick: () => this.choose(row.label) },
        columns.map((name) => el("td", {}, cell(row, name))),
        flag,
      );
      element.dataset.label = row.label;
      return element;
    };
    const head = el("thead", {}, el("tr", {}, columns.map(heading), this.queue && el("th", { className: "narrow" })));
    const none = hint(this.queue ? "Nothing is left to review here." : `There are no ${this.about.kind}.`);
    fill($("list"), total ? el("table", {}, head, el("tbody", {}, rows.map(line))) : none);
    $("range").textContent = total ? `${number(start + 1)}–${number(start + rows.length)} of ${number(total)}` : "";
    $("order").textContent =
      rows.length && rows[0].confidence == null ? "The oddest sizes first." : "The most doubtful first.";
    $("earlier").disabled = !start;
    $("later").disabled = start + rows.length >= total;
    $("list").scrollTop = 0;
    this.mark();
  }
}
