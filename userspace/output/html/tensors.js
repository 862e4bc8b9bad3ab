// Each device's tensor memory over time, and what was alive at the moment that is picked.
import { splitBar } from "./bars.js";
import { Chart } from "./chart.js";
import { page, report, sum, textAt } from "./data.js";
import { button, caveat, el, fill, note, statusLine, swatch, toolbar } from "./dom.js";
import { formatBytes, formatTime, wordsOf } from "./format.js";
import { sectionByProcess } from "./processes.js";
import { lineColumn, Table } from "./table.js";

/** @typedef {Device["points"][0]} Point */
/** @typedef {{category: string, what: string, location: string, module: string, bytes: number, storages?: number}} Alive */

const FIRST_CATEGORY = 6;

/** @param {Point} point */
export function categoryParts(point) {
  return page.memory.categories.map((tone, index) => ({
    tone,
    title: wordsOf(tone),
    amount: point[FIRST_CATEGORY + index],
  }));
}

/** @param {Device} device @returns {import("./chart.js").Series} */
export function tensorSeries({ points }) {
  const column = (/** @type {number} */ index) => points.map((point) => point[index]);
  const [places, reserved] = [column(0), column(2)];
  const doubtful = points.map(([, , , exact, precedesGap]) => !exact || precedesGap === 1);
  return {
    places,
    holds: true,
    // The last point would have no width.
    end: places[places.length - 1] + (places[places.length - 1] - places[0]) / 200 + 1,
    layers: page.memory.categories.map((tone, index) => ({
      tone,
      title: wordsOf(tone),
      values: column(FIRST_CATEGORY + index),
    })),
    line: reserved.some(Boolean)
      ? { title: "reserved by the allocator", values: reserved }
      : undefined,
    doubtful: doubtful.some(Boolean) ? doubtful : undefined,
  };
}

/** They add up to the point's bytes. @param {Point} point */
function aliveAt(point) {
  /** @type {Alive[]} */
  const rows = page.memory.holdings[point[5]].map(([holder, bytes, storages]) => {
    const [category, name, op, location, module, shape] = page.memory.holders[holder].map(textAt);
    const what = [name || op || (location ? "(outside ops)" : "(not seen being made)"), shape]
      .join(" ")
      .trim();
    return { category, what, location, module, bytes, storages };
  });
  const rest = point[1] - sum(rows.map((row) => row.bytes));
  if (rest > 0)
    rows.push({ category: "", what: "(all the rest)", location: "", module: "", bytes: rest });
  return rows;
}

function aliveTable() {
  return new Table({
    title: "Alive at this moment",
    rows: /** @type {Alive[]} */ ([]),
    sortBy: "Bytes",
    limit: 8,
    columns: [
      { title: "Tensor, or the op that made it", text: (row) => row.what },
      {
        title: "Category",
        text: (row) => row.category,
        cell: (row) => el("span", {}, row.category && swatch(row.category), wordsOf(row.category)),
      },
      lineColumn("Line", (row) => row.location),
      { title: "Module", text: (row) => row.module },
      { title: "Storages", figure: (row) => row.storages },
      { title: "Bytes", figure: (row) => row.bytes, format: formatBytes },
    ],
  });
}

/** @param {Device} device */
function whyLowerBound(device) {
  if (!device.peak_is_lower_bound) return false;
  return caveat(
    report.estimated
      ? "Tensors were followed only in short windows, and counted now and then between them. So the chart has dips and level stretches that the job did not have, and the peak is a lower bound. Recording with --exact gives the true one."
      : "For a part of the time some tensors were not counted, so the peak is a lower bound.",
  );
}

/** @param {Device} device @param {HTMLElement} list */
function drawDevice(device, list) {
  const { points, peak, refusal } = device;
  const status = statusLine();
  const bar = el("div");
  const table = aliveTable();
  const chart = new Chart({
    title: `Tensor memory on ${device.device}`,
    series: tensorSeries(device),
    onPick(index) {
      const [time, bytes, reserved, exact] = points[index];
      const occasion =
        index === refusal ? ", when a request was refused" : index === peak ? ", the peak" : "";
      fill(
        status,
        "Alive at ",
        el("data", { value: String(time) }, formatTime(time)),
        `${occasion}: ${exact ? "" : "at least "}`,
        el("data", { value: String(bytes) }, formatBytes(bytes)),
        reserved > 0 && `, with ${formatBytes(reserved)} reserved`,
      );
      fill(bar, splitBar(categoryParts(points[index]), formatBytes));
      table.show(aliveAt(points[index]));
    },
  });
  chart.pick(refusal ?? peak);
  status.classList.add("picked");
  const pinned = page.memory.pinned.find((each) => each.pid === device.pid);
  return [
    toolbar(
      list,
      button("Pick the peak", () => chart.pick(peak)),
      refusal !== undefined && button("Pick the refusal", () => chart.pick(refusal)),
      ...chart.view.buttons,
    ),
    whyLowerBound(device),
    (page.label !== "" || page.selects_steps) &&
      caveat(
        "Only the selected part has points. Between two of its stretches, the chart stays level.",
      ),
    chart.element,
    status,
    bar,
    table.element,
    pinned &&
      note(
        `Pinned host memory: ${formatBytes(pinned.bytes)}, and at most ${formatBytes(pinned.peak_bytes)}.`,
      ),
  ];
}

export function tensorsView() {
  if (page.memory.devices.length === 0) return undefined;
  return sectionByProcess({
    id: "tensors",
    title: "Tensor memory",
    choice: "Device",
    items: page.memory.devices,
    nameOf: ({ device, pid, points, peak, peak_is_lower_bound }) =>
      `${device} of PID ${pid}, peak ${peak_is_lower_bound ? "≥ " : ""}${formatBytes(points[peak][1])}`,
    draw: drawDevice,
  });
}
