"""torchtrace serve, under a real Prometheus and pprof."""

import json
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent import DEPLOY, PROMTOOL, Agent, Prometheus, fetch
from harness import (
    ROOT,
    TARGETS,
    Target,
    inside,
    limit_memory,
    line_of,
    new_memory_cgroup,
    output_of,
    wait_until,
    with_only,
    workplace,
)

MIB = 1 << 20
SECRET = "not-for-the-agent"
CONTAINERS = [f"docker-{digit * 64}.scope" for digit in "1234"]


def capabilities_of_the_unit():
    line = re.search(
        r"^AmbientCapabilities=(.*)", (DEPLOY / "torchtrace.service").read_text(), re.M
    )
    return [name.removeprefix("CAP_") for name in line[1].split()]


@pytest.fixture(scope="module")
def machine(binary, python):
    """Jobs in containers, and an agent in another, with the privileges of the DaemonSet."""
    with new_memory_cgroup(*CONTAINERS) as cgroups, workplace(binary) as torchtrace:

        def start(script, cgroup, *settings):
            command = [*inside(cgroup), "env", *settings, python, TARGETS / script]
            return torchtrace.adopt(Target(command))

        leaking = start("growing.py", cgroups[0], "RANK=3", "WORLD_SIZE=4", f"TOKEN={SECRET}")
        healthy = start("growing.py", cgroups[1])
        for job, name in ((leaking, "tensors"), (healthy, "healthy")):
            job.wait_until_ready().call("prepare", name)
            job.call("start", name)
        private = torchtrace.folder / "private"
        private.mkdir()
        private.chmod(0o777)
        (torchtrace.folder / "state").symlink_to(private)  # As systemd makes it.
        folder = torchtrace.folder / "state/flight"
        grants = ",".join("+" + name.lower() for name in capabilities_of_the_unit())
        prefix = [*inside(cgroups[3]), "unshare", "--cgroup", *with_only(grants)]
        agent = torchtrace.adopt(Agent(binary, cgroups[0].parent, folder, prefix=prefix))
        late = start("slow.py", cgroups[2]).wait_until_ready()
        late.call("start", "starved_in_process")
        yield SimpleNamespace(
            torchtrace=torchtrace,
            agent=agent,
            cgroups=cgroups,
            leaking=leaking,
            healthy=healthy,
            late=late,
        )


def pprof(agent, page, *options):
    """Each function's flat figure, and with -cum among the options its cumulative one."""
    command = ["go", "tool", "pprof", "-top", "-nodefraction=0", *options, agent.url + page]
    settings = ["env", f"PPROF_TMPDIR={agent.folder.parent}", "no_proxy=127.0.0.1"]
    rows = re.findall(
        r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", output_of(*settings, *command), re.M
    )
    return {name: int(cum if "-cum" in options else flat) for flat, cum, name in rows}


def test_metrics_match_the_jobs_own_figures(machine):
    pid = machine.healthy.pid
    metrics = machine.agent.wait_for(
        lambda now: (
            now.sum("step_duration_seconds_count", pid=pid) >= 20
            and now.find("host_memory_bytes", pid=pid)
            and now.find("op_seconds_total", pid=pid)
        )
    )
    check = subprocess.run(
        [PROMTOOL, "check", "metrics"], input=metrics.text, text=True, capture_output=True
    )
    assert (check.returncode, check.stderr) == (0, "")
    parameters = 4 * (128 * 256 + 256 + 256 * 128 + 128)
    tensors = metrics.by("category", "tensor_bytes", pid=pid, device="cpu")
    assert (tensors["parameter"], tensors["optimizer_state"]) == (parameters, 2 * parameters + 16)
    assert metrics.sum("host_memory_bytes", pid=pid, part="python") > 10 * MIB
    # It sleeps for 20 ms in each step.
    buckets = metrics.by("le", "step_duration_seconds_bucket", pid=pid)
    assert buckets["0.01"] == 0
    assert buckets["+Inf"] == metrics.sum("step_duration_seconds_count", pid=pid)
    assert metrics.sum("activity_seconds_total", pid=pid, activity="blocked") > 0
    assert metrics.sum("agent_lost_events_total") == 0
    assert metrics.sum("agent_budget_ratio") == 0.01

    owners = {
        (own["pid"], own["rank"], own["container"]) for own, _ in metrics.find("resident_bytes")
    }
    assert (str(machine.leaking.pid), "3", "docker 111111111111") in owners
    assert (str(pid), "", "docker 222222222222") in owners
    assert SECRET not in metrics.text


