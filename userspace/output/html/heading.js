// What was recorded, and how far its figures can be trusted.
import { hasOnlySamples, page, report } from "./data.js";
import { el } from "./dom.js";
import { countOf, formatCount, formatTime } from "./format.js";

/** Rounded down, so that only a whole recording reads 100%. @param {number} share */
export function formatCoverage(share) {
  return `${(Math.floor(share * 1e4) / 100).toFixed(2)}%`;
}

export function formatOverhead() {
  if (report.budget === null) return `at least ${Math.floor(100 * report.overhead)}%`;
  return `about ${(100 * report.overhead).toFixed(1)}%`;
}

export function jobTitle() {
  return report.processes[0]?.command ?? "No process was traced";
}

/** @param {string} words @param {boolean} warns */
function badge(words, warns) {
  return el("a", { href: "#coverage", class: warns ? "badge warns" : "badge" }, words);
}

export function headingView() {
  const others = page.process_count - 1;
  const facts = [
    report.processes.length > 0 &&
      `PID ${report.processes[0].pid}${others > 0 ? ` and ${countOf(others, "more process", "more processes")}` : ""}`,
    page.host,
    `${new Date(page.started_ms).toLocaleString("sv-SE", { timeZone: "UTC" })} UTC`,
    `traced for ${formatTime(report.duration_ns)}`,
  ];
  const trust = hasOnlySamples() ? "Samples only" : report.estimated ? "Estimates" : "Exact";
  return el(
    "header",
    {},
    el("h1", { title: jobTitle() }, jobTitle()),
    el("p", { class: "note" }, facts.filter(Boolean).join(" · ")),
    el(
      "p",
      { class: "badges" },
      page.label !== "" && badge(`Only under the label ${page.label}`, true),
      page.selects_steps && badge(`Only ${countOf(report.steps.count, "selected step")}`, true),
      page.has_gaps ? badge("Incomplete", true) : badge(trust, report.estimated),
      page.has_gaps && report.estimated && badge(trust, true),
      badge(`Coverage ${formatCoverage(report.coverage)}`, false),
      badge(`Lost events: ${formatCount(report.lost_events)}`, report.lost_events > 0),
      badge(`Overhead ${formatOverhead()}`, false),
      report.warnings.length > 0 && badge(countOf(report.warnings.length, "warning"), true),
    ),
  );
}
