// The HTTP API client. The key is held only in memory, and never appears in a URL.

import { promptForKey } from "./key_dialog.js";

let key = "";
let pendingSignIn = null;

export class ApiError extends Error {
  constructor({ status, message }) {
    super(message);
    this.status = status;
  }
}

/** Resolves once the caller is authenticated. Prompts for a key if the server requires one. */
export function signIn() {
  pendingSignIn ??= authenticateCaller().finally(() => (pendingSignIn = null));
  return pendingSignIn;
}

async function authenticateCaller() {
  let response = await fetchWithKey("/caller");
  if (response.status === 401) {
    await promptForKey(async (enteredKey) => {
      key = enteredKey;
      response = await checkResponse(await fetchWithKey("/caller"));
    });
  }
  const { subject } = await (await checkResponse(response)).json();
  document.querySelector("#caller").textContent = key ? subject : "";
}

export async function sendRequest(path, options) {
  let response = await fetchWithKey(path, options);
  if (response.status === 401) {
    await signIn();
    response = await fetchWithKey(path, options);
  }
  return checkResponse(response);
}

export const getJson = async (path) => (await sendRequest(path)).json();

export async function postJson(path, message = {}) {
  const [headers, body] = [{ "Content-Type": "application/json" }, JSON.stringify(message)];
  return (await sendRequest(path, { method: "POST", headers, body })).json();
}

/** Yields the newline-delimited JSON messages at `path`. Throws `ApiError` on an error message. */
export async function* readJsonLines(path, signal) {
  const { body } = await sendRequest(path, { signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let remainder = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const rows = (remainder + chunk.value).split("\n");
    remainder = rows.pop();
    for (const message of rows.map((line) => JSON.parse(line))) {
      if (message.error) throw new ApiError(message.error);
      yield message;
    }
  }
}

export function openSocket(path) {
  const url = `${location.origin.replace("http", "ws")}${path}`;
  return new WebSocket(url, key ? ["stapes.v1", `bearer.${key}`] : ["stapes.v1"]);
}

async function fetchWithKey(path, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  try {
    return await fetch(path, { ...options, headers });
  } catch {
    throw new ApiError({ status: "UNAVAILABLE", message: "The server cannot be reached." });
  }
}

async function checkResponse(response) {
  if (response.ok) return response;
  const proxyError = { status: "UNAVAILABLE", message: `The server answered ${response.status}.` };
  const body = await response.json().catch(() => ({}));
  throw new ApiError(body.error ?? proxyError);
}
