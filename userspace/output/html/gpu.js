// Each GPU's busy and idle time, its kernels, and the host's waits for it.
import { splitBars } from "./bars.js";
import { page, report } from "./data.js";
import { caveat, el, note, section } from "./dom.js";
import { countOf, formatCount, formatShare, formatTime } from "./format.js";
import { kernelName } from "./ops.js";
import { lineColumn, Table } from "./table.js";

/** @param {Gpu} gpu */
function deviceTimes({ devices }) {
  if (devices.length === 0) return [];
  const nameOf = (/** @type {Gpu["devices"][0]} */ row) => `${row.device} of PID ${row.pid}`;
  const bars = devices.map((device) => ({
    title: nameOf(device),
    whole: device.busy_ns + device.idle_ns,
    parts: [
      { tone: "kernel", title: "Busy", amount: device.busy_ns },
      { tone: "blocked", title: "Idle", amount: device.idle_ns },
    ],
  }));
  const kinds = new Table({
    title: "Kinds of work",
    rows: devices,
    columns: [
      { title: "GPU", text: nameOf },
      { title: "Compute", figure: (row) => row.compute_ns, format: formatTime },
      { title: "Copies and memsets", figure: (row) => row.transfer_ns, format: formatTime },
      { title: "Communication", figure: (row) => row.communication_ns, format: formatTime },
      {
        title: "With no compute beside it",
        figure: (row) => row.exposed_communication_ns,
        format: formatTime,
      },
    ],
  });
  const gaps = new Table({
    title: "Idle time",
    rows: devices.flatMap((device) => device.gaps.map((gap) => ({ ...gap, device }))),
    sortBy: "Idle",
    limit: 5,
    columns: [
      {
        title: "The host was in",
        text: (row) =>
          row.during || (row.location ? "(Python, on its way to the line)" : "(no op)"),
      },
      lineColumn("Line", (row) => row.location),
      devices.length > 1 && { title: "GPU", text: (row) => nameOf(row.device) },
      { title: "Idle", figure: (row) => row.idle_ns, format: formatTime },
    ],
  });
  return [
    splitBars(bars, formatTime),
    kinds.element,
    el("h3", {}, "While it was idle"),
    gaps.element,
  ];
}

/** @param {Gpu} gpu */
function kernelTable(gpu) {
  if (gpu.kernels.length === 0) return [];
  const table = new Table({
    title: "Kernels",
    rows: gpu.kernels,
    sortBy: "CUDA total",
    columns: [
      { title: "Kernel", text: (row) => row.name, cell: (row) => kernelName(row.name) },
      {
        title: "CUDA %",
        figure: (row) => row.gpu_ns,
        format: (time) => formatShare(time, gpu.gpu_ns),
      },
      { title: "CUDA total", figure: (row) => row.gpu_ns, format: formatTime },
      { title: "Calls", figure: (row) => row.count },
      { title: "Top Op", text: (row) => row.op },
      lineColumn("Top Line", (row) => row.location),
    ],
  });
  return [el("h3", {}, "Kernels"), table.element];
}

/** @param {Gpu} gpu */
function waitTable({ waits }) {
  if (waits.length === 0) return [];
  const table = new Table({
    title: "Waits",
    rows: waits,
    sortBy: "Blocked",
    limit: 5,
    columns: [
      { title: "In", text: (row) => row.op },
      lineColumn("Line", (row) => row.location),
      page.process_count > 1 && { title: "PID", figure: (row) => row.pid, format: String },
      { title: "Blocked", figure: (row) => row.wait_ns, format: formatTime },
      { title: "Waits", figure: (row) => row.count },
    ],
  });
  return [
    el("h3", {}, `Where the host waits for the GPU${report.estimated ? ", in windows alone" : ""}`),
    table.element,
  ];
}

export function gpuView() {
  const { gpu } = report;
  if (!gpu) return undefined;
  return section(
    "gpu",
    "GPU",
    !gpu.has_kernel_times &&
      caveat(
        "There are no kernel times, since no CUPTI shim collected them. Record with --inject, or let torchtrace start the job.",
      ),
    ...deviceTimes(gpu),
    ...kernelTable(gpu),
    ...waitTable(gpu),
    note(
      `${report.estimated ? "About " : ""}${countOf(gpu.launches, "launch", "launches")}.`,
      gpu.records_with_no_launch > 0 &&
        ` In no op's row, since the launch was not seen: ${formatCount(gpu.records_with_no_launch)}.`,
      gpu.untimed_records > 0 &&
        ` In no figure, since they could not be timed: ${formatCount(gpu.untimed_records)}.`,
    ),
  );
}
