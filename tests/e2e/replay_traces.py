"""Replays each of a folder's Kineto traces through the CUDA stand-in, the real shim and real
probes, and compares torchtrace's figures with the trace's own. Run it as root.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from harness import ROOT
from stand_in_job import stand_in_job
from targets.kineto_trace import KinetoTrace, duration_ns, end_of


def timed(work):
    return [each for each in work if each["cat"] != "cuda_sync"]


def launches_of(trace):
    """For each call: the names of the ops around it, outermost first, and its work.

    This goes by the trace's times alone, and shares nothing with how the target nests its labels.
    """
    for events in trace.threads.values():
        ops = list(filter(trace.is_op, events))
        starts, ends = np.array([op["ts"] for op in ops]), np.array(list(map(end_of, ops)))
        for call in (event for event in events if not trace.is_op(event)):
            around = np.flatnonzero((starts <= call["ts"]) & (end_of(call) <= ends))
            yield [ops[i]["name"] for i in around], call, timed(trace.work_of(call))


def figures_of_trace(trace):
    counts, times, totals, own = Counter(), Counter(), Counter(), Counter()
    for work in timed(trace.work):
        counts[work["name"]] += 1
        times[work["name"]] += duration_ns(work)
    unanswered = 0
    for names, call, work in launches_of(trace):
        time = sum(map(duration_ns, work))
        unanswered += "Launch" in trace.function_of(call) and not work
        for depth, name in enumerate(names):
            # An op that lies directly in one of its own name is one with it.
            totals[name] += time if names[depth - 1 : depth] != [name] else 0
        own.update(dict.fromkeys(names[-1:], time))
    unlaunched = timed(trace.unlaunched)
    return {
        "counts": counts,
        "times": times,
        "CUDA total by op": +totals,
        "Self CUDA by op": +own,
        "unmatched": {
            "records_with_no_launch": len(unlaunched),
            "gpu_ns_with_no_launch": sum(map(duration_ns, unlaunched)),
            "launches_with_no_record": unanswered,
            "dropped_records": 0,
            "untimed_records": 0,
        },
    }


def self_times(torchtrace, capture):
    """By the label that is innermost around each launch, from the stacks of the exported trace."""
    torchtrace.run("export", capture, "--format", "chrome", "-o", "replayed.json")
    times = Counter()
    for names, _, work in launches_of(KinetoTrace(torchtrace.folder / "replayed.json")):
        times.update(dict.fromkeys(names[-1:], sum(map(duration_ns, work))))
    return +times


def figures_of_replay(build, path):
    with stand_in_job(build, "gpu_replay.py") as (job, torchtrace):
        _, capture = torchtrace.record(job, "replay", str(path.resolve()))
        report = torchtrace.report(capture)
        own = self_times(torchtrace, capture)
    gpu = report["gpu"]
    # A label's work is the self time of the call of CUDA's under it.
    labels = [row for row in report["ops"] if row["gpu_ns"] and not row["self_gpu_ns"]]
    return {
        "counts": {row["name"]: row["count"] for row in gpu["kernels"]},
        "times": {row["name"]: row["gpu_ns"] for row in gpu["kernels"]},
        "CUDA total by op": {row["name"]: row["gpu_ns"] for row in labels},
        "Self CUDA by op": own,
        "unmatched": {key: gpu[key] for key in gpu if "with_no" in key or key.endswith("_records")},
    }, [row for row in gpu["kernels"] if row["kind"] != "transfer"]


def check(build, path):
    trace = KinetoTrace(path)
    expected = figures_of_trace(trace)
    found, kernels = figures_of_replay(build, path)
    faults = [
        f"      {figure}, {name[:100]}: {found[figure].get(name)}, not {values.get(name)}"
        for figure, values in expected.items()
        for name in sorted({*values, *found[figure]})
        if values.get(name) != found[figure].get(name)
    ]
    unlaunched = sum(work["cat"] == "kernel" for work in trace.unlaunched)
    print(
        f"{'FAIL' if faults else 'PASS'}  {path.name}: "
        f"{sum(row['count'] for row in kernels):,} kernels in "
        f"{sum(row['gpu_ns'] for row in kernels) / 1000:,.2f} us, "
        f"{len(found['CUDA total by op'])} ops with GPU time, "
        f"{found['unmatched']['records_with_no_launch']} records with no launch "
        f"({unlaunched} of the trace's kernels)",
        *faults[:20],
        sep="\n",
        flush=True,
    )
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has the traces, as *.json or *.json.gz")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    options = parser.parse_args()
    paths = sorted([*options.folder.glob("*.json"), *options.folder.glob("*.json.gz")])
    if not paths:
        parser.error(f"{options.folder} has no traces")
    verdicts = [check(options.build, path) for path in paths]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
