import fcntl
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, TARGETS, Child, Target, Torchtrace, new_memory_cgroup  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", help="the CMake build folder")
    parser.addoption("--python", default=sys.executable, help="the Python that runs the targets")
    parser.addoption(
        "--attaches", type=int, default=8, help="how many tracers test_stress.py kills"
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)  # First, so that the wait is outside the timeout.
def pytest_runtest_protocol(item):
    """Keeps pytest-xdist's other workers idle during a test that is marked `alone`."""
    mode = fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH
    with open(__file__) as machine:
        # Without a queue, the others could take turns at the shared lock for ever.
        with open(ROOT / "pyproject.toml") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(machine, mode)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def python(request):
    return request.config.getoption("python")


@pytest.fixture(scope="session")
def binary(request):
    """The installed program, where any user can run it."""
    if os.geteuid() != 0:
        pytest.exit("These tests load BPF, so they need root. Run tools/test.sh.", returncode=1)
    with tempfile.TemporaryDirectory() as prefix:
        os.chmod(prefix, 0o755)
        build = request.config.getoption("build")
        subprocess.run(
            ["cmake", "--install", build, "--prefix", prefix],
            stdout=subprocess.DEVNULL,
            check=True,
            umask=0o022,
        )
        yield Path(prefix, "bin/torchtrace")


@pytest.fixture
def folder():
    """Like tmp_path, but open to every user."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@pytest.fixture
def adopt(request):
    def close_at_the_end(child):
        request.addfinalizer(child.close)
        return child

    return close_at_the_end


@pytest.fixture
def torchtrace(binary, folder, adopt):
    return Torchtrace(binary, folder, adopt)


@pytest.fixture
def start_target(python, adopt):
    def start(script, *arguments, prefix=()):
        return adopt(Target([*prefix, python, TARGETS / script, *arguments])).wait_until_ready()

    return start


@pytest.fixture
def target(start_target):
    return start_target("ops.py")


@pytest.fixture
def memory_cgroup():
    """A cgroup below the test's own, with one below it. List it before what starts processes."""
    with new_memory_cgroup(f"docker-{'ab' * 32}.scope") as (inner,):
        yield inner


@pytest.fixture(scope="session")
def on_the_stand_in(request):
    """The start of a command that runs the rest with a GPU."""
    folder = Path(request.config.getoption("build"), "tests/cuda_stand_in").resolve()
    preload = f"LD_PRELOAD={folder}/libcuda.so.1 {folder}/libcupti.so.13"
    return ["env", preload, f"CUDA_STAND_IN_MEMORY={1000 << 20}"]


@pytest.fixture(scope="module")
def slow_target(python):
    target = Target([python, TARGETS / "slow.py"])
    yield target.wait_until_ready()
    target.close()


@pytest.fixture
def watch(torchtrace, slow_target):
    """Records one of targets/slow.py's jobs, by default with the default budget."""

    def record(job, *options, seconds=3, target=slow_target):
        target.call("start", job)
        try:
            tracer = torchtrace.start("-p", target.pid, "-d", seconds, "--json", *options)
            return json.loads(tracer.finish()), tracer.capture
        finally:
            target.call("stop")

    return record


@pytest.fixture
def sleeper(adopt):
    return adopt(Child(["sleep", "600"]))


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """targets/stand_in.cc, built."""
    program = tmp_path_factory.mktemp("stand_in") / "stand_in"
    subprocess.run(["g++", "-O2", "-o", program, TARGETS / "stand_in.cc"], check=True)
    return program
