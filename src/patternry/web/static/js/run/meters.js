// What a run has spent, against its limits.

import { h } from "../dom.js";
import { cost, count, dollars, duration, percent, tokensOf } from "../format.js";

export function meters({ usage, limits, per_tool: perTool }, seconds) {
  const split = `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`;
  const priceless = usage.unpriced_calls ? `No price is known for ${count(usage.unpriced_calls)} of its calls` : null;
  return [
    meter("Model calls", usage.model_calls, limits.model_calls, count),
    meter("Tool calls", usage.tool_calls, limits.tool_calls, count),
    perTool.map(({ tool, calls, limit }) => meter(`Calls to ${tool}`, calls, limit, count)),
    meter("Tokens", tokensOf(usage), limits.tokens, count, { title: split }),
    meter("Cost", usage.usd, limits.usd, dollars, { shown: cost(usage), title: priceless }),
    meter("Time", seconds, limits.seconds, duration, { title: "Without waits for a person" }),
  ];
}

function meter(label, spent, limit, format, { shown = format(spent), title } = {}) {
  const figure = [
    h("div.faint.small", label),
    h("div.clip", h("b", shown), limit != null && h("span.faint.small", ` of ${format(limit)}`)),
  ];
  if (limit == null) return h("div.meter", { title }, figure);
  const share = limit ? spent / limit : 1;
  const range = {
    role: "meter",
    "aria-label": label,
    "aria-valuenow": spent,
    "aria-valuemin": 0,
    "aria-valuemax": limit,
  };
  return h(
    "div.meter",
    { title },
    figure,
    h(`div.gauge.${share >= 0.85 ? "warn" : ""}`, range, h("i", { style: { "--share": percent(share) } })),
  );
}
