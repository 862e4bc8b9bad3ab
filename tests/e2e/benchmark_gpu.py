"""Measures the GPU figures in docs/performance.md, over the CUDA stand-in. Run it as root.

It floods the real shim and real probes with kernels, and exits with 1 if any are lost.
"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import ROOT, Target
from stand_in_job import stand_in_job

LAUNCHES_IN_A_BURST = 100_000
LOSSES = ("launches_with_no_record", "records_with_no_launch", "dropped_records", "untimed_records")

SPINNER = """
import time
print("ready", flush=True)
last = time.perf_counter()
end, longest = last + 1, 0
while (now := time.perf_counter()) < end:
    longest, last = max(longest, now - last), now
print(longest * 1000)
"""


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def processor_ns(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads)


def us_for_a_launch(job):
    before = processor_ns(job.pid)
    job.call("one_by_one", LAUNCHES_IN_A_BURST)
    return (processor_ns(job.pid) - before) / LAUNCHES_IN_A_BURST / 1000


def loses_nothing(job, torchtrace, way, per_second, seconds):
    """The rate that it prints is lower than `per_second` if the job cannot launch so fast."""
    launched = per_second * seconds
    tracer = torchtrace.attach(job)
    started = time.monotonic()
    job.call(way, launched, per_second)
    rate = launched / (time.monotonic() - started)
    report = tracer.report()
    seen = sum(row["count"] for row in report["gpu"]["kernels"])
    losses = {"lost_events": report["lost_events"], **{key: report["gpu"][key] for key in LOSSES}}
    print(f"{way}: {seen:,} of {launched:,} kernels, at {rate:,.0f} a second\n  {losses}")
    print(f"  capture bytes a kernel: {tracer.capture.stat().st_size / launched:.1f}")
    return seen == launched and not any(losses.values())


def show_cost(title, job, torchtrace, rounds):
    added = []
    for _ in range(rounds):
        plain = us_for_a_launch(job)
        tracer = torchtrace.attach(job)
        added.append(us_for_a_launch(job) - plain)
        assert tracer.report()["gpu"]["launches"] == LAUNCHES_IN_A_BURST
    print(f"us of processor time added to a launch, {title}: {spread(added)}")


def longest_pause_ms(build, injects):
    """In one second of a process whose only thread spins."""
    with closing(Target([sys.executable, "-c", SPINNER])) as spinner:
        spinner.wait_until_ready()
        if injects:
            driver = [build / "tests/injector/injector_driver", str(spinner.pid), "500ms"]
            shim = build.resolve() / "libtorchtrace_cupti.so"
            subprocess.run([*driver, "torchtrace_shim_start", shim], check=True)
        return spinner.receive()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rate", type=int, default=200_000, help="kernels a second")
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with stand_in_job(options.build, "gpu_flood.py") as (job, torchtrace):
        verdicts = [
            loses_nothing(job, torchtrace, way, options.rate, options.seconds)
            for way in ("in_graphs", "one_by_one")
        ]
        show_cost(
            "by the probes, the shim and the stand-in's CUPTI", job, torchtrace, options.rounds
        )
    with stand_in_job(options.build, "gpu_flood.py", has_shim=False) as (job, torchtrace):
        show_cost("by the probes with no shim", job, torchtrace, options.rounds)
    for title, injects in (("with the shim injected", True), ("left alone", False)):
        pauses = [longest_pause_ms(options.build, injects) for _ in range(3 * options.rounds)]
        print(f"ms in a thread's longest pause, {title}: {spread(pauses)}")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
