"""Measures the figures in docs/performance.md. Run it as root, with the Python that has PyTorch.

The job is this process: it traces itself with the real binary, from outside.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from workloads import WORKLOADS, Step

DEFAULT_BINARY = Path(__file__).parents[1] / "build/torchtrace"


def peak_resident_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


@dataclass
class Trace:
    pid: int
    capture: Path
    seconds_to_live: float
    seconds_to_table: float = 0
    seconds_to_exit: float = 0
    capture_bytes: int = 0
    report: dict[str, Any] = field(default_factory=dict)


@contextmanager
def traced(binary: Path, *options: str) -> Iterator[Trace]:
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "capture.ttrace")
        command = [str(binary), "-p", str(os.getpid()), "--exact", "--json", "-o", str(capture)]
        started = time.monotonic()
        pipe = subprocess.PIPE
        with subprocess.Popen([*command, *options], stdout=pipe, stderr=pipe, text=True) as tracer:
            assert tracer.stdout
            assert tracer.stderr
            said = ""
            while "torchtrace: tracing" not in said:
                if not (line := tracer.stderr.readline()):
                    raise SystemExit(said)
                said += line
            trace = Trace(tracer.pid, capture, time.monotonic() - started)
            try:
                yield trace
            finally:
                interrupted = time.monotonic()
                tracer.send_signal(signal.SIGINT)
            trace.report = json.loads(tracer.stdout.readline())
            trace.seconds_to_table = time.monotonic() - interrupted
            tracer.wait()
            trace.seconds_to_exit = time.monotonic() - interrupted
        trace.capture_bytes = capture.stat().st_size


@contextmanager
def running(step: Step) -> Iterator[None]:
    """Keeps the job busy on another thread."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def seconds_per_step(step: Step, seconds: float) -> float:
    started, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        step()
        steps += 1
    return elapsed / steps


def spread(values: list[float], digits: int = 2) -> str:
    median, least, most = (f"{pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{median} ({least} to {most})"


def exit_sites(binary: Path) -> None:
    doctor = subprocess.check_output([binary, "doctor", "-p", str(os.getpid()), "--json"])
    for library in json.loads(doctor)["libraries"]:
        share = library["emulated_exit_sites"] / library["exit_sites"]
        print(f"exit sites: {share:.1%} of {library['exit_sites']} emulated, ", end="")
        print(f"{library['unprobed_ops']} ops not probed")


def latency(binary: Path, rounds: int) -> None:
    traces = []
    with running(WORKLOADS["decode"]()):
        for _ in range(rounds):
            with traced(binary) as trace:
                time.sleep(1)
            traces.append(trace)
    print(f"command to the tracing line, s: {spread([t.seconds_to_live for t in traces])}")
    print(f"Ctrl-C to table, s: {spread([t.seconds_to_table for t in traces])}")
    print(f"Ctrl-C to exit, s: {spread([t.seconds_to_exit for t in traces])}")


def endurance(binary: Path, seconds: float) -> None:
    peaks = []
    with running(WORKLOADS["decode"]()), traced(binary) as trace:
        for _ in range(6):
            time.sleep(seconds / 6)
            peaks.append(f"{peak_resident_mb(trace.pid):.0f}")
    calls = sum(row["count"] for row in trace.report["ops"])
    print(f"{seconds:.0f} s of decode: {calls:,} calls, {trace.report['lost_events']} events lost")
    print(f"Ctrl-C to table after it, s: {trace.seconds_to_table:.2f}")
    print(f"tracer's peak resident MB at each sixth of it: {', '.join(peaks)}")
    print(f"capture bytes a call: {trace.capture_bytes / calls:.1f}")


def overhead(binary: Path, rounds: int) -> None:
    for name in ("tiny", "decode", "train"):
        step = WORKLOADS[name]()
        seconds_per_step(step, 0.5)
        measured, estimated = [], []
        for _ in range(rounds):
            plain = seconds_per_step(step, 1)
            with traced(binary) as trace:
                measured.append(seconds_per_step(step, 1) / plain)
            estimated.append(1 + trace.report["overhead"])
        print(f"{name}, step time over untraced: {spread(measured)}; reported {spread(estimated)}")


def run_steps(step: Step, steps: int) -> float:
    started = time.perf_counter()
    for _ in range(steps):
        step()
    return time.perf_counter() - started


def median_step_seconds(step: Step) -> float:
    run_steps(step, 40)  # Each tool's first steps fill its caches.
    return statistics.median(run_steps(step, 1) for _ in range(40))


def torch_profiler() -> profile:
    return profile(
        activities=[ProfilerActivity.CPU], with_stack=True, record_shapes=True, profile_memory=True
    )


def against_torch_profiler(binary: Path, rounds: int) -> None:
    """Both with stacks, shapes and memory, over the same steps of decode."""
    step = WORKLOADS["decode"]()
    run_steps(step, 100)
    ours, theirs, ratios = [], [], []
    for _ in range(3 * rounds):
        plain = median_step_seconds(step)
        with traced(binary):
            ours.append(median_step_seconds(step) / plain)
        with torch_profiler():
            theirs.append(median_step_seconds(step) / plain)
        ratios.append(ours[-1] / theirs[-1])
    print(f"decode over untraced: torchtrace {spread(ours)}; torch.profiler {spread(theirs)}")
    print(f"decode under torchtrace over under torch.profiler: {spread(ratios)}")


def time_to_table(binary: Path) -> None:
    step = WORKLOADS["decode"]()
    run_steps(step, 100)
    steps = 200
    started = time.monotonic()
    with traced(binary) as trace:
        run_steps(step, steps)
    our_seconds = time.monotonic() - started - trace.seconds_to_exit + trace.seconds_to_table
    started = time.monotonic()
    with torch_profiler() as profiler:
        run_steps(step, steps)
    profiler.key_averages().table()
    their_seconds = time.monotonic() - started
    print(f"start to table over {steps} steps, s: torchtrace {our_seconds:.1f}; ", end="")
    print(f"torch.profiler {their_seconds:.1f}; {their_seconds / our_seconds:.1f} times sooner")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=60, help="the length of the long run")
    parser.add_argument(
        "--only", choices=["sites", "latency", "endurance", "overhead", "profiler", "table"]
    )
    options = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "sites": lambda: exit_sites(options.binary),
        "latency": lambda: latency(options.binary, options.rounds),
        "endurance": lambda: endurance(options.binary, options.seconds),
        "overhead": lambda: overhead(options.binary, options.rounds),
        "profiler": lambda: against_torch_profiler(options.binary, options.rounds),
        "table": lambda: time_to_table(options.binary),
    }
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__}, Linux {os.uname().release}, {os.cpu_count()} CPUs")
    print(f"Figures are the median (least to most) of {options.rounds} rounds.")
    for name in [options.only] if options.only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