def test_a_job_that_comes_later_gets_its_finding(machine):
    pid = machine.late.pid
    storage = line_of("slow.py", "storage")
    metrics = machine.agent.wait_for(
        lambda now: now.find("finding", pid=pid, kind="data_wait", location=storage)
    )
    assert metrics.sum("finding_time_ratio", pid=pid, kind="data_wait") >= 0.2
    assert metrics.sum("activity_seconds_total", pid=pid, activity="data") > 0
    assert not metrics.find("finding", pid=machine.healthy.pid, kind="data_wait")
    assert "waits for the DataLoader" in fetch(machine.agent.url)[1].decode()


def test_pprof_reads_both_profiles(machine):
    agent, leaking = machine.agent, machine.leaking.pid
    wait_until(
        lambda: "growing.py:train" in pprof(agent, "/debug/pprof/profile?seconds=2", "-unit=ns"),
        120,
    )
    heap = pprof(agent, f"/debug/pprof/heap?pid={machine.healthy.pid}", "-unit=B")
    assert heap["[parameter]"] == 4 * (128 * 256 + 256 + 256 * 128 + 128)

    def allocated(*options):
        return pprof(
            agent, "/debug/pprof/allocs", "-cum", "-sample_index=alloc_space", "-unit=B", *options
        )

    wait_until(lambda: "growing.py:tensors" in allocated(f"-tagfocus=pid=^{leaking}$"), 120)
    assert "growing.py:tensors" not in allocated("-tagfocus=container=222222")


