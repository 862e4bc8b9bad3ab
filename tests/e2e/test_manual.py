"""Runs the commands of the tutorial and of the page for torch.profiler users, as they are there."""

import inspect
import json
import os
import re
from pathlib import Path

import pytest

from harness import ROOT, TARGET_ENVIRONMENT, output_of, rows_by_name, workplace

MASK_BYTES = 2048 * 2048 * 8
# The tests are root already, and sudo would change the PATH.
WITHOUT_SUDO = 'sudo() { "$@"; }; '


def shell(command, tool, python, **variables):
    path = f"{tool.binary.parent}:{Path(python).parent}:{os.environ['PATH']}"
    environment = {**TARGET_ENVIRONMENT, "PATH": path, **variables}
    return output_of("bash", "-ec", WITHOUT_SUDO + command, cwd=tool.folder, env=environment)


@pytest.fixture(scope="module")
def tutorial(binary, python):
    """The Torchtrace in whose folder it ran, and what each block of commands printed."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    with workplace(binary) as tool:
        (tool.folder / "tools").symlink_to(ROOT / "tools")
        yield tool, [shell(block, tool, python) for block in blocks]


def compare(tool, before, after):
    result = tool.run("diff", f"{before}.ttrace", f"{after}.ttrace", "--json")
    return json.loads(result.stdout)


def line_with(text):
    lines = (ROOT / "tools/examples/slow_mask.py").read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if text in line)
    return f"train.py:{number}"


def test_the_tutorial_finds_both_lines(tutorial):
    printed = "".join(tutorial[1])
    page = (ROOT / "docs/tutorial.md").read_text()
    for text in (printed, page):
        assert re.search(rf"^{line_with('argwhere')} .* \(numpy\) +mask$", text, re.MULTILINE)
        assert re.search(rf"^{line_with('float64')} +32\.00 MiB", text, re.MULTILINE)


def test_float32_halves_the_peak(tutorial):
    (peak,) = (t for t in compare(tutorial[0], "slow", "half")["totals"] if "device" in t)
    assert peak["verdict"] == "less"
    assert peak["before"] - peak["after"] == pytest.approx(MASK_BYTES / 2, rel=0.05)


def test_a_torch_op_takes_the_time_out_of_the_label(tutorial):
    rows = rows_by_name(compare(tutorial[0], "half", "fast"))
    own_time = rows["mask"]["changes"]["self_cpu_ns"]
    assert own_time["after"] < own_time["before"]
    assert rows["aten::sum"]["changes"]["count"]["verdict"] == "more"


def test_the_fixes_keep_the_result(tutorial):
    losses = re.findall(r"^loss (.*)", "".join(tutorial[1]), re.MULTILINE)
    assert len(losses) == 3
    assert len(set(losses)) == 1


PROFILER_PAGE = (ROOT / "docs/torch-profiler.md").read_text()


def test_the_page_names_all_of_torch_profiler():
    from torch.profiler import profile, schedule, tensorboard_trace_handler

    names = [name for name in dir(profile) if not name.startswith("_")]
    for function in (profile, profile.key_averages, schedule, tensorboard_trace_handler):
        names += inspect.signature(function).parameters
    # Newer releases may add names, so only most must be there.
    missing = {name for name in names if not re.search(rf"\b{name}\b", PROFILER_PAGE)} - {"self"}
    assert len(missing) <= len(names) / 5, missing


def test_the_pages_commands_read_a_capture(tutorial, python):
    tool, _ = tutorial
    commands = set(re.findall(r"`(torchtrace (?:report|memory|export) FILE[^`]*)`", PROFILER_PAGE))
    assert len(commands) > 15
    for command in commands:
        output = shell(command.replace("FILE", "slow.ttrace"), tool, python)
        written = re.search(r"-o (\S+)", command)
        assert (tool.folder / written[1]).stat().st_size > 0 if written else output, command
