// What the recording did not see, and what the page leaves out.
import { page, report } from "./data.js";
import { caveat, el, note, section } from "./dom.js";
import { countOf, formatBytes, formatCount, formatTime } from "./format.js";
import { formatCoverage, formatOverhead } from "./heading.js";
import { Table } from "./table.js";

/** Empty if nothing is estimated. */
export function howEstimated() {
  if (!report.estimated) return "";
  if (report.coverage === 0) {
    return `Times are estimates from ${countOf(report.samples, "sample")}. Calls and bytes were not counted.`;
  }
  const basis =
    page.traced_steps > 0
      ? countOf(page.traced_steps, "whole step")
      : "parts of steps and from samples";
  return `Counts, times and bytes are estimates, scaled up from ${basis}. Recording with --exact traces everything.`;
}

function coverageFacts() {
  const outside = report.outside_ops;
  const budget = report.budget
    ? `, of a budget of ${Number((100 * report.budget).toFixed(4))}%`
    : "";
  return [
    `Every op was traced for ${formatCoverage(report.coverage)} of the time, and the threads were sampled ${countOf(report.samples, "time")}.`,
    howEstimated(),
    `Tracing slowed the job by ${formatOverhead()}${budget}.`,
    `Lost events: ${formatCount(report.lost_events)}.`,
    page.label === "" &&
      report.budget !== 0 &&
      `Outside any op, in all processes: ${formatTime(outside.cpu_ns)}, and ${formatBytes(outside.allocated_bytes)} allocated.`,
    page.partial_calls > 0 &&
      `Not in the op table: ${countOf(page.partial_calls, "call")} seen only in part (${formatTime(page.partial_ns)}).`,
    page.left_out.length > 0 &&
      `To keep this page small, it leaves out ${page.left_out.join("; ")}. The commands report and memory list them all.`,
  ].filter(Boolean);
}

export function coverageView() {
  const processes = new Table({
    title: "Processes",
    rows: report.processes,
    columns: [
      { title: "Command", text: (row) => row.command },
      { title: "PID", figure: (row) => row.pid, format: String },
      { title: "Traced", figure: (row) => row.traced_ns, format: formatTime },
      { title: "Not traced", figure: (row) => row.untraced_ns, format: formatTime },
    ],
  });
  return section(
    "coverage",
    "Coverage",
    report.lost_events > 0 &&
      caveat(
        "The job made events faster than they were read, so the calls of the time that was lost are missing.",
      ),
    ...report.warnings.map((warning) => caveat(warning)),
    el("ul", {}, ...coverageFacts().map((fact) => el("li", {}, fact))),
    processes.element,
    note(`Recorded by torchtrace ${page.version}.`),
  );
}
