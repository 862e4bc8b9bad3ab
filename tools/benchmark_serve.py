"""Measures `torchtrace serve` over jobs that restart, for docs/performance.md. Run it as root.

The jobs and the agent's scope are a cgroup of its own. Each job lives for a minute or two, works
for a tenth of the time, and goes on for some seconds before it enters the cgroup. Its slowdown is
that of its steps inside over those outside.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from benchmark import DEFAULT_BINARY, peak_resident_mb, spread
from workloads import WORKLOADS, Step

OUTSIDE_SECONDS = 10
BURST_SECONDS = 0.05
REST_PER_WORK = 9
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def reference_seconds() -> float:
    """Work that no probe sees, and short enough that few runs of it meet an interrupt."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        sorted(str(number) for number in range(150))
        times.append(time.perf_counter() - started)
    return min(times)


def cost_of_a_step(step: Step, seconds: float) -> float:
    """Its processor time, in units of work that no probe sees."""
    costs = []
    deadline = time.monotonic() + seconds
    while (started := time.monotonic()) < deadline:
        before, used, steps = reference_seconds(), time.thread_time(), 0
        while time.monotonic() - started < BURST_SECONDS:
            step()
            steps += 1
        used = time.thread_time() - used
        costs.append(2 * used / steps / (before + reference_seconds()))
        time.sleep(REST_PER_WORK * (time.monotonic() - started))
    return statistics.mean(costs)


def be_a_job(workload: str, cgroup: Path, seconds: float) -> None:
    torch.set_num_threads(1)
    step = WORKLOADS[workload]()
    step()
    before = cost_of_a_step(step, OUTSIDE_SECONDS)
    (cgroup / "cgroup.procs").write_text("0")
    inside = cost_of_a_step(step, seconds)
    (cgroup.parent / "cgroup.procs").write_text("0")
    cost_of_a_step(step, 2)  # The agent lets go of it.
    print(json.dumps(2 * inside / (before + cost_of_a_step(step, OUTSIDE_SECONDS)) - 1))


@contextmanager
def own_cgroup() -> Iterator[Path]:
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    hierarchy = "memory" if "memory" in own else ""
    parent = f"/sys/fs/cgroup/{hierarchy}/{own[hierarchy]}"
    cgroup = Path(tempfile.mkdtemp(prefix="torchtrace-", dir=parent))
    try:
        yield cgroup
    finally:
        cgroup.rmdir()


def restart_jobs(slot: int, cgroup: Path, deadline: float, slowdowns: list[float]) -> None:
    workload = ["tiny", "decode", "train", "decode"][slot % 4]
    time.sleep(2 * slot)
    while (left := deadline - time.monotonic()) > 30:
        life = str(min(60 + 8 * slot, left - 25))
        command = [sys.executable, __file__, "--job", workload, str(cgroup), life]
        output = subprocess.check_output(command, env={**os.environ, "RANK": str(slot)})
        slowdowns.append(json.loads(output))


def get(url: str) -> bytes:
    with DIRECT.open(url) as response:
        return bytes(response.read())


def figures_of(metrics: str, name: str) -> dict[str, float]:
    lines = re.findall(rf"^torchtrace_{name}(\{{.*\}})? (\S+)$", metrics, re.M)
    return {labels: float(value) for labels, value in lines}


def watch(url: str, deadline: float) -> None:
    """Asks as Prometheus and a profile collector would, and prints a line a minute."""
    overheads: list[float] = []
    earlier: dict[str, float] = {}
    started = asked_at = time.monotonic()
    sizes = []
    while time.monotonic() < deadline:
        get(url + "/debug/pprof/profile?seconds=15")
        get(url + "/debug/pprof/heap")
        metrics, now = get(url + "/metrics").decode(), time.monotonic()
        spent = figures_of(metrics, "overhead_seconds_total")
        overheads += [
            100 * (spent[job] - earlier[job]) / (now - asked_at) for job in spent.keys() & earlier
        ]
        earlier, asked_at = spent, now
        sizes.append(figures_of(metrics, "agent_resident_bytes")[""] / 1e6)
        if len(sizes) % 4 == 0:
            print(
                f"minute {len(sizes) // 4}: at most {max(sizes[-4:]):.0f} MB resident, "
                f"{len(spent)} jobs, {len(figures_of(metrics, 'step_duration_seconds_count'))} "
                f"with steps, {len(figures_of(metrics, 'census_age_seconds'))} with a census, "
                f"{metrics.count('} ')} series",
                flush=True,
            )
    share = figures_of(metrics, "agent_cpu_seconds_total")[""] / (asked_at - started)
    print(f"the agent's estimate of a job's slowdown in 15 s, %: {spread(overheads)}")
    print(f"the agent's share of one processor, %: {100 * share:.1f}")
    print(f"lost events: {figures_of(metrics, 'agent_lost_events_total')['']:.0f}")


def measure(binary: Path, jobs: int, seconds: float, cgroup: Path, folder: str) -> None:
    command = [str(binary), "serve", "--cgroup", str(cgroup), "--listen", "0", "-o", folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as agent:
        assert agent.stderr
        url = re.findall(r"http://[\d.:]+", agent.stderr.readline())[0]
        deadline = time.monotonic() + seconds
        slowdowns: list[float] = []
        slots = [
            threading.Thread(target=restart_jobs, args=(slot, cgroup, deadline, slowdowns))
            for slot in range(jobs)
        ]
        try:
            for slot in slots:
                slot.start()
            watch(url, deadline)
            print(f"peak resident memory, MB: {peak_resident_mb(agent.pid):.0f}")
            print(f"flight recorder, MB: {Path(folder, 'flight.ttrace').stat().st_size / 1e6:.1f}")
        finally:
            for slot in slots:
                slot.join()
            agent.terminate()
        print(agent.stderr.read(), end="")
    error = statistics.stdev(slowdowns) / len(slowdowns) ** 0.5
    print(
        f"the jobs' own measure of their slowdown, %: {100 * statistics.mean(slowdowns):.1f} "
        f"with a standard error of {100 * error:.1f}, from {len(slowdowns)} jobs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        be_a_job(options.job[0], Path(options.job[1]), float(options.job[2]))
        return
    with own_cgroup() as cgroup, tempfile.TemporaryDirectory() as folder:
        measure(options.binary, options.jobs, options.seconds, cgroup, folder)


if __name__ == "__main__":
    main()
