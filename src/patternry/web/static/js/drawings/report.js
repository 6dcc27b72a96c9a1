// A report beside its sources.

import { h } from "../dom.js";
import { markdown } from "../markdown.js";

const CITATION = /\[(\d{1,4})\]/;
const SOURCE_LIST = "\n## Sources\n";

export function report({ sources }, text) {
  const cards = new Map(
    sources.map((source, index) => [
      String(source.number ?? index + 1),
      sourceCard(source, source.number ?? index + 1),
    ]),
  );
  const cite = (number) =>
    cards.has(number)
      ? h("button.cite", { "aria-label": `Source ${number}`, onclick: () => cards.get(number).focus() }, number)
      : `[${number}]`;
  const cited = (stretch) => stretch.split(CITATION).map((piece, index) => (index % 2 ? cite(piece) : piece));
  const body = cards.size && text.includes(SOURCE_LIST) ? text.slice(0, text.lastIndexOf(SOURCE_LIST)) : text;
  return h(
    "div.article",
    h("div.stack.prose", markdown(body, cited)),
    cards.size > 0 && h("div.stack.tight.drawing", h("h4.faint", "Sources"), [...cards.values()]),
  );
}

function sourceCard({ title, url, text }, number) {
  const address = /^https?:\/\//i.test(url ?? "")
    ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url)
    : url;
  return h(
    "div.source.small",
    { tabindex: 0 },
    h("b", `${number}. ${title || url}`),
    title && url !== title && h("div.clip.faint", address),
    h("p.faint", text),
  );
}
