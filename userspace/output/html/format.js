// Figures in words, with the units of the terminal's tables.

/** @param {number} nanos */
export function formatTime(nanos) {
  if (nanos >= 1e9) return `${(nanos / 1e9).toFixed(3)}s`;
  return nanos >= 1e6 ? `${(nanos / 1e6).toFixed(3)}ms` : `${(nanos / 1e3).toFixed(3)}us`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  let value = bytes / 1024;
  let unit = 0;
  for (; value >= 1024; value /= 1024) unit++;
  return `${value.toFixed(2)} ${units[unit]}`;
}

/** @param {number} bytes */
export function formatChange(bytes) {
  return bytes === 0 ? "0 B" : `${bytes > 0 ? "+" : "-"}${formatBytes(Math.abs(bytes))}`;
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} singular @param {string} [plural] */
export function countOf(count, singular, plural = `${singular}s`) {
  return `${formatCount(count)} ${count === 1 ? singular : plural}`;
}

/** @param {number} part @param {number} whole @param {number} [digits] */
export function formatShare(part, whole, digits = 2) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(digits)}%`;
}

/**
 * A time on an axis, with as many digits as tell it from one that lies `gap` away.
 * @param {number} nanos @param {number} gap
 */
export function formatTick(nanos, gap) {
  const [size, unit] =
    gap >= 1e8 ? [1e9, "s"] : gap >= 1e5 || nanos >= 1e6 ? [1e6, "ms"] : [1e3, "us"];
  return `${(nanos / size).toFixed(Math.max(0, Math.ceil(-Math.log10(gap / size) - 1e-9)))}${unit}`;
}

/** "a/b/train.py:12" to "train.py:12". @param {string} location */
export function shortLocation(location) {
  return location.slice(location.lastIndexOf("/") + 1);
}

/** A narrow box cuts a name on the right, so what tells it apart comes first. @param {string} name */
export function shortName(name) {
  return name
    .replace(/^autograd::engine::evaluate_function: (.*)/s, "$1 (engine)")
    .replace(/^void |at::native::|\(anonymous namespace\)::/g, "");
}

/** "optimizer_state" to "optimizer state". @param {string} key */
export function wordsOf(key) {
  return key.replaceAll("_", " ");
}

/** Spells out control and text-direction characters, as the terminal does. @param {string} text */
export function printable(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/**
 * Whether a name matches what was typed, as text or as a regular expression, in any case.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
export function matcherOf(query) {
  const holds = (/** @type {string} */ name) =>
    printable(name).toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = new RegExp(query, "i");
    return (name) => holds(name) || pattern.test(name);
  } catch {
    return holds;
  }
}
