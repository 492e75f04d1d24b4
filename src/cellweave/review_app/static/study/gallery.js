// A group's cells side by side in 3D, at one scale.

import { $, el, facts, fill, hint, option } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { number, words } from "../shared/numbers.js";
import { AMBER } from "../shared/painting.js";
import { get, getArrays } from "../shared/requests.js";
import { loadPlotly, Scene, unpackMeshes } from "../shared/scene.js";
import { inTurn, latest } from "../shared/turns.js";
import { Sight, VERDICTS, verdictButtons, verdictKeys } from "./judging.js";
import { dot, fillList, neighbour } from "./lists.js";
import { showHistory } from "./state.js";

const SPHERE_UM = 10,
  NO_CELL = 2 ** 32 - 1,
  AT_ONCE = 50;
const FIRST_TRIANGLES = 40e3,
  MOST_TRIANGLES = 400e3;
const CHOOSE = "Choose a cell first.";
const GREY = [125, 135, 152],
  TONES = [
    [79, 201, 138],
    [240, 180, 76],
    [240, 116, 116],
    [169, 139, 240],
  ];
const ENDS = [
  [74, 92, 214],
  [48, 176, 196],
  [126, 214, 116],
  [250, 232, 84],
];
const RAMP = Array.from({ length: 31 }, (_, n) => {
  const from = Math.min(Math.floor(n / 10), 2);
  return ENDS[from].map((part, k) => Math.round(part + ((ENDS[from + 1][k] - part) * (n - 10 * from)) / 10));
});

export class Gallery {
  chosen = null;
  resets = 0;
  sight = new Sight($("gallery"));

  constructor(study, notes) {
    Object.assign(this, { study, notes });
    for (const id of ["group", "recipe"]) $(id).onchange = () => this.load();
    for (const id of ["sort", "colour"]) $(id).onchange = () => this.render();
    this.scene = new Scene($("gallery"), {
      hover: (at) => ($("gallery-hover").textContent = study.about.stacks[at]?.stack ?? ""),
      pick: inTurn((at) => at !== NO_CELL && this.choose(study.about.stacks[at])),
    });
    this.draw = latest(() => this.drawScene());
    const move = (step) => inTurn(() => this.choose(neighbour(this.cells, this.chosen, step) ?? this.chosen));
    $("reset").onclick = () => {
      this.resets++;
      this.draw();
    };
    this.keys = [
      ["previous, next cell", { "←": move(-1), "→": move(1), "↑": move(-1), "↓": move(1) }, true],
      ...verdictKeys((verdict) => this.judge(verdict)),
      ["note", { N: () => (this.chosen ? notes.edit(this.chosen) : toast(CHOOSE, "warn")) }, true],
      ["reset the view", { 0: $("reset").onclick }, true],
    ];
  }

  /** The group's cells, largest value first. `at` is the position in the study. */
  get cells() {
    const name = $("sort").value;
    const value = (cell) => (name === "verdict" ? Object.keys(VERDICTS).indexOf(cell.verdict) : (cell[name] ?? -1e30));
    return this.study.about.stacks
      .flatMap((row, at) =>
        row.group === $("group").value ? [{ ...row, ...this.study.of(row.stack, $("recipe").value), at }] : [],
      )
      .sort((a, b) => value(b) - value(a));
  }

  async open() {
    const { about } = this.study;
    if (about === this.about) return this.drawn ? this.choose(this.chosen) : this.load();
    const by = [...about.measurements, "confidence", "threshold", "verdict"].map((name) => [name, words(name)]);
    for (const [id, choices, first] of [
      ["group", [...new Set(about.stacks.map((row) => row.group))].map((name) => [name])],
      ["recipe", about.recipes.map((name) => [name]), (await get("recipes"))[0]],
      ["sort", by],
      ["colour", by, "sphericity"],
    ]) {
      const wanted = $(id).value || first;
      fill(
        $(id),
        choices.map((choice) => Object.assign(option(...choice), { selected: choice[0] === wanted })),
      );
    }
    this.about = about;
    this.load();
  }

  leave() {
    this.sight.lose();
  }

