// The scoring service's page.

import { caseView } from "./case.js";
import { byId } from "./dom.js";

let token = "";

function complain(message) {
  Object.assign(byId("trouble"), { textContent: message, hidden: !message });
}

async function ask(path, row) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  try {
    const response = await fetch(path, { method: row ? "POST" : "GET", headers, body: JSON.stringify(row) });
    return { status: response.status, content: await response.json() };
  } catch {
    return { status: 0, content: { message: "The service did not answer. Is it still running?" } };
  }
}

async function start() {
  const { status, content: model } = await ask("model");
  byId("unlock").hidden = status !== 401;
  if (status !== 200) return complain(status !== 401 ? model.message : token && "That token is wrong.");
  complain("");
  document.title = `Predict ${model.predicted}`;
  byId("title").textContent = document.title;
  byId("about").textContent = model.name;
  byId("work").replaceChildren(caseView(model, (row) => ask("case", row)));
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token")
    .value.trim()
    .replace(/[^!-~]/g, "?"); // a header holds only ASCII
  start();
};
start();
