// The server, and its latest word on the draft.

const IDLE_POLL = 2000; // milliseconds
const JOB_POLL = 400;
const STOPPED =
  "The workbench does not answer. Your draft is safe in the study's folder. Run `fitwell review` again, and open the address that it prints.";

// Its events are "status", with `isOwn` in its detail; "pending", when the count of commands under way changes; and "link".
export const server = Object.assign(new EventTarget(), { status: null, pending: 0, trouble: "" });

let queue = Promise.resolve();
let commands = 0;

const announce = (name, detail) => server.dispatchEvent(new CustomEvent(name, { detail }));

export async function ask(path, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  try {
    const response = await fetch(path, options);
    const isJson = response.headers.get("Content-Type") === "application/json";
    return { status: response.status, content: await (isJson ? response.json() : response.blob()) };
  } catch {
    return { status: 0, content: { message: STOPPED } };
  }
}

export async function get(path, query = {}) {
  const { status, content } = await ask(`${path}?${new URLSearchParams(query)}`);
  if (status !== 200) throw new Error(content.message);
  return content;
}

function accept(status, isOwn) {
  const before = server.status;
  server.status = status;
  if (JSON.stringify(status) !== JSON.stringify(before)) announce("status", { before, isOwn });
}

// Commands go one at a time, each with the version that the one before gave. The result is any reason for a refusal.
export function command(action, fields = {}) {
  commands++;
  server.pending++;
  announce("pending");
  queue = queue.then(async () => {
    const { status, content } = await ask("command", { action, version: server.status.version, ...fields });
    if (status === 200) accept(content, true);
    if (status === 409) await refresh();
    server.pending--;
    announce("pending");
    return status === 200 ? "" : content.message;
  });
  return queue;
}

async function refresh() {
  const asked = commands;
  const { status, content } = await ask("status");
  const trouble = status === 200 ? "" : STOPPED;
  if (trouble !== server.trouble) {
    server.trouble = trouble;
    announce("link");
  }
  if (!trouble && asked === commands) accept(content, false);
}

export async function watch() {
  if (!server.pending) await refresh();
  setTimeout(watch, server.status?.job ? JOB_POLL : IDLE_POLL);
}
