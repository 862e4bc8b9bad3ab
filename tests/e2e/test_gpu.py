"""PyPI's CUDA build of PyTorch, with the real shim and probes, over tests/cuda_stand_in."""

import collections
import json
import signal
from pathlib import Path

import pytest

from harness import TARGET_ENVIRONMENT, TARGETS, Target, line_of, rows_by_name, wait_until
from test_export import VALIDATE, load_in, run_tool

MIB = 1 << 20
MS = 1_000_000


@pytest.fixture(scope="module")
def shim_variable(binary):
    return f"CUDA_INJECTION64_PATH={binary.parents[1]}/lib/torchtrace/libtorchtrace_cupti.so"


@pytest.fixture(scope="module")
def shared(python, on_the_stand_in, shim_variable):
    """Two jobs for the tests that leave no trace in them: without the shim, and with it."""
    commands = (
        [*on_the_stand_in, *more, python, TARGETS / "gpu.py"] for more in ([], [shim_variable])
    )
    jobs = [Target(command, env=TARGET_ENVIRONMENT) for command in commands]
    yield [job.wait_until_ready() for job in jobs]
    for job in jobs:
        job.close()


@pytest.fixture
def bare(shared):
    return shared[0]


@pytest.fixture
def prepared(shared):
    return shared[1]


@pytest.fixture
def start_job(start_target, on_the_stand_in):
    return lambda *settings: start_target("gpu.py", prefix=[*on_the_stand_in, *settings])


@pytest.fixture(scope="module")
def profiled(python, on_the_stand_in):
    """For three steps. torch.profiler leaves its clock in CUPTI, so it has a job of its own."""
    job = Target([*on_the_stand_in, python, TARGETS / "gpu.py"])
    try:
        return job.wait_until_ready().call("profiled", 3)
    finally:
        job.close()


def at(mark):
    return line_of("gpu.py", mark)


def gpu_of(memory):
    (device,) = (device for device in memory["devices"] if device["device"] == "cuda:0")
    return device


def check_lines(torchtrace, capture, expected):
    found = collections.Counter()
    for row in torchtrace.report(capture, "--group-by", "stack")["ops"]:
        for frame in row["stack"]:
            found[frame.rsplit(":", 1)[0]] += row["self_gpu_ns"]
    assert len(expected) == 4
    assert min(expected.values()) > 0
    assert {mark: found[at(mark)] for mark in expected} == expected


def check_ops(report, profiled):
    own = {row["name"]: row["self_gpu_ns"] for row in report["ops"] if row["self_gpu_ns"]}
    assert own == profiled["ops"]
    kernels = {row["name"]: [row["count"], row["gpu_ns"]] for row in report["gpu"]["kernels"]}
    assert kernels == profiled["kernels"]


@pytest.mark.parametrize("way", ["variable", "inject"])
def test_a_running_jobs_kernels_land_on_their_ops_and_lines(
    way, torchtrace, prepared, start_job, profiled
):
    job = prepared if way == "variable" else start_job()
    tracer = torchtrace.attach(job, *(["--inject"] if way == "inject" else []))
    trained = job.call("train", 3)
    report = tracer.report()
    assert report["warnings"] == []
    assert report["gpu"]["gpu_ns"] == trained["gpu_ns"]
    check_ops(report, profiled)
    assert gpu_of(torchtrace.memory(tracer.capture))["peak_bytes"] == trained["peak_bytes"]

    expected, capture = torchtrace.record(job, "lines")  # An injected shim stays.
    check_lines(torchtrace, capture, expected)
    assert torchtrace.report(capture)["warnings"] == []
    job.call("prepare")


def test_a_command_from_its_first_kernel(torchtrace, python, on_the_stand_in, profiled):
    command = [*on_the_stand_in, python, TARGETS / "gpu.py", "everything"]
    result = torchtrace.run("--exact", "--json", "-o", "all.ttrace", "--", *command)
    (truth,) = (json.loads(line) for line in result.stderr.splitlines() if line.startswith("{"))
    report = json.loads(result.stdout)
    assert report["warnings"] == []
    assert sum(row["count"] for row in report["gpu"]["kernels"]) == truth["all"]["count"]
    assert sum(row["self_gpu_ns"] for row in report["ops"]) == truth["all"]["gpu_ns"]
    check_ops(torchtrace.report("all.ttrace", "--steps", "1:4"), profiled)
    check_lines(torchtrace, "all.ttrace", truth["lines"])
    device = gpu_of(torchtrace.memory("all.ttrace"))
    assert (device["peak_bytes"], device["peak_is_lower_bound"]) == (
        truth["all"]["peak_bytes"],
        False,
    )


