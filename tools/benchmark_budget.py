"""Measures what the budget costs a job and how near its estimates come, for docs/performance.md.

Run it as root, with the Python that has PyTorch. The jobs are forks of this process.

A shared machine's speed wanders by more than the budget, so the cost is taken in two parts that do
not depend on it. One is the time for which the job is kept off its processor. The other is the
processor time of its steps over that of an untraced twin, which takes turns with it on one
processor and so meets the same moods.
"""

import argparse
import json
import mmap
import os
import signal
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmark import DEFAULT_BINARY, empty_probes, spread, traced
from strains import STRAINS
from workloads import WORKLOADS, Step

SPAN_SECONDS = 3
MOST_STEPS = 4_000_000
MODES = {"no tracer": None, "default": [], "--budget 0": ["--budget", "0"]}

Times = NDArray[np.float64]


class Job:
    """Repeats a step, and notes the clock and its own processor time after each."""

    def __init__(self, step: Step, processor: int | None, threads: int) -> None:
        self.log = np.frombuffer(mmap.mmap(-1, 16 * MOST_STEPS)).reshape(-1, 2)
        self.pid = os.fork()
        if self.pid != 0:
            return
        try:
            if processor is not None:
                os.sched_setaffinity(0, {processor})
            torch.set_num_threads(threads)
            for row in self.log:
                step()
                row[:] = time.monotonic(), time.thread_time()
        finally:
            os._exit(0)

    def between(self, begin: Times | float, end: Times | float) -> tuple[Times, Times]:
        """The steps made, and the processor time used."""
        clock, used = self.log[: np.argmin(self.log[:, 1] > 0)].T
        steps = np.arange(len(clock))
        return (
            np.asarray(np.interp(end, clock, steps) - np.interp(begin, clock, steps)),
            np.asarray(np.interp(end, clock, used) - np.interp(begin, clock, used)),
        )

    def step_cost(self, begin: Times | float, end: Times | float) -> Times:
        steps, used = self.between(begin, end)
        return used / steps

    def step_time(self, begin: float, end: float) -> float:
        return float((end - begin) / self.between(begin, end)[0])


@contextmanager
def running(step: Step, processor: int | None = None, threads: int = 1) -> Iterator[Job]:
    job = Job(step, processor, threads)
    try:
        yield job
    finally:
        os.kill(job.pid, signal.SIGKILL)
        os.waitpid(job.pid, 0)


def record(binary: Path, job: Job, seconds: float, options: list[str] | None) -> dict[str, Any]:
    if options is None:
        time.sleep(seconds + 2)
        return {}
    command = [str(binary), "-p", str(job.pid), "-d", str(seconds), "-o", os.devnull, "--json"]
    return dict(json.loads(subprocess.check_output(command + options, stderr=subprocess.DEVNULL)))


def show(subject: str, figures: dict[str, list[float]]) -> None:
    for figure, values in figures.items():
        percent = spread([100 * value for value in values], digits=1)
        print(f"{subject}, {figure}, %: {percent}", flush=True)


def spans(begin: float, end: float) -> tuple[Times, Times]:
    starts = np.arange(begin, end - SPAN_SECONDS, 0.05)
    return starts, starts + SPAN_SECONDS


def inflation(binary: Path, name: str, step: Step, rounds: int, seconds: float) -> None:
    figures = defaultdict(list)
    processor = max(os.sched_getaffinity(0))
    with running(step, processor) as job, running(step, processor) as twin:

        def ratio(begin: Times | float, end: Times | float) -> Times:
            return job.step_cost(begin, end) / twin.step_cost(begin, end)

        time.sleep(SPAN_SECONDS + 2)
        for _ in range(rounds):
            for mode, options in MODES.items():
                begin = time.monotonic()
                record(binary, job, seconds, options)
                end = time.monotonic()
                time.sleep(SPAN_SECONDS)
                before, after = ratio(begin - 2, begin), ratio(end, end + 2)
                plain = (before + after) / 2
                figures[f"{mode}, worst 3 s"].append(max(ratio(*spans(begin, end))) / plain - 1)
                figures[f"{mode}, whole run"].append(ratio(begin, end) / plain - 1)
                figures[f"{mode}, after over before"].append(after / before - 1)
    show(f"{name}, added processor time", figures)


def probes(binary: Path, name: str, step: Step, rounds: int, _seconds: float) -> None:
    """What --exact adds to a step's processor time, beside empty probes on the same sites."""
    added = defaultdict(list)
    processor = max(os.sched_getaffinity(0))
    with running(step, processor) as job, running(step, processor) as twin:

        def ratio() -> float:
            begin = time.monotonic() + 0.3
            time.sleep(2.5)
            return float(job.step_cost(begin, begin + 1.6) / twin.step_cost(begin, begin + 1.6))

        time.sleep(1)
        for _ in range(rounds):
            plain = ratio()
            with empty_probes(binary, job.pid):
                added["empty probes"].append(ratio() / plain - 1)
            with traced(binary, pid=job.pid):
                added["--exact"].append(ratio() / plain - 1)
    show(f"{name}, added processor time", added)
    pairs = zip(added["--exact"], added["empty probes"], strict=True)
    print(f"{name}, --exact over empty probes: {spread([a / b for a, b in pairs])}", flush=True)


