"""Debian 12's Linux 6.1, which has no uprobe_multi and an older verifier.

Every start of torchtrace takes long under emulation, so each test checks several things.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import NOBODY, ROOT, assert_counts_steps, build_target
from machine import Machine

KERNEL = ROOT / ".vm"


@pytest.fixture(scope="module")
def machine(binary):
    if not KERNEL.exists():
        pytest.skip("tools/test.sh found no package of Linux 6.1 to fetch")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for program in ("threaded_stand_in", "allocations"):
            build_target(program, folder)
        machine = Machine(KERNEL, folder, {"TORCHTRACE": binary, "PROGRAMS": folder})
        try:
            assert machine.read_line() == "ready"
            yield machine
            assert machine.run("cat /proc/sys/kernel/tainted") == ["0"], machine.console.read_text()
        finally:
            machine.close()


@pytest.fixture
def read(machine, binary):
    def read_on_the_host(command, capture):
        arguments = [binary, command, machine.shared / capture, "--json"]
        return json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)

    return read_on_the_host


def test_windows_then_a_kill_then_an_exact_recording(machine, read):
    output = machine.run("""
        start job threaded_stand_in
        start bystander threaded_stand_in
        ask job windows 1 &
        asking=$!
        trace job killed
        wait $asking
        stop KILL || true
        ask job probed
        count_definitions

        trace job exact --exact
        ask job probed
        ask bystander probed
        ask bystander run 7
        ask job run 200
        stop TERM
        ask job probed
        count_definitions
    """)
    before, after_kill, stale, probed, bystander, _, after, at_end, left = map(int, output)
    assert (after_kill, probed, bystander, at_end) == (0, 1, 0, 0)
    assert stale > 0
    assert left == 0
    assert after - before == 600
    report = read("report", "exact")
    assert_counts_steps(report, 600)
    assert report["samples"] > 0
    assert not [warning for warning in report["warnings"] if "perf_event" in warning]


def test_a_launched_command_with_heap_probes(machine, read):
    *_, answer = machine.run("""
        echo go | "$TORCHTRACE" --heap -o heap -- sh -c "$PROGRAMS/allocations >answers" >/dev/null
        cat answers
    """)
    expected = json.loads(answer)
    heaps = [process["heap"] for process in read("memory", "heap")["processes"]]
    heap = max(heaps, key=lambda each: each["allocations"])
    # The program does not count what it and its libraries allocate as they start.
    assert 0 <= heap["allocations"] - expected["allocations"] < 30
    assert 0 <= heap["frees"] - expected["frees"] < 30
    assert 0 <= heap["live_bytes"] - expected["live_bytes"] < 100_000


def test_debians_own_restrictions_are_named(machine):
    capabilities = "+bpf,+perfmon,+sys_ptrace,+dac_override"
    output = machine.run(f"""
        setpriv --reuid={NOBODY} "$TORCHTRACE" doctor --json || true
        unshare --mount sh -c 'mount -t tracefs x /sys/kernel/tracing && exec "$@"' sh \
          setpriv --reuid={NOBODY} --inh-caps={capabilities} --ambient-caps={capabilities} \
          "$TORCHTRACE" doctor --json || true
    """)
    plain, capable = (
        {check["name"]: check["detail"] for check in json.loads(line)["checks"]} for line in output
    )
    assert "CAP_BPF, since kernel.unprivileged_bpf_disabled is 2" in plain["BPF"]
    assert "CAP_SYS_ADMIN, since kernel.perf_event_paranoid is 3" in capable["probes"]
