// A section that shows one process, or one of its devices, at a time.
import { page } from "./data.js";
import { chooser, el, fill, section } from "./dom.js";

/**
 * @template {{pid: number}} Item
 * @param {object} options
 * @param {string} options.id
 * @param {string} options.title
 * @param {string} options.choice What the list is called.
 * @param {Item[]} options.items
 * @param {(item: Item) => string} options.nameOf
 * @param {(item: Item, list: HTMLElement) => import("./dom.js").Content[]} options.draw
 */
export function sectionByProcess({ id, title, choice, items, nameOf, draw }) {
  const body = el("div");
  const { select, label } = chooser(choice, items.map(nameOf), (index) => {
    show(index);
    select.focus();
  });
  const show = (/** @type {number} */ index) => {
    select.selectedIndex = index;
    fill(body, ...draw(items[index], label));
  };
  const indexOf = (/** @type {number | undefined} */ pid) =>
    Math.max(
      0,
      items.findIndex((item) => item.pid === pid),
    );
  const element = section(id, title, body);
  element.addEventListener("showprocess", (event) => {
    if (event instanceof CustomEvent) show(indexOf(event.detail));
  });
  show(indexOf(page.memory.findings[0]?.pid));
  return element;
}
