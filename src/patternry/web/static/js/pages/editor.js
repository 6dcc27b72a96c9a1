// Defines a new agent, or changes a saved one: in a form, or as the text of its file.

import { api } from "../api.js";
import { fill, h } from "../dom.js";
import { agentControl } from "../form/agent.js";
import { draftOf, editorLink, isDraftText } from "../form/drafts.js";
import { clearMistakes, elementAt, goToMistake, showInvalid, showMistake } from "../form/mistakes.js";
import { sourceControl } from "../form/source.js";
import { updateTools } from "../form/tools.js";
import { merged, same } from "../form/values.js";
import { agentLink, dialog, field, form, go, heading, hideToast, page, toast } from "../widgets.js";

const NEW = { definition: { pattern: "react" }, text: 'pattern = "react"\n', mistakes: [] };
const NAME_RULE = "Lower-case letters, digits, - and _.";
const pathOf = (name) => `agents/${encodeURIComponent(name)}`;

/** TOML has no null, so one stands for a value that JSON could not bring here, such as `inf`. */
const isWhole = (value) => value != null && (typeof value !== "object" || Object.values(value).every(isWhole));
const fitsForm = ({ definition }) => isWhole(definition);

export async function editorPage({ name, query, signal }) {
  const [catalog, saved] = await Promise.all([api("catalog", { signal }), name ? api(pathOf(name), { signal }) : NEW]);
  if (name && !saved.editable) throw new Error(`The server was started with ${name}, so it cannot be changed here.`);
  if (saved.text === null) throw new Error(saved.problem);
  // Edits are opened where they were made, so that the form and the text never hold different ones.
  const asText = !fitsForm(saved) || (isDraftText(name) ?? query.has("text"));
  if (asText !== query.has("text")) history.replaceState(history.state, "", editorLink(name, asText));
  const draft = draftOf(name, asText);
  const holder = h("div.stack");
  const startOf = ({ text, definition, version }) => ({ version, content: asText ? text : definition });

  /** `edits` has the `fileName` and the `content` to show, and the `start` from which they were made. */
  function open(file, edits, note) {
    const start = edits?.start ?? startOf(file);
    const reopen = (...given) => (open(...given), holder.querySelector("input").focus());
    const discard = (newest = file) => (draft.drop(), reopen(newest));
    const merge = (newest, mine) => {
      const clashes = [];
      const content = merged(start.content, mine.content, newest.definition, clashes);
      const both = clashes.length ? ` Where both changed it, yours is shown: ${clashes.join(", ")}.` : "";
      reopen(newest, { ...mine, content, start: startOf(newest) }, `This is the newer file with your changes.${both}`);
    };
    const undo = h("button.small", { type: "button", onclick: () => discard() }, "Discard my changes");
    const state = { name, asText, catalog, draft, start, discard, merge };
    fill(
      holder,
      edits && h("div.row.spread.callout.warn", { role: "status" }, note, undo),
      editor(state, file, edits ?? { fileName: name, content: start.content }),
    );
  }

  open(saved, draft.read(), "These are your changes from earlier. They are not saved yet.");
  hideToast();
  addEventListener("beforeunload", (event) => draft.read() && event.preventDefault(), { signal });
  signal.addEventListener(
    "abort",
    () => draft.read() && toast("Your changes are kept in this tab until you save them."),
  );
  return page(
    "narrow",
    heading(
      name ? `Edit ${name}` : "New agent",
      "It is saved as an agent file, which the command line and Python can use too.",
      fitsForm(saved) && otherWay(name, asText, draft),
    ),
    holder,
  );
}

function otherWay(name, asText, draft) {
  const href = editorLink(name, !asText);
  const onclick = (event) => {
    if (!draft.read()) return;
    event.preventDefault();
    const advice = `The ${asText ? "form" : "text"} shows only what is saved. To keep your changes, close this and save first.`;
    dialog("Your changes are not saved", "Discard them", () => (draft.drop(), go(href)), h("p", advice));
    document.querySelector("dialog button:last-child").focus();
  };
  return h("a.button", { href, onclick }, asText ? "Edit in the form" : "Edit as text");
}

