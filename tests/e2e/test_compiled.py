"""torch.compile"""

import pytest

from harness import counts, line_of, named

pytestmark = pytest.mark.matrix


def test_graphs_and_kernels_whether_compiled_before_or_after_attaching(torchtrace, start_target):
    target = start_target("compiled.py")
    _, capture = torchtrace.record(target, "run", 2000)
    late = torchtrace.report(capture, "--step-on", "step", "--steps", "1000:1005")
    expected = {name: row["count"] for name, row in target.call("run_profiled", 5).items()}
    _, early = torchtrace.trace(target, "run", 5)
    assert counts(late) == counts(early)

    kernels = [name for name in counts(early) if name.startswith("cpp_fused_")]
    assert len(kernels) >= 2
    assert any("sin" in name and "cos" not in name for name in kernels)
    assert any("cos" in name for name in kernels)
    assert {counts(early)[name] for name in kernels} == {5}
    assert {named(early, name)[0]["location"] for name in kernels} == {
        line_of("compiled.py", "call")
    }
    graphs = {
        name: count for name, count in expected.items() if "Compiled" in name and "##" not in name
    }
    assert graphs.items() <= counts(early).items()
    assert any(name.startswith("Torch-Compiled Region") for name in graphs)
    assert early["warnings"] == []
