// One step at a time, across threads, workers and GPU streams.
import { ACTIVITIES } from "./activities.js";
import { BOX_HEIGHT, Boxes, THINNEST_BOX } from "./boxes.js";
import { hasOnlySamples, highest, page, report } from "./data.js";
import {
  caveat,
  chooser,
  el,
  fill,
  legend,
  onKeys,
  plotArea,
  section,
  statusLine,
  toolbar,
} from "./dom.js";
import { BOX_TONES } from "./flame.js";
import {
  countOf,
  formatShare,
  formatTick,
  formatTime,
  shortLocation,
  shortName,
} from "./format.js";
import { layOutLanes } from "./lanes.js";
import { Viewport, ZOOM_HELP } from "./viewport.js";

/** @typedef {import("./lanes.js").Slice} LaneSlice */

const EXCERPT_TITLES = {
  typical: "A typical step",
  slowest: "The slowest step",
  slowest_traced: "The slowest step that was traced",
  window: "The longest window",
  busiest: "The busiest second",
  whole: "The whole recording",
};

/** @param {Excerpt} excerpt */
function excerptTitle({ role, step, duration_ns }) {
  return `${EXCERPT_TITLES[role]}${step === undefined ? "" : ` (${step})`}, ${formatTime(duration_ns)}`;
}

/** @param {Excerpt} excerpt */
function howTraced({ role, step, traced_ns, duration_ns }) {
  if (hasOnlySamples()) return "The recording has samples alone, so there are no calls to show.";
  const subject = step === undefined ? "this time" : "this step";
  if (traced_ns === 0)
    return `Ops were not traced during ${subject}, so it shows what samples saw.`;
  if (traced_ns < 0.995 * duration_ns) {
    return `Ops were traced for ${formatShare(traced_ns, duration_ns, 0)} of ${subject}. Samples show the rest.`;
  }
  if (!report.estimated || step === undefined || role === "slowest") return false;
  return `Only the steps in windows have calls, and tracing may slow them. This is the ${role === "typical" ? "nearest of those to the median of all," : "slowest of those. The median of all is"} ${formatTime(report.steps.median_ns)}.`;
}

/** @param {Excerpt} excerpt */
function excerptCaveats(excerpt) {
  const { shorter_left_out, longest_left_out_ns, tracks_left_out } = excerpt;
  return [
    howTraced(excerpt),
    report.estimated &&
      !hasOnlySamples() &&
      page.process_count > 1 &&
      "Each process has its own windows, so the others may lack calls here.",
    shorter_left_out > 0 &&
      `Left out for room: ${countOf(shorter_left_out, "slice")} of at most ${formatTime(longest_left_out_ns)}.`,
    tracks_left_out > 0 && `Left out for room: ${countOf(tracks_left_out, "track")}.`,
  ].filter(Boolean);
}

class TimelinePlot {
  /** @param {Excerpt} excerpt */
  constructor(excerpt) {
    const { lanes, headings } = layOutLanes(excerpt);
    this.lanes = lanes;
    this.area = plotArea("lanes", excerptTitle(excerpt));
    this.status = statusLine();
    /** @type {LaneSlice | undefined} */
    this.selected = undefined;
    /** @type {Boxes<LaneSlice>} */
    this.boxes = new Boxes(this.area, (slice) => this.describe(slice ?? this.selected));
    this.view = new Viewport(this.area, {
      first: 0,
      last: excerpt.duration_ns,
      narrowest: 1000,
      formatTick,
      draw: () => this.draw(),
      click: (_, target) => this.select(this.boxes.items.get(target)),
    });
    this.area.addEventListener("dblclick", () => this.fit());
    onKeys(this.area, {
      ArrowLeft: () => this.walk(-1),
      ArrowRight: () => this.walk(1),
      ArrowUp: () => this.climb(-1),
      ArrowDown: () => this.climb(1),
      Enter: () => this.fit(),
    });
    this.names = el("div", { class: "tracks" });
    for (const { lane, title, kind } of headings) {
      const name = el(
        "div",
        { title },
        el("span", {}, title),
        kind !== "stream" && el("small", {}, kind),
      );
      this.names.appendChild(name).style.top = `${lane * BOX_HEIGHT}px`;
    }
    this.draw();
  }

