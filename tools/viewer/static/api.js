// Requests to the view's server. Each carries the token of the page's URL.

const TOKEN = new URLSearchParams(location.search).get("token");
const TIMEOUT_MS = 10_000;

export function buildUrl(path, parameters = {}) {
  return `${path}?${new URLSearchParams({ ...parameters, token: TOKEN })}`;
}

export async function fetchJson(path, parameters = {}, options = {}) {
  let response, reply;
  try {
    response = await fetch(buildUrl(path, parameters), { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    reply = await response.json();
  } catch {
    throw new Error("`dualctl view` does not answer");
  }
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

/** `snapshot` is the one on display. The server refuses any command but `stop` if that is out of date. */
export function sendCommand(command, commandArguments, snapshot) {
  const request = { command, arguments: commandArguments, pid: snapshot?.pid, snapshot_time: snapshot?.snapshot_time };
  return fetchJson("/command", {}, { method: "POST", body: JSON.stringify(request), priority: "high" });
}