def stalls(binary: Path, name: str, step: Step, rounds: int, seconds: float) -> None:
    figures = defaultdict(list)
    with running(step) as job:
        time.sleep(2)
        for _ in range(rounds):
            for mode, options in MODES.items():
                begin = time.monotonic()
                report = record(binary, job, seconds, options)
                _, used = job.between(*spans(begin, time.monotonic() - 0.5))
                figures[f"{mode}, kept off its processor, worst 3 s"].append(
                    SPAN_SECONDS / min(used) - 1
                )
                if report:
                    figures[f"{mode}, the report's estimate"].append(report["overhead"])
    show(name, figures)


def pool(binary: Path, name: str, step: Step, rounds: int, seconds: float) -> None:
    """A job with a thread on every processor, so that the tracer has none of its own."""
    figures = defaultdict(list)
    with running(step, threads=len(os.sched_getaffinity(0))) as job:
        time.sleep(2)
        for _ in range(rounds):
            for mode, options in MODES.items():
                begin = time.monotonic()
                report = record(binary, job, 3 * seconds, options)
                end = time.monotonic()
                time.sleep(SPAN_SECONDS)
                plain = job.step_time(end + 0.5, end + SPAN_SECONDS - 0.5)
                first = job.step_time(begin, begin + SPAN_SECONDS)
                figures[f"{mode}, first 3 s"].append(first / plain - 1)
                later = job.step_time(begin + SPAN_SECONDS, end - 1.5)
                figures[f"{mode}, until its last readings"].append(later / plain - 1)
                if report:
                    figures[f"{mode}, the report's estimate"].append(report["overhead"])
    show(f"{name}, with a pool, added time", figures)


def shares_of(report: dict[str, Any]) -> dict[str, float]:
    total = sum(row["self_cpu_ns"] for row in report["ops"])
    return {row["name"]: row["self_cpu_ns"] / total for row in report["ops"]}


def top_ten(exact: dict[str, float]) -> list[str]:
    return sorted(exact, key=exact.__getitem__)[-10:]


def largest_difference(estimated: dict[str, float], exact: dict[str, float]) -> float:
    return max(abs(estimated.get(op, 0) - exact[op]) for op in top_ten(exact))


def medians(runs: list[dict[str, float]]) -> dict[str, float]:
    return {op: statistics.median(run.get(op, 0) for run in runs) for op in runs[0]}


def calls_of(step: Step) -> dict[str, int]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        step()
    return {row.key: row.count for row in profiler.key_averages()}


def shares(binary: Path, name: str, step: Step, rounds: int, seconds: float) -> None:
    figures = defaultdict(list)
    steps_in_a_call = 8 if name == "generate" else 1  # Its step is a token.
    reports = []
    with running(step) as job:
        time.sleep(2)
        exact = [shares_of(record(binary, job, SPAN_SECONDS, ["--exact"]))]
        for _ in range(rounds):
            reports.append(report := record(binary, job, seconds, []))
            end = time.monotonic() - 1
            exact.append(shares_of(record(binary, job, SPAN_SECONDS, ["--exact"])))
            own = steps_in_a_call * job.between(end - seconds, end)[0] / seconds
            figures["steps a second, report over job"].append(
                report["steps"]["count"] / report["duration_ns"] * 1e9 / own
            )
    calls = calls_of(step)
    for report, before, after in zip(reports, exact, exact[1:], strict=False):
        figures["coverage"].append(report["coverage"])
        figures["top ten shares, default from the exact runs around it"].append(
            largest_difference(shares_of(report), medians([before, after]))
        )
        figures["top ten shares, exact from exact"].append(largest_difference(after, before))
        counts = {row["name"]: row["count"] for row in report["ops"]}
        repeats = report["steps"]["count"] / steps_in_a_call
        figures["top ten calls for each step, from torch.profiler's"].append(
            max(abs(counts.get(op, 0) / repeats / calls[op] - 1) for op in top_ten(before))
        )
    figures["top ten shares, the medians of all rounds"].append(
        largest_difference(medians([shares_of(report) for report in reports]), medians(exact))
    )
    show(name, figures)


def main() -> None:
    parts = {part.__name__: part for part in (inflation, stalls, shares, probes, pool)}
    jobs = WORKLOADS | STRAINS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=6, help="the length of a recording")
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--workloads", nargs="+", choices=jobs, default=["tiny", "decode", "train", "generate"]
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.workloads:
        step = jobs[name]()
        step()
        for part in [options.only] if options.only else parts:
            parts[part](options.binary, name, step, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
