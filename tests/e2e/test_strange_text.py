"""Strange paths, labels and thread names, through every output. test_export.py tries markup."""

import csv
import gzip
import json
import pickle
import re
import shutil
import subprocess
import unicodedata
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from harness import TARGETS, Target, counts, output_of, wait_until, workplace

CALLS = 20
# Each starts with a word that no output changes. A lone surrogate is Python's for an invalid byte.
NAMES = [
    "spaces  and\ttabs ",
    "quotes \"a\" 'b' `c` \\",
    "semicolons;a;b 7,8",
    "escapes\x1b[31m\x1b]0;x\x07\x9b\r\nPPid:\t1) \u202e",
    "scripts 模型 Привет مرحبا 🔥",
    "invalid \udcff\udcfe \udce6\udca8 end",
]
WORDS = [re.match("[a-z]+", name)[0] for name in NAMES]
STRANGE_PATH = "".join(NAMES)


def valid(name):
    return re.sub("[\udc80-\udcff]", "\ufffd", name)


def printable(name):
    spelled = re.sub("[\x00-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", valid(name))
    return spelled.replace("\u202e", "\\u202e")


def listed(name):
    return printable(name).replace(";", "\\x3b")


def assert_safe_for_a_terminal(text):
    assert not re.findall("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)


def width(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


@pytest.fixture(scope="module")
def job(binary, python):
    """Started by a strange path, with a strange argument, and recorded to a strange path."""
    with workplace(binary) as torchtrace:
        torchtrace.folder /= STRANGE_PATH
        torchtrace.folder.mkdir()
        script = shutil.copy(TARGETS / "strange.py", torchtrace.folder)
        target = torchtrace.adopt(Target([python, script, STRANGE_PATH])).wait_until_ready()
        target.call("hire", NAMES)
        tracer = torchtrace.start("-p", target.pid, "--exact", "--group-by", "thread,stack:1")
        opening = tracer.wait_for_message()
        target.call("work", CALLS)
        printed = tracer.stop()
        exact = SimpleNamespace(capture=tracer.capture, printed=opening + printed + tracer.errors)

        tracer = torchtrace.start("-p", target.pid, "--budget", "0")
        tracer.wait_for_message()
        wall = ("export", tracer.capture, "--format", "folded", "--metric", "wall", "-o", "-")

        def has_sampled_each_name():
            target.call("work", CALLS)
            stacks = subprocess.run([binary, *wall], capture_output=True, check=False).stdout
            return all(
                f"/{word}".encode() in stacks or f";{word}".encode() in stacks for word in WORDS
            )

        wait_until(has_sampled_each_name, seconds=120)
        tracer.stop()
        yield SimpleNamespace(target=target, sampled=tracer.capture, **vars(exact))


def test_the_recording_prints_them_safely(job):
    assert_safe_for_a_terminal(job.printed)
    assert f"wrote {printable(str(job.capture))} " in job.printed
    for name in NAMES:
        assert printable(name) in job.printed


def test_the_table_keeps_its_columns(torchtrace, job):
    for grouping in ("thread", "stack:2", "module", "process"):
        table = torchtrace.run("report", job.capture, "--rows", "0", "--group-by", grouping).stdout
        assert_safe_for_a_terminal(table)
    table = torchtrace.run("report", job.capture, "--rows", "0").stdout
    rows = [line for line in table.splitlines() if line.startswith(tuple(WORDS)) and " B " in line]
    assert len(rows) == len(NAMES)
    assert len({width(row[: row.index("%")]) for row in rows}) == 1


def test_json_has_them_whole(torchtrace, job):
    report = torchtrace.report(job.capture)
    assert [counts(report)[valid(name)] for name in NAMES] == [1] * len(NAMES)
    assert valid(STRANGE_PATH) in report["processes"][0]["command"]
    rows = torchtrace.report(job.capture, "--group-by", "thread,stack:9")["ops"]
    products = {row["thread"]: row for row in rows if row["name"] == "aten::mm"}
    for name in map(valid, NAMES):
        assert products[name]["count"] == CALLS
        assert any(
            re.fullmatch(rf"/{re.escape(name)}\.py:\d+:{re.escape(name)}", frame)
            for frame in products[name]["stack"]
        )


def test_a_label_is_selected_by_its_bytes(torchtrace, job):
    for name in NAMES:
        assert counts(torchtrace.report(job.capture, "--label", name))["aten::mm"] == CALLS
    assert_safe_for_a_terminal(
        torchtrace.run("report", job.capture, "--label", STRANGE_PATH, status=1).stderr
    )


def strings_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return "\0".join(map(strings_in, value))
    return str(value)


@pytest.mark.parametrize("command", ["memory", "snapshot"])
def test_memory_and_snapshot(torchtrace, job, command):
    subject = [job.capture] if command == "memory" else ["-p", job.target.pid]
    text = torchtrace.run(command, *subject, "--rows", "0").stdout
    assert_safe_for_a_terminal(text)
    strings = strings_in(json.loads(torchtrace.run(command, *subject, "--json").stdout))
    for name, word in zip(NAMES, WORDS, strict=True):
        assert word in text
        assert valid(name) in strings


def read_folded(path):
    text = path.read_text()
    assert_safe_for_a_terminal(text)
    lines = [line.rsplit(" ", 1) for line in text.splitlines()]
    assert all(amount.isdigit() for _, amount in lines)
    return "\0".join(frame for stack, _ in lines for frame in stack.split(";"))


def read_flame_graph(path):
    return "\0".join(ElementTree.parse(path).getroot().itertext())


def read_pprof(path):
    return output_of("go", "tool", "pprof", "-raw", "-symbolize=none", path)


def read_json(path):
    return strings_in(json.loads(path.read_text()))


def read_tensorboard(path):
    (trace,) = path.iterdir()
    return strings_in(json.loads(gzip.decompress(trace.read_bytes()).decode()))


def read_csv(path):
    with path.open(newline="") as file:
        rows = list(csv.reader(file, strict=True))
    assert len({len(row) for row in rows}) == 1
    return strings_in(rows)


def read_pickle(path):
    return strings_in(pickle.loads(path.read_bytes()))


STACK_FORMATS = [
    ("folded", read_folded, listed),
    ("flamegraph", read_flame_graph, printable),
    ("pprof", read_pprof, printable),
]
OTHER_FORMATS = [
    ("chrome", read_json, valid),
    ("tensorboard", read_tensorboard, valid),
    ("csv", read_csv, printable),
    ("snapshot", read_pickle, printable),
]


@pytest.mark.parametrize(
    ("metric", "form", "read", "spell"),
    [(metric, *each) for metric in ("cpu", "live", "wall") for each in STACK_FORMATS]
    + [("cpu", *each) for each in OTHER_FORMATS],
)
def test_exports(torchtrace, folder, job, metric, form, read, spell):
    capture = job.sampled if metric == "wall" else job.capture
    options = ("--format", form, "--metric", metric, "-o", STRANGE_PATH)
    assert_safe_for_a_terminal(torchtrace.run("export", capture, *options).stderr)
    strings = read(folder / STRANGE_PATH)
    for name in NAMES:
        assert spell(name) in strings


def test_the_memory_timeline_has_no_names_to_spoil_it(torchtrace, job):
    result = torchtrace.run("export", job.capture, "--format", "memory-timeline", "-o", "-")
    times, sizes = json.loads(result.stdout)
    assert len(times) == len(sizes) > 0


def test_a_program_at_a_strange_path(torchtrace, folder, stand_in):
    program = shutil.copy(stand_in, folder / STRANGE_PATH)
    result = torchtrace.run("--exact", "--json", "--", program, "once", status=3)
    assert_safe_for_a_terminal(result.stderr)
    assert counts(json.loads(result.stdout)) == {"aten::fill_": 1}
