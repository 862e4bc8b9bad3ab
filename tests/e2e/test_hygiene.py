"""What root's torchtrace leaves to whom, what it will not follow or load, and what it keeps."""

import os
import re
import select
import socket
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import (
    AS_IF_SUDO,
    NOBODY,
    TARGET_ENVIRONMENT,
    TARGETS,
    Target,
    Tracer,
    output_of,
    wait_until,
    workplace,
)

STRANGER = 54321
SECRET = "s3cr3t-7f4a9c2e1d8b6035"
SOURCE_SECRET = "literal-5b1e0c7d9a"
FORMATS = [
    *("folded", "flamegraph", "chrome", "tensorboard", "pprof", "csv"),
    *("memory-timeline", "snapshot", "html"),
]


def children_of(pid):
    return "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))


def code_in(pid):
    lines = (line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    return {Path(line[-1]).name for line in lines if "x" in line[1] and line[-1][0] != "["}


@pytest.fixture(scope="module")
def job(binary, python):
    """A job with secrets, recorded in each mode, and what the tracer had loaded meanwhile."""
    with workplace(binary) as torchtrace, socket.create_server(("127.0.0.1", 0)) as server:
        environment = {**TARGET_ENVIRONMENT, "SECRET": SECRET}
        target = torchtrace.adopt(Target([python, TARGETS / "secretive.py"], env=environment))
        target.wait_until_ready()
        seen = SimpleNamespace(target=target, captures=[], code=set(), children="", server=server)
        debuginfod = f"http://127.0.0.1:{server.getsockname()[1]}"
        environment = {**AS_IF_SUDO, "SECRET": SECRET, "DEBUGINFOD_URLS": debuginfod}
        for mode in ("--heap", "--budget=50"):
            tracer = torchtrace.start("-p", target.pid, mode, env=environment)
            tracer.wait_for_message()
            written = tracer.capture.stat().st_size

            def has_written_more(tracer=tracer, written=written):
                target.call("work_with_secrets", 2)
                return tracer.capture.stat().st_size > written

            wait_until(has_written_more)
            target.call("work_with_secrets", 10)
            seen.code |= code_in(tracer.pid)
            seen.children += children_of(tracer.pid)
            tracer.stop()
            seen.captures.append(tracer.capture)
        yield seen


def decompress(capture):
    """As docs/capture-format.md lays it out."""
    data, frames = capture.read_bytes()[16:], b""
    while data:
        magic, size = struct.unpack_from("<4sI", data)
        assert magic == b"\x89TTS"
        frames, data = frames + data[48 : 48 + size], data[48 + size :]
    return subprocess.run(["zstd", "-d"], input=frames, capture_output=True, check=True).stdout


def test_a_capture_has_names_and_no_values(torchtrace, job):
    for capture in job.captures:
        records = decompress(capture)
        assert b"work_with_secrets" in records
        for secret in (SECRET, SOURCE_SECRET):
            pieces = (secret[start : start + 8].encode() for start in range(len(secret) - 7))
            assert [piece for piece in pieces if piece in records] == []
    assert b"a public label" in decompress(job.captures[0])
    # The secret was on the C stacks that were copied to be unwound.
    stacks = (
        "export",
        job.captures[0],
        "--format",
        "folded",
        "--metric",
        "heap-allocated",
        "-o",
        "-",
    )
    assert re.search("work_with_secrets.*;ffi_call", torchtrace.run(*stacks).stdout)
    assert SECRET[:8] not in torchtrace.run("snapshot", "-p", job.target.pid, "--json").stdout


def test_the_tracer_loads_runs_and_fetches_nothing(job, binary):
    others = {name for name in job.code if not re.match(r"lib(c|m|nss_\w+|cap)\.so|ld-linux", name)}
    assert others == {"torchtrace"}
    assert job.children == ""
    assert select.select([job.server], [], [], 0)[0] == []
    imports = set(re.findall(r"U (\w+)", output_of("nm", "-D", binary)))
    assert imports & {"execvp", "system", "popen", "posix_spawn"} == {"execvp"}


def test_every_output_belongs_to_the_user_who_ran_sudo(torchtrace, folder, job):
    for form in FORMATS:
        output = f"new/{form}/" if form == "tensorboard" else form
        torchtrace.run("export", job.captures[0], "--format", form, "-o", output, env=AS_IF_SUDO)
    outputs = [*job.captures, *folder.rglob("*")]
    assert len(outputs) == len(job.captures) + len(FORMATS) + 2
    for path in outputs:
        assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY, NOBODY), path
        assert path.is_dir() or path.stat().st_mode & 0o777 == 0o600, path


def test_a_temporary_file_is_theirs_and_has_no_name(torchtrace, job):
    command = [torchtrace.binary, "-p", job.target.pid, "--steps", "0:1", "-o", "/dev/null"]
    tracer = torchtrace.adopt(Tracer(command, None, env=AS_IF_SUDO))
    tracer.wait_for_message()
    held = Path(f"/proc/{tracer.pid}/fd").iterdir()
    (spool,) = (fd.stat() for fd in held if os.path.realpath(fd).startswith("/tmp/#"))
    assert (spool.st_uid, spool.st_mode & 0o777, spool.st_nlink) == (NOBODY, 0o600, 0)


