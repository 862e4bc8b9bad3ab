// A table that sorts by any column, grows on demand, and may open its rows.
import { button, cssShare, el, fill, lineOf } from "./dom.js";
import { formatCount } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [hint]
 * @property {(row: Row) => string} [text] For a column of names.
 * @property {(row: Row) => Node | string} [cell] How such a name shows.
 * @property {(row: Row) => number | undefined} [figure] For one of figures.
 * @property {(figure: number) => string} [format]
 */

/**
 * @template Row
 * @param {string} title @param {(row: Row) => string} location
 * @returns {Column<Row>}
 */
export function lineColumn(title, location) {
  return { title, text: location, cell: (row) => lineOf(location(row)) };
}

/** @template Row */
export class Table {
  /**
   * @param {object} options
   * @param {string} options.title
   * @param {(Column<Row> | false)[]} options.columns
   * @param {Row[]} options.rows
   * @param {string} [options.sortBy] A column's title. By default the rows keep their order.
   * @param {number} [options.limit]
   * @param {(row: Row) => Node} [options.open]
   */
  constructor({ title, columns, rows, sortBy, limit = 10, open }) {
    this.columns = columns.filter((column) => column !== false);
    this.rows = rows;
    this.order = this.columns.find((column) => column.title === sortBy);
    this.descends = true;
    this.limit = limit;
    this.open = open;
    /** @type {Map<Row, Node>} */
    this.opened = new Map();
    this.headings = this.columns.map((column) => this.heading(column));
    this.body = el("tbody");
    this.more = button("", () => this.grow());
    const head = el("thead", {}, el("tr", {}, ...this.headings));
    const table = el("table", { "aria-label": title }, head, this.body);
    this.element = el("div", { class: "table" }, table, this.more);
    this.draw();
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.rows = rows;
    this.draw();
  }

  grow() {
    this.limit = Math.max(4 * this.limit, 100);
    this.draw();
  }

  /** @param {Column<Row>} column */
  heading(column) {
    const sort = button(column.title, () => {
      this.descends = column === this.order ? !this.descends : !column.text;
      this.order = column;
      this.draw();
    });
    if (column.hint) sort.title = column.hint;
    return el("th", { scope: "col", class: column.text ? "name" : "figure" }, sort);
  }

  sorted() {
    const { text, figure } = this.order ?? {};
    const sign = this.descends ? -1 : 1;
    const least = -Number.MAX_VALUE;
    if (text) return this.rows.toSorted((a, b) => sign * text(a).localeCompare(text(b), "en"));
    if (!figure) return this.rows;
    return this.rows.toSorted((a, b) => sign * ((figure(a) ?? least) - (figure(b) ?? least)));
  }

  draw() {
    this.headings.forEach((heading, index) => {
      const direction = this.descends ? "descending" : "ascending";
      heading.ariaSort = this.columns[index] === this.order ? direction : null;
    });
    const most = Math.max(0, ...this.rows.map((row) => this.order?.figure?.(row) ?? 0));
    const shown = this.sorted().slice(0, this.limit);
    fill(this.body, ...shown.flatMap((row) => this.linesOf(row, most)));
    this.more.hidden = shown.length === this.rows.length;
    this.more.textContent = `Show more (${formatCount(this.rows.length - shown.length)} left)`;
  }

  /** @param {Column<Row>} column @param {Row} row @param {number} most */
  cellOf(column, row, most) {
    if (column.text) return el("td", { class: "name" }, column.cell?.(row) ?? column.text(row));
    const figure = column.figure?.(row);
    const cell = el("td", { class: "figure" });
    if (figure === undefined) return cell;
    cell.append(el("data", { value: String(figure) }, (column.format ?? formatCount)(figure)));
    if (column === this.order && most > 0) {
      cell.style.setProperty("--share", cssShare(Math.max(figure, 0) / most));
    }
    return cell;
  }

  /** @param {Row} row @param {number} most */
  linesOf(row, most) {
    const cells = this.columns.map((column) => this.cellOf(column, row, most));
    const line = el("tr", {}, ...cells);
    const open = this.open;
    if (!open) return [line];
    const inside = el("td", { colspan: String(cells.length) });
    const below = el("tr", { class: "opened" }, inside);
    const opener = button("", () => {
      if (!this.opened.delete(row)) this.opened.set(row, open(row));
      update();
    });
    const update = () => {
      opener.ariaExpanded = String(this.opened.has(row));
      below.hidden = !this.opened.has(row);
      fill(inside, this.opened.get(row));
    };
    opener.append(...cells[0].childNodes);
    cells[0].append(opener);
    update();
    return [line, below];
  }
}
