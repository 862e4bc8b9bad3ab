"""Whatever befalls the target or the tracer: no harm, and a result that is right or marked."""

import collections
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

import leftovers
from harness import TARGETS, Child, Target, counts, rows_by_name, status_field, wait_until

STEPS = 512
MODES = {"exact": ["--exact"], "budget": []}
in_both_modes = pytest.mark.parametrize("mode", MODES)


class Forks:
    """Fresh processes of targets/stressed.py, one at a time."""

    def __init__(self, python):
        self.parent = Target([python, TARGETS / "stressed.py"]).wait_until_ready()
        self.call, self.send = self.parent.call, self.parent.send
        self.pid = None
        self.untraced_results = {}

    def renew(self):
        self.end()
        self.pid = self.call("fork")

    def end(self):
        if self.pid and Path(f"/proc/{self.pid}").exists():
            os.kill(self.pid, signal.SIGKILL)
            while "status" not in str(self.parent.receive()):
                pass  # An answer that a failed test left unread.
        self.pid = None

    def untraced(self, *call):
        """What a call gives in a process that has never been traced. It ends the current one."""
        if call not in self.untraced_results:
            self.renew()
            self.untraced_results[call] = self.call(*call)
        self.renew()
        return self.untraced_results[call]


@pytest.fixture(scope="module")
def forks(python):
    forks = Forks(python)
    yield forks
    forks.parent.close()


@pytest.fixture
def job(forks):
    forks.renew()
    return forks


def attach(torchtrace, job, mode):
    tracer = torchtrace.start("-p", job.pid, "--json", *MODES[mode])
    tracer.wait_for_message()
    return tracer


def assert_right_or_marked(report, op, calls):
    assert report["lost_events"] == 0
    if report["estimated"]:
        assert report["budget"] is not None
        assert report["coverage"] < 1
        assert report["samples"] > 0
    else:
        assert counts(report)[op] == calls


