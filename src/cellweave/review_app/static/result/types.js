// Colouring the outlines by cell type, in a result that has types.

import { $ } from "../shared/elements.js";
import { BY_LABEL } from "../shared/painting.js";
import { get } from "../shared/requests.js";
import { latest } from "../shared/turns.js";
import { about, app, onChange, render, slices } from "./state.js";

const recolour = latest(async () => {
  const name = $("by-type").checked ? `${app.time} ${app.state.revision}` : BY_LABEL.name;
  if (name === slices.colouring.name) return;
  const types = $("by-type").checked && new Map(await get("types", { t: app.time }));
  const palette = about.type_colours,
    mark = [255, 255, 255]; // one of the types is amber
  slices.colouring = types ? { name, palette, mark, colourOf: (label) => types.get(label) ?? 0 } : BY_LABEL;
  render();
  await slices.refresh();
});

if (about.type_colours) {
  $("typed").hidden = false;
  $("by-type").onchange = recolour;
  onChange(recolour);
}
