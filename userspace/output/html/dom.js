// Makes elements. Whatever comes from the job goes in as text, and never as markup.
import { printable, shortLocation } from "./format.js";

/** @typedef {Node | string | boolean | undefined} Content */

/** @param {Element} parent @param {Content[]} contents */
export function fill(parent, ...contents) {
  const shown = contents.filter((content) => typeof content !== "boolean" && content !== undefined);
  parent.replaceChildren(
    ...shown.map((each) => (typeof each === "string" ? printable(each) : each)),
  );
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Content[]} contents
 */
export function el(tag, attributes = {}, ...contents) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, printable(value));
  }
  fill(element, ...contents);
  return element;
}

/** @param {string} id @param {string} title @param {Content[]} contents */
export function section(id, title, ...contents) {
  const heading = el("h2", { id: `${id}-title` }, title);
  return el("section", { id, "aria-labelledby": heading.id }, heading, ...contents);
}

/** @param {Content[]} contents */
export function note(...contents) {
  return el("p", { class: "note" }, ...contents);
}

/** For what makes a figure less than it seems. @param {Content[]} contents */
export function caveat(...contents) {
  return el("p", { class: "caveat" }, ...contents);
}

/** @param {Content[]} contents */
export function toolbar(...contents) {
  return el("div", { class: "toolbar" }, ...contents);
}

/** @param {string} text @param {() => void} act */
export function button(text, act) {
  const element = el("button", { type: "button" }, text);
  element.addEventListener("click", act);
  return element;
}

/** @param {string} title @param {string[]} options @param {(index: number) => void} choose */
export function chooser(title, options, choose) {
  const select = el("select", {}, ...options.map((option) => el("option", {}, option)));
  select.addEventListener("change", () => choose(select.selectedIndex));
  return { select, label: el("label", {}, title, select) };
}

/** @param {string} title @param {() => void} search */
export function searchBox(title, search) {
  const input = el("input", { type: "search", placeholder: title, "aria-label": title });
  input.addEventListener("input", search);
  return input;
}

/** A line of the job's, whose path shows on pointing. @param {string} location */
export function lineOf(location) {
  return el("code", { title: location }, shortLocation(location));
}

/** @param {string} tone */
export function swatch(tone) {
  return el("i", { class: `swatch tone-${tone}` });
}

/** @param {{tone: string, title: string, hint?: string}[]} entries */
export function legend(entries) {
  const items = entries.map(({ tone, title, hint }) =>
    el("li", hint ? { title: hint } : {}, swatch(tone), title),
  );
  return el("ul", { class: "legend" }, ...items);
}

/** @param {number} share */
export function cssShare(share) {
  return `${100 * share}%`;
}

/**
 * A plot is one stop for Tab, and has its own keys.
 * @param {string} kind @param {string} title
 */
export function plotArea(kind, title) {
  return el("div", {
    class: `plot ${kind}`,
    tabindex: "0",
    role: "application",
    "aria-label": title,
  });
}

/** @param {HTMLElement} element @param {Record<string, () => void>} actions */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key))
      return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** Where a plot says what is selected. */
export function statusLine() {
  return el("p", { class: "status", "aria-live": "polite" });
}
