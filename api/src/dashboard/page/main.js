// Signs in, and then keeps the page up to date.

import { startBox } from "./box.js";
import { byId } from "./dom.js";
import { startJoin } from "./join.js";
import { showMachines } from "./machines.js";
import { choose, showQueries } from "./queries.js";
import { watchQuery } from "./query.js";
import { ask, poll, signOut, token, whySignedOut } from "./server.js";

const PAUSE_MS = 1000;

function enter(me) {
  byId("who").textContent = me.name === me.role ? me.role : `${me.name} (${me.role})`;
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = document.querySelector("main").hidden = false;
  byId("sign-out").onclick = () => signOut();
  const isAdmin = me.role === "admin";
  const watch = watchQuery();
  const refresh = poll(PAUSE_MS, async () => {
    try {
      const pool = await ask("dashboard/pool");
      const chosen = choose(pool.queries);
      showMachines(pool, isAdmin);
      showQueries(pool.queries, chosen, isAdmin);
      watch(chosen);
      byId("trouble").textContent = "";
    } catch (error) {
      byId("trouble").textContent = `Not up to date: ${error.message}. Trying again.`;
    }
  });
  addEventListener("hashchange", refresh);
  startBox(refresh);
  if (isAdmin) startJoin();
}

async function signIn(bearer) {
  try {
    if (!/^[!-~]+$/.test(bearer)) throw new Error("this is not a token");
    const me = await ask("v1/me", undefined, bearer);
    token.set(bearer);
    enter(me);
  } catch (error) {
    askForToken(error.message);
  }
}

function askForToken(why) {
  byId("sign-in").hidden = false;
  byId("refusal").textContent = why;
  byId("token").focus();
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const bearer = byId("token").value.trim();
  byId("token").value = "";
  signIn(bearer);
};

if (token.get()) signIn(token.get());
else askForToken(whySignedOut());
