"""--heap, against a program that counts its own allocations."""

import subprocess
from pathlib import Path

import pytest

from harness import TARGET_ENVIRONMENT, Target, build_target, line_of

ALLOCATORS = ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return build_target("allocations", tmp_path_factory.mktemp("allocations"))


def folded(torchtrace, capture, metric):
    arguments = ["--format", "folded", "--metric", metric, "-o", "-"]
    lines = torchtrace.run("export", capture, *arguments).stdout.splitlines()
    return {stack: int(size) for stack, size in (line.rsplit(" ", 1) for line in lines)}


def total(stacks, part):
    return sum(size for stack, size in stacks.items() if part in stack)


@pytest.mark.parametrize("arguments", [[], ["confined"]], ids=["free", "seccomp"])
@pytest.mark.parametrize("allocator", ALLOCATORS, ids=lambda name: name.split(".")[0] or "glibc")
def test_totals_are_exact(torchtrace, adopt, program, allocator, arguments):
    environment = {**TARGET_ENVIRONMENT, "LD_PRELOAD": allocator}
    target = adopt(Target([program, *arguments], env=environment, stderr=subprocess.DEVNULL))
    assert allocator in Path(f"/proc/{target.wait_until_ready().pid}/maps").read_text()
    tracer = torchtrace.start("-p", target.pid, "--heap", "--json")
    assert "three traps" in tracer.wait_for_message("torchtrace: --heap")
    tracer.wait_for_message()
    expected = target.call("go")
    assert tracer.report()["warnings"] == []
    (process,) = torchtrace.memory(tracer.capture)["processes"]
    heap = process["heap"]
    assert {key: heap[key] for key in expected} == expected
    assert expected["live_bytes"] < heap["peak_bytes"] < expected["live_bytes"] + (1 << 20)
    assert not heap["is_partial"]
    assert process["allocator"] in (allocator or "glibc")

    live = folded(torchtrace, tracer.capture, "heap")
    assert total(live, "Work;KeepLargeBlock") == 3 * (3 << 20)
    allocated = folded(torchtrace, tracer.capture, "heap-allocated")
    assert total(allocated, "") == pytest.approx(expected["allocated_bytes"], rel=0.1)
    assert total(folded(torchtrace, tracer.capture, "heap-peak"), "KeepLargeBlock") == 3 * (3 << 20)
    assert target.call("go")["allocations"] == 2 * expected["allocations"]


def test_a_launched_program(torchtrace, program):
    tracer = torchtrace.start("--heap", "--", program)
    tracer.process.communicate("go\n")
    assert tracer.process.returncode == 0
    (process,) = torchtrace.memory(tracer.capture)["processes"]
    assert total(folded(torchtrace, tracer.capture, "heap"), "KeepLargeBlock") == 3 * (3 << 20)
    assert process["heap"]["allocations"] > 9000


def test_a_tensors_malloc_counts_once(torchtrace, start_target):
    target = start_target("growing.py")
    tracer = torchtrace.attach(target, "--heap")
    target.call("allocate_both")
    tracer.stop()
    memory = torchtrace.memory(tracer.capture)
    (device,), (process,) = memory["devices"], memory["processes"]
    assert device["timeline"][-1]["bytes"] - device["timeline"][0]["bytes"] == 40_000_000
    assert 8_000_000 <= process["heap"]["peak_bytes"] < 9_000_000
    top = process["heap"]["live_by_line"][0]
    assert top["location"] == line_of("growing.py", "one array")
    assert top["bytes"] == pytest.approx(8_000_000, rel=0.03)
