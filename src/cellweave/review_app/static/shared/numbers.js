// Numbers, and how they are written.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function number(value) {
  if (value == null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  const whole = Number.isInteger(value) || Math.abs(value) >= 100;
  return whole ? Math.round(value).toLocaleString("en") : value.toPrecision(Math.abs(value) < 1 ? 2 : 3);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** As `number`, in at most seven characters, for a narrow column. */
export function short(value) {
  const text = number(value);
  return text.length <= 7 ? text : Math.abs(value) > 1 ? compact.format(value) : value.toExponential(1);
}

export const words = (column) =>
  column.replace(/_um([23]?)$/, (_, power) => `, µm${{ 2: "²", 3: "³" }[power] ?? ""}`).replaceAll("_", " ");

export function percentiles(values, shares) {
  const step = Math.floor(values.length / 20000) | 1;
  const sample = Float32Array.from({ length: Math.ceil(values.length / step) }, (_, i) => values[i * step])
    .filter(Number.isFinite)
    .sort();
  return shares.map((share) => sample[Math.round(share * (sample.length - 1))]);
}
