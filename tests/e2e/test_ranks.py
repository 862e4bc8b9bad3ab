"""A two-rank gloo DDP job under torchrun, captured rank by rank and as a whole."""

import gzip
import json
import shutil
import socket
import statistics
import subprocess
from collections import Counter

import pytest

from harness import TARGET_ENVIRONMENT, TARGETS, Child, counts, line_of, wait_until, workplace
from other_clock import shift_clocks
from test_export import load_in

SECOND = 10**9
WALL_CLOCK_ERROR = -7 * SECOND
WITH_OTHER_CLOCKS = ["unshare", "--time", "--monotonic", "500", "--boottime", "500"]


class Job:
    def __init__(self, torchtrace, python):
        self.torchtrace = torchtrace
        self.folder = torchtrace.folder / "job"
        self.folder.mkdir()
        (self.folder / "slow").write_text("")
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        command = [python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        # As srun sets them for a machine's task.
        slurm = {"SLURM_PROCID": "1", "SLURM_NTASKS": "4", "SLURM_LOCALID": "0"}
        self.agent = Child(
            [*command, TARGETS / "ranks.py", self.folder],
            env={**TARGET_ENVIRONMENT, **slurm, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.DEVNULL,
        )

    def wait_until_ready(self):
        wait_until(lambda: len(list(self.folder.glob("[01].*"))) == 2, seconds=180)
        self.progress = sorted(self.folder.glob("[01].*"))
        self.pids = [int(path.suffix[1:]) for path in self.progress]

    def close(self):
        # Each rank has a session of its own, which only the agent ends.
        self.agent.process.terminate()
        self.agent.process.wait()
        self.agent.close()

    def make_steps(self, count):
        last = self.progress[0].stat().st_size + count
        wait_until(lambda: self.progress[0].stat().st_size >= last, seconds=120)

    def slow_down(self, way):
        (self.folder / "slow").write_text(way)
        self.make_steps(2)

    def attach(self, pid, *options, **more):
        tracer = self.torchtrace.start("-p", pid, "--json", *options, **more)
        tracer.wait_for_message()
        return tracer

    def record_each(self, way, steps, *options):
        """Rank 1's capture starts later and ends later, and its clocks are others."""
        self.slow_down(way)
        first = self.attach(self.pids[0], *options)
        self.make_steps(4)
        second = self.attach(self.pids[1], *options, prefix=WITH_OTHER_CLOCKS)
        self.make_steps(steps)
        first.stop()
        self.make_steps(2)
        second.stop()
        shift_clocks(second.capture, monotonic=1234 * SECOND, wall=WALL_CLOCK_ERROR)
        return first.capture, second.capture

    def record_all(self, way, steps):
        self.slow_down(way)
        tracer = self.attach(self.agent.pid)
        self.make_steps(steps)
        return tracer.report(), tracer.capture


@pytest.fixture(scope="module")
def job(binary, python):
    with workplace(binary) as torchtrace:
        job = torchtrace.adopt(Job(torchtrace, python))
        job.wait_until_ready()
        yield job


@pytest.fixture(scope="module")
def sleepy(job):
    return job.record_each("sleep", 40, "--exact")


def stragglers(report):
    return [
        (finding["rank"], finding["pid"], finding["location"])
        for finding in report["findings"]
        if finding["kind"] == "straggler"
    ]


def test_names_the_rank_and_line_whatever_the_clocks_say(torchtrace, job, sleepy):
    report = torchtrace.report(*reversed(sleepy))
    assert stragglers(report) == [(1, job.pids[1], line_of("ranks.py", "a sleep"))]
    assert report["world_size"] == 2
    assert [(rank["rank"], rank["pid"]) for rank in report["ranks"]] == list(enumerate(job.pids))
    fast, slow = report["ranks"]
    assert slow["aligned_by"] == "collectives"
    # A pairing that is wrong by one step would be out by 70 ms or more.
    assert slow["clock_error_ns"] == pytest.approx(WALL_CLOCK_ERROR, abs=0.03 * SECOND)
    assert slow["first_step"] > fast["first_step"] == 0
    assert fast["collective_ns"] > slow["collective_ns"]
    text = " ".join(torchtrace.run("report", *sleepy).stdout.split())
    assert "Ranks: 2 of 2" in text
    assert "holds up the others by" in text


def test_the_rows_are_the_sum_of_the_captures(torchtrace, sleepy):
    alone = [Counter(counts(torchtrace.report(capture))) for capture in sleepy]
    assert counts(torchtrace.report(*sleepy)) == alone[0] + alone[1]


def test_steps_are_selected_by_the_jobs_numbers(torchtrace, sleepy):
    first = torchtrace.report(*sleepy)["ranks"][1]["first_step"]
    report = torchtrace.report(*sleepy, "--steps", f"{first + 2}:{first + 7}")
    assert counts(report)["c10d::allreduce_"] == 2 * 5
    before = torchtrace.run("report", *sleepy, "--steps", "0", status=1)
    assert f"{sleepy[1]}: no step is selected: the capture has steps {first} to" in before.stderr


def test_a_rank_with_more_ops_under_the_default_budget(torchtrace, job):
    report = torchtrace.report(*job.record_each("ops", 25))
    assert stragglers(report) == [(1, job.pids[1], line_of("ranks.py", "more ops"))]


def test_one_capture_of_torchrun_has_the_same(torchtrace, job):
    live, capture = job.record_all("data", 20)
    assert stragglers(live) == [(1, job.pids[1], line_of("ranks.py", "a slow read"))]
    assert [rank["pid"] for rank in live["ranks"]] == job.pids
    assert torchtrace.report(capture)["findings"] == live["findings"]


def test_ranks_that_are_equally_slow_have_no_straggler(job):
    report, _ = job.record_all("with rank 0", 24)
    assert len(report["ranks"]) == 2
    assert stragglers(report) == []


def test_a_rank_is_not_compared_with_its_copy(torchtrace, sleepy):
    copy = shutil.copy(sleepy[1], torchtrace.folder / "copy")
    report = torchtrace.report(sleepy[1], copy)
    assert stragglers(report) == []
    assert f"Rank 1 is in both {sleepy[1]} and {copy}" in " ".join(report["warnings"])
    export = ("export", sleepy[1], copy, "--format", "tensorboard", "-o", "logs")
    assert "rank 1 is in both" in torchtrace.run(*export, status=1).stderr
    assert not (torchtrace.folder / "logs").exists()


def test_an_unreadable_capture_is_left_out_and_named(torchtrace, sleepy):
    (torchtrace.folder / "empty").touch()
    result = torchtrace.run("report", "empty", *sleepy, "missing", "--json", status=1)
    assert "the report lacks 2 of 4 captures" in result.stderr
    report = json.loads(result.stdout)
    assert len(stragglers(report)) == 1
    left_out = " ".join(text for text in report["warnings"] if text.startswith("Left out"))
    assert "empty" in left_out
    assert "missing" in left_out


def test_traces_that_are_exported_together_share_a_clock_and_steps(torchtrace, sleepy):
    torchtrace.run("export", *reversed(sleepy), "--format", "tensorboard", "-o", "logs")
    ends, bases = {}, set()
    for path in (torchtrace.folder / "logs").iterdir():
        trace = json.loads(gzip.decompress(path.read_bytes()))
        assert trace["distributedInfo"]["world_size"] == 2
        bases.add(trace["baseTimeNanoseconds"])
        ends[trace["distributedInfo"]["rank"]] = {
            int(event["name"].split("#")[1]): event["ts"] + event["dur"]
            for event in trace["traceEvents"]
            if event["name"].startswith("ProfilerStep#")
        }
    assert len(bases) == 1
    common = ends[0].keys() & ends[1].keys()
    assert len(common) >= 35
    assert statistics.median(abs(ends[0][step] - ends[1][step]) for step in common) < 30_000
    ranks = load_in("hta", torchtrace.folder / "logs")
    assert {int(rank): loaded["iterations"] for rank, loaded in ranks.items()} == {
        rank: sorted(steps) for rank, steps in ends.items()
    }


def test_traces_that_are_exported_alone_load_as_one_job(torchtrace, sleepy):
    (torchtrace.folder / "logs").mkdir()
    for capture in sleepy:
        torchtrace.run("export", capture, "--format", "chrome", "-o", f"logs/{capture.stem}.json")
    ranks = load_in("hta", torchtrace.folder / "logs")
    assert sorted(ranks) == ["0", "1"]
    assert all(rank["counts"]["c10d::allreduce_"] >= 35 for rank in ranks.values())
