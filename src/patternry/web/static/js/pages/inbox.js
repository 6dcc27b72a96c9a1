import { api } from "../api.js";
import { every, h } from "../dom.js";
import { showRequests } from "../requests.js";
import { empty, heading, page } from "../widgets.js";

export async function inboxPage({ signal }) {
  const list = h("div.stack");
  const none = empty("Nothing is waiting for you", "When an agent needs an approval or an answer, it asks here.");

  async function load() {
    const entries = await api("inbox", { signal }).catch((error) => {
      none.hidden = true;
      throw error;
    });
    showRequests(list, entries, load);
    none.hidden = entries.length > 0;
  }

  await load();
  every(1500, signal, load);
  return page("narrow", heading("Inbox", "An approval covers one call, with exactly the arguments shown."), list, none);
}
