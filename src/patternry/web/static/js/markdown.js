// The Markdown that models write, as elements. Markup in it stays text, and an image is only linked to.

import { h } from "./dom.js";

const FENCE = /^\s*(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^\s*([-*_])(\s*\1){2,}\s*$/;
const QUOTE = /^\s*> ?/;
const ITEM = /^(\s*)(?:[-*+]|(\d{1,9})[.)])\s+/;
const TABLE_RULE = /^[\s|:]*-[\s|:-]*$/;
const DEEPEST = 12;
const SPAN = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]#|~])/,
    /(?<!`)(?<ticks>`{1,3})(?<code>[^`].{0,2000}?)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{1,300})\]\((?<address>https?:\/\/(?:[^\s()]|\([^\s()]*\)){1,2000})\)/,
    /(?<![\p{L}\p{N}_*])(?<marks>(?<m>[*_])\k<m>{0,2})(?!\s|\k<m>)(?<marked>.{0,999}?\S)\k<marks>(?![\p{L}\p{N}]|\k<m>)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gu",
);

/** `prose` may turn each stretch of ordinary text, which is never code or a link, into elements. */
export const markdown = (text, prose = (stretch) => stretch) => blocks(text.split(/\r?\n/), prose, 0);

function blocks(lines, prose, depth) {
  if (depth > DEEPEST) return h("p.text", lines.join("\n"));
  const made = [];
  let at = 0;
  const inner = (nested) => blocks(nested, prose, depth + 1);
  const isTable = () => lines[at].includes("|") && lines[at + 1]?.includes("|") && TABLE_RULE.test(lines[at + 1]);
  /** This line, and those after it that `belongs` accepts. */
  const take = (belongs) => {
    const start = at++;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const isProse = (line) => line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((each) => each.test(line));

  function block(line) {
    if (FENCE.test(line)) {
      const [, ...code] = take((each) => !each.trim().startsWith(line.match(FENCE)[1]));
      at++;
      return h("pre", code.join("\n"));
    }
    if (HEADING.test(line)) {
      const [, { length }, title] = lines[at++].match(HEADING);
      return h(length === 1 ? "h3" : "h4", spans(title, prose));
    }
    if (RULE.test(line)) return take(() => false) && h("hr");
    if (QUOTE.test(line))
      return h("blockquote.stack.tight", inner(take((each) => QUOTE.test(each)).map((each) => each.replace(QUOTE, ""))));
    if (ITEM.test(line)) return list(line.match(ITEM));
    if (isTable()) return table(take((each) => each.includes("|")), prose);
    return h("p.text", spans(take((each) => isProse(each) && !isTable()).join("\n"), prose));
  }

  function list([, { length: indent }, number]) {
    const items = [];
    const isSibling = (match) => match && match[1].length <= indent && !match[2] === !number;
    while (at < lines.length && isSibling(lines[at].match(ITEM))) {
      const [first, ...rest] = take((each) => !each.trim() || each.search(/\S/) > indent);
      const [{ length: width }] = first.match(ITEM);
      items.push(h("li", inner([first.slice(width), ...rest.map((each) => each.slice(Math.min(width, each.search(/\S|$/))))])));
    }
    return h(number ? "ol" : "ul", { start: number }, items);
  }

  while (at < lines.length) lines[at].trim() ? made.push(block(lines[at])) : at++;
  return made;
}

function table([head, , ...body], prose) {
  const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
  const row = (tag) => (line) => h("tr", cells(line).map((cell) => h(tag, spans(cell.trim(), prose))));
  return h("div.drawing", h("table", h("thead", row("th")(head)), h("tbody", body.map(row("td")))));
}

function spans(text, prose) {
  const made = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    made.push(prose(text.slice(end, match.index)), span(match.groups, prose));
    end = match.index + match[0].length;
  }
  return [...made, prose(text.slice(end))];
}

function span({ escaped, code, label, address, marks, marked }, prose) {
  if (code) return h("code", code);
  if (address) return h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, label);
  if (!marks) return escaped;
  const content = spans(marked, prose);
  return marks.length === 1 ? h("em", content) : h("strong", marks.length === 3 ? h("em", content) : content);
}
