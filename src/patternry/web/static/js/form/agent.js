// The form for one agent of any pattern, built from the catalog's description of that pattern.

import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { field } from "../widgets.js";
import * as controls from "./controls.js";
import { membersControl } from "./members.js";
import { toolsControl } from "./tools.js";

const WIDE_KINDS = ["lines", "agents", "named_agents"];

/** With a `nameField` it is the top agent, which its file names. Else it is a member. */
export function agentControl(definition, catalog, nameField) {
  const described = (name) => catalog.patterns.find((each) => each.name === name);
  const picker = h("select", { onchange: switchPattern }, patternOptions(catalog.patterns, definition.pattern));
  const summary = h("p.faint.small");
  const body = h("div.stack");
  const name = nameField ? null : controls.keeping(definition.name, controls.textControl("Name", definition.name));
  const setAside = {};
  let values = definition;
  let parts;

  function draw() {
    const pattern = described(values.pattern) ?? { fields: [], roles: [], prompts: {}, summary: "" };
    const made = Object.entries(controlsFor(pattern, values, catalog, Boolean(nameField)));
    parts = Object.fromEntries(made.map(([key, control]) => [key, controls.keeping(values[key], control)]));
    summary.textContent = pattern.summary;
    fill(body, layout(pattern, parts, Boolean(nameField)));
  }

  const read = () => controls.readAll({ ...parts, ...(name && { name }) }, values);

  /** What only the old pattern takes is set aside, and comes back with it. */
  function switchPattern() {
    const [from, to, now] = [described(values.pattern), described(picker.value), read()];
    const fits = ({ name: key, kind }) => to?.fields.some((each) => each.name === key && each.kind === kind);
    const left = [
      "models",
      "prompts",
      ...(to?.takes_tools ? [] : ["tools"]),
      ...(from?.fields ?? []).filter((each) => !fits(each)).map((each) => each.name),
    ];
    setAside[values.pattern] = Object.fromEntries(left.filter((key) => key in now).map((key) => [key, now[key]]));
    for (const key of left) delete now[key];
    const tools = to?.takes_tools && Object.values(setAside).findLast((each) => each.tools)?.tools;
    values = { ...now, ...(tools && !now.tools && { tools }), ...setAside[picker.value], pattern: picker.value };
    if (tools) for (const each of Object.values(setAside)) delete each.tools;
    draw();
  }

  draw();
  return {
    element: h(
      "div.stack",
      h("div.pair", nameField ?? name.element, h("div.field", field("Pattern", picker), summary)),
      body,
    ),
    read,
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
  return [!patterns.some(({ name }) => name === chosen) && option(chosen ?? ""), groups];
}

function controlsFor(pattern, values, catalog, isTop) {
  const purpose = isTop ? "What it is for" : "What it is good at. Its team reads this.";
  return {
    description: controls.textControl("Description", values.description, { placeholder: purpose }),
    instructions: controls.textControl("Instructions", values.instructions, {
      rows: isTop ? 3 : 2,
      placeholder: controls.isTable(values.instructions)
        ? "A function gives them. Text here replaces it."
        : "Who it is and how it should work",
    }),
    model: controls.choiceControl(
      "Model",
      values.model,
      catalog.models,
      isTop ? `Default (${catalog.models[0]})` : "Its parent's",
    ),
    ...Object.fromEntries(pattern.fields.map((each) => [each.name, fieldControl(each, values[each.name], catalog)])),
    ...(pattern.takes_tools && { tools: toolsControl(values.tools, catalog.tools) }),
    limits: controls.limitsControl(values.limits),
    ...(pattern.roles.length && { models: controls.modelsControl(values.models, pattern.roles, catalog.models) }),
    prompts: controls.promptsControl(values.prompts, pattern.prompts),
  };
}

function fieldControl(about, value, catalog) {
  const { kind, help, default: standard } = about;
  const label = words(about.name);
  switch (kind) {
    case "integer":
    case "number":
      return controls.numberControl(label, value, { whole: kind === "integer", placeholder: standard, help });
    case "boolean":
      return controls.choiceControl(
        label,
        value,
        [
          [true, "Yes"],
          [false, "No"],
        ],
        `Default (${standard ? "yes" : "no"})`,
        help,
      );
    case "choice":
      return controls.choiceControl(
        label,
        value,
        about.choices,
        standard == null ? "None" : `Default (${standard})`,
        help,
      );
    case "model":
      return controls.choiceControl(label, value, catalog.models, "None", help);
    case "lines":
      return controls.linesControl(label, value, help);
    case "text":
      return controls.textControl(label, value, { placeholder: standard, required: about.required, help, whole: true });
    default:
      return membersControl(about, value, (member) => agentControl(member, catalog));
  }
}

/** What most agents set is in view. The rest is one step away. */
function layout(pattern, parts, isTop) {
  const elements = (...keys) => keys.flat().map((key) => parts[key]?.element);
  const fields = (test) => pattern.fields.filter(test).map(({ name }) => name);
  const wide = fields(({ kind, advanced }) => !advanced && WIDE_KINDS.includes(kind));
  const single = fields(({ kind, advanced }) => !advanced && kind === "agent");
  const small = fields(({ name, advanced }) => !advanced && !wide.includes(name) && !single.includes(name));
  const usual = [h("div.fields", elements("model", small)), elements("tools", single, "limits")];
  const rare = [h("div.fields", elements(fields(({ advanced }) => advanced))), elements("models", "prompts")];
  const more = (title, content) => h("details", h("summary", title), h("div.stack", content));
  return [
    elements("description", "instructions", wide),
    isTop ? [usual, more("More settings and prompts", rare)] : more("Model, tools and limits", [usual, rare]),
  ];
}