def test_prometheus_alerts_on_the_leaking_job_alone(machine, tmp_path, adopt):
    for cgroup, job in zip(machine.cgroups, (machine.leaking, machine.healthy), strict=False):
        held = machine.agent.metrics().sum("resident_bytes", pid=job.pid)
        limit_memory(cgroup, int(held) + 2000 * MIB)
    prometheus = adopt(Prometheus(machine.agent, tmp_path))

    def firing(alert):
        expression = f'max_over_time(ALERTS{{alertname="{alert}", alertstate="firing"}}[1h])'
        return {int(series["metric"]["pid"]) for series in prometheus.query(expression)}

    def keep_near_the_limits():
        """Under load the job leaks more slowly, and it must not be killed either."""
        used = machine.agent.metrics().by("pid", "memory_limit_used_bytes", scope="cgroup")
        limit_memory(machine.cgroups[0], int(used[str(machine.leaking.pid)]) + 150 * MIB)
        limit_memory(machine.cgroups[1], int(used[str(machine.healthy.pid)]) + 150 * MIB)
        return firing("TorchtraceMemoryGrowsTowardLimit") and firing("TorchtraceDataStarvation")

    try:
        wait_until(keep_near_the_limits, 150, rest=0.5)
    finally:
        for cgroup in machine.cgroups[:2]:
            limit_memory(cgroup, 1 << 40)
    assert firing("TorchtraceMemoryGrowsTowardLimit") == {machine.leaking.pid}
    assert firing("TorchtraceDataStarvation") == {machine.late.pid}

    for panel in json.loads((DEPLOY / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "1m")
            series = prometheus.query(re.sub(r"\$(instance|pid)", ".*", expression))
            assert series or "gpu" in expression, panel["title"]


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("HEAD /metrics HTTP/1.0\r\n\r\n", 200),
        ("GET /../flight.ttrace HTTP/1.1\r\n\r\n", 404),
        ("GET /debug/pprof/heap?pid=1 HTTP/1.1\r\n\r\n", 404),
        ("GET /debug/pprof/profile?seconds=301 HTTP/1.1\r\n\r\n", 400),
        ("GET /debug/pprof/profile?seconds=-1 HTTP/1.1\r\n\r\n", 400),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 0\r\n\r\n", 405),
        ("GET /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
        ("GET /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 413),
        pytest.param(f"GET /{'a' * 9000} HTTP/1.1\r\n\r\n", 431, id="long"),
        ("\x16\x03\x01 hello\r\n\r\n", 400),
    ],
)
def test_requests_that_get_no_page(machine, request_text, status):
    with socket.create_connection(machine.agent.address) as client:
        client.sendall(request_text.encode())
        head, body = client.makefile("rb").read().decode().split("\r\n\r\n", 1)
    assert (int(head.split()[1]), body == "") == (status, status == 200)


def test_slow_and_many_clients_keep_no_scrape_out(machine):
    agent = machine.agent
    with ExitStack() as stack:

        def connect(text):
            client = stack.enter_context(closing(socket.create_connection(agent.address, 60)))
            client.sendall(text)
            return client

        for _ in range(8):
            connect(b"GET /debug/pprof/profile?seconds=300 HTTP/1.1\r\n\r\n")
        wait_until(lambda: fetch(agent.url + "/debug/pprof/profile?seconds=1")[0] == 429)
        silent = [connect(b"GET /metr") for _ in range(50)]
        assert agent.metrics().sum("agent_info") == 1
        assert silent[-1].recv(1) == b""
    wait_until(lambda: fetch(agent.url + "/debug/pprof/profile?seconds=1")[0] == 200)


def test_a_port_or_a_folder_that_is_taken(machine):
    def error_of(*options):
        command = ("serve", "--cgroup", machine.cgroups[3], *options)
        return machine.torchtrace.run(*command, status=1).stderr

    assert "Address already in use" in error_of("--listen", machine.agent.address[1])
    assert "another agent records in" in error_of("--listen", 0, "-o", machine.agent.folder)


def test_the_flight_recorder_is_saved_on_a_signal_a_kill_and_exit(machine):
    agent, torchtrace, pid = machine.agent, machine.torchtrace, machine.leaking.pid
    agent.process.send_signal(signal.SIGUSR1)
    saved = agent.next_save()
    assert saved.endswith("-signal.ttrace")
    report = torchtrace.report(saved)
    assert {pid, machine.late.pid} <= {process["pid"] for process in report["processes"]}
    assert not any("incomplete" in warning for warning in report["warnings"])

    limit_memory(
        machine.cgroups[0], int(agent.metrics().sum("resident_bytes", pid=pid)) + 100 * MIB
    )
    machine.leaking.send("hog")
    saved = agent.next_save()
    assert saved.endswith("-oom-kill.ttrace")
    finding = torchtrace.memory(saved)["findings"][0]
    assert (finding["kind"], finding["pid"]) == ("out_of_memory", pid)
    metrics = agent.wait_for(lambda now: not now.find("activity_seconds_total", pid=pid))
    assert metrics.sum("agent_oom_kills_total") == 1

    agent.stop(signal.SIGTERM)
    reasons = [path.stem.split("Z-")[1] for path in sorted(agent.folder.iterdir())]
    assert reasons == ["signal", "oom-kill", "exit"]
    assert machine.healthy.call("own_figures")


def test_gpu_time_and_memory(memory_cgroup, torchtrace, start_target, on_the_stand_in):
    shim = torchtrace.binary.parents[1] / "lib/torchtrace/libtorchtrace_cupti.so"
    prefix = [*inside(memory_cgroup), *on_the_stand_in, f"CUDA_INJECTION64_PATH={shim}"]
    job = start_target("gpu.py", prefix=prefix)
    agent = torchtrace.adopt(Agent(torchtrace.binary, memory_cgroup, torchtrace.folder))
    metrics = agent.wait_for(
        lambda now: (
            job.call("train", 1)
            and now.find("gpu_seconds_total", device="cuda:0", kind="compute")
            and now.find("gpu_reserved_bytes")
            and now.find("tensor_bytes", device="cuda:0")
        )
    )
    parameters = metrics.sum("tensor_bytes", device="cuda:0", category="parameter")
    assert parameters == pytest.approx(job.call("parameter_bytes"), rel=0.05)  # Blocks round up.
    assert 0 < metrics.sum("gpu_kernel_seconds_total") <= metrics.sum("gpu_seconds_total") + 1e-9
    job.call("run_out")
    assert agent.next_save().endswith("-gpu-oom.ttrace")
    assert agent.metrics().sum("gpu_out_of_memory_total", device="cuda:0") >= 1


def test_the_rules_pass_promtool():
    assert "4 rules found" in output_of(PROMTOOL, "check", "rules", DEPLOY / "alerts.yml")
    assert "SUCCESS" in output_of(
        PROMTOOL, "test", "rules", Path(__file__).parent / "alerts_test.yml"
    )


def test_the_unit_and_the_daemonset_are_valid_and_ask_for_the_same(binary, tmp_path):
    unit = (DEPLOY / "torchtrace.service").read_text()
    (tmp_path / "torchtrace.service").write_text(
        unit.replace("=torchtrace serve", f"={binary} serve")
    )
    (tmp_path / "torchtrace.service.d").mkdir()
    (tmp_path / "torchtrace.service.d/older.conf").symlink_to(DEPLOY / "older-kernels.conf")
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "torchtrace.service"]
    verdict = subprocess.run(command, capture_output=True, text=True)
    assert (verdict.returncode, "torchtrace" in verdict.stderr) == (0, False), verdict.stderr

    validate = ROOT / ".venv-consumers/bin/kubernetes-validate"
    assert (
        output_of(validate, "--strict", "-k", "1.30", DEPLOY / "daemonset.yaml").count("passed")
        == 3
    )
    assert (
        f"add: [{', '.join(capabilities_of_the_unit())}, SYS_NICE]"
        in (DEPLOY / "daemonset.yaml").read_text()
    )
