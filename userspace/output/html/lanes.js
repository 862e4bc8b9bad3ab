// Lays an excerpt's tracks out in lanes, in which no two slices overlap.
import { activityTitle } from "./activities.js";
import { page, textAt } from "./data.js";

/**
 * @typedef {object} Slice
 * @property {number} begin
 * @property {number} end
 * @property {string} name
 * @property {string} tone
 * @property {string} location
 * @property {string} module
 * @property {string} detail
 * @property {boolean} isWhole
 * @property {Track["kind"]} kind
 * @property {number} lane
 */

/** @param {Track} track @returns {Slice[]} */
function slicesOf({ kind, slices }) {
  return slices.map(([begin, duration, ...rest]) => {
    const [op, tone, location, module, detail] = rest.slice(0, 5).map(textAt);
    const doing =
      kind !== "samples" || (op && tone === "ops") ? op : activityTitle(tone) + (op && ` in ${op}`);
    return {
      begin,
      end: begin + duration,
      name: doing,
      tone,
      location,
      module,
      detail,
      isWhole: rest[5] === 1,
      kind,
      lane: 0,
    };
  });
}

/** Samples in a row that say the same become one slice. @param {Slice[]} samples */
function joinSamples(samples) {
  /** @type {Slice[]} */
  const joined = [];
  for (const sample of samples) {
    const last = joined.at(-1);
    const isAlike =
      last?.name === sample.name &&
      last.location === sample.location &&
      last.module === sample.module;
    if (last && isAlike && sample.begin - last.end < 100_000) last.end = sample.end;
    else joined.push(sample);
  }
  return joined;
}

/** A call goes below those that it lies in. @param {Slice[]} slices */
function stackSlices(slices) {
  /** @type {Slice[][]} */
  const lanes = [];
  /** @type {number[]} */
  const ends = [];
  for (const slice of slices) {
    while (ends.length > 0 && ends[ends.length - 1] <= slice.begin) ends.pop();
    lanes[ends.length] ??= [];
    lanes[ends.length].push(slice);
    ends.push(slice.end);
  }
  return lanes;
}

/** @param {Track} track */
function trackTitle({ kind, pid, id, name }) {
  const owner = page.process_count > 1 ? `${pid} ` : "";
  return kind === "stream" ? `${owner}${name} stream ${id}` : `${owner}${name || id}`;
}

/** Each track ends with an empty lane, unless it is the samples above the same thread's calls. @param {Excerpt} excerpt */
export function layOutLanes({ tracks }) {
  /** @type {Slice[][]} */
  const lanes = [];
  const headings = tracks.map((track, index) => {
    const slices = slicesOf(track);
    const lane = lanes.length;
    const next = tracks[index + 1];
    const hasCalls = track.kind === "samples" && next?.kind === "calls" && next.id === track.id;
    lanes.push(...(track.kind === "samples" ? [joinSamples(slices)] : stackSlices(slices)));
    if (next && !hasCalls) lanes.push([]);
    return { lane, title: trackTitle(track), kind: track.kind };
  });
  lanes.forEach((slices, lane) => {
    for (const slice of slices) slice.lane = lane;
  });
  return { lanes, headings };
}
