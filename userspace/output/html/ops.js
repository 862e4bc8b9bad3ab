// The op table, whose rows open into shapes, lines, modules and kernels.
import { howEstimated } from "./coverage.js";
import { hasOnlySamples, page, report, textAt } from "./data.js";
import { caveat, el, fill, lineOf, note, searchBox, section, statusLine, toolbar } from "./dom.js";
import { countOf, formatBytes, formatShare, formatTime, matcherOf, shortName } from "./format.js";
import { lineColumn, Table } from "./table.js";

/** @param {(op: Op) => number} figure */
function anyOpHas(figure) {
  return report.ops.some((op) => figure(op) > 0);
}

/** Samples count neither calls nor bytes. @param {(op: Op) => number} figure */
function ifCounted(figure) {
  return (/** @type {Op} */ op) => (op.sampled ? undefined : figure(op));
}

/** @returns {(import("./table.js").Column<Op> | false)[]} */
function opColumns() {
  const onGpu = page.self_gpu_ns > 0;
  const counts = !hasOnlySamples();
  const self = "Without the ops that it calls";
  const total = "With the ops that it calls";
  return [
    { title: "Name", text: (op) => op.name },
    {
      title: "Self CPU %",
      hint: self,
      figure: (op) => op.self_cpu_ns,
      format: (time) => formatShare(time, page.self_cpu_ns),
    },
    { title: "Self CPU", hint: self, figure: (op) => op.self_cpu_ns, format: formatTime },
    { title: "CPU total", hint: total, figure: (op) => op.cpu_ns, format: formatTime },
    anyOpHas((op) => op.pool_cpu_ns) && {
      title: "Pool CPU",
      hint: "Of the OpenMP threads that work for it",
      figure: (op) => op.pool_cpu_ns,
      format: formatTime,
    },
    onGpu && {
      title: "Self CUDA",
      hint: self,
      figure: ifCounted((op) => op.self_gpu_ns),
      format: formatTime,
    },
    onGpu && {
      title: "CUDA total",
      hint: total,
      figure: ifCounted((op) => op.gpu_ns),
      format: formatTime,
    },
    counts && {
      title: "CPU Mem",
      hint: `Allocated. ${total}`,
      figure: ifCounted((op) => op.allocated_bytes),
      format: formatBytes,
    },
    counts &&
      !onGpu && {
        title: "Self CPU Mem",
        hint: `Allocated. ${self}`,
        figure: ifCounted((op) => op.self_allocated_bytes),
        format: formatBytes,
      },
    anyOpHas((op) => op.gpu_allocated_bytes) && {
      title: "CUDA Mem",
      hint: `Allocated. ${total}`,
      figure: ifCounted((op) => op.gpu_allocated_bytes),
      format: formatBytes,
    },
    counts && { title: "Calls", figure: ifCounted((op) => op.count) },
    lineColumn("Top Line", (op) => op.location),
  ];
}

/** @param {string} title @param {Detail[]} rows @param {string} unknown @param {Op} op */
function detailTable(title, rows, unknown, op) {
  if (rows.every((row) => textAt(row[0]) === "")) return false;
  const name = (/** @type {Detail} */ row) => textAt(row[0]) || unknown;
  const counted = (/** @type {1 | 4 | 5 | 6} */ field) => (/** @type {Detail} */ row) =>
    row[7] ? undefined : row[field];
  return new Table({
    title,
    rows,
    limit: 5,

    columns: [
      { title, text: name, cell: (row) => (title === "Line" ? lineOf(name(row)) : name(row)) },
      { title: "Self CPU", figure: (row) => row[2], format: formatTime },
      { title: "CPU total", figure: (row) => row[3], format: formatTime },
      op.gpu_ns > 0 && { title: "CUDA total", figure: counted(4), format: formatTime },
      op.allocated_bytes > 0 && { title: "CPU Mem", figure: counted(5), format: formatBytes },
      op.gpu_allocated_bytes > 0 && { title: "CUDA Mem", figure: counted(6), format: formatBytes },
      !hasOnlySamples() && { title: "Calls", figure: counted(1) },
    ],
  }).element;
}

