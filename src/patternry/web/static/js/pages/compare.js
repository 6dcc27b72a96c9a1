// The form that starts a comparison or an optimisation.

import { api, post } from "../api.js";
import { h } from "../dom.js";
import { choiceControl, group, limitsControl, numberControl, readAll } from "../form/controls.js";
import { dataControl } from "../form/data.js";
import { comparisonDraft } from "../form/drafts.js";
import { field, form, go, heading, page, select } from "../widgets.js";
import { reportLink } from "./reports.js";

const AIMS = [
  ["compare", "Compare them, and recommend one"],
  ["cheapest", "Optimise: the cheapest that is as good as the best"],
  ["best", "Optimise: the most accurate"],
];
const SCORERS = [
  ["exact", "The same text"],
  ["number", "The same number"],
  ["choice", "The same choice"],
  ["contains", "Contains the answer"],
  ["f1", "Shared words (F1)"],
  ["judge", "A model judges"],
];

export async function comparePage({ signal }) {
  const [catalog, agents, files] = await Promise.all(["catalog", "agents", "data"].map((path) => api(path, { signal })));
  const earlier = comparisonDraft.read() ?? {};
  const data = dataControl(files, catalog.max_request_bytes, earlier);
  const aim = select(AIMS, earlier.aim ?? "compare");
  const usable = agents.filter(({ problem }) => !problem).map(({ name }) => name);
  const controls = {
    agents: ticks("Agents", usable, earlier.agents, "Tools really run. A call that needs approval fails its case."),
    models: ticks("Models", catalog.models, earlier.models, "Each agent runs on each. With none, each keeps its own."),
    scorer: choiceControl("A right answer is", earlier.scorer, SCORERS, "Chosen by the data"),
    sample: numberControl("Cases to use", earlier.sample, { whole: true, placeholder: "All" }),
    limits: limitsControl(earlier.limits ?? {}, {}, "Budget for all the runs (give at least one limit)"),
  };
  const read = () => ({ ...data.read(), ...readAll(controls) });
  const start = async () => {
    const order = read();
    if (!order.data) throw new Error("Upload a data file.");
    if (!order.agents.length) throw new Error("Tick at least one agent.");
    const kind = aim.value === "compare" ? {} : { kind: "optimize", goal: aim.value };
    go(reportLink((await post("reports", { limits: {}, ...order, ...kind })).name));
  };
  const help = "Optimising also tries cascades and votes of them, and tests its choice on cases that it kept back.";
  const element = page(
    "narrow",
    heading("New comparison", "Run agents on tasks whose answers you know."),
    form(
      "form.stack",
      start,
      h("section.card.stack", { "aria-label": "Data" }, data.element),
      h("div.card.fields", field("Aim", aim, { help, whole: true }), Object.values(controls).map(({ element }) => element)),
      h("div.row", h("button.primary", "Start")),
    ),
  );
  for (const event of ["input", "change"])
    element.addEventListener(event, () => comparisonDraft.keep({ ...read(), aim: aim.value }));
  return element;
}

function ticks(legend, names, ticked, help) {
  const boxes = names.map((value) => h("input", { type: "checkbox", value, checked: ticked?.includes(value) }));
  return {
    element: group(legend, h("div.ticks", boxes.map((box) => h("label.check.text", box, box.value))), h("span.faint.small", help)),
    read: () => boxes.filter((box) => box.checked).map((box) => box.value),
  };
}
