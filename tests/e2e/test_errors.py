"""Each thing that can stand in the way has a cause and a remedy, in a recording and in doctor."""

import ctypes
import errno
import json
import struct

import pytest

from harness import NOBODY, Child, Target, counts, with_only

BPF, PERF_EVENT_OPEN = 321, 298


def assert_explained(result, cause, remedy):
    *_, error, advice = result.stderr.splitlines()
    assert error.startswith("torchtrace: error: ")
    assert cause in error
    assert remedy in advice
    assert result.stdout == ""


def after_mounting(script):
    """Changes what the kernel appears to have, in a private mount namespace."""
    return {"prefix": ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]}


def lockdown(modes):
    folder = "/sys/kernel/security"
    return after_mounting(f"mount -t tmpfs tmpfs {folder} && echo '{modes}' > {folder}/lockdown")


def fails_with(error, system_call=BPF):
    def install_seccomp_filter():
        load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
        instructions = [
            (load_number, 0, 0, 0),
            (jump_if_equal, 0, 1, system_call),
            (answer, 0, 0, 0x00050000 | error),
            (answer, 0, 0, 0x7FFF0000),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
        program = struct.pack("HP", len(instructions), ctypes.addressof(code))
        set_seccomp, filter_mode = 22, 2
        assert ctypes.CDLL(None).prctl(set_seccomp, filter_mode, program) == 0

    return {"preexec_fn": install_seccomp_filter}


OBSTACLES = {
    "not root": ({"user": NOBODY}, "sudo"),
    "no BPF system call": (fails_with(errno.ENOSYS), "CONFIG_BPF_SYSCALL"),
    "BPF system call is forbidden": (fails_with(errno.EPERM), "seccomp"),
    "no uprobes": (
        after_mounting("mount -t tmpfs x /sys/bus/event_source"),
        "CONFIG_UPROBE_EVENTS",
    ),
    "no BTF": (after_mounting("mount -t tmpfs x /sys/kernel/btf"), "CONFIG_DEBUG_INFO_BTF"),
    "lockdown": (lockdown("none integrity [confidentiality]"), "lockdown=integrity"),
    "CAP_BPF, CAP_PERFMON missing": (
        {"prefix": ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"]},
        "container",
    ),
    "user namespace": ({"prefix": ["unshare", "--map-root-user"]}, "on the host"),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_an_unfit_machine(torchtrace, sleeper, cause):
    options, remedy = OBSTACLES[cause]
    result = torchtrace.run("-p", sleeper.pid, status=1, **options)
    assert_explained(result, cause, remedy)
    assert "`torchtrace snapshot`, `top` and `report` work" in result.stderr
    doctor = torchtrace.run("doctor", status=1, **options).stdout
    assert cause in doctor
    assert remedy in doctor
    assert list(torchtrace.folder.iterdir()) == []


def test_what_still_works_in_a_container_with_no_privilege(torchtrace, start_target):
    container = ["setpriv", "--bounding-set=-all,+dac_override"]
    confined = {"prefix": container, **fails_with(errno.EPERM)}
    target = start_target("ops.py", prefix=container)
    _, capture = torchtrace.record(target, "sines", 2)

    def run(*arguments):
        return json.loads(torchtrace.run(*arguments, "--json", **confined).stdout)

    refused = torchtrace.run("-p", target.pid, status=1, **confined)
    assert_explained(refused, "CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE missing", "snapshot")
    assert counts(run("report", capture)) == {"aten::sin": 2}
    (process,) = run("snapshot", "-p", target.pid)["processes"]
    assert process["tensors"] == torchtrace.snapshot(target)[0]["tensors"] != []
    assert target.pid in [each["pid"] for each in run("top", "--once")["processes"]]


def test_without_perf_events_only_the_samples_are_missing(torchtrace, adopt, stand_in):
    confined = fails_with(errno.EPERM, PERF_EVENT_OPEN)
    cause = "perf_event_open is forbidden here, most likely by the seccomp filter"
    target = adopt(Target([stand_in])).wait_until_ready()
    tracer = torchtrace.attach(target, **confined)
    target.call("fill", 2)
    report = tracer.report()
    assert counts(report) == {"aten::fill_": 2}
    assert any("no samples" in warning and cause in warning for warning in report["warnings"])
    checks = json.loads(torchtrace.run("doctor", "--json", **confined).stdout)["checks"]
    assert cause in next(check["detail"] for check in checks if check["name"] == "sampler")


def test_a_fit_machine(torchtrace):
    doctor = torchtrace.run("doctor", "--json", **lockdown("none [integrity] confidentiality"))
    checks = {check["name"]: check["ok"] for check in json.loads(doctor.stdout)["checks"]}
    assert checks["probes"]
    assert all(checks.values())


def test_no_such_process(torchtrace):
    unused = 2**22 + 1  # Above the kernel's largest PID.
    assert_explained(torchtrace.run("-p", unused, status=1), f"no such process: {unused}", "pgrep")
    assert "no such process" in torchtrace.run("doctor", "-p", unused, status=1).stdout


def test_no_libtorch_leaves_an_older_capture_alone(torchtrace, sleeper):
    (torchtrace.folder / "old").write_text("precious")
    result = torchtrace.run("-p", sleeper.pid, "-o", "old", status=1)
    assert_explained(result, "no libtorch", "PID of a PyTorch job")
    assert "tracing" not in result.stderr
    assert [path.read_text() for path in torchtrace.folder.iterdir()] == ["precious"]
    assert "no libtorch" in torchtrace.run("doctor", "-p", sleeper.pid, status=1).stdout


def test_a_python_that_never_imports_torch(torchtrace, adopt, python):
    target = adopt(Child([python, "-c", "print(flush=True); input()"]))
    target.process.stdout.readline()
    result = torchtrace.run("-p", target.pid, "-d", "200ms", status=1)
    assert_explained(result, "no libtorch", "--wait")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("missing/file", "No such file or directory"),
        (".", "Is a directory"),
        ("/proc/capture", "cannot write /proc/capture"),
        ("/dev/full", "No space left on device"),
        ("link", "symbolic link"),
    ],
)
def test_an_unwritable_output_stops_the_command_from_running(torchtrace, output, cause):
    (torchtrace.folder / "link").symlink_to("elsewhere")
    assert_explained(torchtrace.run("-o", output, "--", "touch", "ran", status=1), cause, "-o")
    assert [path.name for path in torchtrace.folder.iterdir()] == ["link"]


def test_no_such_command(torchtrace):
    assert_explained(torchtrace.run("--", "no-such-program", status=1), "cannot run", "full path")


@pytest.mark.parametrize(
    ("contents", "cause"), [(None, "No such file"), ("", "empty"), ("{}" * 20, "not a torchtrace")]
)
def test_report_of_something_else(torchtrace, contents, cause):
    if contents is not None:
        (torchtrace.folder / "file").write_text(contents)
    assert_explained(torchtrace.run("report", "file", status=1), cause, "Give the")


def test_wrong_usage_has_its_own_status(torchtrace):
    assert_explained(torchtrace.run(status=2), "nothing to trace", "-p PID")
    assert_explained(torchtrace.run("-p", "1", "-d", "soon", status=2), "'soon'", "500ms")


def test_the_least_capabilities_and_a_library_they_cannot_open(torchtrace, adopt, stand_in):
    target = adopt(Target([stand_in])).wait_until_ready()  # It lies in a folder private to root.
    least = "+bpf,+perfmon,+sys_ptrace"
    refused = torchtrace.run("-p", target.pid, prefix=with_only(least), status=1)
    assert_explained(refused, "Permission denied", "CAP_DAC_READ_SEARCH")
    tracer = torchtrace.attach(target, prefix=with_only(f"{least},+dac_read_search"))
    target.call("fill", 2)
    assert counts(tracer.report()) == {"aten::fill_": 2}