/** @param {Detail[]} rows */
function kernelsOfOp(rows) {
  if (rows.length === 0) return [];
  const name = (/** @type {Detail} */ row) => textAt(row[0]);
  const table = new Table({
    title: "Kernel",
    rows,
    limit: 5,
    columns: [
      { title: "Kernel", text: name, cell: (row) => kernelName(name(row)) },
      { title: "CUDA total", figure: (row) => row[4], format: formatTime },
      { title: "Calls", figure: (row) => row[1] },
    ],
  });
  return [
    table.element,
    report.estimated &&
      note("These kernels are those that were launched in windows, and are not scaled up."),
  ];
}

/** Templates run to thousands of characters. @param {string} name */
export function kernelName(name) {
  return el("span", { class: "clipped", title: name }, shortName(name));
}

/** @param {Op} op @param {Details | undefined} details */
function opDetails(op, details) {
  const tables = details
    ? [
        detailTable("Input shapes", details.shapes, "(not read)", op),
        detailTable("Line", details.lines, "(no Python)", op),
        detailTable("Module", details.modules, "(no module)", op),
        ...kernelsOfOp(details.kernels),
      ]
    : [];
  return el(
    "div",
    {},
    ...tables,
    !tables.some(Boolean) && note("No shape, line or module is known."),
  );
}

/** @param {string} title @param {Detail[]} rows @param {string} unknown */
function placeTable(title, rows, unknown) {
  if (rows.every((row) => textAt(row[0]) === "")) return false;
  const name = (/** @type {Detail} */ row) => textAt(row[0]) || unknown;
  const onGpu = page.self_gpu_ns > 0;
  const [field, whole] = onGpu ? [4, page.self_gpu_ns] : [2, page.self_cpu_ns];
  const time = (/** @type {Detail} */ row) => Number(row[field]);
  const table = new Table({
    title: `All ops by ${title.toLowerCase()}`,
    rows,
    limit: 5,
    columns: [
      title === "Line" ? lineColumn(title, name) : { title, text: name },
      {
        title: onGpu ? "CUDA %" : "CPU %",
        figure: time,
        format: (part) => formatShare(part, whole),
      },
      { title: onGpu ? "CUDA" : "CPU", figure: time, format: formatTime },
      !hasOnlySamples() && {
        title: onGpu ? "CUDA Mem" : "CPU Mem",
        figure: (row) => row[onGpu ? 6 : 5],
        format: formatBytes,
      },
    ],
  });
  return el("div", {}, el("h3", {}, `By ${title.toLowerCase()}`), table.element);
}

export function opsView() {
  if (report.ops.length === 0) {
    return section(
      "ops",
      "Ops",
      el(
        "p",
        {},
        "No op ran from start to end. The job was idle, blocked, outside PyTorch, or in one op that outlasted the recording.",
      ),
    );
  }
  const details = new Map(page.details.map((each) => [textAt(each.name), each]));
  const table = new Table({
    title: "Ops",
    rows: report.ops,
    columns: opColumns(),
    sortBy: page.self_gpu_ns > 0 ? "Self CUDA" : "Self CPU",
    limit: 12,
    open: (op) => opDetails(op, details.get(op.name)),
  });
  const status = statusLine();
  const search = () => {
    const matches = matcherOf(box.value);
    const rows = report.ops.filter((op) => {
      const { lines = [], modules = [] } = details.get(op.name) ?? {};
      return matches(op.name) || [...lines, ...modules].some((row) => matches(textAt(row[0])));
    });
    table.show(rows);
    fill(
      status,
      box.value && `${rows.length} of `,
      `${countOf(report.ops.length, "op")}. Self CPU time total: ${formatTime(page.self_cpu_ns)}.`,
      " Open a row for its shapes, lines and modules.",
    );
  };
  const box = searchBox("Search ops, lines and modules", search);
  search();
  return section(
    "ops",
    "Ops",
    report.estimated && caveat(howEstimated()),
    toolbar(box, status),
    table.element,
    el(
      "div",
      { class: "pair" },
      placeTable("Line", page.lines, "(no Python)"),
      placeTable("Module", page.modules, "(no module)"),
    ),
  );
}
