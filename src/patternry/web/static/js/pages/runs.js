import { api } from "../api.js";
import { every, h, refill } from "../dom.js";
import { cost, count, tokensOf } from "../format.js";
import { action, badge, empty, heading, page, runLink, select, statusName, table, when } from "../widgets.js";

const PAGE = 50;
const MOST_AT_ONCE = 500;
const STATUSES = ["running", "waiting", "done", "limit", "needs_human", "cancelled", "failed"];
const COLUMNS = [
  ["Task"],
  ["Agent", "short"],
  ["Status"],
  ["Calls", "number"],
  ["Tokens", "number"],
  ["Cost", "number"],
  ["Started", "number"],
];

export async function runsPage({ query, signal }) {
  const attributes = {
    type: "search",
    maxlength: 200,
    "aria-label": "Search",
    placeholder: "Search by task, agent or id",
  };
  const search = h("input.search", { ...attributes, value: query.get("search") ?? "" });
  const status = select(
    [["", "Any status"], ...STATUSES.map((name) => [name, statusName(name)])],
    query.get("status"),
    { "aria-label": "Status" },
  );
  const list = h("div");
  const more = h("button", { onclick: action(showOlder) }, "Show older runs");
  let runs = [];
  let latest = 0;
  let typing;

  /** `least` is how many runs the list should then have, if the store has them. */
  async function load(kept = [], least = kept.length + PAGE) {
    const filters = { search: search.value, status: status.value };
    const turn = ++latest;
    const limit = Math.min(MOST_AT_ONCE, least - kept.length);
    const found = await api("runs", { query: { ...filters, before: kept.at(-1)?.started, limit }, signal });
    if (turn !== latest || signal.aborted) return;
    runs = [...kept, ...found];
    more.hidden = found.length < limit;
    if (!more.hidden && runs.length < least) return load(runs, least);
    const none =
      filters.search || filters.status
        ? ["No run matches", "Try other words, or another status."]
        : ["No runs yet", "Choose an agent and give it a task."];
    const minute = Math.floor(Date.now() / 60_000);
    refill(list, [runs, none, minute], () => (runs.length ? runsTable(runs) : empty(...none)));
  }

  function showOlder() {
    history.replaceState({ ...history.state, listed: runs.length + PAGE }, ""); // so that Back brings them too
    return load(runs);
  }

  function filter() {
    if (signal.aborted) return;
    history.replaceState(null, "", `#/runs?${new URLSearchParams({ search: search.value, status: status.value })}`);
    action(() => load())();
  }

  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(filter, 150);
  });
  status.addEventListener("change", filter);
  await load([], history.state?.listed);
  every(3000, signal, async () => runs.length <= MOST_AT_ONCE && load([], history.state?.listed));
  return page(
    "",
    heading("Runs", "Every run in the store, whoever started it."),
    h("div.row", search, status),
    list,
    h("div.row", more),
  );
}

export const runsTable = (runs) => table(COLUMNS, h("tbody", runs.map(row)));

function row({ run_id: id, task, agent, status, active, usage, started }) {
  const spent =
    status === "running"
      ? ["", "", ""]
      : [count((usage.model_calls ?? 0) + (usage.tool_calls ?? 0)), count(tokensOf(usage)), cost(usage)];
  return h(
    "tr",
    h("td.wide.clip", h("a", { href: runLink(id), title: task, "data-key": id }, task || id)),
    h("td.faint.clip.short", agent),
    h("td", badge(status === "running" && active === false ? "stalled" : status)),
    spent.map((figure) => h("td.number.faint", figure)),
    h("td.number.faint", when(started)),
  );
}
