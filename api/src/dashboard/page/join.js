// The line that adds a machine. A token is made only when it is asked for.

import { byId } from "./dom.js";
import { ask } from "./server.js";

function showLine(line) {
  byId("line").textContent = line;
  byId("made").hidden = byId("copy").hidden = !line;
  byId("copy").textContent = "Copy";
  byId("unmade").textContent = "";
}

export function startJoin() {
  const dialog = byId("join");
  const fail = (error) => (byId("unmade").textContent = error.message);
  byId("add").hidden = false;
  byId("add").onclick = () => dialog.showModal();
  byId("close").onclick = () => dialog.close();
  dialog.onclose = () => showLine("");
  byId("make").onclick = () =>
    ask("v1/tokens", { role: "agent", seconds: Number(byId("lifetime").value) })
      .then(({ token }) => showLine(`echo ${token} | sudo gleaner agent install --join -`), fail);
  byId("copy").onclick = () =>
    navigator.clipboard.writeText(byId("line").textContent).then(() => (byId("copy").textContent = "Copied"), fail);
}
