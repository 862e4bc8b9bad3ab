"""Labels, backward nodes, custom ops and shapes, against torch.profiler."""

from collections import Counter

import pytest

from harness import TARGET_ENVIRONMENT, TARGETS, Target, named

pytestmark = pytest.mark.matrix

# PyTorch gives these their names only while torch.profiler is on. docs/report.md lists them.
PROFILER_ONLY = (
    "detach",
    "gloo:",
    "torch.distributed.ddp.reducer::",
    "torch::distributed::reducer::",
)


def compare(torchtrace, target):
    expected = target.call("run_profiled")
    _, capture = torchtrace.record(target, "run")
    report = torchtrace.report(capture, "--group-by", "shapes,process")
    ours = [row for row in report["ops"] if row["pid"] == target.pid]
    return ours, [row for row in expected if not row[0].startswith(PROFILER_ONLY)], report


@pytest.mark.parametrize(
    ("work", "must_have"),
    [
        ("generate", ["aten::embedding"]),
        ("resnet_with_loader", ["forward", "Optimizer.step#SGD.step", "ConvolutionBackward0"]),
        ("custom", ["shop::scale", "Shift", "ShiftBackward", "inner 訓練", "fails"]),
        ("signatures", ["aten::upsample_bilinear2d_backward"]),
    ],
)
def test_every_row_has_the_same_name_shapes_and_count(torchtrace, start_target, work, must_have):
    ours, theirs, report = compare(torchtrace, start_target("rows.py", work))
    expected = Counter()
    for name, shapes, count, _ in theirs:
        expected[name, str(shapes)] += count
    assert {(row["name"], str(row["input_shapes"])): row["count"] for row in ours} == expected
    assert {row["name"] for row in ours} >= set(must_have)
    assert report["lost_events"] == 0


def test_flops_and_dtypes(torchtrace, start_target):
    _, theirs, report = compare(torchtrace, start_target("rows.py", "signatures"))
    for op in ("aten::addmm", "aten::conv2d", "aten::bmm"):
        expected = {str(shapes): flops for name, shapes, _, flops in theirs if name == op}
        rows = named(report, op)
        assert {str(row["input_shapes"]): row["flops"] for row in rows} == expected
        assert rows[0]["flops_per_second"] == pytest.approx(
            rows[0]["flops"] / rows[0]["cpu_ns"] * 1e9
        )
    assert named(report, "aten::index_select")[0]["input_dtypes"] == [
        "float32",
        "",
        "int64",
        "float32",
    ]


def test_an_op_in_torchscript_has_only_its_own_inputs(torchtrace, start_target):
    """torch.profiler also lists what lies under them on the interpreter's stack."""
    _, capture = torchtrace.record(start_target("rows.py", "torchscript"), "run")
    report = torchtrace.report(capture, "--group-by", "shapes")
    assert [row["input_shapes"] for row in named(report, "aten::cos")] == [[[3]]]


def test_collectives(torchtrace, adopt, python):
    environment = {**TARGET_ENVIRONMENT, "GLOO_SOCKET_IFNAME": "lo"}
    target = adopt(Target([python, TARGETS / "rows.py", "collectives"], env=environment))
    ours, theirs, _ = compare(torchtrace, target.wait_until_ready())
    expected = {name: count for name, _, count, _ in theirs if name.startswith("c10d::")}
    assert {
        row["name"]: row["count"] for row in ours if row["name"].startswith("c10d::")
    } == expected
    assert len(expected) == 3