def test_labels_modules_tables_and_exports(torchtrace, prepared, python):
    trained, capture = torchtrace.record(prepared, "train", 4)
    rows = rows_by_name(torchtrace.report(capture))
    under_label = torchtrace.report(capture, "--label", "forward")
    assert 0 < under_label["gpu"]["gpu_ns"] == rows["forward"]["gpu_ns"] < trained["gpu_ns"]
    by_module = torchtrace.report(capture, "--group-by", "module")["ops"]
    in_head = {row["name"] for row in by_module if row["module"] == "head" and row["self_gpu_ns"]}
    assert {"aten::addmm", "aten::mm"} <= in_head  # The second is its backward's.

    table = torchtrace.run("report", capture).stdout
    for text in ("Self CUDA %", "CUDA Mem", "Kernel", "cuda:0 of PID", "the host was in"):
        assert text in table
    assert "no CUPTI shim" not in table

    folded = torchtrace.run("export", capture, "--format", "folded", "--metric", "gpu", "-o", "-")
    stacks = [line.rsplit(" ", 1) for line in folded.stdout.splitlines()]
    assert sum(int(time) for _, time in stacks) == trained["gpu_ns"] // 1000
    assert any(
        at("upload") in stack and stack.endswith("(Pageable -> Device)") for stack, _ in stacks
    )

    torchtrace.run("export", capture, "--format", "chrome", "-o", "trace.json")
    events = json.loads((torchtrace.folder / "trace.json").read_text())["traceEvents"]
    by_category = collections.defaultdict(list)
    for event in events:
        by_category[event.get("cat")].append(event)
    work = [event for kind in ("kernel", "gpu_memcpy", "gpu_memset") for event in by_category[kind]]
    assert len(work) == trained["count"]
    calls = by_category["cuda_runtime"] + by_category["cuda_driver"]
    launches = {call["args"]["correlation"]: call for call in calls}
    ops = {op["args"]["External id"]: op for op in by_category["cpu_op"]}
    flows = {(flow["id"], flow["ph"]): flow for flow in by_category["ac2g"]}
    for each in work:
        correlation = each["args"]["correlation"]
        launch, op = launches[correlation], ops[each["args"]["External id"]]
        assert op["ts"] <= launch["ts"] <= op["ts"] + op["dur"]
        assert -100 < each["ts"] - launch["ts"] < 1_000_000  # One clock.
        assert (flows[correlation, "s"]["ts"], flows[correlation, "f"]["ts"]) == (
            launch["ts"],
            each["ts"],
        )
        assert (each["pid"], each["tid"]) == (0, each["args"]["stream"])
    assert (
        run_tool(python, "-c", VALIDATE, torchtrace.folder / "trace.json").stdout == "(True, [])\n"
    )

    torchtrace.run("export", capture, "--format", "tensorboard", "-o", "logs")
    (rank,) = load_in("hta", torchtrace.folder / "logs").values()
    assert rank["counts"]["Memcpy HtoD (Pageable -> Device)"] >= 3


def test_a_label_has_the_work_of_the_backward_thread_that_it_waits_for(torchtrace, prepared):
    truth, capture = torchtrace.record(prepared, "backward_under_a_label")
    assert rows_by_name(torchtrace.report(capture))["backward"]["gpu_ns"] == truth["gpu_ns"]
    under_label = torchtrace.report(capture, "--label", "backward")
    assert under_label["gpu"]["gpu_ns"] == truth["gpu_ns"]
    assert sum(row["self_gpu_ns"] for row in under_label["ops"]) == truth["gpu_ns"]


