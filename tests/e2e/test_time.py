"""The breakdown of wall time, and the findings on it, all with the default options."""

import os
from pathlib import Path

import pytest

from harness import inside, line_of, named, wait_until


def finding_of(report, kind):
    (finding,) = (each for each in report["findings"] if each["kind"] == kind)
    return finding


def job_thread(report):
    (thread,) = (each for each in report["time"]["threads"] if each["name"] == "job")
    return thread


def share(times, activity):
    """Of the time in which the machine's other work did not keep it waiting."""
    return times[f"{activity}_ns"] / (times["wall_ns"] - times["queued_ns"])


def folded(torchtrace, capture, metric):
    command = ["export", capture, "--format", "folded", "--metric", metric, "-o", "-"]
    lines = (line.rsplit(" ", 1) for line in torchtrace.run(*command).stdout.splitlines())
    return {stack: int(microseconds) for stack, microseconds in lines}


def weight(stacks, *parts):
    return sum(time for stack, time in stacks.items() if all(part in stack for part in parts))


@pytest.mark.parametrize("job", ["starved", "starved_in_process"])
def test_waiting_for_data_is_blamed_on_the_datasets_line(watch, job):
    report, _ = watch(job)
    finding = finding_of(report, "data_wait")
    assert finding["location"] == line_of("slow.py", "storage")
    assert ("prefetch_factor" in finding["advice"]) == (job == "starved")
    assert share(job_thread(report), "data") > 0.9
    assert share(report["time"]["mean_step"], "data") > 0.8
    steps = report["time"]["steps"]
    assert len(steps) > 10
    assert all(share(step, "data") > 0.5 for step in steps[1:])


@pytest.mark.matrix
def test_the_gils_holder_is_named(torchtrace, watch):
    report, capture = watch("gil")
    finding = finding_of(report, "gil_contention")
    assert finding["location"] == line_of("slow.py", "holder")
    assert 'Thread "sorter"' in finding["summary"]
    assert share(job_thread(report), "gil") > 0.6
    wall = folded(torchtrace, capture, "wall")
    assert weight(wall, "[job]", "[waiting for the GIL]") > 0.6 * weight(wall, "[job]") - weight(
        wall, "[job]", "[queued"
    )
    assert weight(folded(torchtrace, capture, "on-cpu"), "[waiting") == 0


@pytest.mark.matrix
def test_collecting_garbage(watch):
    report, _ = watch("collecting", seconds=2)
    assert finding_of(report, "gc_pause")["location"] == line_of("slow.py", "collect")
    assert share(job_thread(report), "gc") > 0.8


@pytest.mark.matrix
def test_recompiling(watch):
    report, _ = watch("recompiling", seconds=4)
    finding = finding_of(report, "recompilation")
    assert finding["location"] == line_of("slow.py", "recompile")
    assert f"scale is at {line_of('slow.py', 'scale')}" in finding["evidence"]
    assert share(job_thread(report), "compiling") > 0.8


def test_a_pool_that_is_too_large(watch, start_target):
    report, _ = watch("crowded", target=start_target("slow.py"))
    finding = finding_of(report, "oversubscription")
    assert finding["location"] == line_of("slow.py", "pool")
    assert "12 PyTorch threads share 1 processor" in finding["summary"]
    assert "torch.set_num_threads(1)" in finding["advice"]


@pytest.fixture
def quota():
    """A cgroup below the test's own that may use a fifth of a processor."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")}
    hierarchy = "cpu" if "cpu" in own else ""
    folder = Path(f"/sys/fs/cgroup/{hierarchy}/{own[hierarchy]}/torchtrace-test-{os.getpid()}")
    folder.mkdir()
    yield folder, folder / ("cpu.cfs_quota_us" if hierarchy else "cpu.max")
    wait_until(lambda: not (folder / "cgroup.procs").read_text())
    folder.rmdir()


def test_throttling(quota, watch, start_target):
    cgroup, limit = quota
    target = start_target("slow.py", prefix=inside(cgroup))
    limit.write_text("20000")
    report, _ = watch("light", target=target)
    finding = finding_of(report, "cpu_throttling")
    assert "0.2 of a processor" in finding["summary"]
    assert finding["location"].startswith(line_of("slow.py", "pool").split(":")[0])
    thread = job_thread(report)
    assert thread["ops_ns"] == pytest.approx(0.2 * thread["wall_ns"], rel=0.4)


def test_time_in_a_label_is_explained(torchtrace, watch):
    report, capture = watch("opaque_label", seconds=2)
    top = next(row for row in report["time"]["outside_ops"] if row["activity"] == "python")
    assert top["location"] == line_of("slow.py", "argwhere")
    assert (top["callee"], top["label"]) == ("argwhere (numpy)", "find")
    assert "argwhere (numpy)" in torchtrace.run("report", capture).stdout
    running = folded(torchtrace, capture, "on-cpu")
    assert weight(running, ":argwhere;", ";find;") > 0.5 * weight(running, "[job]")


@pytest.mark.alone
@pytest.mark.parametrize("budget", ["5", "0"])
def test_a_pools_time_is_charged_to_the_op_that_it_serves(torchtrace, watch, budget):
    report, capture = watch("pooled", "--budget", budget, seconds=2)
    (product,) = named(report, "aten::mm")
    (worker,) = (each for each in report["time"]["threads"] if each["in_pool"])
    assert product["pool_cpu_ns"] == worker["ops_ns"] > 0.3 * job_thread(report)["ops_ns"]
    running = folded(torchtrace, capture, "on-cpu")
    assert weight(running, "[OpenMP pool]", ":light;", "aten::mm") > 0


@pytest.mark.parametrize(("job", "op"), [("light", "aten::mm"), ("convolving", "aten::conv2d")])
def test_samples_in_code_with_no_unwind_tables_reach_their_op(watch, job, op):
    report, _ = watch(job, "--budget", "0", seconds=1)
    thread = job_thread(report)
    assert share(thread, "ops") > 0.9
    assert named(report, op)[0]["cpu_ns"] > 0.9 * thread["ops_ns"]


def test_a_thread_that_never_wakes_is_sampled(torchtrace, watch):
    report, capture = watch("stuck", seconds=2)
    thread = job_thread(report)
    assert 1e9 < thread["blocked_ns"] == thread["wall_ns"] <= report["duration_ns"]
    assert weight(folded(torchtrace, capture, "wall"), line_of("slow.py", "stuck"), "[blocked]") > 0


def test_a_healthy_job_has_no_finding_and_its_time_adds_up(watch):
    report, _ = watch("dense_training")
    thread = job_thread(report)
    # The machine's other work may crowd it, which is then rightly reported.
    assert [each for each in report["findings"] if "Other programs" not in each["advice"]] == []
    assert thread["wall_ns"] == pytest.approx(report["duration_ns"], rel=0.15)
    assert share(thread, "ops") + share(thread, "python") > 0.9