@in_both_modes
@pytest.mark.parametrize(
    ("way", "steps"),
    [
        ("on_256_threads", 256),
        ("in_a_storm_of_forks", 256),
        ("in_asyncio_tasks", STEPS),
        ("in_greenlets", STEPS),
        ("under_seccomp", STEPS),
        ("under_torch_profiler", 64),
    ],
)
def test_an_awkward_job(torchtrace, job, mode, way, steps):
    expected = job.untraced(way, steps)
    tracer = attach(torchtrace, job, mode)
    assert job.call(way, steps) == expected
    report = tracer.report()
    assert_right_or_marked(report, "aten::relu", steps)
    assert leftovers.altered_code(job.pid) == []
    if way == "in_asyncio_tasks":
        assert_right_or_marked(report, "task 0", steps // 4)
    if way == "in_greenlets" and mode == "exact":
        partial = rows_by_name(report, "partial_ops").get("Switch", {"count": 0})
        assert counts(report).get("Switch", 0) + partial["count"] >= steps


@in_both_modes
@pytest.mark.parametrize(
    ("ending", "status"),
    [(["exit_with", 3], 3), (["crash_inside_an_op"], -signal.SIGSEGV), (["exec_a_shell", 4], 4)],
    ids=["exit", "crash", "exec"],
)
def test_the_job_ends_in_its_own_way(torchtrace, job, mode, ending, status):
    tracer = attach(torchtrace, job, mode)
    job.call("train", STEPS)
    assert job.call(*ending) == {"status": status}
    report = json.loads(tracer.finish())
    assert_right_or_marked(report, "aten::relu", STEPS)
    assert torchtrace.report(tracer.capture) == report


@in_both_modes
def test_a_stopped_job_stays_so(torchtrace, job, mode):
    def stop():
        os.kill(job.pid, signal.SIGSTOP)
        wait_until(lambda: status_field(job.pid, "State") == "T")

    expected = job.untraced("train", STEPS)
    stop()
    tracer = attach(torchtrace, job, mode)
    assert status_field(job.pid, "State") == "T"
    os.kill(job.pid, signal.SIGCONT)
    assert job.call("train", STEPS) == expected
    stop()
    assert_right_or_marked(tracer.report(), "aten::relu", STEPS)
    assert status_field(job.pid, "State") == "T"
    assert leftovers.altered_code(job.pid) == []


def test_several_tracers_at_once(torchtrace, job):
    expected = job.untraced("train", STEPS)
    first, second, third = (attach(torchtrace, job, mode) for mode in ("exact", "budget", "exact"))
    assert job.call("train", STEPS) == expected
    assert_right_or_marked(first.report(), "aten::relu", STEPS)
    assert job.call("train", STEPS) == expected
    assert_right_or_marked(second.report(), "aten::relu", 2 * STEPS)
    assert job.call("train", STEPS) == expected
    assert_right_or_marked(third.report(), "aten::relu", 3 * STEPS)
    assert leftovers.altered_code(job.pid) == []


def report_so_far(torchtrace, tracer):
    command = [torchtrace.binary, "report", tracer.capture, "--json"]
    output = subprocess.run(command, capture_output=True, check=False).stdout
    return json.loads(output) if output else {"ops": [], "lost_events": 0, "estimated": False}


@in_both_modes
def test_a_stopped_tracer_counts_its_losses_and_sees_no_leak(torchtrace, job, mode):
    """Under a budget the probes end the window by themselves, so the buffer need not overflow."""

    def last_total(memory):
        return memory["devices"][0]["timeline"][-1]["bytes"]

    calls_that_overflow, held_bytes = 300_000, 100 << 20
    tracer = attach(torchtrace, job, mode)
    job.call("hold", held_bytes >> 20)
    tracer.process.send_signal(signal.SIGSTOP)
    job.call("sines", calls_that_overflow)
    job.call("hold", 0)  # No event tells of these frees.
    tracer.process.send_signal(signal.SIGCONT)
    mark = "lost_events" if mode == "exact" else "estimated"
    wait_until(lambda: report_so_far(torchtrace, tracer)[mark])
    job.call("cosines", 100)
    wait_until(lambda: last_total(torchtrace.memory(tracer.capture)) < held_bytes / 100, seconds=90)
    report = tracer.report()
    if mode == "exact":
        assert counts(report)["aten::sin"] < calls_that_overflow
        assert counts(report)["aten::cos"] == 100
    assert report[mark]
    assert report["coverage"] < 1
    memory = torchtrace.memory(tracer.capture)
    assert memory["findings"] == []
    assert last_total(memory) < held_bytes / 100
    assert memory["devices"][0]["peak_is_lower_bound"]


@in_both_modes
def test_a_stranger_that_gets_the_pid_is_left_alone(torchtrace, adopt, stand_in, mode):
    def child_of(process):
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        wait_until(children.read_text)
        return int(children.read_text())

    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    container = adopt(Target([*unshare, stand_in])).wait_until_ready()
    enter = ["nsenter", "--pid", "--mount", "--target", child_of(container)]

    def start_as_pid_500():
        adopt(Child([*enter, "sh", "-c", "echo 499 >/proc/sys/kernel/ns_last_pid"])).process.wait()
        target = adopt(Target([*enter, stand_in])).wait_until_ready()
        assert "\t500\n" in Path(f"/proc/{child_of(target)}/status").read_text().split("NSpid")[1]
        return target

    first = start_as_pid_500()
    tracer = torchtrace.start("-p", "1,500", "--json", *MODES[mode], prefix=enter)
    tracer.wait_for_message()
    first.call("fill", 3)
    # The tracer sleeps through the change of hands.
    os.killpg(tracer.pid, signal.SIGSTOP)
    first.process.communicate()
    stranger = start_as_pid_500()
    os.killpg(tracer.pid, signal.SIGCONT)
    wait_until(lambda: report_so_far(torchtrace, tracer)["ops"])
    stranger.call("fill", 100)
    assert leftovers.altered_code(child_of(stranger)) == []
    container.call("fill", 4)
    os.kill(child_of(tracer), signal.SIGINT)
    report = json.loads(tracer.finish())
    assert counts(report) == {"aten::fill_": 7}
    assert sorted(process["pid"] for process in report["processes"]) == [1, 500]


class Killer:
    """Ends tracers at random moments. Most of an attach is planning, so it picks a phase first."""

    PHASES = ("recording", "attaching", "detaching", "starting")

    def __init__(self, job):
        self.job = job
        self.address_of_op = job.call("start_training")
        self.random = random.Random(0)
        self.seconds_to_start = 1.0

    def is_probed(self):
        with open(f"/proc/{self.job.pid}/mem", "rb") as memory:
            code = os.pread(memory.fileno(), 5, self.address_of_op)
        return code.removeprefix(b"\xf3\x0f\x1e\xfa")[0] == 0xCC

    def wait_for(self, phase, tracer):
        started = time.monotonic()
        if phase == "starting":
            time.sleep(self.random.uniform(0, self.seconds_to_start))
        elif phase == "attaching":
            while not self.is_probed():
                assert tracer.process.poll() is None, tracer.process.stderr.read()
                time.sleep(0.002)
            self.seconds_to_start = time.monotonic() - started
            time.sleep(self.random.uniform(0, 0.03))
        else:
            tracer.wait_for_message()
            time.sleep(self.random.uniform(0, 0.5))

    def kill(self, phase, tracer):
        """Returns the BPF objects that the tracer held, and whether probes were in at its death."""
        self.wait_for(phase, tracer)
        held = leftovers.bpf_objects_of(tracer.pid)
        if phase == "detaching":
            tracer.process.send_signal(signal.SIGINT)
            time.sleep(self.random.uniform(0, 0.15))
        was_probed = self.is_probed()
        tracer.process.kill()
        tracer.process.communicate()
        assert tracer.process.returncode in (-signal.SIGKILL, 0)
        return held, was_probed


def test_tracers_that_are_killed_at_random_leave_nothing(torchtrace, job, request):
    killer = Killer(job)
    descriptors = leftovers.descriptors(job.pid)
    tracers, objects, tally = [], set(), collections.Counter()
    for attach_number in range(request.config.getoption("attaches")):
        mode = list(MODES)[attach_number % 2]
        phase = Killer.PHASES[attach_number // 2 % len(Killer.PHASES)]
        tracer = torchtrace.start("-p", job.pid, *MODES[mode])
        held, was_probed = killer.kill(phase, tracer)
        assert leftovers.altered_code(job.pid) == [], (attach_number, mode, phase)
        tracers.append(tracer.pid)
        objects |= held
        tally[mode, phase, "probed" if was_probed else "not probed"] += 1
        tracer.capture.unlink(missing_ok=True)

    assert tally["exact", "recording", "probed"] > 0
    assert leftovers.descriptors(job.pid) == descriptors
    assert status_field(job.pid, "TracerPid") == "0"
    assert leftovers.tracefs_events_of(tracers) == set()
    assert objects
    wait_until(lambda: not any(leftovers.is_loaded(*each) for each in objects))
    steps, digest = job.call("stop_training")
    assert digest == job.untraced("digest_of_training", steps)
    print(f"{steps} steps, {len(objects)} BPF objects", *sorted(tally.items()), sep="\n")
