"""Measures what the budget costs a job and how near its estimates come, for docs/performance.md.

Run it as root, with the Python that has PyTorch. The job is this process.
"""

import argparse
import bisect
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from benchmark import DEFAULT_BINARY, spread
from workloads import WORKLOADS, Step

SPAN_SECONDS = 3
REST_SECONDS = 2
SLICE_SECONDS = 0.1
MODES = {"untraced": None, "default": [], "--budget 0": ["--budget", "0"]}


@dataclass
class Stretch:
    """When each step ended, and how long the reference work took around then."""

    ends: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
    references: list[float] = field(default_factory=list)
    stalls: list[float] = field(default_factory=list)  # The part of each step off a processor.

    def costs(self) -> list[float]:
        """Each step's time in units of the reference work, which cancels the machine's moods."""
        costs = []
        for end, seconds in zip(self.ends, self.steps, strict=True):
            first = bisect.bisect_left(self.ends, end - seconds - SLICE_SECONDS)
            last = bisect.bisect_right(self.ends, end + SLICE_SECONDS)
            nearby = self.references[first : last : max(1, (last - first) // 30)]
            costs.append(seconds / statistics.median(nearby))
        return costs

    def worst_span(self, values: list[float]) -> float:
        """The highest mean of a figure for each step."""
        sums = [0.0]
        for cost in values:
            sums.append(sums[-1] + cost)
        means = []
        for first, end in enumerate(self.ends):
            last = bisect.bisect_left(self.ends, end + SPAN_SECONDS)
            if last < len(self.ends):
                means.append((sums[last] - sums[first]) / (last - first))
        return max(means)


def reference_seconds() -> float:
    """Work that no probe sees, and short enough that few runs of it meet an interrupt."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        sorted(str(number) for number in range(150))
        times.append(time.perf_counter() - started)
    return min(times)


def run(step: Step, seconds: float, tracer: subprocess.Popen[bytes] | None = None) -> Stretch:
    """For so long, and on until the tracer has exited."""
    stretch = Stretch()
    deadline = time.perf_counter() + seconds
    while (started := time.perf_counter()) < deadline or (tracer and tracer.poll() is None):
        running = time.thread_time()
        step()
        running = time.thread_time() - running
        stretch.ends.append(time.perf_counter())
        stretch.steps.append(stretch.ends[-1] - started)
        stretch.stalls.append(stretch.steps[-1] - running)
        stretch.references.append(reference_seconds())
    return stretch


def record(
    binary: Path, step: Step, seconds: float, options: list[str] | None
) -> tuple[Stretch, dict[str, Any]]:
    """From the tracer's start to its exit."""
    if options is None:
        return run(step, seconds + 1), {}
    command = [str(binary), "-p", str(os.getpid()), "-d", str(seconds), "-o", os.devnull, "--json"]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command + options, stdout=output, stderr=subprocess.DEVNULL
        ) as tracer:
            stretch = run(step, 0, tracer)
        output.seek(0)
        return stretch, json.load(output)


def percent(values: list[float]) -> str:
    return spread([100 * value for value in values], digits=1)


def cost(binary: Path, name: str, step: Step, rounds: int, seconds: float) -> None:
    figures: dict[str, list[float]] = {}
    before = statistics.mean(run(step, REST_SECONDS).costs())
    for _ in range(rounds):
        for mode, options in MODES.items():
            stretch, report = record(binary, step, seconds, options)
            after = statistics.mean(run(step, REST_SECONDS).costs())
            plain = (before + after) / 2
            measured = {
                "worst 3 s": stretch.worst_span(stretch.costs()) / plain - 1,
                "stalled in the worst 3 s": stretch.worst_span(stretch.stalls)
                / statistics.mean(stretch.steps),
                "whole run": statistics.mean(stretch.costs()) / plain - 1,
                "after over before": after / before - 1,
                **{key: report[key] for key in ("overhead", "coverage") if report},
            }
            for figure, value in measured.items():
                figures.setdefault(f"{mode}, {figure}", []).append(value)
            before = after
    for figure, values in figures.items():
        print(f"{name}, {figure}, %: {percent(values)}", flush=True)


def shares_of(report: dict[str, Any]) -> dict[str, float]:
    total = sum(row["self_cpu_ns"] for row in report["ops"])
    return {row["name"]: row["self_cpu_ns"] / total for row in report["ops"]}


def shares(binary: Path, name: str, step: Step, rounds: int, seconds: float) -> None:
    differences, counts, rates = [], [], []
    for _ in range(rounds):
        exact = shares_of(record(binary, step, SPAN_SECONDS, ["--exact"])[1])
        stretch, report = record(binary, step, seconds, [])
        recorded = [end for end in stretch.ends if end > stretch.ends[-1] - seconds]
        ends = {"generate": 8}.get(name, 1) * len(recorded) / seconds  # A step is a token there.
        rates.append(report["steps"]["count"] / report["duration_ns"] * 1e9 / ends)
        estimated = shares_of(report)
        top = sorted(exact, key=exact.__getitem__)[-10:]
        differences.append(max(abs(estimated.get(op, 0) - exact[op]) for op in top))
        steps = report["steps"]["count"]
        counts.append(sum(row["count"] % steps == 0 for row in report["ops"]) / len(report["ops"]))
    print(f"{name}, largest difference among the top ten shares, points: {percent(differences)}")
    print(f"{name}, steps a second in the report over the job's own count: {spread(rates)}")
    print(f"{name}, rows with a whole count for each step, %: {percent(counts)}", flush=True)


def main() -> None:
    parts = {"cost": cost, "shares": shares}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=6, help="the length of a recording")
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=["tiny", "decode", "train", "generate"]
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.workloads:
        step = WORKLOADS[name]()
        run(step, 1)
        for part in [options.only] if options.only else parts:
            parts[part](options.binary, name, step, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