function editor({ name, asText, catalog, draft, start, discard, merge }, file, edits) {
  const fileName = h("input", {
    value: edits.fileName,
    required: true,
    "data-first": !name,
    "data-refusal": NAME_RULE,
  });
  const nameField = field("Name", fileName, { help: name ? "Change it to copy or rename the agent." : NAME_RULE });
  const agent = asText ? sourceControl(edits.content, nameField) : agentControl(edits.content, catalog, nameField);
  const read = () => ({ fileName: fileName.value, content: agent.read(), start });
  const untouched = asText ? start.content.replace(/\r\n?/g, "\n") : start.content;
  const submit = h("button.primary");
  const rename = h("button", "Rename and save");
  const cancel = h(
    "a.button",
    { href: name ? agentLink(name) : "#/agents", onclick: () => ((isOver = true), draft.drop()) },
    "Cancel",
  );
  const conflict = h("div.stack");
  // A conflict's choices come below Save, so that a second click on that cannot hit one.
  const element = form("form.card.stack", save, agent.element, h("div.row", submit, rename, cancel), conflict);
  let isOver = false;

  function update() {
    const isRenamed = Boolean(name) && fileName.value !== name;
    fileName.pattern = name && !isRenamed ? ".+" : "[a-z0-9][a-z0-9_\\-]{0,63}";
    submit.textContent = isRenamed ? "Save as a copy" : "Save";
    rename.hidden = !isRenamed;
    updateTools(element);
    const now = read();
    if (isOver || !element.isConnected) return;
    if (now.fileName === name && same(now.content, untouched)) draft.drop();
    else draft.keep(now);
  }

  function mark(mistakes) {
    for (const { keys, message } of mistakes)
      if (asText) showMistake(agent.file, [keys.join("."), message].filter(Boolean).join(": "));
      else showMistake(elementAt(agent.element, keys), message);
    agent.pointAt?.(mistakes[0]?.message ?? "");
  }

  async function save(event, version = start.version) {
    clearMistakes(element);
    fill(conflict);
    if (showInvalid(element)) return goToMistake(element);
    const { fileName: target, content } = read();
    const isCopy = Boolean(name) && target !== name;
    const move = isCopy && event.submitter === rename;
    const expected = version && (!isCopy || move) ? { "if-match": version } : { "if-none-match": "*" };
    const query = isCopy ? { source: name, move } : {};
    try {
      const [path, body] = asText ? [`${pathOf(target)}/file`, { text: content }] : [pathOf(target), content];
      await api(path, { method: "PUT", body, query, headers: expected });
    } catch (error) {
      return explain(error, event, expected["if-match"]);
    }
    isOver = true;
    draft.drop();
    go(agentLink(target));
  }

  async function explain(error, event, version) {
    const newest = error.status === 412 && version && (await newestFile(name));
    if (newest && newest.version !== version) return showConflict(error.message, newest, event);
    if (error.status === 422) mark(error.mistakes ?? [{ keys: [], message: error.message }]);
    else showMistake([409, 412].includes(error.status) ? nameField : conflict, error.message);
    goToMistake(element);
  }

  function showConflict(message, newest, event) {
    const choice = (label, onclick) => h("button", { type: "button", onclick }, label);
    const choices = [
      !asText && fitsForm(newest) && choice("Add my changes to it", () => merge(newest, read())),
      choice(newest.version ? "Replace it with mine" : "Save it again", () => save(event, newest.version ?? null)),
      newest.version &&
        choice("Discard mine", () =>
          fitsForm(newest) || asText ? discard(newest) : (draft.drop(), location.reload()),
        ),
    ];
    const now = newest.version && h("details", h("summary", "The file as it is now"), h("pre", newest.text));
    fill(conflict, h("div.stack.tight", h("p.callout.bad", { role: "alert" }, message), now, h("div.row", choices)));
    conflict.querySelector("button").focus();
  }

  element.noValidate = true;
  for (const event of ["input", "change", "click"]) element.addEventListener(event, update);
  queueMicrotask(update);
  if (same(edits.content, start.content) && start.version === file.version) mark(mistakesIn(file));
  return [file.problem && !mistakesIn(file).length && withheldNotice(file.problem), element];
}

const newestFile = (name) => api(pathOf(name)).catch((error) => (error.status === 404 ? {} : Promise.reject(error)));

const mistakesIn = (file) => (file.definition ? file.mistakes : [{ keys: [], message: file.problem }]);

const withheldNotice = (problem) =>
  h(
    "p.callout.warn",
    `This server cannot run it. ${problem}\nYou can still edit it: what the server does not offer is saved as it is.`,
  );
