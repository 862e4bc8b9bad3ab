// A flame graph's frames as a tree, without those that the reader has folded away.
import { textAt } from "./data.js";

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} location Of a Python frame.
 * @property {string} tone
 * @property {number} amount
 * @property {number} calls
 * @property {number} depth
 * @property {Frame | undefined} parent
 * @property {Frame[]} children The widest first.
 */

/** @type {{title: string, hides: (location: string, tone: string) => boolean}[]} */
export const FOLDS = [
  {
    title: "all but PyTorch's own",
    hides: (location, tone) => tone === "library" && location.includes("/torch/"),
  },
  { title: "only the job's own", hides: (_, tone) => tone === "library" },
  { title: "all", hides: () => false },
];

/**
 * The children of a hidden frame go to its caller, where those that read the same are one.
 * @param {Flame} flame @param {(location: string, tone: string) => boolean} hides
 */
export function growTree(flame, hides) {
  /** @type {Map<Frame | undefined, Map<string, Frame>>} */
  const known = new Map();
  /** What stands for each frame on the way to the current one. @type {Frame[]} */
  const path = [];
  for (const [depth, name, location, tone, amount, calls] of flame.frames) {
    const parent = depth > 0 ? path[depth - 1] : undefined;
    if (parent && hides(textAt(location), textAt(tone))) {
      path[depth] = parent;
      continue;
    }
    const siblings = known.get(parent) ?? new Map();
    known.set(parent, siblings);
    const key = `${name} ${location}`;
    if (!siblings.has(key)) {
      const texts = {
        name: textAt(name),
        location: textAt(location),
        tone: parent ? textAt(tone) : "library",
      };
      siblings.set(key, {
        ...texts,
        amount: 0,
        calls: 0,
        depth: parent ? parent.depth + 1 : 0,
        parent,
        children: [],
      });
    }
    path[depth] = siblings.get(key);
    path[depth].amount += amount;
    path[depth].calls += calls;
  }
  for (const [parent, siblings] of known) {
    if (parent) parent.children = [...siblings.values()].sort((a, b) => b.amount - a.amount);
  }
  return path[0];
}

/**
 * Frames that lie in one another count once.
 * @param {Frame} frame @param {(frame: Frame) => boolean} matches
 * @returns {number}
 */
export function matchedAmount(frame, matches) {
  if (matches(frame)) return frame.amount;
  return frame.children.reduce((total, child) => total + matchedAmount(child, matches), 0);
}
