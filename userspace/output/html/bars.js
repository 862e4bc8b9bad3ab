// Bars that split a whole into coloured parts.
import { sum } from "./data.js";
import { cssShare, el, legend } from "./dom.js";
import { formatShare } from "./format.js";

/** @typedef {{tone: string, title: string, hint?: string, amount: number}} Part */

/** @param {Part[]} parts @param {(amount: number) => string} format */
export function splitBar(parts, format) {
  const whole = sum(parts.map((part) => part.amount));
  const pieces = parts
    .filter((part) => part.amount > 0)
    .map(({ tone, title, amount }) => {
      const words = `${title} ${formatShare(amount, whole, 0)}`;
      const attributes = { class: `tone-${tone}`, title: `${words}, ${format(amount)}` };
      const piece = el("span", attributes, el("span", {}, words));
      piece.style.width = cssShare(amount / whole);
      return piece;
    });
  const label = pieces.map((piece) => piece.title).join("; ");
  return el("div", { class: "bar", role: "img", "aria-label": label }, ...pieces);
}

/**
 * A bar for each row, and one legend. The rows have the same parts.
 * @param {{title: string, whole: number, parts: Part[]}[]} rows
 * @param {(amount: number) => string} format
 */
export function splitBars(rows, format) {
  const cells = rows.flatMap(({ title, whole, parts }) => [
    el("span", {}, title),
    el("data", { value: String(whole) }, format(whole)),
    splitBar(parts, format),
  ]);
  const used = rows[0].parts.filter((_, index) => rows.some((row) => row.parts[index].amount > 0));
  return el("div", {}, el("div", { class: "bars" }, ...cells), legend(used));
}