def test_memory_launches_and_waits_with_no_shim(torchtrace, bare):
    trained, capture = torchtrace.record(bare, "train", 4)
    report = torchtrace.report(capture)
    gpu, rows = report["gpu"], rows_by_name(report)
    assert (gpu["has_kernel_times"], gpu["kernels"], report["warnings"]) == (False, [], [])
    transfers = sum(row["count"] for name, row in rows.items() if name.startswith("cudaMem"))
    assert gpu["launches"] + transfers == trained["count"]
    assert rows["aten::addmm"]["launches"] >= rows["aten::addmm"]["count"] > 0
    assert rows["aten::addmm"]["gpu_allocated_bytes"] > 0 == rows["aten::addmm"]["allocated_bytes"]
    assert ("aten::to", at("upload"), 4) in [
        (w["op"], w["location"], w["count"]) for w in gpu["waits"]
    ]
    assert "Record with --inject" in torchtrace.run("report", capture).stdout
    refusal = torchtrace.run(
        "export", capture, "--format", "folded", "--metric", "gpu", "-o", "-", status=1
    )
    assert "--inject" in refusal.stderr

    device = gpu_of(torchtrace.memory(capture))
    assert (device["peak_bytes"], device["peak_is_lower_bound"]) == (trained["peak_bytes"], False)
    assert device["peak_reserved_bytes"] == trained["reserved_bytes"]
    assert device["timeline"][-1]["bytes"] <= trained["bytes"]
    at_peak, parameters = device["at_peak"], bare.call("parameter_bytes")
    assert sum(at_peak.values()) == device["peak_bytes"]
    assert parameters <= at_peak["parameter"] < 1.1 * parameters  # Blocks are rounded up.
    assert at_peak["optimizer_state"] == 2 * at_peak["parameter"]
    assert at_peak["activation"] > 0
    assert at("model") in [line["location"] for line in device["by_line"]]


def test_a_snapshot_has_the_gpus_tensors(torchtrace, bare):
    (process,) = torchtrace.snapshot(bare)
    tensors = {tensor["name"]: tensor for tensor in process["tensors"]}
    weight = tensors["head.weight"]
    assert (weight["device"], weight["shape"], weight["bytes"]) == ("cuda:0", [8, 64], 2048)
    assert tensors["head.weight.grad"]["category"] == "gradient"
    assert process["categories"]["parameter"] == bare.call("parameter_bytes")


def test_a_leak_pinned_memory_and_running_out(torchtrace, start_job):
    job = start_job()
    tracer = torchtrace.attach(job)
    job.call("leak", 30)
    job.call("pin")
    tracer.stop()
    memory = torchtrace.memory(tracer.capture)
    (finding,) = memory["findings"]
    assert (finding["kind"], finding["location"]) == ("tensor_growth", at("leak"))
    assert "on cuda:0" in finding["summary"]
    (pinned,) = memory["pinned"]  # The pool rounds up to a power of two.
    assert pinned["by_line"] == [{"location": at("pin"), "bytes": 4 * MIB, "blocks": 1}]

    held, capture = torchtrace.record(job, "run_out")
    memory = torchtrace.memory(capture)
    assert (memory["findings"][0]["kind"], memory["findings"][0]["location"]) == (
        "out_of_memory",
        at("hoard"),
    )
    refusal = gpu_of(memory)["out_of_memory"]
    assert (refusal["requested_bytes"], refusal["allocated_bytes"]) == (100 * MIB, held["bytes"])
    hoarded = held["count"] - 31
    assert refusal["by_line"][0] == {
        "location": at("hoard"),
        "bytes": hoarded * 100 * MIB,
        "storages": hoarded,
    }
    assert "When it ran out of memory" in torchtrace.run("memory", capture).stdout
    assert "ran out of memory on cuda:0" in torchtrace.report(capture)["warnings"][0]


@pytest.mark.parametrize("job", ["bare", "prepared"])
def test_only_waits_that_starve_the_gpu_are_a_finding(job, torchtrace, request):
    job = request.getfixturevalue(job)
    _, report = torchtrace.trace(job, "read_each_value", 20, 10)
    (finding,) = (each for each in report["findings"] if each["kind"] == "gpu_sync")
    assert finding["location"] == at("item")
    wait = report["gpu"]["waits"][0]
    assert (wait["op"], wait["count"]) == ("aten::item", 200)
    assert wait["wait_ns"] == rows_by_name(report)["aten::item"]["gpu_wait_ns"] > 200 * MS

    _, report = torchtrace.trace(job, "keep_busy", 8)
    assert report["gpu"]["waits"][0]["count"] == 8
    assert report["findings"] == []


