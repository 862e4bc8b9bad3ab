"""Starts targets and the real torchtrace, and talks to both."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

ROOT = Path(__file__).parents[2]
TARGETS = Path(__file__).parent / "targets"
NOBODY = 65534
TARGET_ENVIRONMENT = {**os.environ, "PYTHONPATH": f"{TARGETS}:{ROOT / 'tools'}"}
# torchtrace would wrap its text to this, which pytest's readline sets for pytest-xdist's workers.
TARGET_ENVIRONMENT.pop("COLUMNS", None)
AS_IF_SUDO = {**TARGET_ENVIRONMENT, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def wait_until(condition, seconds=30, rest=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(rest)


def rows_by_name(report, key="ops"):
    rows = {row["name"]: row for row in report[key]}
    assert len(rows) == len(report[key])
    return rows


def aten(rows):
    return {name: value for name, value in rows.items() if name.startswith("aten::")}


def counts(report):
    return {name: row["count"] for name, row in rows_by_name(report).items()}


def build_target(name, folder):
    """Compiles targets/NAME.cc, with none of its allocations optimized away."""
    flags = ["-std=c++20", "-O1", "-fno-builtin", "-fno-allocation-dce", "-pthread", "-w"]
    subprocess.run(["g++", *flags, "-o", folder / name, TARGETS / f"{name}.cc"], check=True)
    return folder / name


def assert_counts_steps(report, steps):
    """For an exact recording of targets/threaded_stand_in.cc."""
    assert counts(report) == {"aten::outer": steps, "aten::inner": 3 * steps}
    inner = rows_by_name(report)["aten::inner"]
    assert inner["exceptions"] == steps
    assert inner["allocated_bytes"] == inner["freed_bytes"] == 2000 * steps
    assert report["lost_events"] == 0


def line_of(script, mark):
    """The location of the line in a target that ends with the comment `# mark`."""
    lines = (TARGETS / script).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))
    return f"{TARGETS / script}:{number}"


def named(report, name):
    return [row for row in report["ops"] if row["name"] == name]


def status_field(pid, key):
    return Path(f"/proc/{pid}/status").read_text().split(f"\n{key}:")[1].split()[0]


def limit_memory(cgroup, size):
    version_1 = cgroup / "memory.limit_in_bytes"
    (version_1 if version_1.exists() else cgroup / "memory.max").write_text(str(size))


@contextmanager
def new_memory_cgroup(*names):
    """A cgroup below the caller's own, with those of `names` below it. It yields the latter."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = dict(line.split(":", 2)[1:] for line in lines)
    hierarchy = "memory" if "memory" in own else ""
    parent = f"/sys/fs/cgroup/{hierarchy}/{own[hierarchy]}"
    folder = Path(mkdtemp(prefix="torchtrace-test-", dir=parent))
    folder.chmod(0o755)
    inner = [folder / name for name in names]
    for each in inner:
        each.mkdir()
    try:
        yield inner
    finally:
        wait_until(
            lambda: not any((each / "cgroup.procs").read_text() for each in (*inner, folder))
        )
        for each in (*inner, folder):
            each.rmdir()


def output_of(*command, **options):
    command = [str(word) for word in command]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def inside(cgroup):
    """The start of a command that runs the rest in the cgroup."""
    return ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]


def with_only(capabilities):
    """The start of a command that runs the rest as nobody, with those capabilities."""
    grants = [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    return ["setpriv", f"--reuid={NOBODY}", *grants]


class Child:
    """A process in a group of its own, all of which `close` kills."""

    def __init__(self, command, **options):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        defaults = {**pipes, "text": True, "env": TARGET_ENVIRONMENT, "start_new_session": True}
        self.process = subprocess.Popen([str(word) for word in command], **{**defaults, **options})
        self.pid = self.process.pid

    def close(self):
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            return
        finally:
            self.process.__exit__(None, None, None)


class Target(Child):
    """A program that calls its own functions when asked: see targets/remote.py."""

    def wait_until_ready(self):
        assert "ready\n" in self.process.stdout  # Some builds print other lines first.
        return self

    def send(self, function, *arguments):
        print(json.dumps([function, *arguments]), file=self.process.stdin, flush=True)

    def receive(self):
        line = self.process.stdout.readline()
        assert line, f"the target died with status {self.process.wait()}"
        return json.loads(line)

    def call(self, function, *arguments):
        self.send(function, *arguments)
        return self.receive()


class Tracer(Child):
    def __init__(self, command, capture, **options):
        super().__init__(command, stderr=subprocess.PIPE, **options)
        self.capture = capture

    def wait_for_message(self, start="torchtrace: tracing"):
        seen = ""
        while not (line := self.process.stderr.readline()).startswith(start):
            assert line, f"torchtrace ended early: {seen}"
            seen += line
        return line

    def finish(self, status=0):
        output, self.errors = self.process.communicate()
        assert self.process.returncode == status, self.errors
        return output

    def stop(self, with_signal=signal.SIGINT):
        self.process.send_signal(with_signal)
        return self.finish()

    def report(self):
        return json.loads(self.stop())


@contextmanager
def workplace(binary):
    """A Torchtrace for a fixture that outlasts a test. Its children are closed at the end."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        folder.chmod(0o755)
        yield Torchtrace(binary, folder, lambda child: stack.enter_context(closing(child)))


class Torchtrace:
    def __init__(self, binary, folder, adopt):
        self.binary = binary
        self.folder = folder
        self.adopt = adopt
        self.captures = 0

    def run(self, *arguments, prefix=(), status=0, **options):
        command = [str(word) for word in (*prefix, self.binary, *arguments)]
        defaults = {
            "capture_output": True,
            "text": True,
            "cwd": self.folder,
            "env": TARGET_ENVIRONMENT,
        }
        result = subprocess.run(command, **{**defaults, **options}, check=False)
        assert result.returncode == status, result.stderr
        return result

    def start(self, *arguments, prefix=(), **options):
        self.captures += 1
        capture = self.folder / f"{self.captures}.ttrace"
        command = [*prefix, self.binary, "-o", capture, *arguments]
        return self.adopt(Tracer(command, capture, **options))

    def attach(self, target, *arguments, **options):
        tracer = self.start("-p", target.pid, "--exact", "--json", *arguments, **options)
        tracer.wait_for_message()
        return tracer

    def trace(self, target, function, *arguments):
        """Traces one call in an otherwise idle target. Returns its result and the report."""
        tracer = self.attach(target)
        result = target.call(function, *arguments)
        return result, tracer.report()

    def record(self, target, function, *arguments):
        """Like `trace`, but returns the capture in place of the report."""
        tracer = self.attach(target)
        result = target.call(function, *arguments)
        tracer.stop()
        return result, tracer.capture

    def report(self, capture, *arguments):
        return json.loads(self.run("report", capture, "--json", *arguments).stdout)

    def memory(self, capture, *arguments):
        return json.loads(self.run("memory", capture, "--json", *arguments).stdout)

    def snapshot(self, target):
        return json.loads(self.run("snapshot", "-p", target.pid, "--json").stdout)["processes"]
