"""Windows of exact tracing, the estimates that are made from them, and sampling alone."""

import time

import pytest

from harness import counts, line_of, named, rows_by_name, wait_until


def per_step(report):
    return {name: count / report["steps"]["count"] for name, count in counts(report).items()}


@pytest.mark.matrix
def test_a_heavy_job_has_exact_counts_for_each_step(watch):
    report, _ = watch("dense_training", seconds=4)
    assert (report["estimated"], report["budget"], report["lost_events"]) == (True, 0.05, 0)
    assert 0 < report["coverage"] < 0.5
    assert report["overhead"] > 0
    assert report["steps"]["source"] == "optimizer"
    expected = {"step": 1, "aten::addmm": 2, "aten::mm": 3, "TanhBackward0": 1, "aten::add_": 4}
    assert {name: per_step(report)[name] for name in expected} == expected
    # The label covers the step, so the estimates come to about all the time, and not to more.
    assert sum(row["self_cpu_ns"] for row in report["ops"]) < 1.25 * report["duration_ns"]
    (addmm,) = named(report, "aten::addmm")
    assert addmm["self_allocated_bytes"] == addmm["count"] * 4 * 32 * 4


@pytest.mark.alone
def test_long_steps_have_exact_counts_too(watch):
    report, _ = watch("long_steps", seconds=8)
    assert report["estimated"]
    expected = {"aten::neg_": 5000, "aten::mm": 23, "TanhBackward0": 1}
    assert {name: per_step(report)[name] for name in expected} == expected


def test_steps_between_windows_are_counted(torchtrace, slow_target, request):
    request.addfinalizer(lambda: slow_target.call("stop"))
    slow_target.call("start", "dense_inference")
    # A larger budget can bear to count such short steps one by one.
    tracer = torchtrace.start("-p", slow_target.pid, "--budget", "20", "--json")
    at_start = slow_target.call("steps")
    tracer.wait_for_message()
    when_live = slow_target.call("steps")
    wait_until(lambda: slow_target.call("steps") > when_live + 1500)
    before_end = slow_target.call("steps")
    report = tracer.report()
    at_end = slow_target.call("steps")
    assert report["coverage"] < 1
    assert 0.8 * (before_end - when_live) < report["steps"]["count"] < at_end - at_start
    assert per_step(report)["aten::linear"] == 40
    assert torchtrace.report(tracer.capture) == report
    selected = torchtrace.report(tracer.capture, "--steps", "0:1000")
    assert per_step(selected)["aten::tanh"] == 20


def test_a_job_with_no_steps_is_estimated_from_samples(watch):
    report, _ = watch("no_steps", seconds=4)
    (thread,) = (each for each in report["time"]["threads"] if each["name"] == "job")
    rows = rows_by_name(report)
    assert report["estimated"]
    assert rows["aten::mm"]["location"] == line_of("slow.py", "product")
    assert rows["aten::mm"]["self_cpu_ns"] > rows["aten::neg_"]["self_cpu_ns"] > 0
    assert 0.5 * thread["ops_ns"] < rows["aten::mm"]["self_cpu_ns"] < thread["wall_ns"]


def test_a_light_job_is_traced_exactly_throughout(torchtrace, watch):
    report, capture = watch("light", seconds=2)
    assert (report["coverage"], report["estimated"]) == (1, False)
    assert counts(report)["aten::mm"] > 10
    assert not torchtrace.memory(capture)["devices"][0]["peak_is_lower_bound"]


@pytest.mark.matrix
def test_an_idle_job_has_probes_for_ops_that_it_has_never_run(torchtrace, slow_target):
    tracer = torchtrace.start("-p", slow_target.pid, "--json")
    tracer.wait_for_message()
    slow_target.call("first_uses")
    report = tracer.report()
    assert (counts(report)["aten::erfinv"], counts(report)["aten::lgamma"]) == (1, 1)
    assert (report["coverage"], report["warnings"]) == (1, [])


def test_sampling_alone_uses_no_uprobe(torchtrace, start_target):
    target = start_target("slow.py")
    target.call("start", "no_steps")
    tracer = torchtrace.start("-p", target.pid, "--budget", "0", "--json")
    tracer.wait_for_message()
    time.sleep(2)
    assert target.call("breakpoints") == 0
    report = tracer.report()
    top = report["ops"][0]
    assert (top["name"], top["sampled"], top["count"]) == ("aten::mm", True, 0)
    assert top["location"] == line_of("slow.py", "product")
    assert (report["coverage"], report["estimated"], report["warnings"]) == (0, True, [])
    table = torchtrace.run("report", tracer.capture).stdout
    assert "Calls and bytes were not counted" in table
    assert "# of Calls" not in table
    refused = torchtrace.run("export", tracer.capture, "--format", "chrome", "-o", "x", status=1)
    assert "--metric wall" in refused.stderr

    exact = torchtrace.attach(target)
    assert target.call("breakpoints") > 0
    exact.stop()


def test_a_free_that_was_not_seen_is_no_leak(torchtrace, watch):
    report, capture = watch("cycling", seconds=8)
    memory = torchtrace.memory(capture)
    (device,) = memory["devices"]
    assert report["coverage"] < 0.5
    assert [each for each in memory["findings"] if each["kind"] == "tensor_growth"] == []
    assert device["peak_is_lower_bound"]
    # A census takes time, in which a tensor may be counted before and after it is replaced.
    assert device["peak_bytes"] < 1.5 * 2000 * 4096


@pytest.mark.alone
def test_a_leak_is_found_across_the_gaps(torchtrace, watch):
    report, capture = watch("piling", seconds=10)
    finding = next(f for f in torchtrace.memory(capture)["findings"] if "tensor" in f["kind"])
    assert report["coverage"] < 0.5
    assert finding["location"] == line_of("slow.py", "pile")


def test_the_faults_that_are_skipped_still_count(torchtrace, start_target):
    target = start_target("slow.py")
    tracer = torchtrace.start("-p", target.pid, "--budget", "0")
    tracer.wait_for_message()
    target.call("start", "faulting")
    wait_until(lambda: target.call("steps") > 400, 120)
    target.call("stop")
    tracer.stop()
    (process,) = torchtrace.memory(tracer.capture)["processes"]
    by_line = {row["location"]: row["bytes"] for row in process["resident_by_line"]}
    kept = 1_000_000 * target.call("steps")
    assert by_line[line_of("slow.py", "keep")] == pytest.approx(kept, rel=0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--budget", "five"], "'five' is not a percentage"),
        (["--budget", "-1"], "'-1' is not a percentage"),
        (["--budget", "nan"], "'nan' is not a percentage"),
        (["--budget", "5", "--exact"], "--exact traces every op"),
        (["--budget", "5", "--heap"], "--heap traces every op"),
        (["--budget", "0", "--inject"], "kernel times need uprobes"),
    ],
)
def test_wrong_budgets(torchtrace, sleeper, options, cause):
    assert cause in torchtrace.run("-p", sleeper.pid, *options, status=2).stderr
