"""Measures the HTML report of a long capture: its size, and the time to write it and to open it.

With no --capture it records one, which needs root and takes ten minutes.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from browser import Browser
from harness import ROOT, Target, workplace

# Many small ops, with pauses that leave the machine to others.
JOB = """
import time, torch, workloads
torch.set_num_threads(1)
step = workloads.decode()
step()
print("ready", flush=True)
while True:
    step()
    time.sleep(0.06)
"""
MOST_BYTES = 20e6
MOST_SECONDS = 3


def record(torchtrace, duration):
    job = torchtrace.adopt(Target(["nice", "-n19", sys.executable, "-c", JOB])).wait_until_ready()
    tracer = torchtrace.start("-p", job.pid, "--exact", "-d", duration)
    tracer.finish()
    job.close()
    return tracer.capture


def seconds_to_open(page, profile):
    """In a browser that has just started, from asking for the page until it has been drawn."""
    with closing(Browser(profile)) as browser:
        started = time.monotonic()
        browser.open(page)
        browser.screenshot()
        seconds = time.monotonic() - started
        assert browser.evaluate("document.querySelectorAll('#ops tbody tr').length") > 0
        assert browser.complaints() == []
        return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/torchtrace")
    parser.add_argument("--capture", type=Path, help="an existing one")
    parser.add_argument("--duration", default="10m", help="of the recording")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with workplace(options.binary.resolve()) as torchtrace:
        capture = (options.capture or record(torchtrace, options.duration)).resolve()
        page = torchtrace.folder / "report.html"
        started = time.monotonic()
        report = json.loads(torchtrace.run("report", capture, "--json").stdout)
        reported = time.monotonic()
        export = [torchtrace.binary, "export", capture, "--format", "html", "-o", page]
        subprocess.run(export, check=True)
        exported = time.monotonic()
        size = page.stat().st_size
        opened = [seconds_to_open(page, torchtrace.folder / str(n)) for n in range(options.rounds)]
        print(
            f"capture: {report['duration_ns'] / 1e9:.0f} s, {report['events']:,} events, "
            f"{report['steps']['count']:,} steps, {capture.stat().st_size / 1e6:.1f} MB"
        )
    ratio = (exported - reported) / (reported - started)
    median = statistics.median(opened)
    print(f"export: {exported - reported:.1f} s, {ratio:.1f} times as long as `report`")
    print(f"page: {size / 1e6:.2f} MB")
    print(f"opens in: {median:.2f} s ({min(opened):.2f} to {max(opened):.2f})")
    if size >= MOST_BYTES or median >= MOST_SECONDS:
        sys.exit(f"The page must be under {MOST_BYTES / 1e6:.0f} MB, and open in {MOST_SECONDS} s.")


if __name__ == "__main__":
    main()
