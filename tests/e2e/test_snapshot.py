"""torchtrace snapshot, against the target's own count."""

import os
import signal
from pathlib import Path

import pytest

from harness import NOBODY, Target, line_of, status_field, wait_until


@pytest.fixture
def target(start_target):
    return start_target("tensors.py")


def by_size(process):
    return {tensor["bytes"]: tensor for tensor in process["tensors"]}


@pytest.mark.matrix
def test_the_census_equals_pythons_count(torchtrace, target):
    expected = target.call("train")
    target.call("hold_other_kinds", str(torchtrace.folder))
    counted = target.call("count")
    (process,) = torchtrace.snapshot(target)
    assert {key: process[key] for key in counted} == counted
    assert {key: process["categories"][key] for key in expected} == expected
    assert sum(process["categories"].values()) == counted["tensor_bytes"]

    named = {t["name"]: (t["category"], t["shape"], t["dtype"]) for t in process["tensors"]}
    assert named["embedding.weight"] == ("parameter", [50, 32], "float32")
    assert "head.weight" not in named
    assert named["frozen"] == ("parameter", [32], "float64")
    assert named["blocks.1.0.bias.grad"] == ("gradient", [32], "float32")
    assert named["blocks.0.0.weight.exp_avg_sq"] == ("optimizer_state", [32, 32], "float32")
    assert named["blocks.0.1.num_batches_tracked"] == ("input", [], "int64")
    tensors = by_size(process)
    assert [tensors[size]["origin"] for size in (12000, 20000, 14000, 72000, 10080)] == [
        "mapped_file",
        "mapped_file",
        "shared_memory",
        "external",
        "allocator",
    ]
    assert (tensors[10080]["shape"], tensors[10080]["dtype"]) == ([*range(1, 8)], "bfloat16")
    assert {tensor["device"] for tensor in process["tensors"]} == {"cpu"}


@pytest.mark.matrix
def test_saved_tensors_sparse_gradients_and_small_views(torchtrace, target):
    target.call("hold_graph_and_views")
    (process,) = torchtrace.snapshot(target)
    of_weight = sorted(t["category"] for t in process["tensors"] if t["bytes"] == 4004)
    assert of_weight == ["activation", "parameter"]
    tensors = by_size(process)
    assert (tensors[17 * 13 * 4]["category"], tensors[17 * 13 * 4]["name"]) == (
        "gradient",
        "weight.grad",
    )
    viewed = [tensors[rows * 2000].get("viewed_bytes") for rows in (200, 300, 400)]
    assert viewed == [2000, 2000, None]
    assert "kept alive by a view of 1.95 KiB" in torchtrace.run("snapshot", "-p", target.pid).stdout


@pytest.mark.matrix
def test_only_a_functions_own_tensors_are_taken_for_saved(torchtrace, target):
    target.call("hold_tensors_among_functions")
    (process,) = torchtrace.snapshot(target)
    assert [t["category"] for t in process["tensors"] if t["bytes"] == 4008] == ["unknown"] * 500
    assert [t["category"] for t in process["tensors"] if t["bytes"] == 4012] == ["activation"]


@pytest.mark.matrix
def test_threads_of_a_blocked_and_of_a_stopped_process(torchtrace, target):
    target.call("block_a_thread")

    def waiter():
        (process,) = torchtrace.snapshot(target)
        assert process["threads"][0]["name"] == "MainThread"
        (thread,) = (each for each in process["threads"] if each["name"] == "waiter")
        return thread["state"], thread["stack"][0]

    line = line_of("tensors.py", "blocked") + ":wait_for_ever"
    wait_until(lambda: waiter() == ("sleeping", line))
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: waiter() == ("stopped", line))
    assert f"    {line}\n" in torchtrace.run("snapshot", "-p", target.pid).stdout


def test_it_makes_no_page_resident_and_copies_none(torchtrace, target):
    def resident(pid):
        totals = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return [int(totals.split(f"\n{key}:")[1].split()[0]) for key in ("Rss", "Private_Dirty")]

    target.call("hold_untouched", 1 << 30)
    pids = [target.pid, target.call("fork_sleeper")]
    torchtrace.snapshot(target)  # The child has gone to sleep by the time that this is done.
    wait_until(lambda: all(status_field(pid, "State") == "S" for pid in pids))
    before = [resident(pid) for pid in pids]
    processes = torchtrace.snapshot(target)
    assert [(p["pid"], p["tensor_bytes"]) for p in processes] == [(pid, 1 << 30) for pid in pids]
    assert [resident(pid) for pid in pids] == before
    assert processes[1]["threads"][0]["stack"][0].endswith(":fork_sleeper")
    # Reading the pages that they share would have made all 200 MB and more private.
    assert before[1][1] < 20_000


def test_a_furious_allocator_gives_no_phantoms(torchtrace, target):
    slots = 300
    target.call("churn", slots)
    for _ in range(8):
        (process,) = torchtrace.snapshot(target)
        sizes = [tensor["bytes"] for tensor in process["tensors"]]
        assert len(set(sizes)) == len(sizes)
        assert set(sizes) - {4 * (1000 + slot) for slot in range(slots)} == {4 * 77}
        assert process["changing"]


def test_an_unknown_layout_gives_a_message_and_no_figures(torchtrace, target, adopt, stand_in):
    target.call("imitate_another_layout")
    for each in (target, adopt(Target([stand_in])).wait_until_ready()):
        result = torchtrace.run("snapshot", "-p", each.pid)
        assert "the layout of this libtorch's tensors is not known" in result.stderr
        assert "Tensors:" not in result.stdout
        (process,) = torchtrace.snapshot(each)
        assert (process["tensor_bytes"], process["tensors"]) == (None, None)
        assert process["threads"][0]["tid"] == each.pid


def test_it_needs_no_bpf_and_says_what_it_does_need(torchtrace, target, sleeper):
    target.call("hold_untouched", 1234)
    drop = "-bpf,-perfmon,-sys_admin,-checkpoint_restore"
    prefix = ["setpriv", f"--bounding-set={drop}", f"--inh-caps={drop}"]
    assert (
        "1.21 KiB in 1 storage"
        in torchtrace.run("snapshot", "-p", target.pid, prefix=prefix).stdout
    )
    assert "sudo" in torchtrace.run("snapshot", "-p", target.pid, user=NOBODY, status=1).stderr
    assert "no libtorch" in torchtrace.run("snapshot", "-p", sleeper.pid, status=1).stderr
    assert "--pid is required" in torchtrace.run("snapshot", status=2).stderr
