"""Python lines, modules, threads and labels."""

import functools

import pytest

from harness import counts, line_of, named, rows_by_name

pytestmark = pytest.mark.matrix

line = functools.partial(line_of, "context.py")


@pytest.fixture
def grouped(torchtrace, start_target):
    def trace(function, *options):
        result, capture = torchtrace.record(start_target("context.py"), function)
        return result, torchtrace.report(capture, *options)

    return trace


def test_stacks_are_the_ones_that_python_sees(grouped):
    expected, report = grouped("in_every_kind_of_frame", "--group-by", "stack")
    assert {op: [row["stack"] for row in named(report, op)] for op in expected} == {
        op: [stack] for op, stack in expected.items()
    }
    assert len(expected) == 11
    assert report["warnings"] == []


def test_a_stack_that_is_too_deep_keeps_its_inner_frames_and_says_so(grouped):
    expected, report = grouped("very_deep", "--group-by", "stack")
    *inner, outermost = named(report, "aten::sin")[0]["stack"]
    assert inner == expected["aten::sin"][: len(inner)]
    assert len(inner) > 200
    assert "(outer frames)" in outermost


def test_the_depth_of_a_stack_decides_what_shares_a_row(torchtrace, start_target):
    _, capture = torchtrace.record(start_target("context.py"), "from_two_callers")
    (row,) = torchtrace.report(capture, "--group-by", "stack:1")["ops"]
    assert (row["stack"], row["count"]) == ([f"{line('shared')}:shared"], 9)
    rows = torchtrace.report(capture, "--group-by", "stack:2")["ops"]
    callers = [line(f"{nth} caller") for nth in ("first", "second", "third")]
    assert {row["stack"][1]: row["count"] for row in rows} == {
        f"{caller}:from_two_callers": 3 for caller in callers
    }
    assert (
        f"    {line('shared')}:shared\n"
        in torchtrace.run("report", capture, "--group-by", "stack:1").stdout
    )


def test_a_rows_top_line_is_the_users_heaviest(grouped):
    _, report = grouped("mostly_from_one_line")
    assert rows_by_name(report)["aten::mm"]["location"] == line("heavy")


def test_modules_have_their_paths_forward_and_backward(grouped):
    _, report = grouped("train", "--group-by", "module")
    linears = {
        f"encoder.layers.{n}.{name}" for n in (0, 1) for name in ("linear1", "linear2", "self_attn")
    }
    for op in ("aten::addmm", "AddmmBackward0", "aten::mm"):
        assert {row["module"] for row in named(report, op)} == {*linears, "heads.größe"}, op
    for op in ("aten::softplus", "aten::softplus_backward", "DoubleBackward", "aten::ceil"):
        assert [row["module"] for row in named(report, op)] == ["Net"], op
    assert [row["module"] for row in named(report, "aten::tanh")] == [""]


def test_a_submodule_that_is_called_directly_keeps_its_path(grouped):
    _, report = grouped("embed", "--group-by", "module")
    assert {row["module"] for row in report["ops"]} == {"encoder.layers.1.linear1"}


def test_backward_is_charged_to_the_forward_line(grouped):
    _, report = grouped("train", "--group-by", "stack")
    for op, mark in {
        "aten::softplus_backward": "unregistered",
        "autograd::engine::evaluate_function: TanhBackward0": "loss",
        "DoubleBackward": "custom forward",
        "aten::ceil": "custom backward",
        "torch::autograd::AccumulateGrad": "backward",
    }.items():
        assert [row["location"] for row in named(report, op)] == [line(mark)], op
    assert f"{line('custom forward')}:forward" in named(report, "aten::ceil")[0]["stack"]


def test_threads_have_pythons_names(grouped):
    tids, report = grouped("on_named_threads", "--group-by", "thread")
    owners = [named(report, f"aten::{op}")[0] for op in ("square", "sort", "sin")]
    assert [row["thread"] for row in owners] == ["multiplier", "größe; \x1b[0m", "MainThread"]
    assert [row["tid"] for row in owners] == [*tids, report["processes"][0]["pid"]]


def test_labels_select_rows_and_may_overlap(torchtrace, start_target):
    _, capture = torchtrace.record(start_target("context.py"), "under_labels")
    assert counts(torchtrace.report(capture, "--label", "phase")) == {
        "phase": 1,
        "inner": 1,
        "aten::cos": 2,
    }
    rows = rows_by_name(torchtrace.report(capture))
    assert [
        (rows[name]["count"], rows[name]["cpu_ns"] >= 0.05e9) for name in ("first", "second")
    ] == [(1, True)] * 2
    assert (
        "no label 'phaze'" in torchtrace.run("report", capture, "--label", "phaze", status=1).stderr
    )


def test_modules_that_share_an_address_keep_their_names(grouped):
    _, report = grouped("with_temporary_modules", "--group-by", "module")
    rows = {(row["name"], row["module"]): row["count"] for row in report["ops"]}
    assert rows == {("aten::sigmoid", "Sigmoid"): 50, ("aten::tanh", "Tanh"): 50}


def test_recomputed_modules_keep_their_paths(grouped):
    _, report = grouped("with_checkpoints", "--group-by", "module")
    for op, count in {"aten::silu": 2, "SiluBackward0": 1}.items():
        rows = {row["module"]: row["count"] for row in named(report, op)}
        assert rows == {"blocks.0.1": count, "blocks.1.1": count}


def test_code_that_shares_an_address_keeps_its_lines(grouped):
    _, report = grouped("in_cells", "--group-by", "stack:1")
    rows = {(row["name"], row["location"]): row["count"] for row in report["ops"]}
    assert rows == {("aten::sin", "/cell_0.py:1"): 10, ("aten::cos", "/cell_1.py:2"): 10}


def test_a_brief_thread_never_gets_anothers_name(grouped):
    names, report = grouped("on_brief_threads", "--group-by", "thread")
    assert len(report["ops"]) == 40
    for row in report["ops"]:
        assert row["thread"] == names[str(row["tid"])] or not row["thread"].startswith("brief")
