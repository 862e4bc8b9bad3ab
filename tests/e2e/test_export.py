"""`torchtrace export` on real captures, judged by the report and by each format's real consumer."""

import csv
import gzip
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from browser import Browser
from harness import NOBODY, ROOT, TARGETS, Target, Torchtrace, counts

CONSUMERS = Path(__file__).parent / "consumers"
FORMATS = ["folded", "flamegraph", "chrome", "tensorboard", "pprof", "csv"]
METRICS = [("cpu", "self_cpu_ns"), ("allocated", "self_allocated_bytes")]
STEPS = 6
VIEWS = 100
HOSTILE_NAMES = [
    "]]></script><script>window.ran = 1</script>",
    '"><image href="x" onerror="window.ran = 1"/>&amp;',
    "a;b 7\nc\r\x1b[31m\uffff",
    '=1+1,"x"',
]
VALIDATE = """
import sys
from torch.profiler._trace_validator import validate_trace
for path in sys.argv[1:]:
    print(validate_trace(path))
"""


@pytest.fixture(scope="module")
def captures(binary, python):
    """Recordings of one job, made once for all the tests here."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        folder.chmod(0o755)

        def adopt(child):
            return stack.enter_context(closing(child))

        torchtrace = Torchtrace(binary, folder, adopt)
        target = adopt(Target([python, TARGETS / "exported.py"])).wait_until_ready()

        def record(*call, options=(), linger=0):
            tracer = torchtrace.attach(target, *options)
            target.call(*call)
            time.sleep(linger)
            tracer.stop()
            tracer.capture.chmod(0o644)
            return tracer.capture

        schedule = ("--schedule", "skip_first=1,wait=1,warmup=1,active=2")
        yield SimpleNamespace(
            training=record("train", STEPS),
            scheduled=record("train", 10, options=schedule),
            hostile=record("work_under", HOSTILE_NAMES),
            views=record("take_views", VIEWS, linger=1.5),  # Long enough for a second segment.
            idle=record("take_views", 0),
        )


@pytest.fixture
def export(torchtrace, folder):
    def run(capture, form, name, *options):
        torchtrace.run("export", capture, "--format", form, "-o", name, *options)
        return folder / name

    return run


@pytest.fixture
def browser(adopt, tmp_path):
    return adopt(Browser(tmp_path))


def run_tool(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


def load_in(consumer, traces):
    script = CONSUMERS / f"load_in_{consumer}.py"
    result = run_tool(ROOT / ".venv-consumers/bin/python", script, traces)
    # TensorBoard's plugin logs what it cannot read, and goes on.
    assert not re.search("Failed to parse|Error in input data", result.stderr), result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def read_folded(path):
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return [(stack.split(";"), int(amount)) for stack, amount in lines]


def read_events(path, phase="X"):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [event for event in json.loads(text)["traceEvents"] if event["ph"] == phase]


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def step_numbers(events):
    names = (event["name"].split("#") for event in events)
    return [int(name[1]) for name in names if name[0] == "ProfilerStep"]


def call_counts(events):
    return Counter(e["name"] for e in events if not e["name"].startswith("ProfilerStep#"))


def total(report, field):
    return sum(row[field] for row in report["ops"])


def frame(name):
    """JavaScript for the box of the widest frame of that name."""
    return f"""[...document.querySelectorAll("#frames g")]
        .filter(g => g.querySelector("title").textContent.split("\\n")[0] === {json.dumps(name)})
        .sort((a, b) => b.dataset.size - a.dataset.size)[0].querySelector("rect")"""


def element(name):
    return f"document.getElementById('{name}')"


@pytest.mark.parametrize("scope", [(), ("--label", "predict"), ("--steps", "2:4")])
def test_folded_totals_are_the_reports(torchtrace, captures, export, scope):
    report = torchtrace.report(captures.training, *scope)
    times = read_folded(export(captures.training, "folded", "cpu", *scope))
    assert sum(amount for _, amount in times) == (total(report, "self_cpu_ns") + 500) // 1000

    allocated = Counter()
    path = export(captures.training, "folded", "bytes", "--metric", "allocated", *scope)
    for stack, amount in read_folded(path):
        allocated[stack[-1]] += amount
    assert allocated == Counter({row["name"]: row["self_allocated_bytes"] for row in report["ops"]})


def test_stacks_run_from_python_through_labels_to_ops(captures, export):
    path = export(captures.training, "folded", "out", "--metric", "self_cpu_time_total")
    stacks = [stack for stack, _ in read_folded(path) if stack[-1] == "aten::addmm"]
    assert stacks
    for stack in stacks:
        assert re.fullmatch(r".*/exported\.py:\d+:<module>", stack[0])
        assert any(re.fullmatch(r".*/exported\.py:\d+:train", name) for name in stack)
        assert re.fullmatch(r".*/linear\.py:\d+:.*forward", stack[-4])
        assert stack[-3:] == ["predict", "aten::linear", "aten::addmm"]


def test_chrome_trace_has_the_reports_calls_and_their_context(torchtrace, captures, export):
    path = export(captures.training, "chrome", "trace.json")
    events = read_events(path)
    assert read_events(export(captures.training, "chrome", "trace.json.gz")) == events
    assert call_counts(events) == counts(torchtrace.report(captures.training))
    assert step_numbers(events) == list(range(STEPS))
    assert len({event["args"]["External id"] for event in events}) == len(events)
    assert {e["cat"] for e in events if e["name"] == "predict"} == {"user_annotation"}

    linear = next(event for event in events if event["name"] == "aten::linear")
    assert linear["cat"] == "cpu_op"
    assert linear["args"]["Input Dims"] == [[64, 128], [256, 128], [256]]
    assert linear["args"]["Input type"] == ["float"] * 3
    assert linear["args"]["Module"].endswith("hidden")
    assert re.search(r"exported\.py:\d+:.*forward$", linear["args"]["User line"])
    assert re.search(r"exported\.py\(\d+\): train;", linear["args"]["Call stack"])

    names = [event["args"]["name"] for event in read_events(path, "M")]
    assert any("exported.py" in name for name in names)
    assert any("MainThread" in name for name in names)


def test_flows_lead_from_forward_ops_to_their_backward_nodes(captures, export):
    path = export(captures.training, "chrome", "trace.json")
    name_at = {(e["tid"], e["ts"]): e["name"] for e in read_events(path) if e["cat"] == "cpu_op"}
    starts, ends = (
        {event["id"]: name_at[event["tid"], event["ts"]] for event in read_events(path, phase)}
        for phase in "sf"
    )
    assert starts.keys() == ends.keys()
    links = Counter((starts[flow], ends[flow].split(": ")[1]) for flow in starts)
    assert links["aten::relu", "ReluBackward0"] == STEPS
    assert links["aten::addmm", "AddmmBackward0"] == 2 * STEPS


def test_pytorchs_validator_accepts_the_traces(captures, export):
    paths = [
        export(captures.training, "chrome", "training.json"),
        export(captures.hostile, "chrome", "hostile.json.gz"),
        *export(captures.scheduled, "tensorboard", "logs").iterdir(),
    ]
    verdicts = run_tool(sys.executable, "-c", VALIDATE, *paths).stdout.splitlines()
    assert verdicts == ["(True, [])"] * len(paths)


def test_holistic_trace_analysis_finds_the_steps_and_the_calls(torchtrace, captures, export):
    (rank,) = load_in("hta", export(captures.training, "tensorboard", "logs")).values()
    assert rank["iterations"] == list(range(STEPS))
    assert counts(torchtrace.report(captures.training)).items() <= rank["counts"].items()
    path = ["ProfilerStep#1", "predict", "aten::linear", "aten::addmm"]
    assert [rank["depths"][name] for name in path] == [0, 1, 2, 3]


def test_tensorboard_shows_a_trace_for_each_cycle(torchtrace, captures, export):
    logs = export(captures.scheduled, "tensorboard", "runs/first")
    paths = sorted(logs.iterdir())
    assert all(re.fullmatch(r"[\w-]+\.\d+\.pt\.trace\.json\.gz", path.name) for path in paths)
    events = [event for path in paths for event in read_events(path)]
    assert call_counts(events) == counts(torchtrace.report(captures.scheduled))

    profiles = load_in("tensorboard", logs)
    assert [profile["steps"] for profile in profiles] == [["3", "4"], ["7", "8"]]
    for profile in profiles:
        linears = {
            row["input_shape"]: row["calls"]
            for row in profile["ops"]
            if row["name"] == "aten::linear"
        }
        assert linears == {"[[64, 128], [256, 128], [256]]": 2, "[[64, 256], [10, 256], [10]]": 2}
        assert all("exported.py(" in stack for stack in profile["stacks"]["aten::linear"])


def test_tensorboard_drops_nothing_where_steps_and_ops_end_together(captures, export):
    logs = export(captures.views, "tensorboard", "logs", "--step-on", "aten::t")
    (profile,) = load_in("tensorboard", logs)
    assert profile["steps"] == [str(step) for step in range(VIEWS)]
    assert [row["calls"] for row in profile["ops"] if row["name"] == "aten::t"] == [VIEWS]


@pytest.mark.parametrize(("metric", "field"), METRICS)
def test_pprof_shows_the_reports_rows(torchtrace, captures, export, metric, field):
    path = export(captures.training, "pprof", "profile.pb.gz", "--metric", metric)
    report = torchtrace.report(captures.training)

    def top(*options):
        result = run_tool("go", "tool", "pprof", "-top", "-nodefraction=0", *options, path)
        assert result.stderr == ""
        rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +\S+ +\S+% +(.*)$", result.stdout, re.M)
        return Counter({name: int(flat) for flat, name in rows})

    unit = "-unit=ns" if metric == "cpu" else "-unit=B"
    assert top(unit) == Counter({row["name"]: row[field] for row in report["ops"]})
    assert top("-sample_index=calls") == Counter(counts(report))
    assert any(re.search(r"exported\.py:train .*exported\.py:\d+", n) for n in top("-lines", unit))


@pytest.mark.parametrize(("metric", "field"), METRICS)
def test_csv_has_the_reports_rows(torchtrace, captures, export, metric, field):
    grouping = ("--group-by", "shapes,stack:2,module,thread")
    rows = read_csv(export(captures.training, "csv", "out.csv", "--metric", metric, *grouping))
    amounts = [int(row[field]) for row in rows]
    assert amounts == sorted(amounts, reverse=True)

    expected = torchtrace.report(captures.training, *grouping)["ops"]
    for row in expected:
        row["stack"] = ";".join(row["stack"])
        row["input_shapes"] = "?" if row["input_shapes"] is None else row["input_shapes"]
    columns = [name for name in rows[0] if name not in ("flops_per_second", "input_dtypes")]

    def cells(table):
        return sorted([str(row[name]) for name in columns] for row in table)

    assert cells(rows) == cells(expected)


def test_flame_graph_zooms_and_searches_in_chromium(torchtrace, captures, export, browser):
    # By bytes, since a stall in one op could make the others too narrow to click.
    path = export(captures.training, "flamegraph", "flame.svg", "--metric", "allocated")
    browser.open(path)

    def width(name):
        return browser.box(frame(name))["width"]

    def text(name):
        return browser.evaluate(f"{element(name)}.textContent")

    whole, before = width("all"), width("aten::addmm")
    assert 0 < before < whole / 2
    browser.mouse(frame("aten::addmm"))
    assert re.fullmatch(rf".*%\), self .*, {2 * STEPS} calls \| aten::addmm", text("details"))

    browser.click(frame("aten::addmm"))
    assert width("aten::addmm") == pytest.approx(whole) == width("all")
    assert width("aten::relu") == 0
    browser.click(element("reset"))
    assert width("aten::addmm") == pytest.approx(before, abs=0.1)

    browser.press("/")
    browser.type("^predict$|^aten::linear$")  # One lies in the other, and must not count twice.
    labelled, everything = (
        total(torchtrace.report(captures.training, *scope), "self_allocated_bytes")
        for scope in [("--label", "predict"), ()]
    )
    assert text("matched") == f"Matched: {labelled / everything:.2%}"
    fills = [f"getComputedStyle({frame(name)}).fill" for name in ("aten::linear", "aten::addmm")]
    assert browser.evaluate(" !== ".join(fills))
    browser.press("Escape")
    assert browser.evaluate(" === ".join(fills))

    assert browser.complaints() == []
    assert browser.requests() == [path.as_uri()]


def printable(name):
    return re.sub(r"[\x00-\x1f]", lambda control: f"\\x{ord(control[0]):02x}", name)


def test_hostile_names_stay_text_in_chromium(captures, export, browser):
    path = export(captures.hostile, "flamegraph", "flame.svg", "--metric", "allocated")
    browser.open(path)
    for name in HOSTILE_NAMES:
        shown = printable(name).replace("\uffff", "\\uffff")
        browser.click(frame(shown))
        assert shown in browser.evaluate(f"{element('details')}.textContent")
        browser.press("Escape")
    browser.press("/")
    browser.type("[31m")  # Not a valid pattern.
    assert browser.evaluate("document.querySelectorAll('.match').length") >= 2

    assert browser.evaluate("document.querySelectorAll('script, image, parsererror').length") == 1
    assert browser.evaluate("window.ran") is None
    assert browser.complaints() == []
    assert browser.requests() == [path.as_uri()]


def test_hostile_names_stay_text_in_the_other_formats(captures, export):
    events = read_events(export(captures.hostile, "chrome", "out.json"))
    assert [e["name"] for e in events if e["cat"] == "user_annotation"] == HOSTILE_NAMES

    stacks = read_folded(export(captures.hostile, "folded", "out.folded"))
    labels = {stack[-3] for stack, _ in stacks if stack[-1] == "aten::mm"}
    assert labels == {printable(name).replace(";", "\\x3b") for name in HOSTILE_NAMES}

    rows = read_csv(export(captures.hostile, "csv", "out.csv", "--group-by", "stack:1"))
    names = {row["name"] for row in rows if not row["name"].startswith("aten::")}
    assert names == {printable(name).replace("=1+1", "'=1+1") for name in HOSTILE_NAMES}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_export_is_an_error_that_leaves_all_as_it_was(torchtrace, captures, folder, form):
    (folder / "old").write_text("older")
    for name in ("old", "new"):
        result = torchtrace.run("export", captures.idle, "--format", form, "-o", name, status=1)
        assert "nothing to export: no op ran in the recording\n  The job was idle" in result.stderr
    assert os.listdir(folder) == ["old"]
    assert (folder / "old").read_text() == "older"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--format folded --metric allocated", 1, "no op allocated CPU tensor memory"),
        ("--format chrome --label nothing", 1, "no label 'nothing' was entered"),
        ("--format pprof --steps 1:2", 1, "Use --step-on"),
        ("--format folded --metric gpu", 1, "has no GPU time"),
        ("--format flamegraph --metric heap", 1, "Record with --heap"),
        ("--format csv --metric peak", 2, "no figure for peak"),
        ("--format memory-timeline --pid 1", 1, "PID 1 has no tensors"),
        ("--format html --label nothing", 1, "no label 'nothing' was entered"),
        ("--format svg", 2, "'svg' is not a format"),
        ("--format csv --metric cpus", 2, "'cpus' is not a metric"),
    ],
)
def test_a_refusal_says_why(torchtrace, captures, folder, options, status, message):
    result = torchtrace.run("export", captures.views, *options.split(), "-o", "out", status=status)
    assert message in result.stderr
    assert os.listdir(folder) == []


def test_step_on_finds_steps_where_there_were_none(captures, export):
    options = ("--step-on", "aten::t", "--steps", "5:8")
    events = read_events(export(captures.views, "chrome", "out.json", *options))
    assert step_numbers(events) == [5, 6, 7]
    assert call_counts(events)["aten::t"] == 3


def test_outputs_that_cannot_be_written(torchtrace, captures, folder):
    capture = folder / "capture"
    capture.write_bytes(captures.views.read_bytes())
    for form, output, message in [
        ("csv", "./capture", "is the capture itself"),
        ("csv", "missing/out", "No such file or directory"),
        ("chrome", "/dev/full", "No space left on device"),
        ("tensorboard", "capture/logs", "cannot make the folder capture"),
    ]:
        result = torchtrace.run("export", capture, "--format", form, "-o", output, status=1)
        assert message in result.stderr
    assert os.listdir(folder) == ["capture"]
    assert capture.read_bytes() == captures.views.read_bytes()


def test_a_cut_capture_is_exported_with_a_warning(torchtrace, captures, folder):
    (folder / "cut").write_bytes(captures.views.read_bytes()[:-10])
    result = torchtrace.run("export", "cut", "--format", "folded", "-o", "-")
    assert "warning: The capture is incomplete" in result.stderr
    assert "aten::t;aten::transpose" in result.stdout


def test_export_needs_no_root(torchtrace, captures, folder):
    for form in FORMATS:
        command = ("export", captures.training, "--format", form, "-o", form)
        result = torchtrace.run(*command, user=NOBODY, group=NOBODY)
        assert result.stdout == ""
        assert result.stderr.splitlines()[-1].startswith("torchtrace: wrote")
        assert (folder / form).stat().st_uid == NOBODY
