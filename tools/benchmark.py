"""Measures the figures in docs/performance.md. Run it as root, with the Python that has PyTorch.

The job is this process: it traces itself with the real binary, from outside. `overhead` also needs
py-spy and memray from PyPI and the CMake target empty_probes, and `throughput` needs GNU time.
"""

import argparse
import importlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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
def traced(
    binary: Path, *options: str, keep_as: Path | None = None, pid: int | None = None
) -> Iterator[Trace]:
    with tempfile.TemporaryDirectory() as folder:
        capture = keep_as or Path(folder, "capture.ttrace")
        job = str(pid or os.getpid())
        command = [str(binary), "-p", job, "--exact", "--json", "-o", str(capture)]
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


def run_steps(step: Step, steps: int) -> float:
    started = time.perf_counter()
    for _ in range(steps):
        step()
    return time.perf_counter() - started


def torch_profiler() -> profile:
    return profile(
        activities=[ProfilerActivity.CPU], with_stack=True, record_shapes=True, profile_memory=True
    )


@contextmanager
def helper(*command: str) -> Iterator[None]:
    """A program that says a line when it is at work on this process, and stops at SIGINT."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdout
        if not program.stdout.readline():
            raise SystemExit(f"{command[0]} did not start")
        try:
            yield
        finally:
            program.send_signal(signal.SIGINT)
            program.communicate()
    time.sleep(0.5)  # The kernel may still be taking probes out.


def empty_probes(binary: Path, pid: int) -> AbstractContextManager[None]:
    return helper(str(binary.with_name("empty_probes")), str(pid))


@contextmanager
def under_memray() -> Iterator[None]:
    memray = importlib.import_module("memray")
    with tempfile.TemporaryDirectory() as folder:
        tracker = memray.Tracker(Path(folder, "memray.bin"), native_traces=True)
        with tracker:
            yield


def overhead(binary: Path, rounds: int) -> None:
    """--exact beside its peers. Each is on for one stretch of every workload in a round."""
    pid = str(os.getpid())
    spy = [str(Path(sys.executable).with_name("py-spy")), "record", "-p", pid, "-o", os.devnull]
    tools: dict[str, Callable[[], AbstractContextManager[object]]] = {
        "untraced": nullcontext,
        "empty probes": lambda: empty_probes(binary, os.getpid()),
        "--exact": lambda: traced(binary),
        "torch.profiler": torch_profiler,
        "py-spy --native": lambda: helper(*spy, "--native"),
        "py-spy --nonblocking": lambda: helper(*spy, "--nonblocking"),
        "memray --native": under_memray,
    }
    steps = {name: WORKLOADS[name]() for name in ("tiny", "decode", "train", "generate")}
    counts = {"tiny": 200, "decode": 25, "train": 4, "generate": 2}
    for step in steps.values():
        run_steps(step, 3)
    times: dict[tuple[str, str], list[float]] = {}
    for _ in range(rounds):
        for tool, tracing in tools.items():
            with tracing():
                for name, step in steps.items():
                    run_steps(step, 1)  # Each tool's first step fills its caches.
                    times.setdefault((name, tool), []).append(run_steps(step, counts[name]))

    def ratios(name: str, tool: str, other: str = "untraced") -> list[float]:
        return [a / b for a, b in zip(times[name, tool], times[name, other], strict=True)]

    for name in steps:
        for tool in list(tools)[1:]:
            print(f"{name} under {tool}, over untraced: {spread(ratios(name, tool))}")
        beside = ratios(name, "--exact", "torch.profiler")
        print(f"{name}, --exact over torch.profiler: {spread(beside)}", flush=True)


def processor_seconds(pid: int) -> float:
    """Of the process's main thread."""
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def backlog_seconds(trace: Trace, step: Step, steps: int) -> float:
    """The processor time in which the tracer takes the events of steps that it was stopped for."""
    os.kill(trace.pid, signal.SIGSTOP)
    run_steps(step, steps)
    before = processor_seconds(trace.pid)
    os.kill(trace.pid, signal.SIGCONT)
    time.sleep(0.6)
    return processor_seconds(trace.pid) - before


def consumer(binary: Path, rounds: int) -> None:
    step = WORKLOADS["decode"]()
    steps = 150  # The ring holds them all.
    run_steps(step, 10)
    with traced(binary) as trace:
        run_steps(step, steps)  # The symbols of native stacks are read once.
        time.sleep(1)
        seconds = defaultdict(list)
        for _ in range(rounds):
            seconds["flat out"].append(backlog_seconds(trace, step, steps))
            before = processor_seconds(trace.pid)
            run_steps(step, steps)
            time.sleep(0.05)
            seconds["as they come"].append(processor_seconds(trace.pid) - before)
    millions = trace.report["events"] / (2 * rounds + 1) / 1e6
    for pace, times in seconds.items():
        print(f"consumer, {pace}, million events a second: {spread([millions / t for t in times])}")
    print(f"events lost: {trace.report['lost_events']}")


def read_capture(binary: Path, capture: Path) -> tuple[float, float]:
    """The seconds and the peak resident MB that `report` takes."""
    command = ["time", "-f%e %M", str(binary), "report", str(capture), "--json"]
    seconds, kibibytes = subprocess.run(command, capture_output=True, check=True).stderr.split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def throughput(binary: Path, rounds: int) -> None:
    step = WORKLOADS["decode"]()
    run_steps(step, 10)
    for count in (400, 4000):
        with tempfile.TemporaryDirectory() as folder:
            capture = Path(folder, "capture.ttrace")
            with traced(binary, keep_as=capture) as trace:
                run_steps(step, count)
            readings = [read_capture(binary, capture) for _ in range(rounds)]
        events = trace.report["events"]
        calls = sum(row["count"] for row in trace.report["ops"])
        seconds, megabytes = (list(column) for column in zip(*readings, strict=True))
        print(f"{count} steps of decode: {events:,} events, {trace.report['lost_events']} lost")
        print(f"  capture bytes a call: {trace.capture_bytes / calls:.1f}")
        print(f"  report, s: {spread(seconds)}; peak resident MB: {spread(megabytes)}")
        print(f"  report, million events a second: {spread([events / s / 1e6 for s in seconds])}")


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
        "--only",
        choices=["sites", "latency", "endurance", "overhead", "consumer", "throughput", "table"],
    )
    options = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "sites": lambda: exit_sites(options.binary),
        "latency": lambda: latency(options.binary, options.rounds),
        "endurance": lambda: endurance(options.binary, options.seconds),
        "overhead": lambda: overhead(options.binary, options.rounds),
        "consumer": lambda: consumer(options.binary, options.rounds),
        "throughput": lambda: throughput(options.binary, options.rounds),
        "table": lambda: time_to_table(options.binary),
    }
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__}, Linux {os.uname().release}, {os.cpu_count()} CPUs")
    print(f"Figures are the median (least to most) of {options.rounds} rounds.")
    for name in [options.only] if options.only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
