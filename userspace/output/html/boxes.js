// The rows of captioned boxes that the flame graph and the timeline are made of.
import { cssShare, el } from "./dom.js";

export const BOX_HEIGHT = 20;
/** As a share of the plot's width: about a pixel. */
export const THINNEST_BOX = 0.001;

/** @template Item */
export class Boxes {
  /**
   * @param {HTMLElement} area
   * @param {(item: Item | undefined) => void} onHover
   */
  constructor(area, onHover) {
    this.area = area;
    /** @type {Map<EventTarget | null, Item>} */
    this.items = new Map();
    /** @type {Map<Item | undefined, HTMLElement>} */
    this.boxes = new Map();
    // Not "pointerover": a box that comes under a resting pointer must not hide what keys selected.
    area.addEventListener("pointermove", (event) => onHover(this.items.get(event.target)));
    area.addEventListener("pointerleave", () => onHover(undefined));
  }

  /** @param {number} rows */
  clear(rows) {
    this.items.clear();
    this.boxes.clear();
    this.area.replaceChildren();
    this.area.style.height = `${rows * BOX_HEIGHT}px`;
  }

  /**
   * `left` and `right` are shares of the plot's width.
   * @param {Item} item
   * @param {{left: number, right: number, row: number, style: string, caption: string}} look
   */
  add(item, { left, right, row, style, caption }) {
    const width = Math.min(right, 1) - Math.max(left, 0);
    const fitted = width < 0.08 ? caption.replace(/^aten::/, "") : caption;
    const box = el("div", { class: `box ${style}` }, width > 0.015 && fitted);
    box.style.left = cssShare(Math.max(left, 0));
    box.style.width = cssShare(width);
    box.style.top = `${row * BOX_HEIGHT}px`;
    this.items.set(box, item);
    this.boxes.set(item, box);
    this.area.append(box);
  }

  /** @param {Item | undefined} item */
  mark(item) {
    this.area.querySelector(".selected")?.classList.remove("selected");
    this.boxes.get(item)?.classList.add("selected");
  }

  /** @param {Item | undefined} item */
  scrollTo(item) {
    this.boxes.get(item)?.scrollIntoView({ block: "nearest" });
  }
}
