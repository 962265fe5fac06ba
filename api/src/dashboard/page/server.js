// Requests to the coordinator. The token goes only in their header.

const LEAST_PAUSE_PER_WORK = 4;
const LONGEST_PAUSE_MS = 5000;

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
};

/** Starts the page afresh, so that nothing that it showed is left. */
export function signOut(why = "") {
  sessionStorage.clear();
  sessionStorage.setItem("why", why);
  location.reload();
}

export const whySignedOut = () => sessionStorage.getItem("why");

/** Posts `body` if there is one. A failure has the coordinator's words, and its `status` if it answered. */
export async function send(path, body, bearer = token.get()) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    cache: "no-store",
  }).catch(() => Promise.reject(new Error("the coordinator is not answering")));
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `the coordinator answered ${response.status}` }));
  if (response.status === 401 && bearer === token.get()) signOut(error);
  throw Object.assign(new Error(error), { status: response.status });
}

export const ask = async (...request) => (await send(...request)).json();

/**
 * Runs `step` again and again while the page is seen: one at a time, and more seldom if it is slow.
 * Gives a function that brings the next forward.
 */
export function poll(pauseMs, step) {
  let wake;
  const hurry = () => wake();
  document.addEventListener("visibilitychange", hurry);
  (async () => {
    for (;;) {
      const began = performance.now();
      const woken = new Promise((resolve) => (wake = resolve));
      if (!document.hidden) await step().catch(reportError);
      const earned = Math.min(LEAST_PAUSE_PER_WORK * (performance.now() - began), LONGEST_PAUSE_MS);
      const timer = setTimeout(wake, Math.max(pauseMs, earned));
      await woken;
      clearTimeout(timer);
    }
  })();
  return hurry;
}
