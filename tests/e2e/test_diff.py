"""`torchtrace diff` on real captures. The unit tests hold the rules for noise in times."""

import json
from contextlib import closing
from xml.etree import ElementTree

import pytest

from browser import Browser
from harness import TARGETS, Target, line_of, rows_by_name, workplace

LABEL = "</svg> & fetch"
COUNTED = ("count", "allocated_bytes", "self_allocated_bytes")
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def captures(binary, python):
    jobs = {
        "short": ("train", 12, []),
        "moved": ("train", 31, ["moved"]),
        "extra": ("train", 20, ["moved", "extra"]),
        "waits": ("train", 9, ["waits"]),
        "once": ("multiply", 3),
        "twice": ("multiply", 6),
        "leaks": ("train", 40, ["leaks"]),
    }
    with workplace(binary) as tool, closing(Target([python, TARGETS / "revised.py"])) as target:
        target.wait_until_ready()
        yield {name: tool.record(target, *job)[1] for name, job in jobs.items()}


@pytest.fixture
def run(torchtrace, captures):
    def run_diff(before, after, *options, status=0):
        return torchtrace.run("diff", captures[before], captures[after], *options, status=status)

    return run_diff


@pytest.fixture
def diff(run):
    return lambda *arguments, **options: json.loads(run(*arguments, "--json", **options).stdout)


def totals(result):
    return {total["name"]: total for total in result["totals"]}


def test_rows_are_the_reports(torchtrace, captures, diff):
    result = diff("short", "extra")
    assert result["schema"] == 1
    for side, name in (("before", "short"), ("after", "extra")):
        rows = {row["name"]: row[side] for row in result["ops"] if row[side]}
        assert rows == rows_by_name(torchtrace.report(captures[name]))
    ones = rows_by_name(result)["aten::ones"]
    assert (ones["before"], ones["verdict"]) == (None, "new")
    assert ones["changes"]["allocated_bytes"] == {
        "before": 0,
        "after": 4096 * 64 * 4,
        "noise": 0,
        "verdict": "more",
    }
    assert rows_by_name(diff("extra", "short"))["aten::ones"]["verdict"] == "gone"


@pytest.mark.parametrize("grouping", [[], ["--group-by", "stack,shapes,module,thread"]])
def test_length_and_moved_lines_change_no_count(diff, grouping):
    result = diff("short", "moved", *grouping)
    assert (result["before"]["compared_steps"], result["after"]["compared_steps"]) == (11, 30)
    assert len(result["ops"]) > 20
    for row in result["ops"]:
        assert row["before"]["count"] < row["after"]["count"]
        for field in COUNTED:
            assert row["changes"][field]["before"] == row["changes"][field]["after"]
    assert totals(result)["peak_bytes"]["verdict"] == "same"
    assert "tensor_growth" not in [finding["kind"] for finding in result["findings"]]


def test_a_capture_equals_itself(run):
    result = run("extra", "extra", "--fail-above", "0")
    assert "No figure changed by more than noise" in result.stdout
    assert result.stderr == "torchtrace: --fail-above 0 passed\n"


def test_more_memory_fails(run, diff):
    errors = run("short", "extra", "--fail-above", "10", status=1).stderr
    assert "--fail-above 10 failed. Allocated: " in errors
    assert "--fail-above 10 failed. Peak on cpu: " in errors
    gate = diff("short", "extra", "--fail-above", "10", status=1)["fail_above"]
    assert {"allocated_bytes", "peak_bytes"} <= {total["name"] for total in gate["failed"]}


def test_time_outside_ops_fails_and_has_a_line(diff):
    result = diff("short", "waits", "--fail-above", "10", status=1)
    assert "step_ns" in [total["name"] for total in result["fail_above"]["failed"]]
    assert rows_by_name(result)[LABEL]["changes"]["self_cpu_ns"]["verdict"] == "more"
    assert result["outside_ops"][0]["location"] == line_of("revised.py", "waits")
    assert diff("waits", "short", "--fail-above", "10")["fail_above"]["failed"] == []


def test_findings_come_and_go(run, diff):
    for before, after, verdict in (("moved", "leaks", "new"), ("leaks", "moved", "gone")):
        found = {finding["kind"]: finding for finding in diff(before, after)["findings"]}
        assert found["tensor_growth"]["verdict"] == verdict
        assert found["tensor_growth"]["location"] == line_of("revised.py", "leaks")
    assert "Gone (tensor_growth): " in run("leaks", "moved").stdout


def test_options_select_and_sort(diff):
    result = diff("short", "extra", "--steps", "2:6", "--sort-by", "cpu_memory_usage", "--rows", 3)
    assert result["after"]["compared_steps"] == 4
    assert len(result["ops"]) == 3
    assert all(row["changes"]["allocated_bytes"]["verdict"] == "more" for row in result["ops"])
    labelled = diff("short", "extra", "--label", LABEL)
    assert "aten::addmm" not in rows_by_name(labelled)
    assert totals(labelled)["allocated_bytes"]["after"] == 32 * 64 * 4


def test_with_no_steps_totals_are_compared(run, diff):
    result = diff("once", "twice")
    assert not result["per_step"]
    calls = rows_by_name(result)["aten::mm"]["changes"]["count"]
    assert (calls["before"], calls["after"], calls["verdict"]) == (3, 6, "more")
    assert "Neither capture has steps" in run("once", "twice").stdout
    assert diff("once", "twice", "--step-on", "aten::matmul")["per_step"]
    assert "cannot judge" in run("short", "once", "--fail-above", "10", status=1).stderr


def test_bad_input_names_the_capture_and_harms_none(torchtrace, captures, run):
    errors = run("moved", "short", "--steps", "20:", status=1).stderr
    assert f"{captures['short']}: no step is selected" in errors
    assert "missing" in torchtrace.run("diff", captures["short"], "missing", status=1).stderr
    kept = captures["moved"].read_bytes()
    errors = run("short", "moved", "--flamegraph", captures["moved"], status=1).stderr
    assert "is one of the captures" in errors
    assert captures["moved"].read_bytes() == kept
    errors = run("short", "moved", "--flamegraph", "x.svg", "--metric", "gpu", status=1).stderr
    assert "GPU time" in errors
    assert not (torchtrace.folder / "x.svg").exists()


def test_the_flame_graph_shows_only_what_is_new(torchtrace, run, adopt, tmp_path):
    run("short", "extra", "--flamegraph", "diff.svg", "--metric", "allocated")
    path = torchtrace.folder / "diff.svg"
    styles = {}
    for frame in ElementTree.parse(path).iter(f"{SVG}g"):
        name = frame.find(f"{SVG}title").text.split("\n")[0]
        styles.setdefault(name, set()).add(frame.get("class").split()[0])
    assert styles[LABEL] == styles["aten::addmm"] == {"same"}
    assert styles["aten::ones"] == {"new"}
    assert styles["all"] == {"more"}
    assert not any("gone" in each for each in styles.values())

    browser = adopt(Browser(tmp_path))
    browser.open(path)
    browser.mouse("document.querySelector('#frames .new rect')")
    assert "0 to 1.0" in browser.evaluate("document.getElementById('details').textContent")
    assert browser.complaints() == []
