// Requests to the server, with the token.

import { sleep } from "./dom.js";

const TOKEN = "patternry-token";

export const forgetToken = () => localStorage.removeItem(TOKEN);
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Keeps a token only if the server accepts it, so that a wrong one signs no other tab out. */
export async function useToken(token) {
  const response = await send("runs", { query: { limit: 1 } }, token);
  if (response.status !== 401) localStorage.setItem(TOKEN, token);
  return response.status !== 401;
}

function send(path, { method = "GET", body, query = {}, headers = {}, signal }, token) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return fetch(`api/${path}?${search}`, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: {
      authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}`,
      "content-type": "application/json",
      ...headers,
    },
  }).catch((error) => {
    if (error.name === "AbortError") throw error;
    announce(0);
    throw new ApiError(0, "The server cannot be reached.");
  });
}

/** 0 if the server is away, 401 if it refuses the token, and null if all is well. */
const announce = (trouble) => dispatchEvent(new CustomEvent("connection", { detail: trouble }));

export async function request(path, options = {}) {
  const response = await send(path, options, localStorage.getItem(TOKEN) ?? "");
  announce(response.status === 401 ? 401 : response.status >= 502 && response.status <= 504 ? 0 : null);
  if (response.status === 401) throw new ApiError(401, "You are signed out.");
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  const { message = `The server answered ${response.status}.`, mistakes } = problem?.error ?? {};
  throw Object.assign(new ApiError(response.status, message), { mistakes });
}

export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : parse(await response.text());
}

export const post = (path, body = {}) => api(path, { method: "POST", body });

/** JSON.parse rounds long integers, and nobody should approve a rounded account number. */
export function parse(text) {
  if (!JSON.rawJSON || !/(^|[:,[])\s*-?\d{16}/.test(text)) return JSON.parse(text);
  const isLong = (value, source) => Number.isInteger(value) && !Number.isSafeInteger(value) && source;
  return JSON.parse(text, (_, value, { source }) => (isLong(value, source) ? JSON.rawJSON(source) : value));
}

/** Hands on a run's events until its `result`, reconnecting as needed. EventSource cannot send a token. */
export async function follow(id, { signal, onEvent, onTrouble }) {
  let lastId = "";
  while (!signal.aborted) {
    try {
      const response = await request(`${runPath(id)}/events`, { signal, headers: { "last-event-id": lastId } });
      onTrouble(null);
      for await (const line of lines(response)) {
        if (line.startsWith("id: ")) lastId = line.slice(4);
        if (!line.startsWith("data: ")) continue;
        const event = parse(line.slice(6));
        onEvent(event);
        if (event.kind === "result") return;
      }
    } catch (error) {
      if (signal.aborted) return;
      onTrouble(error);
      if (error.status === 404) return;
    }
    await sleep(1000);
  }
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let open = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = chunk.value.split("\n");
    parts[0] = open + parts[0];
    open = parts.pop();
    yield* parts;
  }
}
