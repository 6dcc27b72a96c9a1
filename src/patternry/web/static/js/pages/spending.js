// What has been spent, by day, agent, model and budget.

import { api } from "../api.js";
import { fill, h } from "../dom.js";
import { cost, count, dollars, percent, tokensOf, words } from "../format.js";
import { action, empty, field, heading, page, select } from "../widgets.js";

const MEASURES = {
  usd: { label: "US dollars", of: (usage) => usage?.usd ?? 0, shown: (usage) => cost(usage), format: dollars },
  tokens: { label: "Tokens", of: tokensOf, shown: (usage) => count(tokensOf(usage)), format: count },
  calls: { label: "Model calls", of: (usage) => usage?.model_calls ?? 0, shown: (usage) => count(usage?.model_calls), format: count },
};
const PERIODS = [7, 30, 90].map((days) => [String(days), `Last ${days} days`]);
const MOST_BARS = 12;

const card = (title, ...content) => h("section.card.stack", { "aria-label": title }, h("h2", title), content);
const share = (amount, whole) => ({ "--share": percent(whole ? amount / whole : 0) });

export async function spendingPage({ signal }) {
  const period = select(PERIODS, "30");
  const fetchSpending = () => api("spending", { query: { days: period.value }, signal });
  let spending = await fetchSpending();
  const measures = Object.entries(MEASURES).map(([key, { label }]) => [key, label]);
  const measure = select(measures, spending.total.usd ? "usd" : "tokens");
  const body = h("div.stack");
  const draw = () => fill(body, charts(spending, MEASURES[measure.value]));
  const reload = async () => {
    do spending = await fetchSpending();
    while (spending.days.length !== Number(period.value)); // it was changed again meanwhile
    draw();
  };
  period.addEventListener("change", action(reload));
  measure.addEventListener("change", draw);
  draw();
  const about = "Stored runs, and comparisons started here. Days are in UTC.";
  return page("", heading("Spending", about, field("Period", period), field("Measure", measure)), body);
}

function charts(spending, measure) {
  const { total, budgets, unsettled, unreadable } = spending;
  const warnings = [
    total.unpriced_calls && `Calls with no known price, which the dollars leave out: ${count(total.unpriced_calls)}.`,
    unsettled.calls && `Calls under way or killed, which are left out: ${count(unsettled.calls)}.`,
    unreadable.length && `Runs that cannot be read, which are left out: ${count(unreadable.length)}.`,
  ];
  const totals = Object.values(MEASURES).map(({ label, shown }) => h("div.meter", h("div.faint.small", label), h("b", shown(total))));
  const tables = ["agent", "model", "budget"].filter((by) => Object.keys(spending[`by_${by}`]).some(Boolean));
  return [
    warnings.filter(Boolean).map((text) => h("p.callout.warn", text)),
    total.model_calls
      ? [h("div.card.meters", totals), card("By day", days(spending, measure))]
      : empty("Nothing was spent", "No model was called in this period."),
    h(
      "div.breakdowns",
      tables.map((by) => card(`By ${by}`, bars(spending[`by_${by}`], measure))),
      budgets.map(standing),
    ),
  ];
}

function days({ days: all, by_day: byDay }, { of, shown, format }) {
  const most = Math.max(...all.map((day) => of(byDay[day])));
  const column = (day) => h("div", { title: `${day}: ${shown(byDay[day])}` }, h("i", { style: share(of(byDay[day]), most) }));
  const rows = Object.entries(byDay).map(([day, usage]) => h("div.row.spread", day, h("span.number", shown(usage))));
  return [
    h(
      "div.stack.tight.faint.small",
      format(most),
      h("div.columns", { role: "img", "aria-label": `Each day's spending, up to ${format(most)}` }, all.map(column)),
      h("div.row.spread", h("span", all[0]), h("span", all.at(-1))),
    ),
    h("details", h("summary", "Each day's figure"), rows.reverse()),
  ];
}

function bars(table, { of, shown }) {
  const rows = Object.entries(table).sort(([, a], [, b]) => of(b) - of(a));
  const drawn = rows.map(([name, usage]) => bar(name || "(none)", shown(usage), share(of(usage), of(rows[0][1]))));
  const rest = drawn.splice(MOST_BARS);
  return [drawn, rest.length > 0 && h("details", h("summary", `${count(rest.length)} more`), h("div.stack", rest))];
}

function standing({ name, per, limits }) {
  const meters = Object.entries(limits).map(([meter, { limit, spent, left }]) => {
    const { label = words(meter.replace("per_tool.", "calls to ")), format = count } = MEASURES[meter] ?? {};
    const figure = `${format(spent)} of ${format(limit)}, ${format(left)} left`;
    return bar(label, figure, share(limit - left, limit), left <= 0.15 * limit ? "warn" : "");
  });
  return card(`Budget ${name}${per ? `, this ${per}` : ""}`, meters);
}

function bar(name, figure, style, tone = "") {
  return h("div.bar", h("div.row.spread", h("span.text", name), h("span.number", figure)), h(`div.gauge.${tone}`, h("i", { style })));
}
