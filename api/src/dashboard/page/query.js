// One query: its stages' rectangles and its timeline, live while it runs.

import { byId, drawing, h, show } from "./dom.js";
import { stateOf } from "./queries.js";
import { ask, poll } from "./server.js";
import { bytes, count, duration, joined, moment } from "./words.js";

const PAUSE_MS = 300;
const panel = byId("query");

const empty = (title, advice) => h("p.empty", {}, h("strong", {}, title), advice);

function stageFigure(stage) {
  const progress = {
    running: `${Math.floor(stage.share * 100)}%`,
    stopped: `stopped at ${Math.floor(stage.share * 100)}%`,
    done: joined(count(stage.rows, "row"), bytes(stage.bytes)),
  }[stage.state];
  return h("figure", { "data-key": stage.id },
    h("figcaption", {},
      h("span", {}, h("strong", {}, `Stage ${stage.id} `), stage.tables.join(", ")),
      h("span.quiet", {}, joined(progress, duration(stage.seconds)))),
    drawing(stage.rectangle),
    h("small.quiet", {}, stage.axes));
}

function tally({ committed, stolen, reassigned, wasted }) {
  const counts = Object.entries({ stolen, reassigned, wasted });
  return joined(`${count(committed, "unit")} done`, ...counts.map(([what, number]) => number && `${number} ${what}`));
}

function work(work, isRunning) {
  if (!work) {
    return isRunning ? [] : [empty("Its drawings are no longer kept", "Only the latest queries' are, until a restart.")];
  }
  const { stages, unshown, timeline } = work;
  if (!timeline) {
    if (isRunning) return [empty("No machine has begun on it yet")];
    return [empty("No machine worked on it", "The coordinator does small things itself.")];
  }
  return [
    h("div.heading", {}, h("h3", {}, "Stages, coloured by machine"),
      h("span.quiet", {}, joined(unshown && `the last ${stages.length}`, "pale: running", "underlined: reassigned"))),
    h("div.stages", {}, stages.map(stageFigure)),
    h("div.heading", {}, h("h3", {}, "Timeline"), h("span.quiet", { id: "tally" }, tally(work.tally))),
    drawing(timeline),
  ];
}

function view({ query, work: done }) {
  const isRunning = query.state === "running";
  const about = joined(query.seconds !== null && duration(query.seconds), query.client, moment(query.began));
  const cancel = h("button", { "data-key": query.id, "data-cancel": query.id }, `Cancel query ${query.id}`);
  return [
    h("div.heading", { "data-key": "title" },
      h("h2", {}, `Query ${query.id}`), stateOf(query), h("span.quiet.fill", {}, about), isRunning && cancel),
    query.sql !== byId("sql").value.trim() && h("pre.scroll", { tabindex: 0 }, query.sql),
    query.waiting && h("p.notice", {}, query.waiting),
    query.why && h("p.error", {}, query.why),
    ...work(done, isRunning),
  ];
}

/** Gives a function that says which query to show. One that has ended is fetched once for each width. */
export function watchQuery() {
  let wanted, settled;
  const refresh = poll(PAUSE_MS, async () => {
    if (!wanted) {
      return show(panel, empty("Nothing has run yet", "Run a query, and watch the machines share its work here."));
    }
    const path = `dashboard/queries/${wanted}?width=${parseInt(getComputedStyle(panel).width)}`;
    if (path === settled) return;
    try {
      const found = await ask(path);
      show(panel, ...view(found));
      settled = found.query.state !== "running" && path;
    } catch (error) {
      if (!error.status) return;
      show(panel, empty(`Query ${wanted} cannot be shown`, error.message));
      settled = error.status < 500 && path;
    }
  });
  panel.onclick = async ({ target }) => {
    if (!target.dataset.cancel) return;
    await ask(`v1/queries/${target.dataset.cancel}/cancel`, {}).catch((error) => alert(error.message));
    refresh();
  };
  return (id) => {
    if (id === wanted) return;
    wanted = id;
    refresh();
  };
}
