// The queue, the table and the changes that learning made. The server sorts them, and sends a page at a time.

import { $, chip, el, fill, hint, meter, option } from "../shared/elements.js";
import { clamp, number, short, words } from "../shared/numbers.js";
import { get } from "../shared/requests.js";
import { inTurn } from "../shared/turns.js";

const FLAGS = ["no_nucleus", "several_nuclei", "stray_nucleus"];
export const flagsOf = (row) => FLAGS.filter((flag) => row[flag]).map(words);

export class CellList {
  of = "queue";
  sort = "label";
  descending = false;
  time = 0;
  chosen = null;
  page = { start: 0, total: 0, rows: [] };
  // Where the user is in the list: on the row of the label `anchor` or, if not `isOn`, just before `place`.
  // Choosing a cell in the picture leaves that as it is in the queue.
  anchor = null;
  place = 0;
  isOn = false;
  anchors = {}; // of the lists that are not open
  onClick; // is given a row

  constructor(about) {
    this.about = about;
    const others = about.columns.filter((name) => !["label", "confidence", about.size].includes(name));
    fill(
      $("column"),
      others.map((name) => option(name, this.title(name))),
    );
    $("column").value = ["sphericity", "elongation", "neighbours"].find((name) => others.includes(name)) ?? "";
    $("column").onchange = inTurn(() => this.sortBy($("column").value));
    $("earlier").onclick = inTurn(() => this.turnTo(this.page.start - about.limits.page));
    $("later").onclick = inTurn(() => this.turnTo(this.page.start + about.limits.page));
  }

  /** Fetches the page that is shown again, or the one at a `start`, or the one with an `anchor`. */
  async load(where = { start: this.page.start }) {
    const { of, sort, descending, time: t } = this;
    this.anchor = where.anchor ?? this.anchor;
    this.page = await get("cells", { t, of, sort, descending, anchor: this.anchor, ...where });
    Object.assign(this, { place: this.page.place ?? this.place, isOn: this.page.listed });
    this.render();
  }

  async turnTo(start) {
    this.anchor = null;
    await this.load({ start: Math.max(start, 0) });
    this.place = this.page.start;
    $("list").scrollTop = 0;
  }

  restart() {
    this.anchors = {};
    return this.turnTo(0);
  }

  open(of) {
    this.anchors[this.of] = this.anchor;
    Object.assign(this, { of, anchor: of === "table" ? this.chosen : this.anchors[of], place: 0 });
    return this.load({});
  }

  sortBy(name) {
    this.descending = this.sort === name && !this.descending;
    this.sort = name;
    return this.turnTo(0);
  }

  /** Puts the user on a row of the page. */
  enter({ label }) {
    const index = this.page.rows.findIndex((row) => row.label === label);
    if (index >= 0) Object.assign(this, { anchor: label, place: this.page.start + index, isOn: true });
  }

  /** Returns the row after (1) or before (-1) the user's place, turning the page if need be. */
  async neighbour(by) {
    const isBefore = !this.isOn && (by > 0 || !this.anchor);
    const wanted = clamp(this.place + (isBefore ? 0 : by), 0, this.page.total - 1);
    if (wanted >= 0 && !this.page.rows[wanted - this.page.start]) await this.load({ start: wanted });
    return this.page.rows[wanted - this.page.start];
  }

  async show(label) {
    const isNew = label !== this.chosen;
    this.chosen = label;
    if (label && isNew && this.of === "table" && label !== this.anchor) await this.load({ anchor: label });
    this.mark();
    if (label === this.anchor) $("list").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  }

  mark() {
    for (const row of $("list").querySelectorAll("tbody tr"))
      row.classList.toggle("chosen", +row.dataset.label === this.chosen);
  }

  get columns() {
    const last = { queue: "flags", table: $("column").value, changes: "change" }[this.of];
    return ["label", "confidence", this.about.size, last];
  }

  /** Returns a column's name in words. */
  title(name) {
    return this.about.shape[0] > 1 ? words(name) : words(name).replace("voxels", "pixels");
  }

  heading(name) {
    const isQueue = this.of === "queue";
    if (name === "flags") return el("th", { className: "narrow" });
    const text = { volume_um3: "µm³", area_um2: "µm²", confidence: isQueue ? name : "conf." }[name] ?? this.title(name);
    if (this.of !== "table") return el("th", {}, text);
    const ariaSort = name === this.sort ? (this.descending ? "descending" : "ascending") : null;
    const sorter = el("button", { className: "repeats", onclick: inTurn(() => this.sortBy(name)) }, text);
    return el("th", { ariaSort, title: this.title(name) }, sorter);
  }

  field(row, name) {
    const value = row[name],
      td = (title, ...content) => el("td", { title }, content);
    if (name === "label") return td(row.review ?? "", String(value), row.review && el("i", { className: "tick" }, "✓"));
    if (name === "flags") return td(flagsOf(row).join(", "), flagsOf(row)[0] && chip("!", "warn"));
    if (name === "change") return td("", value);
    if (name === "confidence" && value != null) return td("", this.of === "queue" && meter(value), value.toFixed(2));
    return td(number(value), short(value));
  }

  render() {
    const { start, total, rows } = this.page,
      { columns } = this;
    const line = (row) => {
      const element = el(
        "tr",
        { onclick: () => this.onClick(row) },
        columns.map((name) => this.field(row, name)),
      );
      element.dataset.label = row.label;
      return element;
    };
    const head = el(
      "thead",
      {},
      el(
        "tr",
        {},
        columns.map((name) => this.heading(name)),
      ),
    );
    const none = { queue: "Nothing is left to review here.", table: `There are no ${this.about.kind}.` }[this.of];
    fill($("list"), total ? el("table", {}, head, el("tbody", {}, rows.map(line))) : none && hint(none));
    $("range").textContent = total ? `${number(start + 1)}–${number(start + rows.length)} of ${number(total)}` : "";
    $("order").textContent =
      rows.length && rows[0].confidence == null ? "The oddest sizes first." : "Those that would teach the most first.";
    $("earlier").disabled = !start;
    $("later").disabled = start + rows.length >= total;
    this.mark();
  }
}
