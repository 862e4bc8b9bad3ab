"""Every process of a job, wherever and whenever it runs."""

import contextlib
import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from harness import TARGET_ENVIRONMENT, TARGETS, Target, counts, inside, line_of, named, wait_until


@pytest.fixture
def environment(folder):
    return {**TARGET_ENVIRONMENT, "PROBED_FOLDER": str(folder)}


@contextlib.contextmanager
def announcing(torchtrace, tracer):
    """Tells each process when the growing capture shows it as traced: see targets/family.py."""
    done = threading.Event()

    def announce():
        while not done.wait(0.1):
            command = [torchtrace.binary, "report", tracer.capture, "--json"]
            output = subprocess.run(command, capture_output=True, check=False).stdout
            latest = {p["pid"]: p for p in json.loads(output)["processes"]} if output else {}
            for pid, process in latest.items():
                if process["traced_ns"] > 0:
                    (torchtrace.folder / str(pid)).touch()

    thread = threading.Thread(target=announce)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def owners(report, op):
    return {row["pid"]: row["count"] for row in named(report, op)}


def test_children_by_fork_spawn_and_exec(torchtrace, adopt, python, environment):
    target = adopt(Target([python, TARGETS / "family.py"], env=environment)).wait_until_ready()
    tracer = torchtrace.attach(target, "--group-by", "process")
    with announcing(torchtrace, tracer):
        forked = target.call("in_a_child", "fork", "sin")
        spawned = target.call("in_a_child", "spawn", "cos")
        target.send("become_another_program")
        target.wait_until_ready()
        wait_until(lambda: "import family" in str(torchtrace.report(tracer.capture)["processes"]))
        target.call("child", "tan", 5)
    report = tracer.report()
    assert owners(report, "aten::sin") == {forked: 5}
    assert owners(report, "aten::cos") == {spawned: 5}
    assert owners(report, "aten::tan") == {target.pid: 5}
    assert report["coverage"] < 1


def test_workers_that_are_already_running(torchtrace, start_target):
    target = start_target("family.py")
    workers = target.call("start_workers")
    tracer = torchtrace.attach(target, "--group-by", "process")
    target.call("fetch", 20)
    report = tracer.report()
    assert set(owners(report, "aten::erfinv")) == set(workers)
    assert named(report, "aten::erfinv")[0]["location"] == line_of("family.py", "in a worker")
    assert report["steps"]["source"] == "dataloader"


def test_a_launchers_pid_and_the_ranks_that_it_starts_later(torchtrace, adopt, python, environment):
    torchrun = [
        python,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29617",
    ]
    command = [
        "sh",
        "-c",
        'echo ready; read line; "$@"; true',
        "sh",
        *torchrun,
        TARGETS / "family.py",
    ]
    shell = adopt(Target(command, env=environment)).wait_until_ready()
    tracer = torchtrace.attach(shell, "--wait", "2m", "--group-by", "process")
    shell.send("go")
    with announcing(torchtrace, tracer):
        report = json.loads(tracer.finish())
    assert sorted(owners(report, "aten::sin").values()) == [3, 4]


def test_libtorch_that_is_loaded_late(torchtrace, adopt, python):
    program = "print('ready', flush=True); input(); import ops"
    target = adopt(Target([python, "-c", program])).wait_until_ready()
    tracer = torchtrace.attach(target, "--wait", "2m")
    target.send("go")
    assert "Ctrl-C" in tracer.wait_for_message()
    target.wait_until_ready().call("sines", 4)
    assert counts(tracer.report())["aten::sin"] == 4


def test_all_of_a_cgroup_and_nothing_else(memory_cgroup, torchtrace, start_target):
    def start_in(folder):
        return start_target("ops.py", prefix=inside(folder))

    cgroup = memory_cgroup.parent
    early, outsider = start_in(cgroup), start_target("ops.py")
    tracer = torchtrace.start(
        "-a", "--cgroup", cgroup, "--exact", "--json", "--group-by", "process"
    )
    tracer.wait_for_message()
    late = start_in(memory_cgroup)
    with announcing(torchtrace, tracer):
        wait_until((torchtrace.folder / str(late.pid)).exists)
    for calls, target in enumerate((early, late, outsider), 1):
        target.call("sines", calls)
    assert not outsider.call("mm_is_probed")
    assert owners(tracer.report(), "aten::sin") == {early.pid: 1, late.pid: 2}


def test_an_empty_or_unknown_cgroup(memory_cgroup, torchtrace):
    cgroup = memory_cgroup
    assert "no libtorch" in torchtrace.run("-a", "--cgroup", cgroup, "-d", "200ms", status=1).stderr
    assert "no such cgroup" in torchtrace.run("-a", "--cgroup", cgroup / "none", status=1).stderr


@pytest.fixture(scope="session")
def torch_folder(python):
    program = (
        "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    )
    return Path(subprocess.check_output([python, "-c", program], text=True).strip())


def test_a_cpp_program_whose_library_was_deleted(torchtrace, adopt, torch_folder, tmp_path):
    libraries = torch_folder / "lib"
    program = tmp_path / "native"
    compiler = [
        "g++",
        "-std=c++20",
        TARGETS / "native.cc",
        f"-I{torch_folder}/include",
        "-o",
        program,
    ]
    subprocess.run(
        [*compiler, f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltorch_cpu", "-lc10"], check=True
    )
    copy = Path(shutil.copy(libraries / "libc10.so", tmp_path))
    target = adopt(Target([program], env={"LD_PRELOAD": str(copy)})).wait_until_ready()
    for path in (copy, program):
        path.unlink()
    assert f"{copy} (deleted)" in Path(f"/proc/{target.pid}/maps").read_text()

    _, capture = torchtrace.record(target, "multiply")
    report = torchtrace.report(capture, "--group-by", "shapes,thread")
    (row,) = named(report, "aten::mm")
    assert (row["count"], row["allocated_bytes"], row["input_shapes"]) == (3, 96, [[4, 8], [8, 2]])
    assert (row["thread"], row["location"], report["warnings"]) == ("native", "", [])
    (process,) = torchtrace.snapshot(target)
    assert [tensor["shape"] for tensor in process["tensors"]] == [[4, 8], [8, 2]]
    assert torchtrace.memory(capture)["devices"][0]["peak_bytes"] == 128 + 64 + 32


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_a_target_in_other_mount_and_pid_namespaces(torchtrace, start_target, torch_folder, folder):
    """Its PyTorch lies at a path that is empty outside."""
    within = folder / "site-packages"
    within.mkdir()
    script = (
        f'mount --bind {torch_folder.parent} {within} && PYTHONPATH=$PYTHONPATH:{within} exec "$@"'
    )
    container = start_target("context.py", prefix=[*CONTAINER, "sh", "-c", script, "sh"])
    pid = child_of(container)
    assert str(within) in Path(f"/proc/{pid}/maps").read_text()
    _, capture = torchtrace.record(container, "train")
    (row,) = named(torchtrace.report(capture, "--group-by", "thread,module"), "aten::softplus")
    assert (row["pid"], row["tid"], row["thread"], row["module"]) == (pid, pid, "MainThread", "Net")
    assert row["location"] == line_of("context.py", "unregistered")


def test_a_tracer_in_a_pid_namespace(torchtrace, python):
    program = "import os, torch; torch.zeros(1); print(os.getpid())"
    result = torchtrace.run(
        "--json", "--group-by", "thread", "--", python, "-c", program, prefix=CONTAINER
    )
    pid, report = result.stdout.splitlines()
    (row,) = named(json.loads(report), "aten::zeros")
    assert row["pid"] == row["tid"] == int(pid) < 100
