// One step's exact input and output.

import { h } from "../dom.js";
import { asText, cost, count, duration, words } from "../format.js";
import { decided } from "../requests.js";
import { badge, exactArguments } from "../widgets.js";

const OPEN_MESSAGES = 2;
const KINDS = { agent: "Agent", model: "Model call", tool: "Tool call", step: "Step", question: "Request" };

const part = (title, ...content) => h("div.stack.tight", h("h3", title), content);
const block = (value) => (value == null || value === "" ? null : h("pre", asText(value)));
const call = ({ name, arguments: values }) => h("div.stack.tight.call", h("code", `→ ${name}`), exactArguments(values));

const headOf = ({ name, kind, status }, ...buttons) =>
  h("div.row.spread.inspector-head", h("div.row", h("h2", name || KINDS[kind]), badge(status)), buttons);

/** A step whose details are on their way, or could not be fetched. */
export function unloaded(row, failure, onRetry) {
  if (!failure) return [headOf(row), h("p.faint", "Loading…")];
  return [headOf(row, h("button.small", { onclick: onRetry }, "Load again")), h("p.callout.bad", failure)];
}

/** `streamed` is the text so far of a model call that has not ended. */
export function inspect(step, streamed, onFork) {
  const fork = step.key && !step.isLive && h("button.small", { onclick: onFork }, "Fork from here");
  const head = headOf(step, fork);
  if (step.isLive)
    return [
      head,
      streamed ? part("Reply so far", block(streamed)) : h("p.faint", "Its input and output appear when it ends."),
    ];
  return [head, facts(step), step.kind === "model" ? exchange(step) : inputAndOutput(step)];
}

function facts({ key, kind, status, model, agent, seconds, usage, details }) {
  const calls = usage.model_calls > 0;
  const entries = [
    ["Step", key],
    kind === "agent" ? ["Pattern", details.pattern] : ["Agent", agent],
    ["Model", model],
    ["Time", status !== "running" && duration(seconds)],
    ["Tokens", calls && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`],
    ["Cached", usage.cached_tokens > 0 && count(usage.cached_tokens)],
    ["Cost", calls && cost(usage)],
    ["Ended by", details.finish],
    ["Attempts", details.attempts > 1 && details.attempts],
  ];
  return h(
    "dl.facts",
    entries.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

function exchange({ messages, output, details }) {
  const earlier = messages.slice(0, -OPEN_MESSAGES);
  const folded = h("div.stack");
  const unfold = () => folded.hasChildNodes() || folded.append(...earlier.map(message));
  return [
    details.tools?.length > 0 && part("Tools offered", h("code", [details.tools].flat().join(", "))),
    earlier.length > 0 &&
      h(
        "details.small",
        { ontoggle: unfold },
        h("summary", `${count(earlier.length)} earlier message${earlier.length > 1 ? "s" : ""}`),
        folded,
      ),
    messages.slice(-OPEN_MESSAGES).map(message),
    part("Reply", block(output), details.calls?.map(call)),
  ];
}

function message({ role, name, text, calls = [], images = [], files = [] }) {
  // An image at an address is named, not loaded: loading it would tell its host about this page's reader.
  const pictures = images.map(({ url }) =>
    url.startsWith("data:image/") ? h("img", { src: url, alt: "An image that was sent" }) : block(url),
  );
  const attached = files.map((file) => h("details", h("summary", file.name), block(file.text)));
  return part(name ? `${words(role)}: ${name}` : words(role), attached, block(text), pictures, calls.map(call));
}

function inputAndOutput({ kind, input, output, details }) {
  const isCall = input?.constructor === Object;
  const { decision, reason } = details;
  const [given, got] = { agent: ["Task", "Answer"], question: ["Asked", "Decision"] }[kind] ?? ["Arguments", "Result"];
  return [
    input != null && part(given, isCall ? exactArguments(input) : block(input)),
    kind === "tool" && decision != null && part("Decision", decided(details, details.pending)),
    block(output) && part(got, block(output)),
    reason && part("Reason", h("p.text", reason)),
  ];
}
