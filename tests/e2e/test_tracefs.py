"""The route for kernels without uprobe_multi, forced on this one. tests/vm has a real one."""

import json
import signal
import subprocess

import pytest

from harness import (
    NOBODY,
    TARGET_ENVIRONMENT,
    Target,
    assert_counts_steps,
    aten,
    build_target,
    counts,
    wait_until,
    with_only,
)

FORCED = {"env": {**TARGET_ENVIRONMENT, "TORCHTRACE_TRACEFS": "1"}}
WITH_TRACEFS = [
    *("unshare", "--mount", "sh", "-c"),
    'mount -t tmpfs x /sys/kernel/tracing && mount -t tracefs x /sys/kernel/tracing && exec "$@"',
    "sh",
]


def events_of(pid):
    """The names of the events that a tracer has defined."""
    command = [*WITH_TRACEFS, "cat", "/sys/kernel/tracing/uprobe_events"]
    names = {line.split()[0] for line in subprocess.check_output(command, text=True).splitlines()}
    return {name for name in names if ":torchtrace_" in name and name.split("_")[2] == str(pid)}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return {name: build_target(name, folder) for name in ("threaded_stand_in", "allocations")}


@pytest.fixture
def start(adopt, programs):
    return lambda name="threaded_stand_in": adopt(Target([programs[name]])).wait_until_ready()


def test_real_ops_are_counted_as_the_profiler_counts_them(torchtrace, target):
    expected = {name: row["count"] for name, row in target.call("throw_profiled", 3).items()}
    tracer = torchtrace.attach(target, **FORCED)
    target.call("throw_sleep_continue", 3, 0)
    assert events_of(tracer.pid)
    assert aten(counts(tracer.report())) == aten(expected)
    assert not events_of(tracer.pid)
    assert not target.call("mm_is_probed")


def test_processes_share_events_and_a_bystander_has_no_breakpoint(torchtrace, start):
    first, second, bystander = start(), start(), start()
    tracer = torchtrace.start("-p", f"{first.pid},{second.pid}", "--exact", "--json", **FORCED)
    tracer.wait_for_message()
    assert [job.call("probed", 0) for job in (first, second, bystander, start())] == [1, 1, 0, 0]
    bystander.call("run", 7)
    steps = first.call("run", 100)
    first.close()
    steps += second.call("run", 10)
    assert_counts_steps(tracer.report(), steps)


def test_windows_use_their_events_again(torchtrace, start):
    job = start()
    job.send("windows", 2)
    tracer = torchtrace.start("-p", job.pid, "--budget", "30", "--json", **FORCED)
    job.receive()
    early = events_of(tracer.pid)
    job.call("windows", 3)
    # The probe that counts steps may come later, or move.
    assert len(events_of(tracer.pid)) <= len(early) + 2
    assert counts(tracer.report())["aten::outer"] > 0
    assert job.call("probed", 0) == 0


def test_only_what_a_dead_tracer_left_is_swept(torchtrace, start):
    job, other = start(), start()
    killed, living = (torchtrace.attach(each, **FORCED) for each in (other, job))
    killed.process.kill()
    killed.process.wait()
    assert other.call("probed", 0) == 0
    assert events_of(killed.pid)
    kept = events_of(living.pid)
    assert "tracefs sees every thread" in torchtrace.run("doctor", **FORCED).stdout
    assert not events_of(killed.pid)
    assert events_of(living.pid) == kept
    steps = job.call("run", 10)
    assert_counts_steps(living.report(), steps)


def test_a_tracer_in_a_container_is_swept_once_it_is_dead(torchtrace, programs):
    contained = ["unshare", "--pid", "--fork", "--mount-proc"]
    tracer = torchtrace.start("--heap", "--", programs["allocations"], prefix=contained, **FORCED)
    assert tracer.process.stdout.readline() == "ready\n"
    kept = events_of(1)
    assert kept
    torchtrace.run("doctor", **FORCED)
    assert events_of(1) == kept
    tracer.close()
    wait_until(lambda: torchtrace.run("doctor", **FORCED) and not events_of(1))


def test_heap_totals_are_exact(torchtrace, start):
    jobs = [start("allocations"), start("allocations")]
    tracer = torchtrace.start("-p", ",".join(str(job.pid) for job in jobs), "--heap", **FORCED)
    tracer.wait_for_message()
    expected = [job.call("go") for job in jobs]
    tracer.stop(signal.SIGTERM)
    heaps = [process["heap"] for process in torchtrace.memory(tracer.capture)["processes"]]
    assert [{key: heap[key] for key in expected[0]} for heap in heaps] == expected


def test_the_least_capabilities(torchtrace, start):
    def doctor(prefix):
        report = torchtrace.run("doctor", "--json", prefix=prefix, status=1, **FORCED).stdout
        (failed,) = (check for check in json.loads(report)["checks"] if not check["ok"])
        return f"{failed['detail']}. {failed['remedy']}"

    least = "+bpf,+perfmon,+sys_ptrace"
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs x /sys/kernel/tracing && exec "$@"']
    assert "tracefs is not mounted" in doctor([*hidden, "sh", *with_only(least)])
    assert "CAP_DAC_OVERRIDE" in doctor([*WITH_TRACEFS, *with_only(least)])
    job = start()
    prefix = [*WITH_TRACEFS, *with_only(f"{least},+dac_override")]
    tracer = torchtrace.attach(job, prefix=prefix, **FORCED)
    steps = job.call("run", 10)
    assert_counts_steps(tracer.report(), steps)
    assert tracer.capture.stat().st_uid == NOBODY
