"""`torchtrace top`, against /proc/meminfo and processes whose memory is known."""

import fcntl
import json
import os
import re
import select
import signal
import struct
import subprocess
import sys
import tempfile
import termios
from pathlib import Path

import pytest

from harness import NOBODY, TARGETS, Child, inside, limit_memory, status_field, wait_until

MIB = 1 << 20
LIMIT = 512 * MIB
LEAVE_SCREEN = "\x1b[?25h\x1b[?1049l"


def top(torchtrace, *arguments, interval="100ms", **options):
    result = torchtrace.run(
        "top", "--once", "--json", "--interval", interval, *arguments, **options
    )
    return json.loads(result.stdout)


def by(key, rows):
    return {row[key]: row for row in rows}


def meminfo():
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {name.rstrip(":"): int(value) * 1024 for name, value, *_ in lines}


@pytest.fixture
def cgroup(memory_cgroup):
    """A container's, below one with a limit."""
    limit_memory(memory_cgroup.parent, LIMIT)
    return memory_cgroup


@pytest.fixture
def start_user(cgroup):
    children = []

    def start(*arguments):
        script = [sys.executable, "memory_user.py", *arguments]
        children.append(Child([*inside(cgroup), *script], cwd=TARGETS))
        assert children[-1].process.stdout.readline().startswith("ready")
        return children[-1]

    yield start
    for child in children:
        child.close()


@pytest.mark.alone
def test_the_parts_add_up_to_meminfo(torchtrace, start_user):
    start_user("share", 200, 2)

    def agrees():  # Tried again if other programs allocate between the readings.
        report, kernel = top(torchtrace), meminfo()
        parts = report["breakdown"]
        assert report["total_bytes"] == kernel["MemTotal"]
        assert sum(parts.values()) == report["used_bytes"]
        assert parts["processes"] == sum(row["bytes"] or 0 for row in report["processes"])
        assert parts["processes"] > 400 * MIB
        measured = sum(parts.values()) - parts["unexplained"]
        assert measured == report["accounted_bytes"]
        used, unavailable = (
            kernel["MemTotal"] - kernel[key] for key in ("MemFree", "MemAvailable")
        )
        found = (measured, measured - report["reclaimable_bytes"])
        return found == pytest.approx((used, unavailable), rel=0.03)

    wait_until(agrees, seconds=10)


def test_pages_that_forks_share_count_once(cgroup, torchtrace, start_user):
    parent = start_user("share", 64, 3)
    report = top(torchtrace, "--cgroup", cgroup)
    (container,) = report["cgroups"]
    assert container["container"] == "docker abababababab"
    assert container["processes"] == len(report["processes"]) == 4
    assert sum(row["rss_bytes"] for row in report["processes"]) > 4 * 128 * MIB
    assert 64 * MIB < container["kinds"]["anonymous"] < 90 * MIB
    assert container["kinds"]["shared"] == pytest.approx(64 * MIB, rel=0.01)
    assert by("pid", report["processes"])[parent.pid]["tree_bytes"] == container["bytes"]


def test_growth_and_the_time_left_to_an_inherited_limit(cgroup, torchtrace, start_user):
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as cache:  # /tmp may be a tmpfs.
        grower = start_user("grow", cache.name, 128)
        report = top(torchtrace, "--cgroup", cgroup.parent, interval="1s")
    outer, inner = report["cgroups"]
    (process,) = report["processes"]
    assert process["pid"] == grower.pid
    assert 0 < process["bytes_per_second"] < 25 * MIB
    assert outer["held_bytes_per_second"] > 0
    assert outer["charged_bytes"] - outer["held_bytes"] > 120 * MIB
    assert outer["held_bytes"] == pytest.approx(process["kinds"]["anonymous"], abs=16 * MIB)
    assert (inner["limit_bytes"], inner["limit_from"]) == (LIMIT, outer["path"])
    seconds = (LIMIT - outer["held_bytes"]) / outer["held_bytes_per_second"]
    assert inner["time_left_ns"] == pytest.approx(seconds * 1e9)


def test_pytorch_is_marked_and_names_are_made_safe(torchtrace, target, adopt):
    other = adopt(Child(["a\x1b[2Jb", "600"], executable="sleep"))
    processes = by("pid", top(torchtrace)["processes"])
    assert processes[target.pid]["libtorch"] is True
    assert processes[other.pid]["libtorch"] is False
    text = torchtrace.run("top", "--once", "--interval", "10ms").stdout
    assert re.search(rf" {target.pid} .* \[torch\]", text)
    assert "torchtrace snapshot -p " in text
    assert f"{other.pid} a\\x1b[2Jb 600" in text
    assert "\x1b" not in text


