// Each process's resident memory over time, by what it holds.
import { Chart } from "./chart.js";
import { page } from "./data.js";
import { caveat, el, fill, note, statusLine, swatch, toolbar } from "./dom.js";
import { formatBytes, formatChange, formatTime } from "./format.js";
import { sectionByProcess } from "./processes.js";
import { lineColumn, Table } from "./table.js";

/** @param {Host} host @returns {import("./chart.js").Series} */
export function hostSeries({ timeline }) {
  const layers = page.memory.parts.map(([tone, title]) => ({
    tone,
    title,
    values: timeline.map((point) => point.breakdown[tone]),
  }));
  const swing = (/** @type {typeof layers[0]} */ { values }) =>
    Math.max(...values) - Math.min(...values);
  // What changes least lies at the bottom, so that it does not seem to move with the rest.
  return {
    places: timeline.map((point) => point.time_ns),
    layers: layers.sort((a, b) => swing(a) - swing(b)),
  };
}

/** Each part at a point, and its change since the first. @param {Host} host @param {Host["timeline"][0]} point */
export function growthOf(host, { breakdown }) {
  return page.memory.parts.map(([tone, title]) => ({
    tone,
    title,
    bytes: breakdown[tone],
    change: breakdown[tone] - host.timeline[0].breakdown[tone],
  }));
}

/** @param {string} title @param {LineBytes[]} rows */
function bytesByLine(title, rows) {
  if (rows.length === 0) return false;
  return new Table({
    title,
    rows,
    sortBy: "About",
    limit: 5,
    columns: [
      lineColumn(title, (row) => row.location || "(no Python)"),
      { title: "About", figure: (row) => row.bytes, format: formatBytes },
    ],
  }).element;
}

/** @param {Host} host @param {HTMLElement} list */
function drawHost(host, list) {
  const { timeline } = host;
  const status = statusLine();
  const parts = new Table({
    title: "Parts",
    rows: growthOf(host, timeline[0]),
    sortBy: "Change since the start",
    columns: [
      {
        title: "Part",
        text: (row) => row.title,
        cell: (row) => el("span", {}, swatch(row.tone), row.title),
      },
      {
        title: "PSS",
        hint: "A page that n processes share counts as 1/n",
        figure: (row) => row.bytes,
        format: formatBytes,
      },
      { title: "Change since the start", figure: (row) => row.change, format: formatChange },
    ],
  });
  const chart = new Chart({
    title: `Resident memory of PID ${host.pid}`,
    series: hostSeries(host),
    onPick(index) {
      const { time_ns, pss_bytes } = timeline[index];
      fill(
        status,
        `Resident at ${formatTime(time_ns)}: `,
        el("data", { value: String(pss_bytes) }, formatBytes(pss_bytes)),
      );
      parts.show(growthOf(host, timeline[index]));
    },
  });
  chart.pick(timeline.length - 1);
  status.classList.add("picked");
  const lines = el(
    "div",
    {},
    bytesByLine("By the end, new pages had come in at", host.resident_by_line),
    bytesByLine("malloc's live blocks were made at", host.heap?.live_by_line ?? []),
    host.heap?.is_partial && caveat("Some of malloc's blocks were missed."),
  );
  return [
    toolbar(list, ...(timeline.length > 1 ? chart.view.buttons : [])),
    (page.label !== "" || page.selects_steps) && caveat("This is of the whole recording."),
    host.allocator !== "glibc" &&
      caveat(`The job uses ${host.allocator}, whose heap cannot be walked, and so is unexplained.`),
    timeline.length > 1 && chart.element,
    status,
    el("div", { class: "pair" }, parts.element, lines),
    host.swapped_bytes
      ? note(`At the end, ${formatBytes(host.swapped_bytes)} more was swapped out.`)
      : false,
  ];
}

export function hostView() {
  const items = page.memory.processes.filter((host) => host.timeline.length > 0);
  if (items.length === 0) return undefined;
  return sectionByProcess({
    id: "host",
    title: "Host memory",
    choice: "Process",
    items,
    nameOf: ({ pid, timeline }) =>
      `PID ${pid}, ${formatBytes(timeline[timeline.length - 1].pss_bytes)}`,
    draw: drawHost,
  });
}
