"""torchtrace memory and the memory exports, against the target's count and torch.profiler."""

import itertools
import json
import pickle
import subprocess

import pytest

from harness import TARGET_ENVIRONMENT, TARGETS, line_of, rows_by_name, wait_until

# Bytes that the target holds for a moment, to mark in the timeline where the events alone have
# brought it. The last census would correct the total, and a loaded machine has no time for one.
MARK = 7


@pytest.fixture
def target(start_target):
    return start_target("tensors.py")


def only_device(torchtrace, capture, *arguments):
    (device,) = torchtrace.memory(capture, *arguments)["devices"]
    assert not device["peak_is_lower_bound"]
    for point in device["timeline"]:
        assert sum(point["categories"].values()) == point["bytes"]
    return device


def levels(device):
    return [total for total, _ in itertools.groupby(point["bytes"] for point in device["timeline"])]


@pytest.mark.parametrize(
    "compiles", [pytest.param(False, marks=pytest.mark.matrix), True], ids=["eager", "compiled"]
)
def test_categories_at_the_peak_of_a_running_model(torchtrace, start_target, compiles):
    target = start_target("steady.py")
    for kind in ("conv", "transformer"):
        for trains in (True, False):
            parameters, state = target.call("start", kind, trains, compiles)
            tracer = torchtrace.attach(target)
            enough = target.call("steps") + 5
            wait_until(lambda enough=enough: target.call("steps") >= enough)
            tracer.stop()
            target.call("stop")
            device = only_device(torchtrace, tracer.capture)
            peak, case = device["at_peak"], (kind, trains, device["at_peak"])
            exact = [peak[name] for name in ("parameter", "gradient", "optimizer_state")]
            assert exact == [parameters, parameters * trains, state], case
            assert peak["unknown"] <= 0.05 * device["peak_bytes"], case
            assert peak["activation"] > 0, case
            assert torchtrace.memory(tracer.capture)["findings"] == [], case
            if compiles:
                continue
            theirs = target.call("profiler_peak")
            theirs.pop("unknown", None)
            agreed = sum(min(size, peak[name]) for name, size in theirs.items())
            print(case, theirs, agreed / sum(theirs.values()), peak["unknown"])
            assert agreed >= 0.9 * sum(theirs.values()), (case, theirs)


@pytest.mark.matrix
def test_it_starts_from_the_true_total_and_old_frees_are_ordinary(torchtrace, target):
    expected = target.call("train")
    target.call("hold_other_kinds", str(torchtrace.folder))
    before = target.call("count")["tensor_bytes"]
    tracer = torchtrace.attach(target)
    target.call("release", "mapped", "twice", "shared", "numpy", "deep")
    target.call("hold_briefly", MARK)
    after = target.call("count")["tensor_bytes"]
    report = tracer.report()
    assert (report["unsized_frees"], report["outside_ops"]["freed_bytes"]) == (0, 10080 + MARK)
    device = only_device(torchtrace, tracer.capture)
    totals = levels(device)
    assert (totals[0], totals[-3:]) == (before, [after, after + MARK, after])
    expected["input"] += 14000  # Shared memory is taken for a batch.
    assert {name: device["at_peak"][name] for name in expected} == expected
    modules = {share["module"]: share["bytes"] for share in device["by_module"]}
    assert modules["embedding"] == 4 * 50 * 32 * 4 + 4


@pytest.mark.matrix
def test_storages_that_bypass_the_allocator(torchtrace, target):
    tracer = torchtrace.attach(target)
    target.call("bypass_the_allocator", str(torchtrace.folder))
    target.call("hold_briefly", MARK)
    tracer.stop()
    device = only_device(torchtrace, tracer.capture)
    assert [(t["bytes"], t["origin"]) for t in device["tensors"]] == [
        (300_000, "mapped_file"),
        (200_000, "shared_memory"),
        (100_000, "external"),
    ]
    assert device["tensors"][2]["location"] == line_of("tensors.py", "from numpy")
    assert levels(device)[-3:] == [0, MARK, 0]


def test_a_recording_of_a_furious_allocator_is_exact(torchtrace, target):
    slots = 300
    target.call("churn", slots)
    tracer = torchtrace.attach(target)
    wait_until(lambda: tracer.capture.stat().st_size > 50_000)  # Well beyond the census.
    assert tracer.report()["unsized_frees"] == 0
    device = only_device(torchtrace, tracer.capture)
    full = 4 * (77 + sum(range(1000, 1000 + slots)))
    assert device["peak_bytes"] == full
    assert min(point["bytes"] for point in device["timeline"]) >= full - 4 * (1000 + slots)


