"""Steps with no profiler.step()."""

import json

import pytest

from harness import counts


@pytest.fixture
def target(start_target):
    return start_target("loops.py")


@pytest.mark.matrix
def test_each_kind_of_loop_has_its_steps(torchtrace, target):
    for loop, source in {
        "training": "optimizer",
        "evaluation": "dataloader",
        "serving": "module",
    }.items():
        steps = torchtrace.trace(target, loop, 7)[1]["steps"]
        assert (steps["source"], steps["count"]) == (source, 7)


def test_the_slowest_step_and_a_range(torchtrace, target):
    _, capture = torchtrace.record(target, "training", 40, 6)
    steps = torchtrace.report(capture)["steps"]
    assert steps["slowest_step"] == 6
    assert 0 < steps["median_ns"] <= steps["p95_ns"] < 0.5e9 <= steps["slowest_ns"]
    assert (
        "Steps: 40, by Optimizer.step#SGD.step. Median" in torchtrace.run("report", capture).stdout
    )

    part = torchtrace.report(capture, "--steps", "2:5")
    assert (part["steps"]["count"], counts(part)["aten::linear"], counts(part)["iteration"]) == (
        3,
        9,
        3,
    )
    by_label = torchtrace.report(capture, "--step-on", "iteration", "--steps", "0")
    assert "Optimizer.step#SGD.step" not in counts(by_label)
    assert counts(by_label)["aten::linear"] == 3
    assert "0 to 39" in torchtrace.run("report", capture, "--steps", "40:", status=1).stderr


@pytest.mark.parametrize("loop", ["training", "serving"])
@pytest.mark.parametrize(
    "schedule", ["skip_first=5,wait=1,warmup=1,active=3,repeat=2", "active=6,repeat=1"]
)
def test_a_schedule_ends_by_itself_with_exactly_its_steps(torchtrace, target, loop, schedule):
    target.send(loop, 10**9)
    tracer = torchtrace.attach(target, "--schedule", schedule)
    output = tracer.finish()
    report = json.loads(output)
    assert (report["steps"]["count"], counts(report)["aten::linear"]) == (6, 18)
    assert all(
        count % 6 == 0 for name, count in counts(report).items() if name.startswith("aten::")
    )
    assert torchtrace.run("report", tracer.capture, "--json").stdout == output


def test_a_schedule_with_a_named_boundary_and_no_capture(torchtrace, target):
    target.send("serving", 10**9)
    options = [
        "--step-on",
        "aten::relu",
        "--schedule",
        "wait=1,active=4,repeat=1",
        "-o",
        "/dev/null",
    ]
    report = json.loads(torchtrace.run("-p", target.pid, "--json", *options).stdout)
    assert (report["steps"]["source"], counts(report)["aten::relu"]) == ("step_on", 4)


@pytest.mark.parametrize("loop", ["two_models", "two_optimizers"])
def test_an_iteration_is_one_step_with_the_label_around_it(torchtrace, target, loop):
    _, capture = torchtrace.record(target, loop, 10)
    assert torchtrace.report(capture)["steps"]["count"] == 10
    assert counts(torchtrace.report(capture, "--steps", "3"))["iteration"] == 1


def test_a_datasets_transforms_are_no_steps(torchtrace, target):
    tracer = torchtrace.attach(target, "--schedule", "wait=1,active=3,repeat=1")
    target.send("training_on_transforms")
    report = json.loads(tracer.finish())
    assert (report["steps"]["source"], counts(report)["aten::tanh"]) == ("optimizer", 48)
