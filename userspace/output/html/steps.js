// Where the wall time goes: by step, by thread, by phase, and outside ops by line.
import { ACTIVITIES, activityParts, activityTitle } from "./activities.js";
import { splitBars } from "./bars.js";
import { Chart } from "./chart.js";
import { hasOnlySamples, highest, page, report, sum } from "./data.js";
import { el, fill, note, section, statusLine, toolbar } from "./dom.js";
import { countOf, formatCount, formatShare, formatTime } from "./format.js";
import { lineColumn, Table } from "./table.js";

function phaseParts() {
  return [
    { tone: "data", title: "Loading", amount: page.phases.data ?? 0 },
    {
      tone: "ops",
      title: page.phases.backward ? "Forward" : "Forward and other",
      hint: "With all ops that are in no other phase",
      amount: page.phases.forward ?? 0,
    },
    { tone: "backward", title: "Backward", amount: page.phases.backward ?? 0 },
    { tone: "label", title: "Optimizer", amount: page.phases.optimizer ?? 0 },
  ];
}

function stepSentence() {
  const { count, uncounted, marker, median_ns, p95_ns, slowest_ns, slowest_step } = report.steps;
  if (count === 0) {
    return el(
      "p",
      {},
      hasOnlySamples()
        ? "Samples alone show no steps. Record with a budget above 0 to have them."
        : "No steps were found. Export with --step-on to name the label or op that ends one.",
    );
  }
  return el(
    "p",
    {},
    `${uncounted > 0 ? "About " : ""}${countOf(count, "step")}, by `,
    el("code", {}, marker),
    uncounted > 0 ? `. Of the ${formatCount(count - uncounted)} seen, the` : ". The",
    ` median is ${formatTime(median_ns)}, the 95th percentile ${formatTime(p95_ns)},`,
    ` and the slowest ${formatTime(slowest_ns)} (step ${slowest_step}).`,
  );
}

/** @param {string} title @param {Activities[]} rows */
function activityRow(title, ...rows) {
  return { title, whole: sum(rows.map((row) => row.wall_ns)), parts: activityParts(...rows) };
}

/** A pool is one row, and a thread that only sleeps has none. */
function threadRows() {
  const { threads } = report.time;
  const owner = (/** @type {number} */ pid) => (page.process_count > 1 ? ` of PID ${pid}` : "");
  const isBusy = (/** @type {typeof threads[0]} */ thread) =>
    page.working_threads.includes(thread.tid) || thread.blocked_ns < 0.99 * thread.wall_ns;
  const busy = threads.filter((thread) => !thread.in_pool && isBusy(thread));
  const pools = Map.groupBy(
    threads.filter((thread) => thread.in_pool),
    (thread) => thread.pid,
  );
  return [
    ...busy.map((thread) => activityRow(thread.name + owner(thread.pid), thread)),
    ...[...pools].map(([pid, pool]) =>
      activityRow(countOf(pool.length, "pool thread") + owner(pid), ...pool),
    ),
  ];
}

function wallTimeBars() {
  const mostThreads = 8;
  const { mean_step, slowest_step } = report.time;
  const threads = threadRows();
  const rows = [
    ...(mean_step ? [activityRow("The mean step", mean_step)] : []),
    ...(slowest_step ? [activityRow(`The slowest step (${slowest_step.step})`, slowest_step)] : []),
    ...threads.slice(0, mostThreads),
  ];
  if (rows.length === 0) return [note("No sample fell in this time, so it has no breakdown.")];
  const rest = threads.slice(mostThreads);
  return [
    el("h3", {}, "Wall time, from samples"),
    splitBars(rows, formatTime),
    rest.length > 0 &&
      el(
        "details",
        {},
        el("summary", {}, countOf(rest.length, "more thread")),
        splitBars(rest, formatTime),
      ),
  ];
}

function phaseBars() {
  if (Object.keys(page.phases).length < 2) return [];
  const row = { title: "All processes", whole: page.self_cpu_ns, parts: phaseParts() };
  const title = `CPU time in ops and labels, by phase${report.estimated ? ", estimated" : ""}`;
  return [el("h3", {}, title), splitBars([row], formatTime)];
}

function stepChart() {
  const { steps } = report.time;
  // A step of a few milliseconds has no breakdown, and a chart of the others would mislead.
  const span = steps.length > 1 ? steps[steps.length - 1].step - steps[0].step + 1 : Infinity;
  if (steps.length < 0.9 * span) return [];
  const numbers = Array.from({ length: span }, (_, index) => steps[0].step + index);
  const byNumber = new Map(steps.map((step) => [step.step, step]));
  const status = statusLine();
  const chart = new Chart({
    title: "The length of each step",
    isOfSteps: true,
    series: {
      places: numbers,
      holds: true,
      end: steps[0].step + span,
      layers: ACTIVITIES.map(({ tone, title }) => ({
        tone,
        title,
        values: numbers.map((number) => byNumber.get(number)?.[`${tone}_ns`] ?? 0),
      })),
    },
    onPick(index) {
      const step = byNumber.get(numbers[index]);
      if (!step) return fill(status, `Step ${numbers[index]} has too few samples for a breakdown.`);
      const parts = activityParts(step).filter((part) => part.amount >= step.wall_ns / 100);
      const shares = parts.map(
        (part) => `${part.title} ${formatShare(part.amount, step.wall_ns, 0)}`,
      );
      fill(status, `Step ${step.step} took ${formatTime(step.wall_ns)}: ${shares.join(", ")}.`);
    },
  });
  chart.pick(highest(steps, (step) => step.wall_ns).step - steps[0].step);
  const title =
    span < report.steps.count - report.steps.uncounted
      ? `${formatCount(span)} of the latest steps`
      : "Each step";
  return [el("h3", {}, title), toolbar(status, ...chart.view.buttons), chart.element];
}

function outsideOpsTable() {
  const rows = report.time.outside_ops.filter((row) => row.wall_ns >= page.working_ns / 200);
  if (rows.length === 0) return [];
  const table = new Table({
    title: "Time outside ops",
    rows,
    sortBy: "Time",
    limit: 5,
    columns: [
      lineColumn("Line", (row) => row.location || "(no Python)"),
      { title: "Function", text: (row) => row.function },
      { title: "Doing", text: (row) => activityTitle(row.activity) },
      { title: "In", text: (row) => row.callee },
      { title: "Time", figure: (row) => row.wall_ns, format: formatTime },
      {
        title: "Share",
        figure: (row) => row.wall_ns,
        format: (time) => formatShare(time, page.working_ns),
      },
    ],
  });
  return [el("h3", {}, "Lines that take time outside ops"), table.element];
}

export function stepsView() {
  return section(
    "steps",
    "Steps",
    stepSentence(),
    ...wallTimeBars(),
    ...phaseBars(),
    ...stepChart(),
    ...outsideOpsTable(),
  );
}
