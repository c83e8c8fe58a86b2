// Building the page. Text only ever enters it as text nodes, or escaped for Plotly.

export const $ = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export function button(className, onclick, ...children) {
  return Object.assign(el("button", className, ...children), { onclick });
}

// Leaves what has not changed alone, so that focus and selected text survive a refresh.
export function fill(id, ...children) {
  const fresh = el("div", "", ...children);
  if (fresh.innerHTML !== $(id).innerHTML) $(id).replaceChildren(...fresh.childNodes);
}

// Plotly reads labels as a subset of HTML, with links and styles.
export const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export const note = (text) => el("p", "quiet", text);
export const count = (n) => Math.round(n).toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
