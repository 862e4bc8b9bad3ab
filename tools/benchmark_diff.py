"""Measures how well `diff` tells a change from noise, for docs/performance.md.

Run it as root, with the Python that has PyTorch. Each workload runs in several processes, one after
another. Each is recorded as it is, and then with Python code that makes every step longer.
"""

import argparse
import itertools
import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmark import DEFAULT_BINARY
from workloads import WORKLOADS

MODES = {"exact": ["--exact"], "default": []}
SLOWDOWNS = {"same": 0.0, "slower": 0.5, "twice": 1.0}


def run_job(workload: str) -> None:
    """Makes steps for ever. SIGUSR1 brings the next slowdown."""
    slowdowns = list(SLOWDOWNS.values())
    signal.signal(signal.SIGUSR1, lambda *_: slowdowns.append(slowdowns.pop(0)))
    torch.set_num_threads(1)
    step = WORKLOADS[workload]()
    for number in itertools.count():
        start = time.perf_counter()
        step()
        end = start + (time.perf_counter() - start) * (1 + slowdowns[0])
        while time.perf_counter() < end:
            pass
        if number == 5:
            print(flush=True)


def record(options: argparse.Namespace, workload: str, stem: Path) -> None:
    command = [sys.executable, __file__, "--job", workload]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout is not None
            job.stdout.readline()
            for state in SLOWDOWNS:
                for mode, flags in MODES.items():
                    tracer = [options.binary, "-p", str(job.pid), "-d", options.seconds, *flags]
                    output = ["-o", f"{stem}-{mode}-{state}.ttrace"]
                    subprocess.run([*tracer, *output], capture_output=True, check=True)
                job.send_signal(signal.SIGUSR1)
        finally:
            job.kill()


def compare(binary: Path, before: str, after: str) -> Any:
    command = [str(binary), "diff", before, after, "--json", "--fail-above", "10"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def failures(diffs: list[Any]) -> str:
    """Of the pairs that could be judged."""
    gates = [diff["fail_above"] for diff in diffs if "fail_above" in diff]
    return f"{sum(bool(gate['failed']) for gate in gates)} of {len(gates)}"


def summarize(binary: Path, stems: list[Path], mode: str) -> str:
    pairs = list(itertools.permutations(stems, 2))
    same, *slowed = (
        [compare(binary, f"{a}-{mode}-same.ttrace", f"{b}-{mode}-{state}.ttrace") for a, b in pairs]
        for state in SLOWDOWNS
    )
    steps = [diff["totals"][0] for diff in same]
    cells = [
        f"{statistics.median(diff['before']['queued_share'] for diff in same):.0%}",
        f"{statistics.median(step['noise'] / step['before'] for step in steps):.0%}",
        f"{sum(diff['changed'] for diff in same)} of {len(pairs)}",
        failures(same),
        *map(failures, slowed),
    ]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["tiny", "decode", "train"])
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--seconds", default="3", help="the length of each recording")
    parser.add_argument("--keep", type=Path, help="a folder in which captures are kept and reused")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        run_job(options.job)
    print("| workload | mode | queued | noise | called changed | failed | +50% | +100% |")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        for workload in options.workloads:
            stems = [folder / f"{workload}-{run}" for run in range(options.runs)]
            for stem in stems:
                if not Path(f"{stem}-default-twice.ttrace").exists():
                    record(options, workload, stem)
            for mode in MODES:
                print(f"| {workload} | {mode} | {summarize(options.binary, stems, mode)} |")


if __name__ == "__main__":
    main()
