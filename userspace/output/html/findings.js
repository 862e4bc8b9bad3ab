// What is wrong with the job, and then the four things to know of any job.
import { activityParts } from "./activities.js";
import { splitBar } from "./bars.js";
import { thumbnail } from "./chart.js";
import { highest, page, report, textAt } from "./data.js";
import { cssShare, el, lineOf, note, section } from "./dom.js";
import {
  countOf,
  formatBytes,
  formatChange,
  formatShare,
  formatTime,
  shortName,
  wordsOf,
} from "./format.js";
import { growthOf, hostSeries } from "./host.js";

import { categoryParts, tensorSeries } from "./tensors.js";

/** @type {Record<string, [title: string, section: string]>} */
const FINDING_KINDS = {
  data_wait: ["The job waits for data", "timeline"],
  gil_contention: ["Threads compete for the GIL", "steps"],
  oversubscription: ["The job waits for a processor", "steps"],
  cpu_throttling: ["A CPU quota holds the job back", "steps"],
  gc_pause: ["Garbage collection pauses the job", "steps"],
  recompilation: ["torch.compile keeps compiling", "steps"],
  gpu_sync: ["The host keeps waiting for the GPU", "gpu"],
  straggler: ["One rank holds up the others", "steps"],
  out_of_memory: ["Out of memory", "tensors"],
  shared_memory: ["Shared memory grows", "host"],
  copy_on_write: ["A forked process copies its parent's memory", "host"],
  tensor_growth: ["Tensors pile up", "tensors"],
  graph_growth: ["Autograd graphs pile up", "host"],
  python_growth: ["Python objects pile up", "host"],
  fragmentation: ["Freed memory stays resident", "host"],
  heap_growth: ["The heap grows", "host"],
  mmap_growth: ["Mapped memory grows", "host"],
};

/** The views that show one process at a time listen for this. @param {string} id @param {number} pid */
function linkToEvidence(id, pid) {
  const link = el("a", { href: `#${id}` }, "See it below");
  link.addEventListener("click", () => {
    document.getElementById(id)?.dispatchEvent(new CustomEvent("showprocess", { detail: pid }));
  });
  return link;
}

/** @param {Finding} finding @param {Set<string>} sections */
function findingCard(finding, sections) {
  const [title, id] = FINDING_KINDS[finding.kind] ?? [wordsOf(finding.kind), ""];
  const entry = (/** @type {string} */ term, /** @type {(Node | string)[]} */ texts) =>
    texts.length > 0 ? [el("dt", {}, term), ...texts.map((text) => el("dd", {}, text))] : [];
  return el(
    "article",
    { class: "finding" },
    el("h3", {}, title, el("small", {}, `${finding.kind} · PID ${finding.pid}`)),
    el("p", {}, `${finding.summary}. `, sections.has(id) && linkToEvidence(id, finding.pid)),
    el(
      "dl",
      {},
      ...entry("Line", finding.location ? [el("code", {}, finding.location)] : []),
      ...entry("Evidence", finding.evidence),
      ...entry("Try", [finding.advice]),
    ),
  );
}

/**
 * @param {string} id @param {string} title @param {string} figure
 * @param {Node | false} picture @param {import("./dom.js").Content[]} words
 */
function glanceCard(id, title, figure, picture, ...words) {
  return el(
    "article",
    { class: "glance" },
    el("h3", {}, el("a", { href: `#${id}` }, title)),
    el("strong", {}, figure),
    el("p", {}, ...words),
    picture,
  );
}

function timeGlance() {
  const { steps, time } = report;
  const working = time.threads.filter((thread) => page.working_threads.includes(thread.tid));
  const rows = time.mean_step && page.label === "" ? [time.mean_step] : working;
  const parts = activityParts(...rows);
  const whole = rows.reduce((total, row) => total + row.wall_ns, 0);
  const largest = parts.toSorted((a, b) => b.amount - a.amount).slice(0, 2);
  const doing = largest
    .filter((part) => part.amount > whole / 20)
    .map((part) => `${formatShare(part.amount, whole, 0)} is spent ${part.hint}`);
  const words = doing.length > 0 && `Of the time, ${doing.join(", and ")}.`;
  const picture = whole > 0 && splitBar(parts, formatTime);
  if (steps.count === 0) return glanceCard("steps", "Time", "No steps found", picture, words);
  const count = `${steps.uncounted > 0 ? "About " : ""}${countOf(steps.count, "step")}. `;
  return glanceCard("steps", "Median step", formatTime(steps.median_ns), picture, count, words);
}

