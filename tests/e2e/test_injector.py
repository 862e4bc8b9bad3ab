"""Loads a library into running processes, through tests/injector/driver.cc."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import NOBODY, TARGETS, Child, Target, status_field, wait_until

BUSY = ["allocate", "load", "print", "fork", "signal", "sleep", "read", "compute"]
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
KILL, ERRNO = 0x80000000, 0x50000
GETPID, REBOOT, MEMFD_CREATE, CLONE3 = 39, 169, 319, 435


@pytest.fixture(scope="module")
def built():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        shared = ["-shared", "-fPIC"]
        builds = {
            "host": ["injection_host.cc", "-rdynamic"],
            "injected.so": ["injected.cc", *shared],
            "unresolved.so": ["injected.cc", "-DUNRESOLVED", *shared],
            "stuck.so": ["stuck_constructor.cc", *shared],
        }
        compilers = [
            subprocess.Popen(
                ["g++", "-O1", "-pthread", *words, "-o", f"{name}/{output}"],
                cwd=TARGETS,
                umask=0o022,
            )
            for output, words in builds.items()
        ]
        assert not any(compiler.wait() for compiler in compilers)
        yield Path(name)


@pytest.fixture
def host(built, adopt):
    def start(*workers, prefix=(), **variables):
        environment = {**os.environ, "STUCK_LIBRARY": str(built / "stuck.so"), **variables}
        return adopt(
            Target([*prefix, built / "host", *workers], env=environment)
        ).wait_until_ready()

    return start


@pytest.fixture
def copies(built, folder):
    """Makes copies of the library, each of which the loader takes for a new one."""
    numbers = itertools.count()
    return lambda count=1: [
        Path(shutil.copy(built / "injected.so", folder / f"copy{next(numbers)}.so"))
        for _ in range(count)
    ]


@pytest.fixture
def driver(request):
    return Path(request.config.getoption("build")).resolve() / "tests/injector/injector_driver"


@pytest.fixture
def inject(driver, built):
    def run(pid, *libraries, patience="10s", symbol="start", statuses=(0,), **variables):
        command = [driver, str(pid), patience, symbol, *(libraries or [built / "injected.so"])]
        result = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
        assert result.returncode in statuses, result.stderr
        return result

    return run


@pytest.fixture
def refusal(inject):
    return lambda *arguments, **options: inject(*arguments, statuses=[1], **options).stderr


def finish(target):
    """Has a host check itself for the last time. Returns how many libraries started in it."""
    target.process.terminate()
    lines = target.process.stdout.read().split()
    assert target.process.wait() == 0
    assert lines[-1] == "ok"
    return lines.count("started")


def maps(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def descriptors(pid):
    return sorted(os.listdir(f"/proc/{pid}/fd"))


def has_trampoline(pid):
    return " r-xp 00000000 00:00 0 \n" in maps(pid)


def is_traced(pid):
    return any(status_field(tid, "TracerPid") != "0" for tid in os.listdir(f"/proc/{pid}/task"))


def wait_until_blocked(pid):
    threads = Path(f"/proc/{pid}/task")
    wait_until(lambda: all(status_field(tid, "State") == "S" for tid in os.listdir(threads)))


def unreadable(paths):
    for path in paths:
        path.chmod(0o600)
    return paths


def test_200_injections_into_a_busy_process(host, inject, copies):
    target = host(*BUSY, REST="1")
    libraries = copies(200)
    inject(target.pid, *libraries)
    mapped = maps(target.pid)
    assert all(f"{library}\n" in mapped for library in libraries)
    assert not has_trampoline(target.pid)
    assert finish(target) == 200


@pytest.mark.parametrize("worker", ["compute", "load", "brief_epoll"])
def test_a_running_thread_keeps_its_state(host, inject, copies, worker):
    target = host(worker)
    inject(target.pid, *copies(25))
    assert finish(target) == 25


def test_signals_wait_for_the_borrowed_thread(host, inject, copies, adopt):
    target = host("compute")
    flood = f"while kill -USR1 {target.pid}; do sleep 0.0005; done"
    sender = adopt(Child(["sh", "-c", flood]))
    inject(target.pid, *copies(30))
    sender.close()
    assert finish(target) == 30


def test_a_signal_that_came_meanwhile_interrupts_the_wait(host, driver, built, adopt):
    target = host("interruptible")
    injector = adopt(Child([driver, target.pid, "10s", "start_slowly", built / "injected.so"]))
    wait_until(lambda: "injected.so" in maps(target.pid))
    os.kill(target.pid, signal.SIGUSR1)
    assert injector.process.wait() == 0
    assert target.process.wait(10) == 0


def test_a_timeout_runs_on(host, inject, copies):
    target = host("time")
    time.sleep(1)
    inject(target.pid, *copies(2))
    *started, elapsed, _ = target.process.stdout.read().split()
    assert started == ["started"] * 2
    assert 3000 <= int(elapsed) < 3900  # Had it begun again, it would take 4000.


@pytest.mark.parametrize(
    "wait", ["os.read(0, 1)", "time.sleep(0.6)", "threading.Event().wait(0.6)"]
)
def test_a_blocked_python(python, adopt, inject, wait):
    script = f"import os, threading, time; print('ready', flush=True); print({wait})"
    target = adopt(Target([python, "-c", script])).wait_until_ready()
    wait_until_blocked(target.pid)
    inject(target.pid)
    started, result = target.process.communicate("x")[0].split()
    assert started == "started"
    assert result in {"b'x'", "None", "False"}
    assert target.process.returncode == 0


@pytest.mark.parametrize(
    ("workers", "reason"),
    [
        ("allocate malloc", "in malloc"),
        ("epoll", "a stop would disturb"),
        ("stdio", "in the C library"),
        ("callback", "in the C library"),
        ("handler", "in a signal handler"),
        ("constructor", "in the dynamic loader"),
        ("constructor sleep", "the dynamic loader's lock"),
        ("small_stack", "short of stack"),
    ],
)
def test_gives_up_without_a_safe_point(host, refusal, workers, reason):
    target = host(*workers.split(), MALLOC_ARENA_MAX="1")
    wait_until_blocked(target.pid)
    message = refusal(target.pid, patience="100ms")
    assert "no thread came to a safe point within 100ms" in message
    assert reason in message
    assert "injected.so" not in maps(target.pid)
    assert target.process.poll() is None
    assert not is_traced(target.pid)


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_a_thread_that_is_often_in_malloc(host, inject, copies, allocator):
    target = host("allocate", LD_PRELOAD=allocator)
    assert allocator in maps(target.pid)
    inject(target.pid, *copies(15))
    assert finish(target) == 15


def test_a_slow_call_ends_by_itself(host, refusal):
    target = host("compute")
    assert "did not end within 1s" in refusal(target.pid, patience="1s", symbol="start_slowly")
    assert finish(target) == 1


def test_a_container_that_hides_the_library(host, inject, copies, folder):
    libraries = copies(2)
    hide = f'mount -t tmpfs none {folder} && exec "$@"'
    unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", hide, "sh"]
    target = host("sleep", prefix=[*unshare, *AS_NOBODY])
    pid = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    before = descriptors(pid)
    inject(pid, *libraries)
    assert all(f"/memfd:{library.name} (deleted)" in maps(pid) for library in libraries)
    assert descriptors(pid) == before
    os.kill(pid, signal.SIGTERM)
    assert target.process.stdout.read().split() == ["started", "started", "ok"]


@pytest.mark.parametrize("worker", ["compute", "sleep"])
def test_killed_before_each_step(host, inject, copies, worker):
    target = host(worker, prefix=AS_NOBODY)
    before = descriptors(target.pid)
    for step in itertools.count(1):
        library = unreadable(copies())
        result = inject(target.pid, *library, statuses=[0, -signal.SIGKILL], DIE_AT_STEP=str(step))
        if result.returncode == 0:
            break
    assert step > 50
    assert descriptors(target.pid) == before
    assert finish(target) > 1


def test_killed_at_random_moments(host, driver, copies, adopt):
    target = host(*BUSY, REST="1")
    for _ in range(30):
        injector = adopt(Child([driver, target.pid, "10s", "start", *copies(10)]))
        assert target.process.stdout.readline() == "started\n"
        time.sleep(random.uniform(0, 0.02))
        injector.close()
    finish(target)


@pytest.mark.parametrize("rule", [f"{KILL} {REBOOT}", f"{ERRNO | 38} {CLONE3}"])
def test_a_seccomp_filter_that_leaves_loading_alone(host, inject, rule):
    target = host("sleep", FILTER=rule)
    inject(target.pid)
    assert finish(target) == 1


def test_a_tracer_under_the_same_filter(python, driver, built):
    """As in one container, where the tracer may not read the filter."""
    script = f"""
