// Each machine, and the room at a glance.

import { byId, h, show } from "./dom.js";
import { bytes, count, joined } from "./words.js";

/** With more machines than this, the list gets a filter, and each a square above it. */
const FEW = 12;
const STATES = ["working", "idle", "resting", "stalled"];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function describe(agent, state, reason) {
  const { abilities, notes } = agent.offer;
  const tags = abilities.map((ability) => ({ gpu: "GPU", python: "Python" })[ability] ?? `export ${ability.export}`);
  return { ...agent, state, reason, tags, notes };
}

function machinesOf({ working, resting }) {
  const atWork = (agent) => {
    if (agent.stalled) return describe(agent, "stalled", agent.reason);
    return agent.attempts ? describe(agent, "working", count(agent.attempts, "unit")) : describe(agent, "idle");
  };
  const all = [...working.map(atWork), ...resting.map((agent) => describe(agent, "resting", agent.reason))];
  return all.sort((a, b) => byName(a.name, b.name));
}

function row({ name, state, reason, tags, notes, rate, threads, memory }, fastest) {
  const about = joined(threads && count(threads, "thread"), memory && bytes(memory));
  const meter = rate !== undefined && h("progress", { max: fastest, value: rate, "aria-hidden": true });
  return h("tr", { "data-key": name },
    h("th", { scope: "row" },
      h("bdi", {}, name), tags.map((tag) => h("span.tag", {}, tag)),
      [about, ...notes].map((line) => h("small.quiet", {}, line))),
    h("td", {}, h(`span.state.${state}`, {}, state), h("small.quiet", {}, reason)),
    h("td.number", {}, rate?.toFixed(2), meter));
}

function room(machines) {
  const among = (state) => machines.filter((machine) => machine.state === state);
  const tally = (state) => among(state).length > 0 && h(`span.state.${state}`, {}, `${among(state).length} ${state}`);
  const square = ({ name, state, reason }) => h(`i.${state}`, { title: joined(name, state, reason) });
  return [
    h("p.tally", {}, STATES.map(tally)),
    machines.length > FEW && h("div.squares", { "aria-hidden": true }, machines.map(square)),
  ];
}

function table(machines) {
  const wanted = byId("filter").value.trim().toLowerCase();
  const matches = ({ name, state, reason, tags, notes }) =>
    joined(name, state, reason, ...tags, ...notes).toLowerCase().includes(wanted);
  const fastest = Math.max(...machines.map((machine) => machine.rate ?? 0));
  const isStalled = (machine) => machines.length > FEW && machine.state === "stalled";
  const listed = machines.filter(matches).sort((a, b) => isStalled(b) - isStalled(a));
  if (!listed.length) return h("p.empty", {}, "No machine matches.");
  const rate = h("th.number", { title: "Measured work in a second, in reference cores" }, "Rate");
  return h("table", {},
    h("thead", {}, h("tr", {}, h("th", {}, "Name"), h("th", {}, "State"), rate)),
    h("tbody", {}, listed.map((machine) => row(machine, fastest))));
}

export function showMachines(pool, isAdmin) {
  const machines = machinesOf(pool);
  const advice = isAdmin ? "“Add a machine” gives the line to run on one." : "An admin can add one.";
  const filter = byId("filter");
  const rate = pool.working.reduce((total, agent) => total + (agent.stalled ? 0 : agent.rate), 0);
  byId("rate").textContent = rate ? `rate ${rate.toFixed(1)}` : "";
  filter.hidden = machines.length <= FEW && !filter.value;
  filter.oninput = () => showMachines(pool, isAdmin);
  show(byId("room"), ...(machines.length ? room(machines) : []));
  show(byId("machines"),
    machines.length ? table(machines) : h("p.empty", {}, h("strong", {}, "No machine is connected"), advice));
}
