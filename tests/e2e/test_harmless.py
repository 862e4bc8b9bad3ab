"""Whatever the target or the tracer runs into, the target computes the same."""

import json
import signal

import pytest

from harness import Target, aten, counts, rows_by_name, status_field, wait_until


@pytest.mark.matrix
def test_exceptions_leave_results_counts_and_times_right(torchtrace, target):
    untraced = target.call("throw_sleep_continue", 3, 0)
    expected = {name: row["count"] for name, row in target.call("throw_profiled", 3).items()}
    traced, report = torchtrace.trace(target, "throw_sleep_continue", 3, 0.2)
    assert traced["results"] == untraced["results"]
    assert aten(counts(report)) == aten(expected)
    matmul, mm, sin = (rows_by_name(report)[f"aten::{op}"] for op in ("matmul", "mm", "sin"))
    assert (matmul["exceptions"], mm["exceptions"], sin["exceptions"]) == (3, 3, 0)
    # The target timed the failing calls itself, without the sleep and the op after it.
    assert 0 < mm["cpu_ns"] < matmul["cpu_ns"] <= traced["failing_ns"]
    assert matmul["self_cpu_ns"] == matmul["cpu_ns"] - mm["cpu_ns"]
    assert report["outside_ops"]["cpu_ns"] >= 0.6e9
    assert report["partial_ops"] == []


def test_a_catch_inside_an_op_leaves_that_op_open(torchtrace, target):
    target.call("catch_inside_an_op", 0)
    _, report = torchtrace.trace(target, "catch_inside_an_op", 0.3)
    tanh, mm, sin = (rows_by_name(report)[f"aten::{op}"] for op in ("tanh", "mm", "sin"))
    assert [(row["count"], row["exceptions"]) for row in (tanh, mm, sin)] == [
        (1, 0),
        (1, 1),
        (1, 0),
    ]
    assert tanh["self_cpu_ns"] >= 0.3e9
    assert tanh["cpu_ns"] >= tanh["self_cpu_ns"] + mm["cpu_ns"] + sin["cpu_ns"]


def test_killing_the_tracer_changes_no_result(torchtrace, start_target):
    target, twin = start_target("model.py", "tiny"), start_target("model.py", "tiny")
    tracer = torchtrace.attach(target)
    losses = []
    while tracer.capture.stat().st_size < 10_000:
        losses += target.call("run", 100)
    target.send("run", 2000)
    tracer.process.kill()
    losses += target.receive()
    assert losses == twin.call("run", len(losses))

    report = torchtrace.report(tracer.capture)
    assert counts(report)["aten::linear"] > 0
    assert "its end is missing" in report["warnings"][0]

    _, again = torchtrace.trace(target, "run", 5)
    assert counts(again)["aten::linear"] == 10


def test_no_probe_outlives_the_tracer(torchtrace, target):
    for ending in (signal.SIGINT, signal.SIGKILL):
        tracer = torchtrace.attach(target)
        assert target.call("mm_is_probed")
        tracer.process.send_signal(ending)
        tracer.process.wait()
        assert not target.call("mm_is_probed")


def test_another_user_of_the_library_is_not_probed(torchtrace, start_target):
    target, bystander = start_target("ops.py"), start_target("ops.py")
    tracer = torchtrace.attach(target)
    assert not bystander.call("mm_is_probed")
    assert status_field(target.pid, "TracerPid") == "0"
    bystander.call("cosines", 5)
    target.call("sines", 2)
    assert counts(tracer.report()) == {"aten::sin": 2}


def test_a_launched_command_outlives_a_tracer_that_is_killed_while_holding_it(torchtrace, python):
    script = (
        "import os; print(os.getpid(), flush=True); input(); from torch import *; print(ones(1))"
    )
    tracer = torchtrace.start("--", python, "-c", script)
    pid = int(tracer.process.stdout.readline())
    tracer.process.send_signal(signal.SIGSTOP)
    print(file=tracer.process.stdin, flush=True)
    wait_until(lambda: status_field(pid, "State") == "t")
    tracer.process.kill()
    assert tracer.process.stdout.read() == "tensor([1.])\n"


def test_an_overflow_is_counted_and_later_rows_are_right(torchtrace, adopt, stand_in):
    target = adopt(Target([stand_in])).wait_until_ready()
    tracer = torchtrace.attach(target)
    tracer.process.send_signal(signal.SIGSTOP)
    calls, events_per_call = 320_000, 5
    target.call("fill", calls)
    size = tracer.capture.stat().st_size
    tracer.process.send_signal(signal.SIGCONT)
    wait_until(lambda: tracer.capture.stat().st_size > size + 100_000)
    target.call("fill", 1000)
    output = tracer.stop()
    report = json.loads(output)
    row = rows_by_name(report)["aten::fill_"]
    assert report["lost_events"] > 0
    assert 0 <= (calls + 1000 - row["count"]) - report["lost_events"] / events_per_call < 2
    assert row["allocated_bytes"] == row["freed_bytes"] == 1000 * row["count"]
    assert report["coverage"] < 1
    assert (
        f"Lost events: {report['lost_events']:,}" in torchtrace.run("report", tracer.capture).stdout
    )
