// A stacked chart over time, in which one point is picked.
import { clamp, sum } from "./data.js";
import { cssShare, el, fill, legend, onKeys, plotArea } from "./dom.js";
import { formatBytes, formatTick } from "./format.js";
import { roundGap, Viewport, ZOOM_HELP } from "./viewport.js";

/**
 * @typedef {object} Series
 * @property {number[]} places Of the points, in order.
 * @property {{tone: string, title: string, values: number[]}[]} layers From the bottom.
 * @property {boolean} [holds] A value lasts until the next point, and does not slope toward it.
 * @property {number} [end] Until when the last one lasts.
 * @property {{title: string, values: number[]}} [line]
 * @property {boolean[]} [doubtful]
 */

const CHART_SIZE = 1000;

/** @param {string} tag @param {Record<string, string>} attributes */
function svgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** The last point that is not after `place`, or else the first. @param {number[]} places @param {number} place */
function pointAt(places, place) {
  return Math.max(
    0,
    places.findLastIndex((each) => each <= place),
  );
}

/** @param {Series} series */
function tallest({ places, layers, line }) {
  const heights = places.map((_, index) => sum(layers.map((layer) => layer.values[index])));
  return Math.max(1, ...heights, ...(line?.values ?? []));
}

/** @param {Series} series */
function endOf({ places, end }) {
  return end ?? places[places.length - 1];
}

/** @param {Series} series @param {number} begin @param {number} end @param {number} top */
function drawSeries(series, begin, end, top) {
  const { places, layers, holds, line, doubtful } = series;
  const first = pointAt(places, begin);
  const limit = Math.min(pointAt(places, end) + 2, places.length);
  const x = (/** @type {number} */ place) => {
    const share = (place - begin) / Math.max(end - begin, 1);
    return (CHART_SIZE * (holds ? clamp(share, -1, 2) : share)).toFixed(2);
  };
  const y = (/** @type {number} */ value) => (CHART_SIZE * (1 - value / top)).toFixed(1);
  const outline = (/** @type {number[]} */ values) => {
    let path = `M${x(places[first])},${y(values[first])}`;
    for (let at = first + 1; at < limit; at++) {
      path += holds ? `H${x(places[at])}V${y(values[at])}` : `L${x(places[at])},${y(values[at])}`;
    }
    return limit === places.length ? `${path}H${x(endOf(series))}` : path;
  };
  const area = (/** @type {number[]} */ values, /** @type {string} */ style) =>
    svgElement("path", {
      class: style,
      d: `${outline(values)}V${CHART_SIZE}H${x(places[first])}Z`,
    });
  const picture = svgElement("svg", {
    viewBox: `0 0 ${CHART_SIZE} ${CHART_SIZE}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  // Each layer reaches the floor and lies behind those below it, so no seam shows between them.
  let heights = places.map(() => 0);
  for (const { tone, values } of layers) {
    heights = heights.map((height, index) => height + values[index]);
    if (values.some(Boolean)) picture.prepend(area(heights, `tone-${tone}`));
  }
  if (doubtful) {
    const upTo = (/** @type {number} */ height) => doubtful.map((is) => (is ? height : 0));
    picture.append(area(upTo(top), "veil"), area(upTo(top / 60), "tone-doubt"));
  }
  if (line) picture.append(svgElement("path", { class: "line", d: outline(line.values) }));
  return picture;
}

/** A small picture of the whole series. @param {Series} series */
export function thumbnail(series) {
  const picture = drawSeries(
    { ...series, doubtful: undefined },
    series.places[0],
    endOf(series),
    tallest(series),
  );
  return el("div", { class: "thumbnail" }, picture);
}

/** The distance between the lines of a scale. @param {number} most @param {boolean} isBytes */
function scaleGap(most, isBytes) {
  const unit = isBytes ? 1024 ** Math.max(0, Math.floor(Math.log2(most / 5) / 10)) : 1;
  return unit * Math.max(1, roundGap(most / 5 / unit));
}

export class Chart {
  /**
   * @param {object} options
   * @param {string} options.title
   * @param {Series} options.series
   * @param {(index: number) => void} options.onPick
   * @param {boolean} [options.isOfSteps] Times over step numbers, and not bytes over time.
   */
  constructor({ title, series, onPick, isOfSteps = false }) {
    this.series = series;
    this.onPick = onPick;
    this.picked = 0;
    this.markerOffset = isOfSteps ? 0.5 : 0;
    this.area = plotArea("chart", title);
    this.marker = el("div", { class: "marker" });
    const most = tallest(series);
    const gap = scaleGap(most, !isOfSteps);
    this.top = 1.04 * most;
    const scale = el("div", { class: "scale", "aria-hidden": "true" });
    for (let value = 0; value <= this.top; value += gap) {
      const words = isOfSteps ? formatTick(value, gap) : formatBytes(value).replace(".00", "");
      scale.appendChild(el("span", {}, words)).style.bottom = cssShare(value / this.top);
    }
    this.view = new Viewport(this.area, {
      first: series.places[0],
      last: endOf(series),
      narrowest: isOfSteps ? Math.min(10, series.places.length) : 10_000,
      formatTick: isOfSteps ? (place) => `step ${place}` : formatTick,
      draw: () => this.draw(),
      click: (place) => this.pick(this.pointFor(place)),
    });
    const leap = Math.ceil(series.places.length / 20);
    onKeys(this.area, {
      ArrowLeft: () => this.pick(this.picked - 1),
      ArrowRight: () => this.pick(this.picked + 1),
      PageUp: () => this.pick(this.picked - leap),
      PageDown: () => this.pick(this.picked + leap),
      Home: () => this.pick(0),
      End: () => this.pick(Infinity),
    });
    const keys = [
      ...series.layers.filter((layer) => layer.values.some(Boolean)),
      ...(series.line ? [{ tone: "line", title: series.line.title }] : []),
      ...(series.doubtful
        ? [{ tone: "doubt", title: "where faded, not every change was seen" }]
        : []),
    ];
    const help = `Click, or use the arrows, Page Up, Page Down, Home and End, to pick. ${ZOOM_HELP}`;
    this.element = el(
      "figure",
      {},
      el("div", { class: "scaled" }, scale, this.area, this.view.axis),
      legend(keys),
      el("figcaption", {}, help),
    );
    this.draw();
  }

  /** @param {number} place */
  pointFor(place) {
    const { places, holds } = this.series;
    const index = pointAt(places, place);
    return !holds && places[index + 1] - place < place - places[index] ? index + 1 : index;
  }

  /** @param {number} index */
  pick(index) {
    this.picked = clamp(index, 0, this.series.places.length - 1);
    const place = this.series.places[this.picked];
    this.view.reveal(place, this.series.places[this.picked + 1] ?? place);
    this.view.focus = place;
    this.moveMarker();
    this.onPick(this.picked);
  }

  moveMarker() {
    this.marker.style.left = cssShare(
      this.view.shareOf(this.series.places[this.picked] + this.markerOffset),
    );
  }

  draw() {
    fill(this.area, drawSeries(this.series, this.view.begin, this.view.end, this.top), this.marker);
    this.moveMarker();
  }
}