function opGlance() {
  if (report.ops.length === 0) return false;
  const onGpu = page.self_gpu_ns > 0;
  const whole = onGpu ? page.self_gpu_ns : page.self_cpu_ns;
  const timeOf = (/** @type {Op} */ op) => (onGpu ? op.self_gpu_ns : op.self_cpu_ns);
  const top = report.ops.toSorted((a, b) => timeOf(b) - timeOf(a)).slice(0, 3);
  const [module] = page.modules;
  const inModule = module && textAt(module[0]) !== "" ? module[onGpu ? 4 : 2] : 0;
  const items = top.map((op) => {
    const share = el("span", {}, formatShare(timeOf(op), whole, 0));
    const item = el("li", { title: op.name }, el("code", {}, shortName(op.name)), share);
    item.style.setProperty("--share", cssShare(timeOf(op) / whole));
    return item;
  });
  return glanceCard(
    "ops",
    onGpu ? "GPU time in ops" : "Time in ops",
    `${report.estimated ? "≈ " : ""}${formatTime(whole)}`,
    el("ol", {}, ...items),
    ...(top[0].location ? ["The costliest op's top line is ", lineOf(top[0].location), "."] : []),
    ...(inModule > whole / 5
      ? [
          " The module ",
          el("code", {}, textAt(module[0])),
          ` takes ${formatShare(inModule, whole, 0)}.`,
        ]
      : []),
  );
}

function tensorGlance() {
  const { devices, findings } = page.memory;
  if (devices.length === 0) return false;
  const device = devices.find((each) => each.pid === findings[0]?.pid) ?? devices[0];
  const bytes = device.points[device.peak][1];
  const most = highest(categoryParts(device.points[device.peak]), (part) => part.amount);
  return glanceCard(
    "tensors",
    "Peak of tensors",
    `${device.peak_is_lower_bound ? "≥ " : ""}${formatBytes(bytes)}`,
    thumbnail(tensorSeries(device)),
    `On ${device.device}, in PID ${device.pid}.`,
    bytes > 0 &&
      ` Its largest category is ${most.title}, at ${formatShare(most.amount, bytes, 0)}.`,
  );
}

function hostGlance() {
  const host = page.memory.processes.find((each) => each.timeline.length > 0);
  if (!host) return false;
  const [first, last] = [host.timeline[0], host.timeline[host.timeline.length - 1]];
  const most = highest(growthOf(host, last), (part) => Math.abs(part.change));
  const change = last.pss_bytes - first.pss_bytes;
  return glanceCard(
    "host",
    "Resident memory",
    formatBytes(last.pss_bytes),
    first !== last && thumbnail(hostSeries(host)),
    `In PID ${host.pid} at ${formatTime(last.time_ns)}`,
    first !== last && `, ${formatChange(change)} since the start`,
    ".",
    Math.abs(most.change) > last.pss_bytes / 100 &&
      ` Changed most: ${most.title}, ${formatChange(most.change)}.`,
  );
}

/** @param {Set<string>} sections The ids of those that the page has. */
export function findingsView(sections) {
  // Memory that grows ends a job, and lost time only slows it.
  const findings = [...page.memory.findings, ...report.findings];
  return section(
    "findings",
    "Findings",
    ...findings.map((finding) => findingCard(finding, sections)),
    findings.length === 0 &&
      el(
        "p",
        { class: "healthy" },
        el("strong", {}, "No findings. "),
        `In these ${formatTime(report.duration_ns)}, no wait was long enough and no growth of memory steady enough to count as one.`,
        page.label !== "" && " Under a label, only waits for a GPU are judged.",
      ),
    findings.length === 0 && note("To make the job faster or smaller, start with these:"),
    el("div", { class: "glances" }, timeGlance(), opGlance(), tensorGlance(), hostGlance()),
  );
}
