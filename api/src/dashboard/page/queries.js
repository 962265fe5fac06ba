// The list of queries, and which of them is shown.

import { byId, h, show } from "./dom.js";
import { duration, joined, moment } from "./words.js";

let followed;

/** The one that the address names. Otherwise the latest, which is followed to its end. */
export function choose(queries) {
  const named = /^#query-(\d+)$/.exec(location.hash);
  const running = queries.filter((query) => query.state === "running");
  followed = (running.find((query) => query.id === followed) ?? running[0] ?? queries[0])?.id;
  byId("follow").hidden = !named;
  return named ? Number(named[1]) : followed;
}

export function stateOf({ state, waiting }) {
  const word = waiting ? "waiting" : state;
  return h(`span.state.${word}`, {}, word);
}

export function showQueries(queries, chosen, isAdmin) {
  const item = (query) => {
    const about = joined(query.id, isAdmin && query.client, moment(query.began));
    return h("li", { "data-key": query.id },
      h("a", { href: `#query-${query.id}`, "aria-current": query.id === chosen },
        h("code", {}, query.sql), stateOf(query),
        h("small.quiet", {}, about), h("small.quiet", {}, query.seconds !== null && duration(query.seconds))));
  };
  const whose = isAdmin ? "Everyone's appear here, however they are sent." : "Those sent with your token appear here.";
  show(byId("queries"),
    queries.length ? h("ul", {}, queries.map(item)) : h("p.empty", {}, h("strong", {}, "No query yet"), whose));
}
