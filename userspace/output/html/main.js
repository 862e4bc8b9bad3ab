// Puts the page together.
import { coverageView } from "./coverage.js";
import { el, fill } from "./dom.js";
import { findingsView } from "./findings.js";
import { flameView } from "./flame.js";
import { printable } from "./format.js";
import { gpuView } from "./gpu.js";
import { headingView, jobTitle } from "./heading.js";
import { hostView } from "./host.js";
import { opsView } from "./ops.js";
import { stepsView } from "./steps.js";
import { tensorsView } from "./tensors.js";
import { timelineView } from "./timeline.js";

/** @param {string} selector */
function partOfPage(selector) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`page.html has no ${selector}`);
  return element;
}

/** The page follows the system until this is called. */
function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function showPage() {
  const views = [
    stepsView,
    opsView,
    gpuView,
    flameView,
    tensorsView,
    hostView,
    timelineView,
    coverageView,
  ];
  const below = views.map((view) => view()).filter((view) => view !== undefined);
  const sections = [findingsView(new Set(below.map((view) => view.id))), ...below];
  document.title = `torchtrace: ${printable(jobTitle())}`;
  fill(partOfPage("main"), headingView(), ...sections);
  fill(
    partOfPage("#links"),
    ...sections.map((view) => el("a", { href: `#${view.id}` }, view.firstChild?.textContent ?? "")),
  );
  partOfPage("#theme").addEventListener("click", switchTheme);
}

showPage();
