// What both pages share: the place in the URL, the token, polling, and saying how fresh figures are.

import { $, el, fill } from "./dom.js";

const PERIOD = 2000;
const OLD_AFTER = 10_000;
const PATIENCE = 20_000;

/** What the URL's fragment says: `course`, `class`, `learner`, `skill` and so on. */
export let place = {};

let page, round, timer;
let fragment; // the one that `place` was read from
let shown; // when the figures on the page were fetched, how far the stream was `behind`, and their `age`
let trouble; // why the last round failed

/** The address of the present place with some changes. It keeps only the keys that the page names. */
export function address(changes, keys = page.keeps) {
  const next = { ...Object.fromEntries(keys.map((key) => [key, place[key]])), ...changes };
  return `#${new URLSearchParams(Object.entries(next).filter(([, value]) => value))}`;
}

export const link = (changes, className, ...children) => el("a", { href: address(changes), class: className }, children);

/** Fill in what the URL left open, without a step for Back. */
export function settle(changes) {
  place = { ...place, ...changes };
  if (location.hash !== fragment) return; // the user has just moved on, and `arrive` is about to follow
  history.replaceState(null, "", address({}, Object.keys(place)));
  fragment = location.hash;
}

/** Throws once the round that asked is over, so a late answer is never shown in another place. */
export async function get(route, query = {}) {
  const { signal } = round;
  const token = sessionStorage.getItem("token"); // gone with the tab
  const utf8 = token && String.fromCharCode(...new TextEncoder().encode(token));
  const given = Object.entries(query).filter(([, value]) => value);
  const response = await fetch(`${route}?${new URLSearchParams(given)}`, {
    headers: token ? { Authorization: `Bearer ${utf8}` } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]),
  });
  const body = await response.json();
  signal.throwIfAborted();
  if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status, reason: body.reason });
  return body;
}

/**
 * `load` fetches and draws the place, and returns the seconds `behind` and `age`.
 * `leave` takes away what belongs to the place before. `explain` words a refusal.
 */
export function start(options) {
  page = options;
  document.querySelector("header").after(signInForm(), el("p", { id: "warning", role: "alert" }));
  $("sign-out").onclick = () => {
    sessionStorage.removeItem("token");
    location.replace(location.pathname);
  };
  onhashchange = arrive;
  onpageshow = ({ persisted }) => persisted && location.reload(); // Back must not undo a sign-out
  document.onvisibilitychange = refresh;
  setInterval(showFreshness, 1000); // a frozen server never answers, so this cannot wait for one
  arrive();
}

function arrive() {
  const before = place;
  fragment = location.hash;
  place = Object.fromEntries(new URLSearchParams(fragment.slice(1)));
  if (place.token) {
    sessionStorage.setItem("token", place.token);
    settle({ token: undefined });
    return location.reload(); // nothing of an earlier token stays
  }
  page.leave(before);
  refresh();
}

export async function refresh() {
  round?.abort();
  clearTimeout(timer);
  showFreshness();
  if (document.hidden || !$("sign-in").hidden) return;
  const { signal } = (round = new AbortController());
  try {
    const { behind, age = 0 } = await page.load();
    [shown, trouble] = [{ at: Date.now(), behind: 1000 * behind, age: 1000 * age }, undefined];
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return askForToken();
    if (!error.status) console.warn(error);
    trouble = error.status ? page.explain(error) : "The server does not answer.";
  }
  showFreshness();
  timer = setTimeout(refresh, PERIOD);
}

function showFreshness() {
  if (!$("sign-in").hidden) return;
  const silent = Date.now() - (shown?.at ?? performance.timeOrigin) > OLD_AFTER;
  const why =
    trouble ??
    (silent ? "Waiting for the server." : shown?.behind > OLD_AFTER ? "The latest answers are not counted yet." : "");
  const time = shown && new Date(shown.at - shown.behind - shown.age);
  const today = time?.toDateString() === new Date().toDateString();
  const asOf = today ? time.toLocaleTimeString() : time?.toLocaleString();
  const state = why ? "stale" : !shown ? "connecting" : shown.age > OLD_AFTER ? "recent" : "live";
  document.body.dataset.state = state;
  fill("pulse", { stale: "Not live", connecting: "Connecting", recent: `As of ${asOf}`, live: "Live" }[state]);
  fill("warning", why && [el("b", "", why), shown ? ` What you see is from ${asOf}.` : ""]);
  $("sign-out").hidden = !sessionStorage.getItem("token");
}

function signInForm() {
  const token = el("input", { id: "token", type: "password", autocomplete: "current-password", required: true });
  const form = el(
    "form",
    { id: "sign-in", class: "card", hidden: true },
    el("h2", "", "Sign in"),
    el("label", { id: "sign-in-note", for: "token", class: "quiet" }),
    token,
    el("button", "", "Sign in"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", token.value.trim());
    location.reload();
  };
  return form;
}

function askForToken() {
  const tried = sessionStorage.getItem("token") !== null;
  sessionStorage.removeItem("token");
  fill("sign-in-note", tried ? "That token is wrong, or has expired." : page.invitation);
  fill("pulse", "Signed out");
  fill("warning");
  document.body.dataset.state = "out";
  $("sign-in").hidden = false;
  $("token").focus();
}
