// The flame graph's style and script. No text from a capture goes into either: the script reads
// names from the document, and only ever sets them as text.
#pragma once

#include <string_view>

namespace torchtrace {

inline constexpr std::string_view kFlameGraphStyle = R"css(
text, input { font: 12px system-ui, sans-serif; fill: #1b1b1f; }
input { box-sizing: border-box; width: 100%; height: 24px; }
#heading { font-size: 16px; font-weight: 600; }
#reset { fill: #0b57d0; cursor: pointer; }
#frames g { cursor: pointer; }
#frames rect { stroke: #fff; }
#frames g:hover rect { stroke: #1b1b1f; }
.user { fill: #86cf96; }
.library { fill: #cfd8e0; }
.label { fill: #f3dc74; }
.op { fill: #f6a866; }
.backward { fill: #f09490; }
.compiled { fill: #8ec5f2; }
.new { fill: #ec7063; }
.more { fill: #f6bab3; }
.same { fill: #e0e3e7; }
.less { fill: #b5d3f3; }
.gone { fill: #6aa7ea; }
.ancestor { opacity: 0.55; }
.match rect { fill: #dd8ef5; }
.hidden { display: none; }
)css";

inline constexpr std::string_view kFlameGraphScript = R"js(
"use strict";
const byId = (id) => document.getElementById(id);
const search = byId("search");
// Depth first. A frame spans `size` from `start`, in the metric's unit.
const frames = Array.from(byId("frames").children, (element) => {
  const tooltip = element.querySelector("title").textContent;
  return {
    element,
    tooltip,
    name: tooltip.split("\n")[0],
    box: element.querySelector("svg"),
    start: Number(element.dataset.start),
    size: Number(element.dataset.size),
    depth: Number(element.dataset.depth),
  };
});
const root = frames[0];
const frameOf = new Map(frames.map((frame) => [frame.element, frame]));
const frameAt = (event) => frameOf.get(event.target.closest("g"));
const covers = (outer, inner) =>
  outer.depth <= inner.depth &&
  outer.start <= inner.start &&
  inner.start + inner.size <= outer.start + outer.size;

function zoom(focus) {
  const leastVisibleShare = Number(byId("frames").dataset.leastVisibleShare);
  for (const frame of frames) {
    const isAncestor = frame !== focus && covers(frame, focus);
    const share = isAncestor ? 1 : covers(focus, frame) ? frame.size / focus.size : 0;
    frame.element.classList.toggle("ancestor", isAncestor);
    frame.element.classList.toggle("hidden", share < leastVisibleShare);
    if (share < leastVisibleShare) continue;
    const offset = isAncestor ? 0 : (frame.start - focus.start) / focus.size;
    frame.box.setAttribute("x", `${100 * offset}%`);
    frame.box.setAttribute("width", `${100 * share}%`);
  }
  byId("reset").classList.toggle("hidden", focus === root);
}

// Names are full of brackets and dots, so a query counts both as text and as a pattern.
function matcherOf(query) {
  const text = query.toLowerCase();
  const hasText = (name) => name.toLowerCase().includes(text);
  try {
    const pattern = new RegExp(query, "i");
    return (name) => hasText(name) || pattern.test(name);
  } catch {
    return hasText;
  }
}

function highlight() {
  const matches = matcherOf(search.value);
  let matched = 0;
  let countedUntil = 0;
  for (const frame of frames) {
    const isMatch = search.value !== "" && frame !== root && matches(frame.name);
    frame.element.classList.toggle("match", isMatch);
    if (isMatch && frame.start >= countedUntil) {
      matched += frame.size;
      countedUntil = frame.start + frame.size;
    }
  }
  const percent = ((100 * matched) / root.size).toFixed(2);
  byId("matched").textContent = search.value === "" ? "" : `Matched: ${percent}%`;
}

byId("frames").addEventListener("click", (event) => zoom(frameAt(event)));
byId("frames").addEventListener("mouseover", (event) => {
  byId("details").textContent = frameAt(event).tooltip.split("\n").reverse().join(" | ");
});
byId("reset").addEventListener("click", () => zoom(root));
search.addEventListener("input", highlight);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    search.value = "";
    highlight();
    zoom(root);
  } else if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
)js";

}  // namespace torchtrace
