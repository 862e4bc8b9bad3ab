"""Measures the memory figures in docs/performance.md. Run it as root, with the Python that has
PyTorch. It also needs GNU time, memray from PyPI and Debian's bpfcc-tools.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch

from benchmark import DEFAULT_BINARY, seconds_per_step, spread, traced, under_memray
from workloads import WORKLOADS

STORAGES = 100_000
LARGE_JOB = f"""
import sys, torch
kept = [torch.ones(20_000) for _ in range({STORAGES} - 1)]
kept.append(torch.empty(1 << 30, dtype=torch.uint8))
print(sum(tensor.nbytes for tensor in kept), flush=True)
sys.stdin.read()
"""


def resident_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nRss:")[1].split()[0])


def snapshot(binary: Path, rounds: int) -> None:
    """Of a job with 8 GB in small tensors, and 1 GiB more that it has never touched."""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", LARGE_JOB], stdin=pipe, stdout=pipe) as job:
        assert job.stdout
        expected = (STORAGES, int(job.stdout.readline()))
        time.sleep(1)
        before, seconds, megabytes = resident_kib(job.pid), [], []
        for _ in range(rounds):
            started = time.monotonic()
            # Not wait4's figure, which would include this process's own memory before the exec.
            command = ["time", "-f%M", str(binary), "snapshot", "-p", str(job.pid), "--json"]
            result = subprocess.run(command, capture_output=True, check=True)
            seconds.append(time.monotonic() - started)
            megabytes.append(int(result.stderr.split()[-1]) * 1024 / 1e6)
            (process,) = json.loads(result.stdout)["processes"]
            assert (process["storages"], process["tensor_bytes"]) == expected
        print(f"snapshot of {expected[0]:,} storages and {expected[1]:,} bytes, counted exactly")
        print(f"  s: {spread(seconds)}; peak resident MB: {spread(megabytes)}")
        print(f"  the job's resident memory changed by {resident_kib(job.pid) - before} KiB")


@contextmanager
def under_memleak() -> Iterator[None]:
    command = ["memleak-bpfcc", "-p", str(os.getpid()), "3600"]
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as memleak:
        assert memleak.stdout
        if not any(line.startswith("Attaching to pid") for line in memleak.stdout):
            raise SystemExit("memleak-bpfcc did not start. It needs the kernel's headers.")
        time.sleep(2)  # It says that before it attaches.
        try:
            yield
        finally:
            memleak.terminate()


def heap(binary: Path, rounds: int) -> None:
    if not shutil.which("memleak-bpfcc"):
        raise SystemExit("This part needs memleak-bpfcc, from the package bpfcc-tools.")
    tools: dict[str, Callable[[], AbstractContextManager[object]]] = {
        "torchtrace --exact": lambda: traced(binary),
        "torchtrace --heap": lambda: traced(binary, "--heap"),
        "memray --native": under_memray,
        "memleak": under_memleak,
    }
    steps = {name: WORKLOADS[name]() for name in ("tiny", "decode", "train")}
    ratios: dict[tuple[str, str], list[float]] = {}
    for _ in range(rounds):
        plain = {name: seconds_per_step(step, 0.5) for name, step in steps.items()}
        for tool, tracing in tools.items():
            with tracing():
                for name, step in steps.items():
                    ratio = seconds_per_step(step, 0.5) / plain[name]
                    ratios.setdefault((name, tool), []).append(ratio)
    for (name, tool), values in sorted(ratios.items()):
        print(f"{name} under {tool}, step time over untraced: {spread(values)}")


def bystander(binary: Path, rounds: int) -> None:
    """What a recording adds to the system calls of a process that it does not trace."""

    def nanoseconds_a_call() -> float:
        started = time.perf_counter_ns()
        copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=1000000", "status=none"]
        subprocess.run(copy, check=True)
        return (time.perf_counter_ns() - started) / 2e6

    added = []
    for _ in range(rounds):
        plain = nanoseconds_a_call()
        with traced(binary):
            added.append(nanoseconds_a_call() - plain)
    print(f"added to a system call, ns: {spread(added)}")


def main() -> None:
    parts = {"snapshot": snapshot, "heap": heap, "bystander": bystander}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in [options.only] if options.only else parts:
        parts[name](options.binary, options.rounds)


if __name__ == "__main__":
    main()
