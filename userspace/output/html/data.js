// The capture's figures, which the page carries as JSON.

/** @type {{report: JobReport, page: Page}} */
export const { report, page } = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** @param {TextIndex} index */
export function textAt(index) {
  return page.texts[index];
}

export function hasOnlySamples() {
  return report.budget === 0;
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/**
 * The first item with the highest score. There must be one.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} score
 */
export function highest(items, score) {
  return items.reduce((best, item) => (score(item) > score(best) ? item : best));
}

/** @param {number} number @param {number} least @param {number} most */
export function clamp(number, least, most) {
  return Math.max(least, Math.min(most, number));
}
