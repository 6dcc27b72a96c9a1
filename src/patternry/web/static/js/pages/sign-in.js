// Signing in and out, and saying when the server cannot be used.

import { forgetToken, useToken } from "../api.js";
import { h, refill } from "../dom.js";
import { dialog, field, form, heading, page, toast } from "../widgets.js";

const MARK = "#token=";
const HELP = "Paste the link that the server printed when it started, or its PATTERNRY_TOKEN.";

function tokenIn(text) {
  if (!text.includes(MARK)) return text.trim();
  const quoted = text.slice(text.indexOf(MARK) + MARK.length).trim();
  try {
    return decodeURIComponent(quoted);
  } catch {
    return quoted;
  }
}

function tokenField() {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password", "data-first": true });
  const signIn = async () => {
    if (!(await useToken(tokenIn(input.value)))) throw new Error("That is not this server's token.");
  };
  return { element: field("Token", input, { help: HELP }), signIn };
}

export function signInPage(onSignedIn) {
  const { element, signIn } = tokenField();
  return page(
    "narrow.sign-in",
    heading("Sign in", "This server needs its token."),
    form("form.card.stack", () => signIn().then(onSignedIn), element, h("div.row", h("button.primary", "Sign in"))),
  );
}

/** The printed link holds the token after the #, which a browser sends to no server. */
export async function takeLinkedToken() {
  if (!location.hash.startsWith(MARK)) return;
  const isAccepted = await useToken(tokenIn(location.hash));
  history.replaceState(null, "", "#/agents");
  if (!isAccepted) toast("That link is out of date: the server has another token now.");
}

/** Every page shows what it last heard, so one notice says when that may no longer be true. */
export function watchConnection(onSignedOut) {
  const notice = document.querySelector("#connection");
  const signOut = document.querySelector("#sign-out");
  // A dialog leaves the page, and whatever is typed in it, where it is.
  const offerSignIn = () => {
    const { element, signIn } = tokenField();
    dialog("Sign in", "Sign in", () => signIn().then(() => dispatchEvent(new Event("inboxchange"))), element);
  };
  const describe = (status) => [
    h("span", status ? "You are signed out" : "The server cannot be reached", ", so this page may be out of date."),
    status > 0 && h("button.small", { onclick: offerSignIn }, "Sign in"),
  ];
  addEventListener("connection", ({ detail: status }) => {
    signOut.hidden = status === 401;
    refill(notice, status, () => status != null && describe(status));
  });
  signOut.addEventListener("click", () => {
    forgetToken();
    onSignedOut();
  });
}
