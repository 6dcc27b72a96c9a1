// Small parts that several pages share.

import { h } from "./dom.js";
import { ago, asText, words } from "./format.js";

const TONES = {
  good: ["done", "approved", "solved"],
  warn: ["waiting", "limit", "needs_human", "stalled"],
  bad: ["failed", "denied"],
  busy: ["running", "started"],
};
const STATUS_NAMES = { limit: "Hit a limit", needs_human: "Needs a person" };
const INVISIBLE = /((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

export const tone = (status) => Object.keys(TONES).find((name) => TONES[name].includes(status)) ?? "plain";
export const statusName = (status) => STATUS_NAMES[status] ?? words(status);
export const badge = (status) => h(`span.badge.${tone(status)}`, statusName(status));
export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
export const agentLink = (name) => `#/agents/${encodeURIComponent(name)}`;
export const page = (width, ...content) => h(`div.page.stack.${width}`, ...content);
export const go = (link) => location.assign(link);
export const empty = (title, ...advice) => h("div.card.empty", h("h2", title), h("p", advice));
export const tag = (text) => h("span.tag", text);
export const when = (time) => h("time", { title: new Date(time * 1000).toLocaleString() }, ago(time));

export function heading(title, subtitle, ...actions) {
  document.title = `${title} · Patternry`;
  return h("header.heading", h("div.stack.tight", h("h1", title), h("div.faint", subtitle)), h("div.row", actions));
}

let fieldCount = 0;

export function field(label, control, { help, whole } = {}) {
  control.id = `field-${++fieldCount}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  const note = help && h("span.faint.small", { id: `${control.id}-help` }, help);
  return h(whole ? "div.field.whole" : "div.field", h("label", { for: control.id }, label), control, note);
}

/** Options are values, or [value, label] pairs. */
export function select(options, value, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (value && !pairs.some(([known]) => known === value)) pairs.push([value, `${value} (not available)`]);
  return h(
    "select",
    attributes,
    pairs.map(([key, label]) => h("option", { value: key, selected: key === value }, label)),
  );
}

/** Characters that would hide or reorder text are shown as their codes. */
export function visible(text) {
  const code = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return text.split(INVISIBLE).map((part, index) => (index % 2 ? h("span.invisible", code(part)) : part));
}

/** A call's arguments in full, with the `defaults` that stand in for those that it left out. */
export function exactArguments(values, defaults = {}) {
  const rows = Object.entries({ ...values, ...defaults }).map(([name, value]) => [
    h("dt", visible(name), Object.hasOwn(defaults, name) && " (default)"),
    h("dd", h("pre", visible(value === "" ? '""' : asText(value)))),
  ]);
  return rows.length ? h("dl.arguments", rows) : h("p.faint", "No arguments.");
}

let toastTimer;

export const hideToast = () => (document.querySelector("#toast").hidden = true);

export function toast(message) {
  const element = document.querySelector("#toast");
  element.textContent = message;
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, 8000);
}

/** A handler that ignores a second press while it works, and reports a failure. */
export function action(work, report = toast) {
  let working = false;
  return async (event) => {
    event?.preventDefault();
    if (working) return;
    working = true;
    try {
      await work(event);
    } catch (error) {
      if (error.name !== "AbortError") report(error.message);
    } finally {
      working = false;
    }
  };
}

/** A form that shows the server's refusal above its last child until the next edit, and keeps what was typed. */
export function form(selector, submit, ...content) {
  const problem = h("p.callout.bad", { role: "alert", hidden: true });
  const report = (message) => {
    Object.assign(problem, { textContent: message, hidden: false });
    problem.scrollIntoView({ block: "nearest" });
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (event.target.matches("button")) event.target.click(); // on Close, it must not mean Delete
    else event.currentTarget.requestSubmit();
  };
  const oninput = () => (problem.hidden = true);
  return h(selector, { onsubmit: action(submit, report), onkeydown, oninput }, content.slice(0, -1), problem, content.at(-1));
}

export const table = (columns, body) =>
  h(
    "div.card.flush",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([label, kind = ""]) => h(`th.${kind}`, label)),
        ),
      ),
      body,
    ),
  );

export function dialog(title, verb, submit, ...content) {
  const finish = async () => {
    await submit();
    element.close();
  };
  const close = h("button", { type: "button", onclick: () => element.close() }, "Close");
  const body = form("form.stack", finish, h("h2", title), content, h("div.row", h("button.primary", verb), close));
  const element = h("dialog.card", { "aria-label": title, onclose: () => element.remove() }, body);
  document.body.append(element);
  element.showModal();
}

/** Saves bytes without ever opening them on this origin. */
export async function download(response, name) {
  const address = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
