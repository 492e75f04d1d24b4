// Meshes in 3D, drawn by plotly. It is never given users' text, because it would read HTML in that.

import { el } from "./elements.js";
import { Refusal } from "./messages.js";

const EYE = 8; // how far above the middle the camera starts
let plotly;

export const loadPlotly = () =>
  (plotly ??= new Promise((onload, reject) => {
    const onerror = () => reject(new Refusal("The 3D view could not be loaded. Reload the page."));
    document.head.append(el("script", { src: "plotly.js", onload, onerror }));
  }));

/** Cuts a reply into its meshes. */
export function unpackMeshes({ sizes, vertices, faces }) {
  const meshes = [];
  for (let i = 0, v = 0, f = 0; i < sizes.length; i += 3) {
    meshes.push({
      label: sizes[i],
      vertices: vertices.subarray(v, v + 3 * sizes[i + 1]),
      faces: faces.subarray(f, f + 3 * sizes[i + 2]),
    });
    v += 3 * sizes[i + 1];
    f += 3 * sizes[i + 2];
  }
  return meshes;
}

/** Joins meshes into one trace. Each has a `colour`, an index into the palette, and may have an `offset`. */
function join({ meshes, palette, opacity = 1, flat = false }) {
  const total = (part) => meshes.reduce((sum, mesh) => sum + mesh[part].length / 3, 0);
  const [x, y, z, intensity] = [0, 1, 2, 3].map(() => new Float32Array(total("vertices")));
  const [i, j, k, owners] = ["faces", "faces", "faces", "vertices"].map((part) => new Uint32Array(total(part)));
  let v = 0,
    f = 0;
  for (const { label, vertices, faces, colour = 0, offset = [0, 0] } of meshes) {
    for (let n = 0; n < faces.length; n += 3, f++) {
      i[f] = faces[n] + v;
      j[f] = faces[n + 1] + v;
      k[f] = faces[n + 2] + v;
    }
    // Turned half round, so that y runs down the screen as in the slices.
    for (let n = 0; n < vertices.length; n += 3, v++) {
      x[v] = vertices[n] + offset[0];
      y[v] = -vertices[n + 1] - offset[1];
      z[v] = -vertices[n + 2];
      intensity[v] = colour;
      owners[v] = label;
    }
  }
  const stops = [...palette, palette.at(-1)];
  const trace = {
    type: "mesh3d",
    x,
    y,
    z,
    i,
    j,
    k,
    intensity,
    opacity,
    flatshading: flat,
    hoverinfo: "none",
    cmin: 0,
    cmax: palette.length,
    showscale: false,
    colorscale: stops.map((rgb, n) => [n / palette.length, `rgb(${rgb})`]),
    lighting: {
      ambient: 0.4,
      diffuse: 0.62,
      specular: 0.12,
      roughness: 0.6,
      vertexnormalsepsilon: 0,
      facenormalsepsilon: 0,
    },
    lightposition: { x: -70000, y: 100000, z: -250 },
  };
  return { trace, owners };
}

export class Scene {
  /** `hover` and `pick` are given a mesh's label. `tilt` is where the eye is, beside straight above. */
  constructor(element, { hover, pick, tilt = [0, 0] }) {
    Object.assign(this, { element, hover, tilt, hovered: null, revision: 0 });
    let pressed;
    new ResizeObserver(() => element.on && element.clientWidth && Plotly.Plots.resize(element)).observe(element);
    element.addEventListener("pointerdown", (event) => (pressed = event), true);
    element.addEventListener(
      "click",
      (event) => {
        const still = Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) < 4;
        if (still && this.hovered != null) pick(this.hovered);
      },
      true,
    );
  }

  /** Draws layers of meshes. The camera is kept for as long as `subject` stays the same. */
  async draw(layers, subject, { room = 1, notes = [] } = {}) {
    await loadPlotly();
    const { element, tilt } = this;
    const joined = layers.filter((layer) => layer.meshes.length).map(join);
    const traces = joined.map(({ trace }) => trace);
    this.owners = joined.map(({ owners }) => owners);
    element.style.visibility = traces.length ? "" : "hidden";
    if (!traces.length) return;
    const first = !element.on;
    if (subject !== this.subject) {
      this.subject = subject;
      this.layout = layout(traces, tilt, element.clientWidth / element.clientHeight, room, ++this.revision);
    }
    this.layout.scene.annotations = notes.map(({ at: [x, y], text }) => ({
      x,
      y: -y,
      z: 0,
      text,
      font: { color: "#c5ccd9", size: 12 },
      showarrow: false,
      yanchor: "top",
    }));
    await Plotly.react(element, traces, this.layout, { displayModeBar: false, responsive: true });
    if (!first) return;
    const point = (label) => {
      this.hovered = label;
      this.hover(label);
    };
    element.on("plotly_hover", ({ points: [at] }) => point(this.owners[at.curveNumber]?.[at.pointNumber]));
    element.on("plotly_unhover", () => point(null));
  }
}

function layout(traces, tilt, proportion, room, revision) {
  const ranges = ["x", "y", "z"].map((axis) => {
    const [low, high] = [Math.min, Math.max].map((pick) =>
      pick(...traces.map((trace) => trace[axis].reduce((a, b) => pick(a, b)))),
    );
    return [low, high];
  });
  const sides = ranges.map(([low, high]) => high - low);
  const seen = tilt.map((away, n) => sides[n] + (Math.abs(away) / EYE) * sides[2]);
  // An orthographic view is two units high. Plotly cuts off what is outside the ranges, hence the margin.
  const scale = 2 / room / Math.max(seen[0] / proportion, seen[1]),
    margin = 0.1 * Math.max(...sides);
  const scene = {
    aspectmode: "manual",
    aspectratio: {},
    dragmode: "orbit",
    bgcolor: "#0b0e13",
    uirevision: revision,
    camera: { projection: { type: "orthographic" }, eye: { x: tilt[0], y: tilt[1], z: EYE }, up: { x: 0, y: 1, z: 0 } },
  };
  ["x", "y", "z"].forEach((axis, n) => {
    scene[`${axis}axis`] = { visible: false, showspikes: false, range: [ranges[n][0] - margin, ranges[n][1] + margin] };
    scene.aspectratio[axis] = (sides[n] + 2 * margin) * scale;
  });
  return { scene, margin: { l: 0, r: 0, t: 0, b: 0 }, paper_bgcolor: "#0b0e13", showlegend: false };
}
