// The part of a horizontal axis that a plot shows, and the ways to zoom and move it.
import { clamp } from "./data.js";
import { button, cssShare, el, fill, onKeys } from "./dom.js";

export const ZOOM_HELP = "Drag across it, or press + and -, to zoom. A and D move, and Esc resets.";

/** The least of 1, 2 and 5 times a power of ten that is not below `least`. @param {number} least */
export function roundGap(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

export class Viewport {
  /**
   * @param {HTMLElement} area
   * @param {object} options
   * @param {number} options.first
   * @param {number} options.last
   * @param {number} options.narrowest
   * @param {(place: number, gap: number) => string} options.formatTick
   * @param {() => void} options.draw
   * @param {(place: number, target: EventTarget | null) => void} options.click
   */
  constructor(area, { first, last, narrowest, formatTick, draw, click }) {
    this.area = area;
    this.first = first;
    this.last = Math.max(last, first + narrowest);
    this.begin = this.first;
    this.end = this.last;
    this.narrowest = narrowest;
    this.formatTick = formatTick;
    this.draw = draw;
    /** What zooming keeps in sight. @type {number | undefined} */
    this.focus = undefined;
    this.axis = el("div", { class: "axis", "aria-hidden": "true" });
    const zoomIn = () => this.zoom(0.5);
    const zoomOut = () => this.zoom(2);
    const reset = () => this.show(this.first, this.last);
    this.buttons = [button("Zoom in", zoomIn), button("Zoom out", zoomOut), button("Reset", reset)];
    onKeys(area, {
      "+": zoomIn,
      "=": zoomIn,
      "-": zoomOut,
      a: () => this.move(-0.25),
      d: () => this.move(0.25),
      Escape: reset,
    });
    area.addEventListener("wheel", (event) => this.turn(event), { passive: false });
    area.addEventListener("pointerdown", (event) => this.drag(event, click));
    this.drawAxis();
  }

  get width() {
    return this.end - this.begin;
  }

  /** From 0 at the left edge to 1 at the right. @param {number} place */
  shareOf(place) {
    return (place - this.begin) / this.width;
  }

  /** @param {MouseEvent} event */
  placeOf(event) {
    const box = this.area.getBoundingClientRect();
    return this.begin + this.width * clamp((event.clientX - box.left) / box.width, 0, 1);
  }

  /** @param {number} begin @param {number} end */
  show(begin, end) {
    const width = clamp(end - begin, this.narrowest, this.last - this.first);
    this.begin = clamp(begin, this.first, this.last - width);
    this.end = this.begin + width;
    this.drawAxis();
    this.draw();
  }

  /** Moves, if it must, to have some of a span in sight. @param {number} begin @param {number} end */
  reveal(begin, end) {
    this.focus = (Math.max(begin, this.first) + Math.min(end, this.last)) / 2;
    if (end >= this.begin && begin <= this.end) return;
    this.show(this.focus - this.width / 2, this.focus + this.width / 2);
  }

  /** @param {number} factor @param {number} [around] */
  zoom(factor, around = this.focus) {
    const seen = around !== undefined && around >= this.begin && around <= this.end;
    const fixed = seen ? around : this.begin + this.width / 2;
    const kept = Math.max(factor, this.narrowest / this.width);
    this.show(fixed - (fixed - this.begin) * kept, fixed + (this.end - fixed) * kept);
  }

  /** @param {number} share */
  move(share) {
    this.show(this.begin + share * this.width, this.end + share * this.width);
  }

  /** The plain wheel is left to the page. @param {WheelEvent} event */
  turn(event) {
    if (event.ctrlKey) this.zoom(1.005 ** clamp(event.deltaY, -100, 100), this.placeOf(event));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(event.deltaX / 1000);
    else return;
    event.preventDefault();
  }

  /**
   * @param {PointerEvent} press
   * @param {(place: number, target: EventTarget | null) => void} click
   */
  drag(press, click) {
    if (press.button !== 0) return;
    const band = el("div", { class: "band" });
    const done = new AbortController();
    const spanTo = (/** @type {PointerEvent} */ event) =>
      [this.placeOf(press), this.placeOf(event)].sort((a, b) => a - b);
    const stretch = (/** @type {PointerEvent} */ event) => {
      const [begin, end] = spanTo(event);
      band.style.left = cssShare(this.shareOf(begin));
      band.style.width = cssShare((end - begin) / this.width);
      this.area.append(band);
    };
    const finish = (/** @type {PointerEvent} */ event) => {
      done.abort();
      band.remove();
      if (event.type === "pointercancel") return;
      const [begin, end] = spanTo(event);
      if (Math.abs(event.clientX - press.clientX) > 4) this.show(begin, end);
      else click(this.placeOf(press), press.target);
    };
    addEventListener("pointermove", stretch, { signal: done.signal });
    addEventListener("pointerup", finish, { signal: done.signal });
    addEventListener("pointercancel", finish, { signal: done.signal });
  }

  drawAxis() {
    const gap = roundGap(Math.max(this.width / 10, 1));
    const ticks = [];
    for (let count = Math.ceil(this.begin / gap); this.shareOf(count * gap) < 0.95; count++) {
      const tick = el("span", {}, this.formatTick(count * gap, gap));
      tick.style.left = cssShare(this.shareOf(count * gap));
      ticks.push(tick);
    }
    fill(this.axis, ...ticks);
  }
}