  /** Fetches coarse meshes, and then ever finer ones, for as long as the screen can take them. */
  async load() {
    this.meshes = new Map();
    const { meshes } = this,
      { cells } = this,
      recipe = $("recipe").value;
    const finest = Math.min(...cells.map((cell) => cell.voxel_x_um));
    const surface = cells.reduce((sum, cell) => sum + (cell.surface_um2 ?? 0), 0);
    const sideFor = (triangles) => Math.max(finest, Math.sqrt((2.5 * surface) / triangles));
    const sides = [Math.max(sideFor(FIRST_TRIANGLES), 4 * finest), sideFor(MOST_TRIANGLES)];
    sides.splice(1, 0, Math.sqrt(sides[0] * sides[1]));
    this.drawn = false;
    this.sight.lose();
    this.chosen = cells.find((cell) => cell.stack === this.study.find(this.chosen ?? {})?.stack) ?? null;
    loadPlotly();
    this.render(false);
    for (const [level, side] of sides.entries()) {
      $("gallery-note").textContent = level ? "Adding detail…" : "Drawing…";
      for (let start = 0; start < cells.length; start += AT_ONCE) {
        const number = cells.slice(start, start + AT_ONCE).map((cell) => cell.at);
        const found = await getArrays("meshes", { recipe, number, side });
        if (meshes !== this.meshes) return;
        if (found.revision !== this.about.revision) return inTurn(() => this.study.follow())();
        for (const mesh of unpackMeshes(found)) meshes.set(mesh.label, mesh);
      }
      await this.draw();
      if (meshes !== this.meshes) return;
      this.drawn = true;
      if (!level && this.chosen) this.sight.gain(this.chosen);
      Object.assign($("gallery").dataset, { level, cells: meshes.size });
    }
    $("gallery-note").textContent = "";
  }

  choose(cell) {
    if (this.drawn && cell && cell.stack !== this.sight.seen?.stack.stack) this.sight.gain(cell);
    this.chosen = cell;
    this.render();
  }

  judge(verdict) {
    if (!this.chosen) return toast(CHOOSE, "warn");
    this.sight.act(async (stack) => {
      await this.study.judge(stack, [$("recipe").value], verdict);
      this.render();
    });
  }

  async step(op) {
    const { change, answer } = (await this.study.step(op, this.study.history)) ?? {};
    if (!change) return;
    this.study.take(answer);
    this.choose(this.cells.find((cell) => cell.stack === change.stack) ?? this.chosen);
  }

  /** Returns the palette, and the function that gives a cell's place in it. */
  colours(cells) {
    const name = $("colour").value,
      names = Object.keys(VERDICTS);
    if (name === "verdict") {
      fill(
        $("legend"),
        el("h3", {}, name),
        el(
          "dl",
          {},
          [...names, ""].map((verdict) => [
            el("dt", {}, el("label", { className: "key" }, dot(verdict), verdict || "not judged")),
            el("dd", {}, cells.filter((cell) => cell.verdict === verdict).length),
          ]),
        ),
      );
      return [[GREY, ...TONES], (cell) => names.indexOf(cell.verdict) + 1];
    }
    const values = cells.map((cell) => cell[name]).filter((value) => value != null);
    const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [];
    const style = `background: linear-gradient(to right, ${ENDS.map((rgb) => `rgb(${rgb})`)})`;
    fill(
      $("legend"),
      el("h3", { className: "plain" }, words(name)),
      el("div", { className: "ramp", style }),
      el("div", { className: "row" }, hint(number(low)), hint(number(high))),
    );
    return [
      [GREY, ...RAMP],
      (cell) => (cell[name] == null ? 0 : 1 + Math.round((30 * (cell[name] - low)) / (high - low || 1))),
    ];
  }

  render(draw = true) {
    const { cells } = this,
      name = $("sort").value,
      cell = cells.find(({ stack }) => stack === this.chosen?.stack);
    const empty = cells.filter((row) => !row.voxels).length;
    $("gallery-name").textContent =
      `${$("group").value} · ${number(cells.length - empty)} cell${cells.length - empty === 1 ? "" : "s"}${empty ? `, ${empty} empty` : ""}`;
    fillList(
      $("members"),
      cells,
      cell,
      inTurn((row) => this.choose(row)),
      (row) => [name !== "verdict" && hint(number(row[name])), dot(row.verdict)],
    );
    const shown = new Set(["volume_um3", "sphericity", "elongation", "flatness", name, $("colour").value]);
    shown.delete("verdict");
    fill(
      $("member"),
      cell
        ? [
            el("h2", {}, cell.stack),
            facts([...shown].map((key) => [words(key), number(cell[key])])),
            verdictButtons(cell, (verdict) => this.judge(verdict)),
          ]
        : [
            el("h2", {}, "No cell chosen"),
            hint(
              "Click one to see its figures and judge it. Drag to turn the gallery, scroll to zoom, and drag with the right button to pan.",
            ),
          ],
    );
    this.notes.show(cell);
    showHistory(this.study.history);
    [this.palette, this.colourOf] = this.colours(cells);
    clearTimeout(this.timer);
    if (draw) this.timer = setTimeout(this.draw, 200);
  }