@pytest.mark.parametrize("workers", [0, 1])
def test_idle_time_goes_to_what_the_host_was_doing(workers, torchtrace, prepared):
    _, report = torchtrace.trace(prepared, "starve", workers)
    (device,) = report["gpu"]["devices"]
    gap = device["gaps"][0]
    assert (gap["during"][:21], gap["location"]) == ("enumerate(DataLoader)", at("loader"))
    assert sum(each["idle_ns"] for each in device["gaps"]) == device["idle_ns"]
    assert device["busy_ns"] == report["gpu"]["gpu_ns"]


def test_communication_is_apart_from_compute(torchtrace, prepared):
    _, report = torchtrace.trace(prepared, "communicate")
    (device,) = report["gpu"]["devices"]
    assert (device["communication_ns"], device["compute_ns"]) == (40 * MS, 10 * MS)
    assert device["exposed_communication_ns"] == device["busy_ns"] - 10 * MS
    assert [row["kind"] for row in report["gpu"]["kernels"]] == ["communication", "compute"]


def test_the_shim_is_idle_before_and_after_even_a_killed_tracer(
    torchtrace, start_job, shim_variable
):
    job = start_job(shim_variable)
    assert job.call("cupti_state")["calls"] == 0

    def is_collecting():
        state = job.call("cupti_state")
        return state["subscribed"] + state["callbacks"] + state["kinds"] > 0

    tracer = torchtrace.attach(job)
    assert is_collecting()
    tracer.process.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_collecting())
    assert job.call("cupti_state")["finalized"] == 0

    tracer = torchtrace.attach(job, "--finalize-cupti")
    job.call("set_next_correlation", 2**32 - 5)
    job.call("launch", 10)
    tracer.process.send_signal(signal.SIGINT)
    # CUPTI can be shut down only as a call of CUDA's returns.
    wait_until(lambda: job.call("synchronize") or job.call("cupti_state")["finalized"] == 1)
    report = json.loads(tracer.finish())
    assert rows_by_name(report)["cuLaunchKernel"]["self_gpu_ns"] == report["gpu"]["gpu_ns"] > 0
    assert report["gpu"]["kernels"][0]["count"] == 10


def check_cpu_tracing_goes_on(report, message):
    assert any(message in warning for warning in report["warnings"]), report["warnings"]
    assert rows_by_name(report)["cuLaunchKernel"]["count"] == 20


def test_drops_and_other_clients(torchtrace, start_job, shim_variable):
    job = start_job(shim_variable)
    job.call("other_client")
    check_cpu_tracing_goes_on(torchtrace.trace(job, "launch", 20)[1], "another tool uses CUPTI")
    job.call("other_client", False)

    tracer = torchtrace.attach(job)
    job.call("drop_records", 7)
    job.call("launch", 20)
    report = tracer.report()
    check_cpu_tracing_goes_on(report, "dropped 7 records")
    assert (report["gpu"]["dropped_records"], report["gpu"]["launches_with_no_record"]) == (7, 7)

    _, report = torchtrace.trace(job, "launch_under_the_profiler", 20)
    check_cpu_tracing_goes_on(report, "20 of 20 launches have no kernel record")
    _, report = torchtrace.trace(job, "launch", 20)
    check_cpu_tracing_goes_on(report, "on another clock")
    assert report["gpu"]["gpu_ns"] == 0


def test_a_libcupti_that_is_too_old(torchtrace, start_job, shim_variable):
    job = start_job(shim_variable, "CUDA_STAND_IN_CUPTI_VERSION=14")
    check_cpu_tracing_goes_on(torchtrace.trace(job, "launch", 20)[1], "is too old")


def test_nothing_is_injected_unless_it_is_asked_for(torchtrace, bare):
    torchtrace.trace(bare, "launch", 1)
    assert "libtorchtrace_cupti" not in Path(f"/proc/{bare.pid}/maps").read_text()
    assert "runs already" in torchtrace.run("--inject", "--", "true", status=2).stderr
