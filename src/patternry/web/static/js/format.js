// Numbers, times and names, as people read them.

export const count = (number) => (number ?? 0).toLocaleString("en-US");
export const tokensOf = (usage) => (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);
export const percent = (share) => `${Math.min(100, Math.max(0, share * 100))}%`;

/** Data that is short stays on one line. */
export function asText(value) {
  if (typeof value === "string") return value;
  const spread = JSON.stringify(value, null, 2) ?? "";
  return spread.length > 72 ? spread : spread.replace(/,\n */g, ", ").replace(/\n */g, "");
}

export function dollars(amount) {
  return `$${amount.toFixed(amount < 0.1 && Number(amount.toFixed(2)) !== amount ? 4 : 2)}`;
}

/** A model with no known price is not a free one. */
export function cost(usage) {
  if (!usage?.unpriced_calls) return dollars(usage?.usd ?? 0);
  return usage.usd ? `over ${dollars(usage.usd)}` : "–";
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1).replace(".0", "")} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() / 1000 - time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time * 1000).toLocaleDateString(undefined, { dateStyle: "medium" });
}

export function bytes(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** max_steps as "Max steps". */
export function words(name) {
  const text = name.replaceAll("_", " ");
  return text.charAt(0).toUpperCase() + text.slice(1);
}
