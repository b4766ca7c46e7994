// Which screen is shown, and when it is drawn again.

import { byId, make } from "./dom.js";
import { factorScreen } from "./factor.js";
import { lastEdit, topBar } from "./frame.js";
import { historyScreen } from "./history.js";
import { impactScreen } from "./impact.js";
import { overviewScreen } from "./overview.js";
import { prose } from "./parts.js";
import { quoteScreen } from "./quote.js";
import { redraw, released } from "./redraw.js";
import { saveScreen } from "./save.js";
import { server, watch } from "./server.js";
import { jobScreen, startScreen } from "./start.js";

const SCREENS = new Map([
  ["overview", overviewScreen],
  ["factors", factorScreen],
  ["impact", impactScreen],
  ["quote", quoteScreen],
  ["history", historyScreen],
  ["save", saveScreen],
]);

let asked = 0;
let drawn = 0;

function place() {
  const [name, query] = location.hash.slice(1).split("?");
  return { name: SCREENS.has(name) ? name : "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

function notify(message) {
  byId("notice").replaceChildren(...prose(message));
  byId("notice").hidden = !message;
}

function showWaiting() {
  byId("screen").ariaBusy = server.pending > 0 || drawn < asked;
}

async function drawFrame() {
  await released();
  const { name } = place();
  const { draft, job } = server.status;
  document.title = `${server.status.folder} · Fitwell`;
  redraw(byId("top"), topBar([...SCREENS.keys()], name));
  byId("last").hidden = !draft || Boolean(job) || name !== "factors";
  redraw(byId("last"), byId("last").hidden ? [] : lastEdit());
}

async function drawScreen() {
  const turn = ++asked;
  const { name, query } = place();
  const screen = server.status.job ? jobScreen : server.status.draft ? SCREENS.get(name) : startScreen;
  showWaiting();
  let content;
  try {
    content = await screen(query);
  } catch (error) {
    content = make("p", { className: "trouble", role: "alert" }, prose(error.message));
  }
  await released();
  if (turn !== asked) return;
  redraw(byId("screen"), content);
  drawn = turn;
  showWaiting();
}

// All that the screens but the history depend on, which leaves out the reasons.
const model = ({ job, failure, draft }) =>
  JSON.stringify([job, failure, draft?.run, draft?.history.map(({ table, part, change }) => [table, part, change])]);

server.addEventListener("status", ({ detail: { before, isOwn } }) => {
  const { status } = server;
  const isForeign = before && !isOwn && !before.job && before.version !== status.version;
  notify(
    status.failure ||
      (isForeign ? "The draft was changed in another tab or program. This page now shows the latest." : ""),
  );
  drawFrame();
  if (!before || model(before) !== model(status) || ["history", "save"].includes(place().name)) drawScreen();
});
server.addEventListener("pending", showWaiting);
server.addEventListener("link", () => notify(server.trouble));

addEventListener("hashchange", () => {
  drawFrame();
  drawScreen();
});
for (const name of ["pointerdown", "keydown", "hashchange"])
  addEventListener(name, () => (byId("refusal").hidden = true), true);
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isTyping = event.target.type === "text" && event.target.value !== event.target.defaultValue;
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || isTyping) return;
  event.preventDefault();
  byId(key === "y" || event.shiftKey ? "redo" : "undo")?.click();
});
watch();
