"""torchtrace -- COMMAND"""

import json
import os
import signal
from pathlib import Path

from harness import counts, status_field, wait_until

FIRST_OP = "import torch; torch.zeros(3)"
WAITING = "import os, torch; print(os.getpid(), flush=True); input(); exit(5)"


def test_the_first_op_and_the_exit_status(torchtrace, python):
    result = torchtrace.run("--json", "--", python, "-c", f"{FIRST_OP}; exit(7)", status=7)
    report = json.loads(result.stdout)
    assert counts(report) == {"aten::zeros": 1, "aten::empty": 1, "aten::zero_": 1}
    assert (report["coverage"], report["warnings"]) == (1, [])


def test_an_op_in_the_first_microseconds(torchtrace, stand_in):
    report = json.loads(torchtrace.run("--json", "--", stand_in, "once", status=3).stdout)
    assert counts(report) == {"aten::fill_": 1}


def test_through_a_shell_and_from_a_thread(torchtrace, python):
    threaded = f"import asyncio; asyncio.run(asyncio.to_thread(exec, '{FIRST_OP}'))"
    script = '"$0" -c "$1" && exec "$0" -c "$2"'
    result = torchtrace.run("--json", "--", "sh", "-c", script, python, FIRST_OP, threaded)
    report = json.loads(result.stdout)
    assert counts(report)["aten::zeros"] == len(report["processes"]) == 2
    assert report["coverage"] == 1


def test_a_command_with_no_pytorch_keeps_its_status_and_leaves_no_capture(torchtrace):
    result = torchtrace.run("--", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)
    assert "no libtorch" in result.stderr
    assert list(torchtrace.folder.iterdir()) == []


def test_the_command_inherits_nothing_of_the_tracers(torchtrace):
    command = ["sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd"]
    direct = torchtrace.run(prefix=["sh", "-c", command[2]]).stdout
    assert torchtrace.run("--", *command).stdout == direct


def test_the_command_is_let_go_once_probed_and_outlasts_the_duration(torchtrace, python):
    tracer = torchtrace.start("-d", "200ms", "--", python, "-c", WAITING)
    tracer.wait_for_message("torchtrace: no longer tracing")
    pid = next(int(line) for line in tracer.process.stdout if line.strip().isdigit())
    assert status_field(pid, "TracerPid") == "0"
    print(file=tracer.process.stdin, flush=True)
    tracer.finish(status=5)


def test_a_signal_to_the_tracer_reaches_the_command(torchtrace, python):
    tracer = torchtrace.start("--", python, "-c", WAITING)
    tracer.process.stdout.readline()
    tracer.process.terminate()
    tracer.process.wait()
    assert "Lost events: 0" in tracer.finish(status=128 + signal.SIGTERM)


def test_a_held_command_can_be_stopped_and_continued(torchtrace):
    tracer = torchtrace.start("--", "sh", "-c", "echo $$; read line; echo $line")
    pid = int(tracer.process.stdout.readline())
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: status_field(pid, "State") in "tT")
    print("carried on", file=tracer.process.stdin, flush=True)
    os.kill(pid, signal.SIGCONT)
    assert tracer.finish() == "carried on\n"


def test_a_checkpoint_signal_is_passed_on_and_ends_nothing(torchtrace):
    script = "trap 'echo saved' USR1; echo; read line; read line; exit 0"
    tracer = torchtrace.start("--", "sh", "-c", script)
    tracer.process.stdout.readline()
    tracer.process.send_signal(signal.SIGUSR1)
    assert tracer.process.stdout.readline() == "saved\n"
    tracer.finish()
    assert "no longer tracing" not in tracer.errors


def test_no_pause_uses_no_ptrace(torchtrace):
    result = torchtrace.run("--no-pause", "--", "grep", "TracerPid", "/proc/self/status")
    assert result.stdout.split() == ["TracerPid:", "0"]


def test_processes_left_running_are_named(torchtrace):
    tracer = torchtrace.start("--", "sh", "-c", "sh -c 'sleep 600; :' & echo $!; read line")
    left = int(tracer.process.stdout.readline())
    wait_until(lambda: Path(f"/proc/{left}/task/{left}/children").read_text())
    print(file=tracer.process.stdin, flush=True)
    assert str(left) in tracer.wait_for_message("torchtrace: the command left")