  /** @param {LaneSlice | undefined} slice */
  select(slice) {
    if (!slice) return;
    this.selected = slice;
    this.view.reveal(slice.begin, slice.end);
    if (!this.boxes.boxes.has(slice)) this.draw();
    this.boxes.mark(slice);
    this.describe(slice);
  }

  fit() {
    if (!this.selected) return;
    const { begin, end } = this.selected;
    this.view.show(begin - (end - begin) / 20, end + (end - begin) / 20);
  }

  /** @param {number} direction */
  walk(direction) {
    if (!this.selected) return this.select(this.lanes[0][0]);
    const lane = this.lanes[this.selected.lane];
    this.select(lane[lane.indexOf(this.selected) + direction]);
  }

  /** To the nearest slice of the next lane that has any. @param {number} direction */
  climb(direction) {
    if (!this.selected) return this.select(this.lanes[0][0]);
    const { begin, end } = this.selected;
    let lane = this.selected.lane + direction;
    while (this.lanes[lane]?.length === 0) lane += direction;
    if (!this.lanes[lane]) return;
    this.select(
      highest(this.lanes[lane], (slice) => Math.min(end, slice.end) - Math.max(begin, slice.begin)),
    );
    this.boxes.scrollTo(this.selected);
  }

  /** @param {LaneSlice | undefined} slice */
  describe(slice) {
    if (!slice) return fill(this.status, "Point at a slice, or select one with the arrows.");
    const { begin, end, name, location, module, detail, isWhole, kind } = slice;
    fill(
      this.status,
      kind === "samples" && "About ",
      el("data", { value: String(end - begin) }, formatTime(end - begin)),
      isWhole ? ": " : ", seen only in part: ",
      el("strong", {}, name),
      detail && (kind === "stream" ? ` from ${detail}` : ` ${detail}`),
      module && ` in ${module}`,
      location && ` at ${location}`,
    );
  }

  draw() {
    this.boxes.clear(this.lanes.length);
    for (const lane of this.lanes) {
      // Of the slices that fall on one pixel, one is drawn.
      let covered = -1;
      for (const slice of lane) {
        const [left, right] = [this.view.shareOf(slice.begin), this.view.shareOf(slice.end)];
        if (right < 0 || left > 1 || (right < covered && slice !== this.selected)) continue;
        covered = Math.max(right, left + THINNEST_BOX);
        const place =
          slice.kind === "samples" && slice.location && ` (${shortLocation(slice.location)})`;
        const caption = shortName(slice.name) + (place || "");
        this.boxes.add(slice, {
          left,
          right,
          row: slice.lane,
          style: `tone-${slice.tone} ${slice.kind}`,
          caption,
        });
      }
    }
    this.boxes.mark(this.selected);
    this.describe(this.selected);
  }
}

/** @param {Excerpt} excerpt @param {HTMLElement} list */
function drawExcerpt(excerpt, list) {
  const caveats = excerptCaveats(excerpt);
  const warning = caveats.length > 0 && caveat(caveats.join(" "));
  if (excerpt.tracks.length === 0) {
    return [toolbar(list), warning, el("p", {}, "No call or sample fell in this time.")];
  }
  const plot = new TimelinePlot(excerpt);
  const tones = new Set(plot.lanes.flatMap((lane) => lane.map((slice) => slice.tone)));
  const keys = [
    ...ACTIVITIES,
    ...BOX_TONES.filter(({ tone }) => !ACTIVITIES.some((each) => each.tone === tone)),
  ];
  const help = `It begins ${formatTime(excerpt.begin_ns)} into the recording. A thread's samples lie above its calls, and are coarser: each stands for the milliseconds before it. The arrows select a slice, and Enter or a double click zooms to it. ${ZOOM_HELP}`;
  return [
    toolbar(list, ...plot.view.buttons),
    warning,
    el(
      "figure",
      {},
      plot.status,
      el("div", { class: "tracked" }, plot.view.axis, plot.names, plot.area),
      legend(keys.filter(({ tone }) => tones.has(tone))),
      el("figcaption", {}, help),
    ),
  ];
}

export function timelineView() {
  if (page.excerpts.length === 0) return undefined;
  const body = el("div");
  const { select, label } = chooser("Show", page.excerpts.map(excerptTitle), (index) => {
    fill(body, ...drawExcerpt(page.excerpts[index], label));
    select.focus();
  });
  fill(body, ...drawExcerpt(page.excerpts[0], label));
  return section("timeline", "Timeline", body);
}
