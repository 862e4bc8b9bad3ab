"""The breakdown of resident memory, its findings, a kill for want of memory, and --max-size."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from harness import TARGETS, Target, inside, limit_memory, line_of, wait_until


def kernel_figure(pid, key):
    totals = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(totals.split(f"\n{key}:")[1].split()[0]) * 1024


@pytest.mark.matrix
@pytest.mark.alone
def test_each_part_is_what_the_target_reports(torchtrace, start_target):
    target = start_target("growing.py")

    def measure():
        own = target.call("own_figures")
        (process,) = torchtrace.snapshot(target)
        parts = process["breakdown"]
        assert sum(parts.values()) == process["pss_bytes"]
        assert process["rss_bytes"] == pytest.approx(kernel_figure(target.pid, "Rss"), rel=0.002)
        assert parts["unexplained"] < 0.01 * process["pss_bytes"]
        assert parts["python"] == pytest.approx(own["python"], rel=0.1)
        return own, parts

    own_before, before = measure()
    added = target.call("fill")
    own, parts = measure()
    added["heap"] = own["malloc"] - own_before["malloc"] - added["tensors"]
    added["freed_heap"] = own["freed_heap"] - own_before["freed_heap"]
    assert {name: parts[name] - before[name] for name in added} == pytest.approx(added, rel=0.1)
    assert parts["heap"] + parts["tensors"] == pytest.approx(own["malloc"], rel=0.1)
    assert parts["freed_heap"] == pytest.approx(own["freed_heap"], rel=0.1)
    assert 0 < parts["stacks"] < 4 << 20


def test_another_allocators_heap_is_not_guessed_at(torchtrace, start_target):
    target = start_target("growing.py", prefix=["env", "LD_PRELOAD=libjemalloc.so.2"])
    (before,) = torchtrace.snapshot(target)
    target.call("allocate_both")
    (process,) = torchtrace.snapshot(target)
    assert process["tensor_bytes"] - before["tensor_bytes"] == 40_000_000
    assert (process["allocator"], process["breakdown"]["freed_heap"]) == ("jemalloc", 0)
    assert "The job uses jemalloc" in torchtrace.run("snapshot", "-p", target.pid).stdout


GROWTH = {
    "tensors": "tensor_growth",
    "arrays": "heap_growth",
    "large_arrays": "heap_growth",
    "objects": "python_growth",
    "graph": "graph_growth",
    "holes": "fragmentation",
    "mappings": "mmap_growth",
    "shared": "shared_memory",
    "shapes": "heap_growth",
    "copies": "copy_on_write",
    "healthy": None,
    "bounded": None,
    "warming": None,
}


@pytest.mark.alone  # On a crowded machine there are too few breakdowns to tell a rate by.
@pytest.mark.parametrize(
    "names",
    [
        ["tensors", "objects", "mappings", "warming", "shared"],
        ["arrays", "graph", "healthy", "bounded"],
        ["large_arrays", "holes", "shapes", "copies"],
    ],
    ids="+".join,
)
def test_the_first_finding_names_the_kind_the_line_and_the_rate(torchtrace, python, adopt, names):
    """The jobs mostly sleep, so several are recorded at once, each by a tracer of its own."""

    def own_bytes(name, pid):
        return kernel_figure(
            pid, {"copies": "Private_Dirty", "shared": "Pss_Shmem"}.get(name, "Anonymous")
        )

    targets = [adopt(Target([python, TARGETS / "growing.py"])) for _ in names]
    for target, name in zip(targets, names, strict=True):
        target.wait_until_ready().call("prepare", name)
    tracers = [torchtrace.start("-p", target.pid) for target in targets]
    for tracer in tracers:
        tracer.wait_for_message()
    pids = [target.call("start", name) for target, name in zip(targets, names, strict=True)]
    time.sleep(1)
    started, before = time.monotonic(), list(map(own_bytes, names, pids))
    time.sleep(14)
    seconds, after = time.monotonic() - started, list(map(own_bytes, names, pids))
    for tracer in tracers:
        tracer.process.terminate()
    for name, pid, tracer, first, last in zip(names, pids, tracers, before, after, strict=True):
        tracer.finish()
        memory = torchtrace.memory(tracer.capture)
        for process in memory["processes"]:
            assert process["breakdown"]["unexplained"] < 0.05 * process["pss_bytes"], name
        if GROWTH[name] is None:
            assert memory["findings"] == [], name
            continue
        assert memory["findings"], name
        finding, line = memory["findings"][0], line_of("growing.py", name)
        assert (finding["kind"], finding["pid"], finding["location"]) == (GROWTH[name], pid, line)
        # The shapes' growth is shared among blocks, generated code and holes.
        least = 0.4 if name == "shapes" else 0.75
        assert least < finding["bytes_per_second"] * seconds / (last - first) < 1.25, name
        assert ("oneDNN" in finding["advice"]) == (name == "shapes")
        assert line in torchtrace.run("memory", tracer.capture).stdout


def test_resident_stacks_run_from_python_through_ops_to_native_code(torchtrace, start_target):
    _, capture = torchtrace.record(start_target("growing.py"), "allocate_both")
    export = ["export", capture, "--metric", "resident", "--format"]
    lines = torchtrace.run(*export, "folded", "-o", "-").stdout.splitlines()
    tensor = [line for line in lines if ";[tensors] " in line]
    assert sum(int(line.split()[-1]) for line in tensor) == pytest.approx(40e6, rel=0.05)
    heaviest = max(tensor, key=lambda line: int(line.split()[-1]))
    places = [
        heaviest.index(part) for part in (":allocate_both;", ";aten::fill_;", ";at::native::")
    ]
    assert places == sorted(places)

    torchtrace.run(*export, "flamegraph", "-o", "flame.svg")
    assert "became resident" in (torchtrace.folder / "flame.svg").read_text()
    torchtrace.run(*export, "pprof", "-o", "resident.pb.gz")
    pprof = ["go", "tool", "pprof", "-top", "-cum", torchtrace.folder / "resident.pb.gz"]
    top = subprocess.check_output(pprof, text=True)
    assert "Type: inuse_space" in top
    assert "growing.py:allocate_both" in top


def test_the_report_outlives_a_kill_for_want_of_memory(memory_cgroup, torchtrace, start_target):
    target = start_target("growing.py", prefix=inside(memory_cgroup))
    limit = (kernel_figure(target.pid, "Rss") // (1 << 20) + 300) << 20
    limit_memory(memory_cgroup.parent, limit)
    tracer = torchtrace.attach(target)
    target.send("hog")
    report = json.loads(tracer.finish())
    assert target.process.wait() == -9
    assert any("killed for want of memory" in warning for warning in report["warnings"])

    memory = torchtrace.memory(tracer.capture)
    finding, (process,) = memory["findings"][0], memory["processes"]
    assert (finding["kind"], finding["pid"]) == ("out_of_memory", target.pid)
    assert finding["location"] == line_of("growing.py", "hog")
    assert process["out_of_memory"]["limit_bytes"] == limit
    assert process["out_of_memory"]["cgroup"].endswith(memory_cgroup.parent.name)
    assert memory_cgroup.parent.name in finding["summary"]
    assert "before, it held: tensors" in finding["evidence"][0]


def test_an_ordinary_kill_is_not_taken_for_one(torchtrace, start_target):
    target = start_target("growing.py")
    tracer = torchtrace.attach(target)
    target.process.kill()
    tracer.finish()
    assert torchtrace.memory(tracer.capture)["findings"] == []


def test_max_size_keeps_the_latest_part(torchtrace, start_target):
    target = start_target("ops.py")
    tracer = torchtrace.attach(target, "--max-size", "1M")

    def start_of_file():
        target.call("sines", 20_000)
        assert tracer.capture.stat().st_size <= 1 << 20
        with tracer.capture.open("rb") as capture:
            return capture.read(64)

    wait_until(lambda: len(start_of_file()) == 64)
    first = start_of_file()
    wait_until(lambda: start_of_file() != first, seconds=200)
    target.call("sines", 1)
    whole, kept = tracer.report(), torchtrace.report(tracer.capture)
    (warning,) = kept["warnings"]
    assert "its beginning is missing" in warning
    calls = [sum(row["count"] for row in report["ops"]) for report in (kept, whole)]
    assert 20_000 < calls[0] < calls[1]
    assert torchtrace.memory(tracer.capture)["processes"][0]["timeline"]
    refused = torchtrace.run("-p", target.pid, "--max-size", "1M", "-o", "/dev/null", status=1)
    assert "regular file" in refused.stderr
