// The flame graph, with its root at the top.
import { Boxes, THINNEST_BOX } from "./boxes.js";
import { page, report, sum } from "./data.js";
import {
  button,
  caveat,
  chooser,
  el,
  fill,
  legend,
  onKeys,
  plotArea,
  searchBox,
  section,
  statusLine,
  toolbar,
} from "./dom.js";
import { FOLDS, growTree, matchedAmount } from "./flame_tree.js";
import {
  countOf,
  formatBytes,
  formatShare,
  formatTime,
  matcherOf,
  shortLocation,
  shortName,
} from "./format.js";

/** @typedef {import("./flame_tree.js").Frame} FlameFrame */

export const BOX_TONES = [
  { tone: "user", title: "the job's own code" },
  { tone: "library", title: "libraries" },
  { tone: "label", title: "labels and notes" },
  { tone: "ops", title: "ops" },
  { tone: "backward", title: "backward" },
  { tone: "cuda", title: "calls of CUDA" },
  { tone: "kernel", title: "kernels and compiled code" },
  { tone: "transfer", title: "copies and memsets" },
  { tone: "native", title: "native code" },
];

/** @param {Flame} flame */
function flameCaveats({ metric, estimated, left_out }) {
  const isOfTensors = metric === "peak" || metric === "live";
  const isOfHost = metric === "resident" || metric.startsWith("heap");
  return [
    estimated && "These figures are estimates.",
    metric === "gpu" && report.estimated && "Launches are seen only in windows.",
    isOfTensors &&
      page.memory.devices.some((device) => device.peak_is_lower_bound) &&
      "Some tensors were not counted, so these are lower bounds.",
    isOfHost && (page.label !== "" || page.selects_steps) && "They are of the whole recording.",
    left_out > 0 && `The ${countOf(left_out, "narrowest frame")} count as their callers' own.`,
  ].filter(Boolean);
}

class FlameGraph {
  constructor() {
    this.area = plotArea("flame", "Flame graph");
    this.status = statusLine();
    this.matched = el("output");
    this.below = el("div");
    /** @type {Boxes<FlameFrame>} */
    this.boxes = new Boxes(this.area, (frame) => this.describe(frame ?? this.selected));
    this.metric = chooser(
      "Metric",
      page.flames.map((flame) => flame.title),
      () => this.load(),
    );
    this.metric.select.selectedIndex = Math.max(
      0,
      page.flames.findIndex((flame) => flame.metric === page.first_metric),
    );
    this.fold = chooser(
      "Python frames",
      FOLDS.map((fold) => fold.title),
      () => this.load(),
    );
    this.search = searchBox("Search frames", () => this.draw());
    this.root = this.grow();
    this.zoomed = this.root;
    this.selected = this.root;
    this.area.addEventListener("click", (event) => this.zoom(this.boxes.items.get(event.target)));
    onKeys(this.area, {
      ArrowUp: () => this.select(this.selected.parent),
      ArrowDown: () => this.select(this.selected.children[0]),
      ArrowLeft: () => this.selectSibling(-1),
      ArrowRight: () => this.selectSibling(1),
      Enter: () => this.zoom(this.selected),
      Escape: () => this.zoom(this.root),
    });
    this.load();
  }

  get flame() {
    return page.flames[this.metric.select.selectedIndex];
  }

  grow() {
    return growTree(this.flame, FOLDS[this.fold.select.selectedIndex].hides);
  }

  load() {
    this.root = this.grow();
    const tones = new Set(this.flame.frames.slice(1).map((frame) => page.texts[frame[3]]));
    const caveats = flameCaveats(this.flame);
    fill(
      this.below,
      legend(BOX_TONES.filter(({ tone }) => tones.has(tone))),
      caveats.length > 0 && caveat(caveats.join(" ")),
    );
    this.zoom(this.root);
  }

  /** @param {FlameFrame | undefined} frame */
  zoom(frame) {
    if (!frame) return;
    this.zoomed = frame;
    this.selected = frame;
    this.draw();
  }

  /** @param {number} distance */
  selectSibling(distance) {
    const siblings = this.selected.parent?.children ?? [];
    this.select(siblings[siblings.indexOf(this.selected) + distance]);
  }

  /** @param {FlameFrame | undefined} frame */
  select(frame) {
    if (!frame) return;
    if (!this.boxes.boxes.has(frame)) this.zoom(frame);
    this.selected = frame;
    this.boxes.mark(frame);
    this.boxes.scrollTo(frame);
    this.describe(frame);
  }

  /** @param {FlameFrame} frame */
  describe({ name, location, amount, calls, children }) {
    const format = this.flame.is_time ? formatTime : formatBytes;
    const self = amount - sum(children.map((child) => child.amount));
    const counted = ["peak", "live"].includes(this.flame.metric) ? "storage" : "call";
    fill(
      this.status,
      el("data", { value: String(amount) }, format(amount)),
      ` (${formatShare(amount, this.root.amount)}), self ${format(self)}`,
      calls > 0 && `, ${countOf(calls, counted)}`,
      ": ",
      el("strong", {}, name),
      location && ` at ${location}`,
    );
  }

  /** The frames in sight, with their edges as shares of the width. */
  layOut() {
    const placed = [];
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) {
      placed.push({ frame, left: 0, right: 1 });
    }
    const pending = [{ frame: this.zoomed, left: 0, right: 1 }];
    for (const place of pending) {
      let left = place.left;
      for (const frame of place.frame.children) {
        const width = frame.amount / this.zoomed.amount;
        if (width >= THINNEST_BOX) pending.push({ frame, left, right: left + width });
        left += width;
      }
    }
    return placed.concat(pending);
  }

  draw() {
    const query = this.search.value;
    const matchesText = matcherOf(query);
    const matches = (/** @type {FlameFrame} */ frame) =>
      frame !== this.root &&
      (matchesText(frame.name) || (frame.location !== "" && matchesText(frame.location)));
    const placed = this.layOut();
    this.boxes.clear(placed[placed.length - 1].frame.depth + 1);
    for (const { frame, left, right } of placed) {
      const isDim = query ? !matches(frame) : frame.depth < this.zoomed.depth;
      const caption = frame.location
        ? `${frame.name} (${shortLocation(frame.location)})`
        : shortName(frame.name);
      this.boxes.add(frame, {
        left,
        right,
        row: frame.depth,
        style: `tone-${frame.tone}${isDim ? " dim" : ""}`,
        caption,
      });
    }
    fill(
      this.matched,
      query && `Matched: ${formatShare(matchedAmount(this.root, matches), this.root.amount)}`,
    );
    this.boxes.mark(this.selected);
    this.describe(this.selected);
  }
}

export function flameView() {
  if (page.flames.length === 0) return undefined;
  const graph = new FlameGraph();
  return section(
    "flame",
    "Flame graph",
    toolbar(
      graph.metric.label,
      graph.fold.label,
      graph.search,
      button("Reset", () => graph.zoom(graph.root)),
      graph.matched,
    ),
    el(
      "figure",
      {},
      graph.status,
      graph.area,
      graph.below,
      el(
        "figcaption",
        {},
        "A box is as wide as its share, and lies under its caller. Click one to zoom, or use the arrows and Enter. Esc resets.",
      ),
    ),
  );
}
