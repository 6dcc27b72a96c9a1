// The list of reports, and one report: its progress while it is made, and then its page.

import { api, post } from "../api.js";
import { every, h, refill } from "../dom.js";
import { limitsControl } from "../form/controls.js";
import { count, percent } from "../format.js";
import { meters } from "../run/meters.js";
import { action, agentLink, dialog, empty, field, go, heading, page, table, tag, tone, when } from "../widgets.js";

const STATUSES = { running: "Running", stopped: "Stopped", limit: "Stopped early", failed: "Failed" };
const COLUMNS = [["Report"], ["Recommended", "short"], ["Cases", "number"], ["Written", "number"]];

export const reportLink = (name) => `#/reports/${encodeURIComponent(name)}`;
const mark = (status) => STATUSES[status] && h(`span.badge.${tone(status)}`, STATUSES[status]);

export async function reportsPage({ signal }) {
  const list = h("div");
  const none = () => empty("No reports yet", "Compare agents on your data, here or with ", h("code", "patternry compare"), ".");
  const load = async () =>
    refill(list, await api("reports", { signal }), (all) => (all.length ? table(COLUMNS, h("tbody", all.map(row))) : none()));
  await load();
  every(4000, signal, async () => list.contains(document.activeElement) || load());
  const start = h("a.button.primary", { href: "#/compare" }, "New comparison");
  return page("", heading("Reports", "Which agent does best on your data, and at what cost.", start), list);
}

function row({ name, status, verdict, recommended, cases, written }) {
  const about = status === "limit" ? "Its budget ran out, so it recommends nothing yet." : verdict;
  return h(
    "tr",
    h("td.wide", h("div.row.text", h("a", { href: reportLink(name) }, name), mark(status)), h("div.faint.small.text", about)),
    h("td.clip.short", recommended && tag(recommended)),
    h("td.number.faint", cases > 0 && count(cases)),
    h("td.number.faint", when(written)),
  );
}

export async function reportPage({ name, signal }) {
  const path = `reports/${encodeURIComponent(name)}`;
  const [top, figures, sheet] = [h("div.stack"), h("div"), h("div")];
  let latest;
  const frame = async () => {
    const { url } = await post(`${path}/link`);
    const src = `${url}?theme=${document.documentElement.dataset.theme}`;
    refill(sheet, src, () => h("iframe.report-frame", { sandbox: "", title: `Report ${name}`, src }));
  };
  const load = async () => {
    const { progress, written, ...report } = await api(`${path}/status`, { signal });
    const hadFocus = top.contains(document.activeElement);
    refill(top, [report, progress?.limits], () => summary(report, progress, path, load));
    if (hadFocus && !top.contains(document.activeElement)) top.querySelector("button")?.focus();
    const stage = report.status === "running" ? progress?.stage : "How far it got";
    refill(figures, report.status !== "done" && progress && { ...progress, stage }, (shown) => shown && gauges(shown));
    if (!report.has_page) refill(sheet, null, () => null);
    else if (!latest?.has_page || written !== latest.written) await frame();
    latest = { ...report, written };
  };
  await load();
  every(700, signal, async () => latest.status === "running" && load());
  const themes = new MutationObserver(() => latest.has_page && frame().catch(() => {}));
  themes.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  signal.addEventListener("abort", () => themes.disconnect());
  return page("full", top, figures, sheet);
}

function summary({ name, kind, title, status, verdict, recommended, has_page, can_save }, progress, path, reload) {
  const stop = action(() => post(`${path}/stop`).then(reload));
  const goOn = () => {
    const limits = limitsControl(progress.limits, {}, "Budget, with what is spent already");
    const resume = () => post(`${path}/resume`, { limits: limits.read() ?? {} }).then(reload);
    dialog("Go on", "Go on", resume, h("p.faint", "Finished runs are kept, and cost nothing again."), limits.element);
  };
  const canGoOn = progress && !["running", "done"].includes(status);
  const noun = kind === "compare" ? "Comparison" : "Optimisation";
  const about = h("div.row.text", { role: "status" }, mark(status), title === noun ? noun : `${noun} on ${title}`);
  return [
    heading(
      name,
      about,
      status === "running" && h("button", { onclick: stop }, "Stop"),
      canGoOn && h("button.primary", { onclick: goOn }, "Go on"),
      can_save && h("button.primary", { onclick: () => offerSaving(path, recommended) }, "Save the winner"),
    ),
    !has_page && verdict && h("p.callout.bad", verdict),
  ];
}

function gauges({ stage, done, total, spent, limits }) {
  const range = { role: "progressbar", "aria-label": stage, "aria-valuenow": done, "aria-valuemax": total };
  return h(
    "div.card.stack",
    h("div.row.spread", h("h2", stage), h("span.faint", `${count(done)}${total ? ` of ${count(total)}` : ""} runs`)),
    h("div.gauge", range, h("i", { style: { "--share": percent(total ? done / total : 0) } })),
    h("div.meters", meters({ usage: spent, limits, per_tool: [] }, spent.seconds)),
  );
}

function offerSaving(path, winner) {
  const suggested = `${winner.toLowerCase().replace(/[^a-z0-9]+/g, "-")}`.replace(/^-|-$/g, "").slice(0, 56);
  const name = h("input", { required: true, pattern: "[a-z0-9][a-z0-9_\\-]{0,63}", value: `best-${suggested}` });
  const save = async () => go(agentLink((await post(`${path}/winner`, { name: name.value })).name));
  const help = "Lower-case letters, digits, - and _.";
  dialog("Save the winner", "Save", save, h("p.text", `${winner} becomes a new agent.`), field("Name", name, { help }));
}
