import { api, saveToken } from "../api.js";
import { h } from "../dom.js";
import { field, form, heading, page } from "../widgets.js";

export function signInPage(onSignedIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password", "data-first": true });
  const submit = async () => {
    saveToken(token.value.trim());
    await api("inbox").catch((error) => {
      throw error.status === 401 ? new Error("That is not this server's token.") : error;
    });
    await onSignedIn();
  };
  const help = "It is in the link that the server printed when it started, or in its PATTERNRY_TOKEN.";
  return page(
    "narrow",
    heading("Sign in", "This server needs its token."),
    form("form.card.stack", submit, field("Token", token, { help }), h("div.row", h("button.primary", "Sign in"))),
  );
}
