// The SQL box and its result.

import { byId, h } from "./dom.js";
import { send } from "./server.js";
import { count, duration } from "./words.js";

function table({ columns, rows }) {
  const align = (index) => (columns[index].is_number ? ".number" : "");
  const head = ({ name, type }, index) => h(`th${align(index)}`, {}, h("bdi", {}, name), h("small.quiet", {}, type));
  const cell = (text, index) => h(`td${align(index)}`, {}, text ?? h("span.null", {}, "NULL"));
  return h("table", {},
    h("thead", {}, h("tr", {}, columns.map(head))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell)))));
}

function summary({ columns, rows, has_more, seconds }) {
  if (!columns.length) return `Done in ${duration(seconds)}`;
  const shown = count(rows.length, "row");
  if (!has_more) return `${shown} in ${duration(seconds)}`;
  return `The first ${shown}, in ${duration(seconds)}. For them all, use gleaner sql or COPY.`;
}

function say(kind, text) {
  Object.assign(byId("outcome"), { className: kind, textContent: text });
}

export function startBox(refresh) {
  const [box, sql, run, result] = ["box", "sql", "run", "result"].map(byId);
  sql.focus();
  sql.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.requestSubmit();
  };
  box.onsubmit = async (event) => {
    event.preventDefault();
    if (run.ariaDisabled) return;
    run.ariaDisabled = "true";
    result.hidden = true;
    say("quiet", "Running…");
    try {
      const response = await send("dashboard/query", { sql: sql.value.trim() });
      location.hash = `query-${response.headers.get("Gleaner-Query-Id")}`;
      const answer = await response.json().catch(() => ({ error: "the connection to the coordinator was lost" }));
      if (answer.error) throw new Error(answer.error);
      result.replaceChildren(table(answer));
      result.hidden = !answer.columns.length;
      say("quiet", summary(answer));
    } catch (error) {
      say("error", error.message);
    }
    run.ariaDisabled = null;
    refresh();
  };
}
