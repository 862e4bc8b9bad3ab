"""The op table against torch.profiler's."""

import contextlib
import json
import os

import pytest

from harness import aten, counts, rows_by_name

pytestmark = pytest.mark.matrix

MIB = 1 << 20


@pytest.mark.parametrize("workload", ["tiny", "decode", "train", "resnet"])
def test_rows_and_counts_equal_torch_profilers(torchtrace, start_target, workload):
    target = start_target("model.py", workload)
    expected = {name: row["count"] for name, row in target.call("run_profiled", 3).items()}
    _, report = torchtrace.trace(target, "run", 3)
    assert aten(counts(report)) == aten(expected)
    assert len(aten(expected)) > 20
    assert (report["lost_events"], report["coverage"], report["estimated"]) == (0, 1, False)
    assert report["partial_ops"] == report["warnings"] == []


@pytest.mark.parametrize("workload", ["train", "resnet"])
@pytest.mark.alone
def test_long_ops_agree_in_time(torchtrace, start_target, workload):
    """Both watch the same calls, so the machine's speed plays no part."""
    target = start_target("model.py", workload)
    target.call("run_profiled", 1)
    # Only we would count a wait for a processor between our probe and the profiler's timestamp.
    with contextlib.suppress(PermissionError):  # A container may have no real-time budget.
        policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
        os.sched_setscheduler(target.pid, policy, os.sched_param(1))
    expected, report = torchtrace.trace(target, "run_profiled", 10)
    rows = rows_by_name(report)
    compared = [
        (name, column, row[column])
        for name, row in aten(expected).items()
        for column in ("cpu_ns", "self_cpu_ns")
        if row[column] / row["count"] > 1e6 or row[column] > 0.1 * report["duration_ns"]
    ]
    assert compared
    for name, column, nanoseconds in compared:
        # The profiler's times have the probes of the ops within, and ours do not.
        probes = report["probe_ns"] if column == "cpu_ns" else 0
        assert 0.9 * nanoseconds - probes < rows[name][column] < 1.1 * nanoseconds, (name, column)


def test_a_large_product_allocates_exactly_its_result(torchtrace, target):
    _, report = torchtrace.trace(target, "large_product")
    rows = rows_by_name(report)
    assert rows["aten::mm"]["allocated_bytes"] == 16 * MIB
    assert rows["aten::mm"]["self_allocated_bytes"] == 16 * MIB
    assert rows["aten::mm"]["freed_bytes"] == 0
    assert rows["aten::ones"]["allocated_bytes"] == 16 * MIB
    assert rows["aten::ones"]["self_allocated_bytes"] == 0
    assert report["outside_ops"]["freed_bytes"] == 32 * MIB


def test_frees_of_older_tensors_have_their_sizes(torchtrace, target):
    _, report = torchtrace.trace(target, "free_old_tensors")
    assert (report["unsized_frees"], report["outside_ops"]["freed_bytes"]) == (0, 12000)


def test_every_op_is_probed_under_its_declared_name(torchtrace, target):
    doctor = json.loads(torchtrace.run("doctor", "-p", target.pid, "--json").stdout)
    (library,) = doctor["libraries"]
    hidden = {f"aten::{op}" for op in ("size", "is_leaf", "output_nr", "_version", "is_complex")}
    assert set(library["op_names"]) == set(target.call("declared_op_names")) - hidden
    assert library["unprobed_ops"] == 0
    assert library["emulated_exit_sites"] > 0.95 * library["exit_sites"]


def test_old_and_new_threads_are_covered(torchtrace, target):
    tracer = torchtrace.attach(target)
    target.call("cosines_on_the_early_thread")
    target.call("sines_on_threads", 16, 500)
    report = tracer.report()
    assert counts(report) == {"aten::cos": 7, "aten::sin": 8000}
    assert rows_by_name(report)["aten::sin"]["allocated_bytes"] == 8000 * 256
