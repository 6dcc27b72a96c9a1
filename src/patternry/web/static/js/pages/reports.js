import { api, post } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { empty, heading, page, table, tag, when } from "../widgets.js";

export async function reportsPage({ signal }) {
  const reports = await api("reports", { signal });
  const columns = [["Comparison"], ["Recommended", "short"], ["Cases", "number"], ["Written", "number"]];
  return page(
    "",
    heading("Reports", "Which pattern does best on your data, and at what cost."),
    reports.length
      ? table(columns, h("tbody", reports.map(row)))
      : empty(
          "No reports yet",
          "Run ",
          h("code", "patternry compare"),
          " where the server runs, and its report appears here.",
        ),
  );
}

function row({ name, verdict, recommended, cases, written }) {
  return h(
    "tr",
    h("td.wide", h("a", { href: `#/reports/${encodeURIComponent(name)}` }, name), h("div.faint.small", verdict)),
    h("td.clip.short", recommended && tag(recommended)),
    h("td.number.faint", count(cases)),
    h("td.number.faint", when(written)),
  );
}

export async function reportPage({ name }) {
  const { url } = await post(`reports/${encodeURIComponent(name)}/link`);
  document.title = `${name} · Patternry`;
  return page("full", h("iframe.report-frame", { sandbox: "", title: `Report ${name}`, src: url }));
}
