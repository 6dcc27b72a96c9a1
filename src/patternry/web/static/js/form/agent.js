// The form for one agent of any pattern, built from the catalog's description of that pattern.

import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { field } from "../widgets.js";
import * as controls from "./controls.js";
import { fieldControl, takesAgents } from "./fields.js";
import { patternSwitcher } from "./switching.js";
import { toolsControl } from "./tools.js";
import { isTable, isText, keyIn, patternNamed, valueIn } from "./values.js";

/** With a `nameField` it is the top agent, which its file names. Else it is a member. */
export function agentControl(definition, catalog, nameField) {
  const isTop = Boolean(nameField);
  const described = (name = "") =>
    patternNamed(name, catalog) ?? { name: String(name), fields: [], roles: [], prompts: {}, summary: "" };
  const first = described(valueIn(definition, "pattern"));
  const picker = h("select", { onchange: switchPattern }, patternOptions(catalog.patterns, first.name));
  const summary = h("p.faint.small");
  const choice = h("div.field", { "data-key": "pattern" }, field("Pattern", picker), summary);
  const notice = h("p.callout.warn", { role: "status", hidden: true });
  const [name, body] = [h("div", nameField), h("div.stack")];
  const switched = patternSwitcher();
  const title = () => valueIn(parts.read(), "name") ?? (isTop ? "This agent" : pattern.name);
  let pattern;
  let parts;

  function draw(values, next) {
    pattern = next;
    const context = {
      catalog,
      title,
      memberControl: (member) => agentControl(member, catalog),
      isEmptyTeamMeant: pattern === first && !valueIn(definition, "members")?.length,
    };
    const hidden = [keyIn(values, "pattern"), isTop && values.format === 1 && "format"];
    parts = controls.tableControls(values, makersFor(pattern, context, isTop), { hidden });
    summary.textContent = pattern.summary;
    if (!isTop) fill(name, parts.elements("name"));
    fill(body, layout(pattern, parts, values, isTop));
  }

  function switchPattern() {
    const { values, unused } = switched(parts.read() ?? {}, pattern, described(picker.value));
    notice.hidden = !unused.length;
    notice.textContent =
      `${picker.value} has no place for: ${unused.join(", ")}. ` +
      "Choose the earlier pattern to get them back. Saving leaves them out.";
    draw(values, described(picker.value));
  }

  draw(definition, first);
  return {
    element: h("div.stack.agent-form", h("div.pair", name, choice), notice, body),
    read: () => parts.read() ?? {},
    title,
  };
}

function patternOptions(patterns, chosen) {
  const option = (name) => h("option", { value: name, selected: name === chosen }, name);
  const families = Object.entries(Object.groupBy(patterns, (pattern) => pattern.family));
  const groups = families.map(([family, members]) =>
    h(
      "optgroup",
      { label: words(family) },
      members.map(({ name }) => option(name)),
    ),
  );
  return [!patterns.some(({ name }) => name === chosen) && option(chosen), groups];
}

function makersFor(pattern, context, isTop) {
  const { models } = context.catalog;
  const text = (key, label, options) =>
    controls.orKept(key, isText, (value) => controls.textControl(label, value, options));
  const table = (key, make) => controls.orKept(key, isTable, make);
  return {
    name: text("name", isTop ? "Shown in runs as" : "Name", { placeholder: isTop && "The name of its file" }),
    description: text("description", "Description", {
      placeholder: isTop ? "What it is for" : "What it is good at. Its team reads this.",
    }),
    instructions: text("instructions", "Instructions", {
      rows: isTop ? 3 : 2,
      placeholder: "Who it is and how it should work",
    }),
    model: controls.orKept("model", isText, (value) =>
      controls.choiceControl("Model", value, models, isTop ? `Default (${models[0]})` : "Its parent's"),
    ),
    ...Object.fromEntries(pattern.fields.map((each) => [each.name, (value) => fieldControl(each, value, context)])),
    ...(pattern.takes_tools && { tools: (value) => toolsControl(value, context) }),
    limits: table("limits", (value) => controls.limitsControl(value)),
    ...(pattern.roles.length && {
      models: table("models", (value) => controls.modelsControl(value, pattern.roles, models)),
    }),
    prompts: table("prompts", (value) => controls.promptsControl(value, pattern.prompts)),
  };
}

/** What most agents set is in view, and so is every agent inside this one. The rest is one step away. */
function layout(pattern, { elements, others }, values, isTop) {
  const isSet = ({ name }) => valueIn(values, name) !== undefined;
  const isMain = (about) => about === pattern.fields[0] || isTop || about.kinds.includes("agents");
  const place = (about) => {
    if (takesAgents(about) && isSet(about)) return "wide";
    if (about.advanced) return "rare";
    return about.kind === "lines" || (takesAgents(about) && isMain(about)) ? "wide" : "small";
  };
  const fields = (where) => pattern.fields.filter((about) => place(about) === where).map(({ name }) => name);
  const usual = [h("div.fields", elements("model", fields("small"))), elements("tools", "limits")];
  const rare = [h("div.fields", elements(isTop ? "name" : [], fields("rare"))), elements("models", "prompts")];
  const more = (title, content) => h("details", h("summary", title), h("div.stack", content));
  return [
    elements("description", "instructions", fields("wide")),
    isTop && usual,
    others.length > 0 && controls.group("Also in the file", others),
    isTop ? more("More settings and prompts", rare) : more("Model, tools and limits", [usual, rare]),
  ];
}
