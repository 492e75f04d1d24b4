// Numbers, and how they are written.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function number(value) {
  if (value == null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  const whole = Number.isInteger(value) || Math.abs(value) >= 100;
  return whole ? Math.round(value).toLocaleString("en") : value.toPrecision(Math.abs(value) < 1 ? 2 : 3);
}

export const words = (column) =>
  column.replace(/_um([23]?)$/, (_, power) => `, µm${{ 2: "²", 3: "³" }[power] ?? ""}`).replaceAll("_", " ");

export function percentiles(values, shares) {
  const step = Math.floor(values.length / 20000) | 1;
  const sample = Float32Array.from({ length: Math.ceil(values.length / step) }, (_, i) => values[i * step]).sort();
  return shares.map((share) => sample[Math.round(share * (sample.length - 1))]);
}
