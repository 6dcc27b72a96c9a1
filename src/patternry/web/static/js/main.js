// Shows the page that the address names, and keeps the frame around it up to date.

import { api } from "./api.js";
import { every, fill } from "./dom.js";
import { agentPage } from "./pages/agent.js";
import { agentsPage } from "./pages/agents.js";
import { comparePage } from "./pages/compare.js";
import { chatPage } from "./pages/chat.js";
import { editorPage } from "./pages/editor.js";
import { inboxPage } from "./pages/inbox.js";
import { reportPage, reportsPage } from "./pages/reports.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { signInPage, takeLinkedToken, watchConnection } from "./pages/sign-in.js";
import { spendingPage } from "./pages/spending.js";
import { heading, page } from "./widgets.js";

// A page is a function from {name, query, signal} to an element. The signal aborts when the page is left.
const ROUTES = [
  [/^\/?(?:agents)?$/, "agents", agentsPage],
  [/^\/new$/, "agents", editorPage],
  [/^\/agents\/([^/]+)$/, "agents", agentPage],
  [/^\/agents\/([^/]+)\/edit$/, "agents", editorPage],
  [/^\/chat(?:\/(.+))?$/, "chat", chatPage],
  [/^\/runs$/, "runs", runsPage],
  [/^\/runs\/(.+)$/, "runs", runPage],
  [/^\/inbox$/, "inbox", inboxPage],
  [/^\/reports$/, "reports", reportsPage],
  [/^\/reports\/([^/]+)$/, "reports", reportPage],
  [/^\/compare$/, "reports", comparePage],
  [/^\/spending$/, "spending", spendingPage],
];

const main = document.querySelector("main");
let visit;

async function show() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  let content;
  main.ariaBusy = "true";
  try {
    await takeLinkedToken();
    const [path, search] = location.hash.slice(1).split("?");
    const [pattern, section, draw] = ROUTES.find(([each]) => each.test(path)) ?? [];
    for (const link of document.querySelectorAll("nav a"))
      link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    if (!draw) throw new Error("There is no such page.");
    content = await draw({
      name: decodeURIComponent(path.match(pattern)[1] ?? ""),
      query: new URLSearchParams(search),
      signal,
    });
    countInbox().catch(() => {});
  } catch (error) {
    if (signal.aborted) return;
    content =
      error.status === 401 ? signInPage(show) : page("narrow", heading("This page cannot be shown", error.message));
  }
  if (signal.aborted) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close(); // it was about the page that is going
  fill(main, content);
  main.ariaBusy = null;
  scrollTo(0, history.state?.top ?? 0);
  const followed = [...main.querySelectorAll("a")].find(({ href }) => href === history.state?.followed);
  (followed ?? main.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
}

/** So that Back returns to the link that was followed. */
function keepPlace({ target }) {
  const link = target.closest("a");
  if (link) history.replaceState({ ...history.state, top: scrollY, followed: link.href }, "");
}

async function countInbox() {
  const { length } = await api("inbox");
  Object.assign(document.querySelector("#inbox-count"), { textContent: length, hidden: !length });
}

function offerThemes() {
  const button = document.querySelector("#theme");
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const other = () => ((dataset.theme ? dataset.theme === "dark" : system.matches) ? "light" : "dark");
  const label = () => (button.textContent = other() === "dark" ? "Dark theme" : "Light theme");
  button.addEventListener("click", () => {
    localStorage.setItem("patternry-theme", (dataset.theme = other()));
    label();
  });
  system.addEventListener("change", label);
  label();
}

document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
addEventListener("inboxchange", () => countInbox().catch(() => {}));
every(4000, null, countInbox);
addEventListener("click", keepPlace);
history.scrollRestoration = "manual";
offerThemes();
watchConnection(show);
show();