  drawScene() {
    const cells = this.cells.filter((cell) => this.meshes.has(cell.at)),
      box = $("gallery");
    const sizes = [
      [Math.max(SPHERE_UM, cells[0]?.extent_x_um ?? 0), SPHERE_UM],
      ...cells.map((cell) => [cell.extent_x_um, cell.extent_y_um]),
    ];
    const [origin, ...places] = arrange(sizes, box.clientWidth / box.clientHeight);
    const meshes = cells.map((cell, n) => ({
      ...this.meshes.get(cell.at),
      offset: places[n],
      colour: this.colourOf(cell),
    }));
    const at = cells.findIndex((cell) => cell.stack === this.chosen?.stack),
      palette = [...this.palette, [230, 234, 241], AMBER];
    meshes.push({ ...sphere(SPHERE_UM / 2), label: NO_CELL, offset: origin, colour: palette.length - 2 });
    if (at >= 0)
      meshes.push({ ...frame(sizes[at + 1]), label: cells[at].at, offset: places[at], colour: palette.length - 1 });
    const notes = [{ at: [origin[0], origin[1] + SPHERE_UM / 2], text: `${SPHERE_UM} µm` }];
    const subject = JSON.stringify([$("group").value, $("recipe").value, $("sort").value, cells.length, this.resets]);
    return box.clientWidth && this.scene.draw([{ meshes, palette }], subject, { room: 1.1, notes });
  }
}

/** Sets rectangles in rows, as words on a page of the given proportion. Returns their centres. */
function arrange(sizes, proportion) {
  const gap = (0.15 * sizes.reduce((sum, [x, y]) => sum + x + y, 0)) / sizes.length / 2 + 2;
  const width = 1.25 * Math.sqrt(proportion * sizes.reduce((sum, [x, y]) => sum + (x + gap) * (y + gap), 0));
  const rows = [[]];
  let left = 0,
    top = 0;
  for (const [x, y] of sizes) {
    if (left && left + x > width) {
      left = 0;
      rows.push([]);
    }
    rows.at(-1).push([left + x / 2, y]);
    left += x + gap;
  }
  return rows.flatMap((row) => {
    const height = Math.max(...row.map(([, y]) => y)) + gap;
    top += height;
    return row.map(([x]) => [x, top - height / 2]);
  });
}

function sphere(radius, rings = 12, around = 24) {
  const vertices = [],
    faces = [];
  for (let ring = 0; ring <= rings; ring++) {
    for (let n = 0; n < around; n++) {
      const tilt = (Math.PI * ring) / rings,
        turn = (2 * Math.PI * n) / around;
      vertices.push(
        ...[Math.sin(tilt) * Math.cos(turn), Math.sin(tilt) * Math.sin(turn), Math.cos(tilt)].map(
          (part) => part * radius,
        ),
      );
      const a = ring * around + n,
        b = ring * around + ((n + 1) % around);
      if (ring < rings) faces.push(a, a + around, b, b, a + around, b + around);
    }
  }
  return { vertices, faces };
}

/** A flat frame around a rectangle. */
function frame([width, height]) {
  const corners = [
      [-1, -1],
      [1, -1],
      [1, 1],
      [-1, 1],
    ],
    line = 0.3 + (width + height) / 100;
  const vertices = [0.6, 0.6 + line].flatMap((out) =>
    corners.flatMap(([x, y]) => [x * (width / 2 + out), y * (height / 2 + out), 0]),
  );
  return {
    vertices,
    faces: [0, 1, 2, 3].flatMap((n) => [n, (n + 1) % 4, n + 4, (n + 1) % 4, ((n + 1) % 4) + 4, n + 4]),
  };
}