def plant_link(link, target, owner):
    link.symlink_to(target)
    os.lchown(link, owner, owner)


@pytest.mark.parametrize(
    ("form", "output", "owner"),
    [
        (None, "file", NOBODY),
        (None, "link/out", STRANGER),
        (None, "link/out", NOBODY),
        (None, "roots/out", STRANGER),
        ("csv", "file", 0),
        ("csv", "link/old", STRANGER),
        ("tensorboard", "link", 0),
        ("tensorboard", "link/", NOBODY),
        ("tensorboard", "link/logs", STRANGER),
    ],
)
def test_no_planted_link_is_followed(torchtrace, folder, job, form, output, owner):
    private = folder / "private"
    private.mkdir()
    (private / "old").write_text("precious")
    plant_link(folder / "link", private, owner)
    plant_link(folder / "file", private / "old", owner)
    plant_link(folder / "roots", "link", 0)
    command = ("export", job.captures[0], "--format", form) if form else ("-p", job.target.pid)
    assert (
        "symbolic link" in torchtrace.run(*command, "-o", output, env=AS_IF_SUDO, status=1).stderr
    )
    assert [(path.name, path.read_text()) for path in private.iterdir()] == [("old", "precious")]


def test_links_that_root_or_the_user_could_write_through_are_followed(torchtrace, folder, job):
    scratch = folder / "scratch"
    scratch.mkdir()
    os.chown(scratch, NOBODY, NOBODY)
    plant_link(folder / "roots", "scratch", 0)
    plant_link(folder / "theirs", scratch, NOBODY)
    plant_link(folder / "loop", "loop", 0)
    export = ("export", job.captures[0], "--format", "csv", "-o")
    for output in ("roots/1", "theirs/2", "theirs/../scratch/3", f"/proc/self/root{scratch}/4"):
        torchtrace.run(*export, output, env=AS_IF_SUDO)
    assert sorted(os.listdir(scratch)) == ["1", "2", "3", "4"]
    assert "Too many levels" in torchtrace.run(*export, "loop/5", status=1).stderr


def test_a_hard_link_is_replaced_and_a_strangers_fifo_refused(torchtrace, folder, job):
    export = ("export", job.captures[0], "--format", "csv", "-o")
    (folder / "old").write_text("precious")
    os.link(folder / "old", folder / "alias")
    torchtrace.run(*export, "alias", env=AS_IF_SUDO)
    assert ((folder / "old").read_text(), (folder / "old").stat().st_uid) == ("precious", 0)

    os.mkfifo(folder / "fifo")
    os.chown(folder / "fifo", STRANGER, STRANGER)
    with open(os.open(folder / "fifo", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert "another user's FIFO" in torchtrace.run(*export, "fifo", status=1).stderr
        assert reader.read() == ""


def test_a_folder_that_is_swapped_for_a_link_changes_nothing(torchtrace, folder, stand_in):
    for name in ("out", "private"):
        (folder / name).mkdir()
    swap = 'mv out moved && ln -s private out && exec "$0" once'
    torchtrace.run("--exact", "-o", "out/capture", "--", "sh", "-c", swap, stand_in, status=3)
    assert (os.listdir(folder / "moved"), os.listdir(folder / "private")) == (["capture"], [])


def credentials(result):
    lines = (line.split(":", 1) for line in result.stdout.splitlines())
    return {key: value.split() for key, value in lines}


def test_a_command_runs_as_the_user_who_ran_sudo_with_their_groups(torchtrace, folder):
    (folder / "group").write_text("video:x:44:nobody\nrender:x:109:other,nobody\ndisk:x:6:root\n")
    with_groups = ["unshare", "--mount", "sh", "-c", 'mount -B group /etc/group && exec "$@"', "sh"]
    command = ["sh", "-c", "cat /proc/self/status; echo Who: $USER $HOME"]
    seen = credentials(torchtrace.run("--", *command, prefix=with_groups, env=AS_IF_SUDO))
    assert seen["Uid"] == seen["Gid"] == [str(NOBODY)] * 4
    assert seen["Groups"] == ["44", "109", str(NOBODY)]
    assert seen["Who"] == ["nobody", os.path.expanduser("~nobody")]
    assert int(seen["CapPrm"][0], 16) == 0


def test_a_command_does_not_inherit_the_capabilities_for_tracing(torchtrace):
    granted = "+bpf,+perfmon,+sys_ptrace,+sys_admin"
    prefix = ["setpriv", f"--reuid={NOBODY}", f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    seen = credentials(torchtrace.run("--", "cat", "/proc/self/status", prefix=prefix))
    assert int(seen["CapPrm"][0], 16) == 0
