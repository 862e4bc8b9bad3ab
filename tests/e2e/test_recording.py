"""Starting and ending a recording, and what it prints and leaves."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios
import time

import pytest

from harness import AS_IF_SUDO, NOBODY, TARGET_ENVIRONMENT, Target, counts, rows_by_name


@pytest.mark.parametrize("options", [[], ["--json"], ["--sort-by", "count", "--rows", "3"]])
def test_report_needs_no_root_and_prints_what_the_recording_did(torchtrace, start_target, options):
    target = start_target("model.py", "decode")
    target.send("run", 10**6)
    recording = torchtrace.run("-p", target.pid, "-d", "1500ms", *options, env=AS_IF_SUDO)
    (capture,) = torchtrace.folder.iterdir()
    assert re.fullmatch(rf"torchtrace-{target.pid}-\d{{8}}-\d{{6}}\.ttrace", capture.name)
    assert (capture.stat().st_uid, capture.stat().st_mode & 0o777) == (NOBODY, 0o600)
    assert "aten::" in recording.stdout
    assert torchtrace.run("report", capture, *options, user=NOBODY).stdout == recording.stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording(torchtrace, target, ending):
    tracer = torchtrace.attach(target)
    target.call("sines", 3)
    assert counts(json.loads(tracer.stop(ending))) == {"aten::sin": 3}
    assert target.call("pid") == target.pid


def test_the_targets_exit_ends_the_recording(torchtrace, target):
    tracer = torchtrace.attach(target)
    target.call("sines", 3)
    target.process.kill()
    assert counts(json.loads(tracer.finish())) == {"aten::sin": 3}


def test_an_idle_job_is_said_to_be_so(torchtrace, target):
    result = torchtrace.run("-p", target.pid, "-d", "300ms", "-o", "idle")
    assert "No op ran" in result.stdout
    report = torchtrace.report("idle")
    assert report["outside_ops"]["cpu_ns"] == report["duration_ns"] >= 0.3e9


def test_an_op_that_straddles_the_start_or_end_is_not_time_outside_ops(torchtrace, target):
    target.call("catch_inside_an_op", 0)
    first = torchtrace.attach(target)
    target.call("block_inside_an_op")
    second = torchtrace.attach(target)
    time.sleep(0.2)
    reports = [first.report()]
    target.call("carry on")
    for report in [*reports, second.report()]:
        partial = rows_by_name(report, "partial_ops")["aten::tanh"]
        assert "aten::tanh" not in counts(report)
        assert partial["cpu_ns"] >= 0.2e9
        probes = report["duration_ns"] - report["outside_ops"]["cpu_ns"] - partial["cpu_ns"]
        assert 0 <= probes < 1e6


def test_several_pids_and_a_threads_id(torchtrace, start_target):
    first, second = start_target("ops.py"), start_target("ops.py")
    thread = max(map(int, os.listdir(f"/proc/{second.pid}/task")))
    tracer = torchtrace.attach(first, "-p", f"{thread},{first.pid}")
    first.call("sines", 2)
    second.call("sines", 3)
    report = tracer.report()
    assert counts(report) == {"aten::sin": 5}
    assert {process["pid"] for process in report["processes"]} == {first.pid, second.pid}


def test_sort_keys_order_the_rows(torchtrace, start_target):
    target = start_target("model.py", "tiny")
    tracer = torchtrace.attach(target)
    target.call("run", 10)
    tracer.stop()
    for key, value in {
        "self_cpu_time_total": lambda row: row["self_cpu_ns"],
        "cpu_time_total": lambda row: row["cpu_ns"],
        "cpu_time": lambda row: row["cpu_ns"] // row["count"],
        "cpu_memory_usage": lambda row: row["allocated_bytes"],
        "self_cpu_memory_usage": lambda row: row["self_allocated_bytes"],
        "count": lambda row: row["count"],
    }.items():
        values = list(map(value, torchtrace.report(tracer.capture, "--sort-by", key)["ops"]))
        assert values == sorted(values, reverse=True), key
        assert len(values) > 25


def test_a_terminal_gets_a_status_line_and_a_table_that_fits(torchtrace, start_target):
    target = start_target("model.py", "decode")
    target.send("run", 10**6)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 72, 0, 0))
    options = {"capture_output": False, "stdout": terminal, "stderr": terminal}
    environment = {**TARGET_ENVIRONMENT, "TERM": "xterm"}
    torchtrace.run("-p", target.pid, "-d", "1", "--rows", "5", env=environment, **options)
    status, _, table = os.read(screen, 1 << 16).decode().rpartition("\r\x1b[K")
    assert re.search(r"\d\.\ds, [1-9][\d,]+ events, 0 lost", status)
    lines = [line for line in table.splitlines() if not line.startswith("torchtrace: ")]
    assert sum(line.startswith("aten::") for line in lines) == 5
    assert max(map(len, lines)) <= 72


def test_a_static_program_with_no_reporter_and_an_op_with_no_exit(torchtrace, adopt, stand_in):
    target = adopt(Target([stand_in])).wait_until_ready()
    _, report = torchtrace.trace(target, "fill", 10)
    row = rows_by_name(report)["aten::fill_"]
    assert (row["count"], row["allocated_bytes"], row["freed_bytes"]) == (10, 10_000, 10_000)
    assert any("aten::leap" in warning for warning in report["warnings"])


def test_forks_too_brief_to_probe_count_against_coverage(torchtrace, target):
    _, report = torchtrace.trace(target, "fork_briefly", 10)
    missed = [process for process in report["processes"] if process["traced_ns"] == 0]
    assert len(report["processes"]) == 11
    assert report["coverage"] < 1
    assert report["warnings"][0].startswith(f"{len(missed)} forked process")


def test_a_named_process_with_no_libtorch_is_mentioned(torchtrace, target, sleeper):
    report = torchtrace.attach(target, "-p", sleeper.pid).report()
    assert report["warnings"] == [f"PID {sleeper.pid} had no libtorch when the recording began."]


def test_a_stalled_reader_ends_the_recording(torchtrace, start_target):
    target = start_target("model.py", "decode")
    target.send("run", 10**6)
    os.mkfifo(torchtrace.folder / "fifo")
    with open(os.open(torchtrace.folder / "fifo", os.O_RDONLY | os.O_NONBLOCK)):
        result = torchtrace.run("-p", target.pid, "-o", "fifo", status=1)
    assert "reader has stalled" in result.stderr
    assert "aten::addmm" in result.stdout
