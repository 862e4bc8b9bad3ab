"""A disk that fills and a standard output that closes harm no job, and are never silent."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import TARGETS, Child, Target, Tracer, counts, wait_until, workplace

DISK_BYTES = 4 << 20  # A segment of a busy job takes over 256 KiB.
STDOUT_CLOSED = ["sh", "-c", 'exec "$@" >&-', "sh"]


@pytest.fixture(scope="module")
def job(binary, python):
    with workplace(binary) as torchtrace:
        target = torchtrace.adopt(Target([python, TARGETS / "model.py", "tiny"]))
        losses, capture = torchtrace.record(target.wait_until_ready(), "run", 50)

        def run(steps):
            losses.extend(target.call("run", steps))

        yield SimpleNamespace(target=target, capture=capture, losses=losses, run=run)


@pytest.fixture
def disk(adopt, tmp_path):
    """A small tmpfs, in a mount namespace that ends with the test."""
    script = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && echo && read line'
    holder = adopt(Child(["unshare", "--mount", "sh", "-c", script, tmp_path]))
    assert holder.process.stdout.readline() == "\n"
    return Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(disk):
    space = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(space.f_bavail * space.f_bsize))


def has_ops(torchtrace, capture):
    result = subprocess.run([torchtrace.binary, "report", capture, "--json"], capture_output=True)
    return result.returncode == 0 and "aten::linear" in counts(json.loads(result.stdout))


def test_a_disk_that_fills_ends_the_recording_and_not_the_job(torchtrace, job, disk):
    capture = disk / "capture"
    command = [torchtrace.binary, "-p", job.target.pid, "--exact", "--rows", "0", "-o", capture]
    tracer = torchtrace.adopt(Tracer(command, capture))
    tracer.wait_for_message()
    before = len(job.losses)
    job.run(20)
    wait_until(lambda: has_ops(torchtrace, capture))
    fill(disk)
    while not select.select([tracer.process.stdout], [], [], 0.05)[0]:
        job.run(20)
    assert "aten::addmm" in tracer.finish(status=1)
    assert "No space left on device" in tracer.errors
    assert "wrote" not in tracer.errors

    report = torchtrace.report(capture)
    assert 0 < counts(report)["aten::linear"] <= 2 * (len(job.losses) - before)
    assert "The capture is incomplete" in report["warnings"][0]


def test_a_full_disk_keeps_older_files_and_gets_no_part_of_a_new_one(torchtrace, job, disk):
    (disk / "old").write_text("precious")
    fill(disk)
    commands = [("-p", job.target.pid)]
    commands += [("export", job.capture, "--format", form) for form in ("chrome", "pprof", "csv")]
    for command in commands:
        assert "No space left" in torchtrace.run(*command, "-o", disk / "old", status=1).stderr
    result = torchtrace.run("export", job.capture, "--format", "tensorboard", "-o", disk, status=1)
    assert "No space left" in result.stderr
    assert sorted(os.listdir(disk)) == ["filler", "old"]
    assert (disk / "old").read_text() == "precious"


def printing_commands(job):
    yield from (("report", job.capture), ("memory", job.capture, "--json"))
    yield ("export", job.capture, "--format", "chrome", "-o", "-")
    yield ("snapshot", "-p", job.target.pid)


@pytest.mark.parametrize(
    ("redirection", "cause"), [(">&-", "Bad file descriptor"), (">/dev/full", "No space left")]
)
def test_a_result_that_cannot_be_printed_is_an_error(torchtrace, job, redirection, cause):
    prefix = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    for command in printing_commands(job):
        errors = torchtrace.run(*command, prefix=prefix, status=1).stderr
        assert f"standard output: cannot write: {cause}" in errors


def test_a_reader_that_has_gone_ends_a_command_quietly(torchtrace, job):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        streams = {"capture_output": False, "stdout": pipe, "stderr": subprocess.PIPE}
        for command in printing_commands(job):
            assert "error" not in torchtrace.run(*command, status=-signal.SIGPIPE, **streams).stderr


@pytest.mark.parametrize("closed", ["at the start", "meanwhile"])
def test_a_recording_with_nowhere_to_print_keeps_its_capture(torchtrace, job, closed):
    tracer = torchtrace.attach(job.target, prefix=STDOUT_CLOSED if closed == "at the start" else ())
    tracer.process.stdout.close()
    tracer.process.stderr.close()
    job.run(5)
    tracer.process.send_signal(signal.SIGINT)
    assert tracer.process.wait() == (1 if closed == "at the start" else 0)
    report = torchtrace.report(tracer.capture)
    assert (counts(report)["aten::linear"], report["warnings"]) == (10, [])


def test_a_command_finds_its_standard_output_as_it_was(torchtrace):
    torchtrace.run("--", "test", "-e", "/proc/self/fd/1", prefix=STDOUT_CLOSED, status=1)
    torchtrace.run("--", "test", "-e", "/proc/self/fd/1")


def test_after_all_that_the_job_has_computed_what_an_untraced_one_does(job, start_target):
    job.run(20)
    assert job.losses == start_target("model.py", "tiny").call("run", len(job.losses))
