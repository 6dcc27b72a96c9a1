// Data files: choosing or uploading one, seeing how it reads, and adding a run to one.

import { api, post, request, runPath } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, count } from "../format.js";
import { action, dialog, download, field, select, toast } from "../widgets.js";
import { readAll, textControl } from "./controls.js";

const dataPath = (name) => `data/${encodeURIComponent(name)}`;
const inCases = (number) => `${count(number)} ${number === 1 ? "case" : "cases"}`;

/** `earlier` is what its `read` gave on the last visit. */
export function dataControl(names, maxRequestBytes, earlier) {
  const given = names.includes(earlier.data) ? earlier : { data: names[0] };
  const chosen = select(names, given.data);
  const picker = h("input", { type: "file", "data-first": true, accept: ".csv,.tsv,.txt,.json,.jsonl,.ndjson,.xlsx,.gz" });
  const columns = {
    task_column: textControl("Task column", given.task_column, { placeholder: "Found by its name" }),
    answer_column: textControl("Answer column", given.answer_column, { placeholder: "Found by its name" }),
  };
  const preview = h("div.stack.tight", { role: "status" });
  const refuse = (message) => fill(preview, h("p.callout.bad", message));
  let asked = 0;

  async function show() {
    const mine = ++asked;
    details.hidden = !chosen.value;
    if (!chosen.value) return fill(preview);
    const read = await api(dataPath(chosen.value), { query: readAll(columns) }).catch((error) => error);
    if (mine === asked) read instanceof Error ? refuse(read.message) : fill(preview, firstCases(read));
  }
  async function upload() {
    const [file] = picker.files;
    if (!file) return;
    const last = chosen.value;
    chosen.value = ""; // if this one is refused, Start must not take the last one for it
    try {
      const most = (maxRequestBytes - 100) * 0.75;
      if (file.size > most) throw new Error(`${file.name} is over ${bytes(most)}. Gzip it, or use patternry compare.`);
      await api(dataPath(file.name), { method: "PUT", body: { content: await base64(file) } });
    } finally {
      picker.value = "";
      details.hidden = !last && !chosen.length;
    }
    if (![...chosen.options].some(({ value }) => value === file.name)) chosen.append(h("option", { value: file.name }, file.name));
    chosen.value = file.name;
    chosen.dispatchEvent(new Event("change", { bubbles: true }));
  }
  async function remove() {
    await api(dataPath(chosen.value), { method: "DELETE" });
    chosen.selectedOptions[0].remove();
    await show();
  }
  const save = action(async () => chosen.value && download(await request(`${dataPath(chosen.value)}/file`), chosen.value));
  const confirm = () => chosen.value && dialog(`Delete ${chosen.value}?`, "Delete", remove, h("p", "Its reports stay."));
  const details = h(
    "div.fields",
    { onchange: show },
    field("Data file", chosen),
    Object.values(columns).map(({ element }) => element),
    h(
      "div.field.whole",
      h(
        "div.row",
        h("button.small", { type: "button", onclick: save }, "Download"),
        h("button.small", { type: "button", onclick: confirm }, "Delete"),
      ),
    ),
  );
  picker.addEventListener("change", action(upload, refuse));
  show();
  const help = "CSV, TSV, JSON, JSON Lines or xlsx, with a column of tasks and one of answers.";
  return {
    element: [field("Upload a data file", picker, { help }), details, preview],
    read: () => ({ data: chosen.value, ...readAll(columns) }),
  };
}

function firstCases({ cases, first }) {
  const rows = first.map(({ task, answer }) => h("tr", h("td.text", task), h("td.text", answer)));
  return [h("p.faint", `${inCases(cases)}, starting with:`), h("table", h("tr", h("th", "Task"), h("th", "Answer")), rows)];
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

export async function offerCase(id) {
  const [run, names] = await Promise.all([api(runPath(id)), api("data")]);
  const open = names.filter((name) => /\.(jsonl|csv|tsv)$/i.test(name));
  const file = select([...open, ["", "A new file"]], open[0] ?? "", { onchange: () => (naming.hidden = Boolean(file.value)) });
  const fresh = h("input", { value: "cases.jsonl" });
  const naming = Object.assign(field("Name", fresh), { hidden: open.length > 0 });
  const answer = h("textarea", { rows: 4, value: run.status === "done" ? run.text : "" });
  const calls = h("input", { type: "checkbox" });
  const add = async () => {
    const name = file.value || `${fresh.value.trim().replace(/\.jsonl$/i, "")}.jsonl`;
    const { cases } = await post(`${dataPath(name)}/cases`, { run_id: id, answer: answer.value, calls: calls.checked });
    toast(`${name} now has ${inCases(cases)}.`);
  };
  dialog(
    "Add as a case",
    "Add",
    add,
    field("Data file", file),
    naming,
    field("Expected answer", answer, { help: "Correct it, and cut it down to what a right answer must say." }),
    h("label.check", calls, "Also expect its tool calls"),
  );
}