def test_without_root_it_says_what_it_could_not_read(torchtrace, sleeper):
    report = top(torchtrace, user=NOBODY)
    hidden = by("pid", report["processes"])[sleeper.pid]
    assert hidden["bytes"] is None
    assert hidden["rss_bytes"] > 0
    assert any("sudo" in warning for warning in report["warnings"])
    assert report["breakdown"]["processes"] > 0
    assert report["breakdown"]["other_processes"] > 0


def test_a_stream_ends_with_a_signal_or_its_reader(binary, adopt):
    lines = adopt(Child([binary, "top", "--json", "--interval", "50ms"])).process
    first, second = (json.loads(lines.stdout.readline()) for _ in range(2))
    assert first["monotonic_ns"] < second["monotonic_ns"]
    lines.terminate()
    assert lines.wait() == 0
    tables = adopt(Child([binary, "top", "--interval", "50ms"])).process
    assert "\x1b" not in tables.stdout.read(4000)
    tables.stdout.close()
    assert tables.wait() == 0


def test_wrong_arguments_say_what_is_right(torchtrace):
    assert "time_left" in torchtrace.run("top", "--sort-by", "size", status=2).stderr
    assert "above zero" in torchtrace.run("top", "--interval", "0", status=2).stderr
    assert "no such cgroup" in torchtrace.run("top", "--cgroup", "/none", status=1).stderr


class Screen:
    """The live view on a pseudo-terminal."""

    def __init__(self, command, **options):
        self.keyboard, self.tty = os.openpty()
        self.modes = termios.tcgetattr(self.tty)
        self.output = ""
        self.resize(30, 120)
        self.process = subprocess.Popen(
            command, stdin=self.tty, stdout=self.tty, env={**os.environ, "TERM": "xterm"}, **options
        )

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.tty)

    def resize(self, rows, columns):
        fcntl.ioctl(self.tty, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.output += os.read(self.keyboard, 1 << 16).decode(errors="replace")
        return self.output

    def lines(self):
        frame = self.read().rpartition("\x1b[1;1H")[2]
        return [re.sub(r"\x1b\[\d*[mK]", "", line) for line in re.split(r"\x1b\[\d+;1H", frame)]

    def pids(self):
        return [int(pid) for pid in re.findall(r"(\d+) python", "\n".join(self.lines()))]

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def is_taken(self):
        return bool(self.read()) and termios.tcgetattr(self.tty) != self.modes

    def is_restored(self):
        return self.read().endswith(LEAVE_SCREEN) and termios.tcgetattr(self.tty) == self.modes


@pytest.fixture
def live(binary, adopt):
    """With its own session, so that the terminal sends it signals."""

    def start(*arguments):
        screen = adopt(Screen(["setsid", "--ctty", binary, "top", *arguments]))
        wait_until(screen.is_taken)
        return screen

    return start


def test_keys_sort_expand_and_quit(cgroup, live, start_user):
    small, large = start_user("share", 16, 0), start_user("share", 64, 2)
    screen = live("--cgroup", cgroup, "--interval", "100ms")
    wait_until(lambda: screen.pids() == [large.pid, small.pid])
    screen.type("n")
    wait_until(lambda: screen.pids() == [small.pid, large.pid])
    screen.type("\x1b[B\x1b[B\r")
    wait_until(lambda: len(screen.pids()) == 4)
    screen.type("c")
    wait_until(lambda: "+ kernel" in "".join(screen.lines()) and not screen.pids())
    screen.type("q")
    assert screen.process.wait() == 0
    wait_until(screen.is_restored)


def test_it_follows_a_resize_between_readings(live):
    screen = live("--interval", "1h")
    wait_until(lambda: len(screen.lines()) == 30)
    screen.resize(12, 50)
    wait_until(lambda: len(screen.lines()) == 12 and "quit" in screen.lines()[-1])
    assert max(map(len, screen.lines())) <= 50


@pytest.mark.parametrize("end", [lambda s: s.type("\x03"), lambda s: s.process.terminate()])
def test_ctrl_c_and_sigterm_restore_the_terminal(live, end):
    screen = live()
    end(screen)
    wait_until(screen.is_restored)
    assert screen.process.wait() == 0


def test_a_stop_gives_the_terminal_back_until_it_ends(binary, adopt):
    # In our session, since the kernel does not stop a group that no shell could continue.
    screen = adopt(Screen([binary, "top"], process_group=0))
    wait_until(screen.is_taken)
    screen.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: screen.is_restored() and status_field(screen.process.pid, "State") == "T")
    screen.process.send_signal(signal.SIGCONT)
    wait_until(screen.is_taken)