import ctypes, struct, subprocess
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(allow))) == 0
with subprocess.Popen(["{built}/host", "sleep"], stdout=subprocess.PIPE) as target:
    target.stdout.readline()
    subprocess.run(["{driver}", str(target.pid), "10s", "start", "{built}/injected.so"])
    target.terminate()
    print(target.stdout.read().decode())
"""
    assert subprocess.check_output([python, "-c", script], text=True).split() == ["started", "ok"]


@pytest.mark.parametrize("number", [MEMFD_CREATE, GETPID])
def test_a_seccomp_filter_that_would_kill(host, refusal, copies, number):
    target = host("sleep", prefix=AS_NOBODY, FILTER=f"{KILL} {number}")
    assert "its seccomp filter forbids" in refusal(target.pid, *unreadable(copies()))
    assert finish(target) == 0


def test_says_why_a_library_did_not_start(host, refusal, built):
    target = host("load")
    unresolved = built / "unresolved.so"
    assert f"{unresolved}: undefined symbol: NoSuchFunction" in refusal(target.pid, unresolved)
    assert "the library has no absent" in refusal(target.pid, symbol="absent")
    assert "refuse returned 0" in refusal(target.pid, symbol="refuse")
    assert "No such file" in refusal(target.pid, built / "missing.so")
    assert finish(target) == 0


def test_refuses_a_stopped_process(sleeper, refusal):
    os.kill(sleeper.pid, signal.SIGSTOP)
    wait_until(lambda: status_field(sleeper.pid, "State") == "T")
    assert "it is stopped" in refusal(sleeper.pid)
    assert status_field(sleeper.pid, "State") == "T"


def test_refuses_a_traced_process(python, adopt, refusal):
    script = (
        "import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0); print('ready', flush=True); input()"
    )
    target = adopt(Target([python, "-c", script])).wait_until_ready()
    assert f"process {os.getpid()} is already tracing it" in refusal(target.pid)


def test_refuses_a_static_program(folder, adopt, refusal):
    source = '#include <unistd.h>\nint main() { write(1, "ready\\n", 6); pause(); }'
    command = ["gcc", "-static", "-xc", "-", "-o", folder / "static"]
    subprocess.run(command, input=source, text=True, check=True)
    target = adopt(Target([folder / "static"])).wait_until_ready()
    assert "linked statically, or with a C library other than glibc" in refusal(target.pid)