@pytest.mark.parametrize("launched", [False, True])
def test_three_models_one_after_another(torchtrace, start_target, python, launched):
    widths = [512, 128, 256]
    if launched:
        tracer = torchtrace.start("--json", "--", python, TARGETS / "tensors.py")
        output, _ = tracer.process.communicate(json.dumps(["run_models", *widths]))
        sizes, capture = json.loads(output.splitlines()[1]), tracer.capture
    else:
        sizes, capture = torchtrace.record(start_target("tensors.py"), "run_models", *widths)
    for width, size in zip(widths, sizes, strict=True):
        peak = only_device(torchtrace, capture, "--label", f"model {width}")["at_peak"]
        assert [peak["parameter"], peak["optimizer_state"], peak["unknown"]] == [size, size, 0]
        assert 0 < peak["gradient"] <= size
    assert only_device(torchtrace, capture)["timeline"][-1]["bytes"] == 0
    for row in rows_by_name(torchtrace.report(capture)).values():
        assert min(value for key, value in row.items() if key.endswith("bytes")) >= 0


def test_tensors_that_pile_up_and_those_that_do_not(torchtrace, target):
    def findings(way):
        rate, capture = torchtrace.record(target, "repeat", way, 70)
        target.call("release", "history")
        found = torchtrace.memory(capture)["findings"]
        for finding in found:
            assert finding["bytes_per_second"] == pytest.approx(rate * 65536, rel=0.25)
            assert finding["summary"] in " ".join(torchtrace.run("memory", capture).stdout.split())
        return [(f["kind"], f["location"], "Small views" in f["summary"]) for f in found]

    made, received = line_of("tensors.py", "made"), line_of("tensors.py", "received")
    assert findings("outputs") == [("tensor_growth", made, False)]
    assert findings("views") == [("tensor_growth", made, True)]
    assert findings("batches") == [("shared_memory", received, False)]
    assert findings("warm-up") == []
    target.call("fill_cache", 200)
    assert findings("outputs") == []


def test_the_exports_agree_with_the_report(torchtrace, target, python):
    target.call("train")
    _, capture = torchtrace.record(target, "repeat", "outputs", 10)
    device = only_device(torchtrace, capture)
    peak, end = device["peak_bytes"], device["timeline"][-1]["bytes"]

    def export(name, *arguments):
        path = torchtrace.folder / name
        torchtrace.run("export", capture, "--format", name, "-o", path, *arguments)
        return path

    times, rows = json.loads(export("memory-timeline").read_text())
    assert (len(times), sorted(times)) == (len(rows), times)
    order = ["parameter", "optimizer_state", "input", "temporary", "activation", "gradient"]
    order += ["autograd_detail", "unknown"]
    assert [0, *(device["at_peak"][name] for name in order)] in rows

    for metric, total in (("peak", peak), ("live", end)):
        stacks = export("folded", "--metric", metric).read_text().splitlines()
        assert sum(int(line.split()[-1]) for line in stacks) == total
        assert "[not seen being made];[parameter];embedding.weight 6400" in stacks
        assert "storages" in export("flamegraph", "--metric", metric).read_text()
    (kept,) = (line for line in stacks if line_of("tensors.py", "made") in line)
    assert kept.endswith(f"aten::linear;aten::addmm;[activation] {10 * 65536}")

    events = json.loads(export("chrome").read_text())["traceEvents"]
    changes = [event["args"] for event in events if event["name"] == "[memory]"]
    assert max(change["Total Allocated"] for change in changes) == peak
    assert sum(change["Bytes"] for change in changes) == end - device["timeline"][0]["bytes"]
    assert max(sum(e["args"].values()) for e in events if e["ph"] == "C") == peak

    snapshot = pickle.loads(export("snapshot").read_bytes())
    assert sum(segment["total_size"] for segment in snapshot["segments"]) == end
    viewer = [python, TARGETS.parent / "consumers/load_in_memory_viz.py"]
    seen = subprocess.check_output(
        [*viewer, torchtrace.folder / "snapshot"], env=TARGET_ENVIRONMENT
    )
    assert f"segments: {len(snapshot['segments'])}" in seen.decode()
    assert "= cudaMalloc(" in seen.decode()

    text = torchtrace.run("memory", capture, env={"COLUMNS": "70"}).stdout
    assert max(map(len, text.splitlines())) <= 70
    assert "AAAA" in text
    assert "aten::linear at tensors.py" in torchtrace.run("memory", capture).stdout
