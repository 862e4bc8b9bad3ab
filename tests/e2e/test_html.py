"""The HTML report in headless Chromium, against what --json says of the same capture."""

import collections
import functools
import json
import re
import subprocess
from contextlib import closing

import pytest

from browser import Browser
from harness import TARGETS, Target, line_of, named, rows_by_name, wait_until, workplace
from report_page import ReportPage, figure_of, one, table, with_text
from test_export import HOSTILE_NAMES, printable, read_events, read_folded

STEPS = 6
NAMES = [*HOSTILE_NAMES, "<!--<script>", "SCRIPT_HASH <!-- data --> <b>bold</b>"]
OP_COLUMNS = {
    "Name": "name",
    "Self CPU": "self_cpu_ns",
    "CPU total": "cpu_ns",
    "CPU Mem": "allocated_bytes",
    "Calls": "count",
    "Top Line": "location",
}
ALIVE = "Alive at this moment"


class MadeOnFirstUse:
    """So that no one test's time limit has to cover every recording."""

    def __init__(self, **makers):
        self.makers = {name: functools.cache(make) for name, make in makers.items()}

    def __getattr__(self, name):
        return self.makers[name]()


@pytest.fixture(scope="module")
def captures(binary, python, on_the_stand_in):
    shim = f"CUDA_INJECTION64_PATH={binary.parents[1]}/lib/torchtrace/libtorchtrace_cupti.so"
    with workplace(binary) as torchtrace:

        @functools.cache
        def job(script):
            prefix = [*on_the_stand_in, shim] if script == "gpu.py" else []
            return torchtrace.adopt(Target([*prefix, python, TARGETS / script])).wait_until_ready()

        def exactly(script, *calls):
            tracer = torchtrace.attach(job(script))
            for call in calls:
                job(script).call(*call)
            tracer.stop()
            return tracer.capture

        def has_enough(capture):
            """A loaded machine takes longer over its readings of memory."""
            command = [binary, "memory", capture, "--json"]
            result = subprocess.run(command, capture_output=True, check=False)
            memory = json.loads(result.stdout) if result.returncode == 0 else {"duration_ns": 0}
            return memory["duration_ns"] >= 2.5e9 and memory["processes"]

        def watch(name, *options):
            job("slow.py").call("start", name)
            tracer = torchtrace.start("-p", job("slow.py").pid, *options)
            wait_until(lambda: has_enough(tracer.capture), 120, rest=0.5)
            tracer.stop()
            job("slow.py").call("stop")
            return tracer.capture

        yield MadeOnFirstUse(
            training=lambda: exactly("exported.py", ("train", STEPS)),
            hostile=lambda: exactly("exported.py", ("work_under", NAMES)),
            idle=lambda: exactly("exported.py"),
            gpu=lambda: exactly("gpu.py", ("train", 3), ("run_out",)),
            starved=lambda: watch("starved", "--exact"),
            windowed=lambda: watch("dense_training"),
            sampled=lambda: watch("convolving", "--budget=0"),
        )


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture
def show(torchtrace, folder, browser):
    """Opens a capture's page. Whatever a test then does, it must load nothing and log nothing."""
    path = folder / "report.html"

    def open_page(capture, *options):
        torchtrace.run("export", capture, "--format", "html", "-o", path, *options)
        browser.open(path)
        assert browser.complaints() == []
        return ReportPage(browser)

    yield open_page
    assert browser.complaints() == []
    assert browser.requests() == [path.as_uri()]


def assert_has_the_rows(page, report, columns=OP_COLUMNS):
    def cell(row, key):
        return "" if row["sampled"] and key in {"count", "allocated_bytes"} else row[key]

    shown = {row["Name"]: [row[title] for title in columns] for row in page.rows("Ops")}
    assert shown == {
        row["name"]: [cell(row, key) for key in columns.values()] for row in report["ops"]
    }
    assert shown


def test_the_op_table_sorts_and_searches(torchtrace, captures, show):
    page, report = show(captures.training), torchtrace.report(captures.training)
    assert_has_the_rows(page, report)

    def column(title):
        return [row[title] for row in page.rows("Ops")]

    assert column("Name") == [row["name"] for row in report["ops"]]
    whole = sum(row["self_cpu_ns"] for row in report["ops"])
    assert column("Self CPU %")[0] == f"{report['ops'][0]['self_cpu_ns'] / whole:.2%}"
    counts = sorted(row["count"] for row in report["ops"])
    page.push("#ops th", "Calls")
    assert column("Calls") == counts[::-1]
    page.push("#ops th", "Calls")
    assert column("Calls") == counts

    page.search("#ops", "^ATEN::(add)?mm$")
    assert sorted(column("Name")) == ["aten::addmm", "aten::mm"]
    page.search("#ops", "hidden")  # A module.
    by_module = torchtrace.report(captures.training, "--group-by", "module")["ops"]
    assert set(column("Name")) == {row["name"] for row in by_module if "hidden" in row["module"]}
    page.search("#ops", "[")  # Not a valid pattern.
    assert column("Name") == []


def test_a_row_opens_into_shapes_lines_and_modules(torchtrace, captures, show):
    page = show(captures.training)
    page.search("#ops", "aten::addmm")
    page.push("#ops td", "aten::addmm")

    def expected(grouping, name_of):
        report = torchtrace.report(captures.training, "--group-by", grouping)
        sums = collections.defaultdict(collections.Counter)
        for row in named(report, "aten::addmm"):
            sums[name_of(row)].update({"Calls": row["count"], "CPU total": row["cpu_ns"]})
        return sums

    def shown(title):
        return {
            row[title]: {key: row[key] for key in ("Calls", "CPU total")}
            for row in page.rows(title)
        }

    assert shown("Input shapes") == expected("shapes", lambda row: f"{row['input_shapes']} float32")
    assert shown("Module") == expected("module", lambda row: row["module"])
    assert shown("Line") == expected("stack", lambda row: row["location"])
    assert len(shown("Module")) == 2
    whole = sum(row["self_cpu_ns"] for row in torchtrace.report(captures.training)["ops"])
    for title in ("All ops by line", "All ops by module"):
        assert sum(row["CPU"] for row in page.rows(title)) == whole


def test_the_flame_graph_switches_zooms_and_searches(torchtrace, captures, show, browser, folder):
    # By bytes, since a stall in one op could make the others too narrow to click.
    page = show(captures.training, "--metric", "allocated")
    report = torchtrace.report(captures.training)
    allocated = sum(row["self_allocated_bytes"] for row in report["ops"])
    assert page.figures("#flame .status") == [allocated]

    label = with_text("#flame .box", "predict")
    browser.mouse(label)
    share = page.figures("#flame .status")[0] / allocated
    assert 0 < share < 0.5
    assert page.share_of_plot("#flame", label) == pytest.approx(share, abs=0.002)
    browser.click(label)
    assert page.share_of_plot("#flame", label) == pytest.approx(1)
    browser.press("Escape")
    assert page.share_of_plot("#flame", label) == pytest.approx(share, abs=0.002)

    torchtrace.run("export", captures.training, "--format=folded", "--metric=allocated", "-o", "f")
    matched = sum(size for stack, size in read_folded(folder / "f") if "predict" in stack)
    page.search("#flame", "^predict$")
    assert page.text("#flame output") == f"Matched: {matched / allocated:.2%}"
    assert set(page.each("#flame .box:not(.dim)")) - {""} == {"predict"}

    assert not any("module.py" in caption for caption in page.each("#flame .box"))
    browser.evaluate(f"{one('#flame label + label select')}.focus()")
    browser.press("ArrowDown")
    browser.press("ArrowDown")
    assert any("module.py" in caption for caption in page.each("#flame .box"))

    browser.mouse(one("#flame h2"))
    page.choose("#flame", "CPU time")
    assert page.figures("#flame .status") == [sum(row["self_cpu_ns"] for row in report["ops"])]
    page.choose("#flame", "Tensor memory at the peak")
    (device,) = torchtrace.memory(captures.training)["devices"]
    assert page.figures("#flame .status") == [device["peak_bytes"]]


def assert_lists_what_was_alive(page, point):
    assert page.figures("#tensors .status") == [point["time_ns"], point["bytes"]]
    listed = collections.Counter()
    for row in page.rows(ALIVE):
        listed[row["Category"].replace(" ", "_")] += row["Bytes"]
    assert listed == +collections.Counter(point["categories"])


def test_picking_a_moment_lists_what_was_alive(torchtrace, captures, show, browser):
    page = show(captures.training)
    (device,) = torchtrace.memory(captures.training)["devices"]
    timeline = device["timeline"]
    peak = {
        "time_ns": device["peak_time_ns"],
        "bytes": device["peak_bytes"],
        "categories": device["at_peak"],
    }
    assert_lists_what_was_alive(page, peak)
    by_line = collections.Counter()
    for row in page.rows(ALIVE):
        by_line[row["Line"]] += row["Bytes"]
    assert by_line == {row["location"]: row["bytes"] for row in device["by_line"]}

    page.keys("#tensors .plot", "Home", *["ArrowRight"] * 7)
    assert_lists_what_was_alive(page, timeline[7])
    browser.click(one("#tensors .plot"), across=0.6)
    picked = page.figures("#tensors .status")[0]
    first, last = timeline[0]["time_ns"], timeline[-1]["time_ns"]
    index = max(n for n, point in enumerate(timeline) if point["time_ns"] == picked)
    assert (picked - first) / (last - first) < 0.61
    assert (timeline[index + 1]["time_ns"] - first) / (last - first) > 0.59
    assert_lists_what_was_alive(page, timeline[index])

    ticks = page.each("#tensors .axis span")
    browser.drag(one("#tensors .plot"), 0.3, 0.4)
    assert page.each("#tensors .axis span") != ticks
    page.push("#tensors", "Reset")
    assert page.each("#tensors .axis span") == ticks
    page.push("#tensors", "Pick the peak")
    assert_lists_what_was_alive(page, peak)


def test_host_memory_has_each_readings_parts(torchtrace, captures, show):
    page, hosts = show(captures.starved), torchtrace.memory(captures.starved)["processes"]
    assert hosts
    for host in hosts:
        page.choose("#host", f"PID {host['pid']},")
        for count, point in enumerate(reversed(host["timeline"])):
            if count > 0:
                page.keys("#host .plot", "ArrowLeft")
            assert page.figures("#host .status") == [point["pss_bytes"]]
            shown = sorted(row["PSS"] for row in page.rows("Parts"))
            assert shown == sorted(point["breakdown"].values())


def test_the_timeline_has_the_steps_calls_and_zooms(torchtrace, captures, show, browser, folder):
    page, steps = show(captures.training), torchtrace.report(captures.training)["steps"]
    typical, slowest = page.each("#timeline option")
    assert figure_of(typical.split(", ")[1], steps["median_ns"])
    assert slowest.startswith(f"The slowest step ({steps['slowest_step']})")

    page.choose("#timeline", "The slowest")
    options = ("--format=chrome", "--steps", steps["slowest_step"], "-o", "step.json")
    torchtrace.run("export", captures.training, *options)
    (call,) = (event for event in read_events(folder / "step.json") if event["name"] == "predict")
    page.keys("#timeline .plot", "ArrowDown")
    if page.each("#timeline .samples"):
        browser.press("ArrowDown")
    for key in ["ArrowLeft"] * 100 + ["ArrowRight"] * 100:
        if page.text("#timeline .status strong") == "predict":
            break
        browser.press(key)
    assert page.figures("#timeline .status") == [round(1000 * call["dur"])]

    def share():
        return page.share_of_plot("#timeline", one("#timeline .selected"))

    before = share()
    assert before == pytest.approx(1000 * call["dur"] / steps["slowest_ns"], abs=0.002)
    browser.press("Enter")
    assert share() > 0.9
    ticks = page.each("#timeline .axis span")
    browser.press("+")
    assert page.each("#timeline .axis span") != ticks
    browser.press("Escape")
    assert share() == pytest.approx(before, abs=0.002)


def test_findings_come_first_and_workers_have_tracks(torchtrace, captures, show):
    page, report = show(captures.starved), torchtrace.report(captures.starved)
    assert page.each("section", "each.id")[0] == "findings"
    findings = torchtrace.memory(captures.starved)["findings"] + report["findings"]
    assert "data_wait" in [finding["kind"] for finding in findings]
    for card, finding in zip(page.each(".finding"), findings, strict=True):
        for words in (finding["summary"], finding["location"], finding["advice"]):
            assert words in card

    mean = report["time"]["mean_step"]
    assert page.figures("#steps .bars")[0] == mean["wall_ns"]
    piece = one("#steps .bar .tone-data")
    share = page.browser.box(piece)["width"] / page.browser.box(one("#steps .bar"))["width"]
    assert share == pytest.approx(mean["data_ns"] / mean["wall_ns"], abs=0.005)
    owners = {int(title.split()[0]) for title in page.each("#timeline .tracks span")}
    assert owners == {process["pid"] for process in report["processes"]}
    assert len(owners) == 2


def test_a_gpus_kernels_streams_and_memory(torchtrace, captures, show):
    page, report = show(captures.gpu), torchtrace.report(captures.gpu)
    assert_has_the_rows(page, report, {"Self CUDA": "self_gpu_ns", "CUDA total": "gpu_ns"})
    kernels = {row["Kernel"]: (row["Calls"], row["CUDA total"]) for row in page.rows("Kernels")}
    assert kernels == {
        row["name"]: (row["count"], row["gpu_ns"]) for row in report["gpu"]["kernels"]
    }
    page.search("#ops", "^aten::linear$")
    page.push("#ops td", "aten::linear")
    launched = sum(row["CUDA total"] for row in page.rows("Kernel"))
    assert launched == rows_by_name(report)["aten::linear"]["gpu_ns"] > 0
    assert any("cuda:0 stream" in title for title in page.each("#timeline .tracks span"))
    assert page.each("#timeline .stream.tone-kernel")

    devices = torchtrace.memory(captures.gpu)["devices"]
    assert [device["device"] for device in devices] == ["cuda:0", "cpu"]
    assert page.text(".finding h3").startswith("Out of memory")
    refusal = devices[0]["out_of_memory"]
    assert page.figures("#tensors .status") == [refusal["time_ns"], refusal["allocated_bytes"]]
    assert page.rows(ALIVE)[0]["Line"] == line_of("gpu.py", "hoard")
    page.choose("#tensors", "cpu")
    assert page.figures("#tensors .status")[1] == devices[1]["peak_bytes"]


def test_estimates_are_shown_as_such(torchtrace, captures, show):
    page, report = show(captures.windowed), torchtrace.report(captures.windowed)
    assert_has_the_rows(page, report)
    badges = page.each(".badge")
    assert "Estimates" in badges
    assert f"Lost events: {report['lost_events']:,}" in badges
    coverage = float(re.search(r"Coverage ([\d.]+)%", " ".join(badges))[1])
    assert coverage == pytest.approx(100 * report["coverage"], abs=0.011)
    assert "estimates" in page.text("#ops .caveat")
    if report["steps"]["count"] > 0:  # On a loaded machine the beat may not be found in time.
        assert re.search("traced|windows", page.text("#timeline .caveat"))


def test_samples_alone_give_times_and_no_counts(torchtrace, captures, show):
    page, report = show(captures.sampled), torchtrace.report(captures.sampled)
    assert_has_the_rows(page, report, {"Self CPU": "self_cpu_ns", "CPU total": "cpu_ns"})
    assert "Calls" not in page.rows("Ops")[0]
    assert "Samples only" in page.each(".badge")
    assert page.each("#timeline .samples")
    assert page.each("#timeline .calls") == []


@pytest.mark.parametrize(
    ("options", "badge"),
    [
        (("--label", "predict"), "Only under the label predict"),
        (("--steps", "2:4"), "Only 2 selected steps"),
        (("--step-on", "aten::addmm"), "Exact"),
    ],
)
def test_a_selection_is_the_reports(torchtrace, captures, show, options, badge):
    page, report = show(captures.training, *options), torchtrace.report(captures.training, *options)
    assert_has_the_rows(page, report)
    assert badge in page.each(".badge")
    assert f"{report['steps']['count']} steps, by {report['steps']['marker']}" in page.text(
        "#steps"
    )
    (device,) = torchtrace.memory(captures.training, *options)["devices"]
    assert page.figures("#tensors .status")[1] == device["peak_bytes"]


def test_an_idle_job_still_has_its_memory(torchtrace, captures, show):
    page = show(captures.idle)
    assert "No op ran" in page.text("#ops")
    assert "No steps were found" in page.text("#steps")
    (device,) = torchtrace.memory(captures.idle)["devices"]
    assert sum(row["Bytes"] for row in page.rows(ALIVE)) == device["peak_bytes"]


def test_names_stay_text(captures, show, browser):
    page = show(captures.hostile, "--metric", "allocated")
    names = {printable(name) for name in NAMES}
    assert names <= {row["Name"] for row in page.rows("Ops")}
    assert names <= set(page.each("#flame .box"))
    for name in names:
        page.push("#ops td", name)
        browser.click(with_text("#flame .box", name))
        assert page.text("#flame .status strong") == name
        browser.press("Escape")
    assert page.each("script", "each.type") == ["application/json", "module"]
    assert page.each("image, img, b") == []
    assert browser.evaluate("window.ran") is None


def test_the_policy_lets_nothing_else_load(torchtrace, captures, folder, adopt, tmp_path):
    torchtrace.run("export", captures.idle, "--format", "html", "-o", "report.html")
    browser = adopt(Browser(tmp_path))  # Its own, since this one will complain.
    browser.open(folder / "report.html")
    browser.evaluate("document.body.append(Object.assign(new Image(), {src: 'picture.png'}))")
    while not browser.complaints():
        browser.receive()
    assert "Content Security Policy" in json.dumps(browser.complaints())


def test_the_keyboard_reaches_and_works_everything(captures, show, browser):
    page = show(captures.training, "--metric", "allocated")
    controls = "a, button:not([hidden]), input, select, summary, .plot"
    count = len(page.each(controls))
    reached = set()
    for _ in range(count):
        browser.press("Tab")
        focused = page.each(controls, "each === document.activeElement")
        reached.add(focused.index(True))
    assert len(reached) == count

    page.keys(f"{table('Ops')} th button", "Enter")
    assert page.each("#ops th[aria-sort]") == ["Name"]
    page.keys(f"{table('Ops')} td button", "Enter")
    assert len(page.each("#ops .opened:not([hidden])")) == 1
    page.keys("#flame .plot", *["ArrowDown"] * 4)
    assert page.share_of_plot("#flame", one("#flame .selected")) < 1
    browser.press("Enter")
    assert page.share_of_plot("#flame", one("#flame .selected")) == pytest.approx(1)


def luminance(colour):
    channels = (int(part) / 255 for part in re.findall(r"\d+", colour))
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_either_theme(captures, show, browser, scheme):
    browser.prefer(scheme)
    page = show(captures.gpu)

    def is_dark():
        return luminance(page.each("nav", "getComputedStyle(each).backgroundColor")[0]) < 0.5

    assert is_dark() == (scheme == "dark")
    colours = """(() => {
      const back = element => getComputedStyle(element).backgroundColor;
      let behind = each;
      while (back(behind) === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
      return `${getComputedStyle(each).color};${back(behind)}`;
    })()"""
    for pair in set(page.each("main :is(p, a, h3, th, td, .box, .bar span)", colours)):
        darker, lighter = sorted(luminance(colour) for colour in pair.split(";"))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair  # WCAG's level AA.
    browser.click(one("#theme"))
    assert is_dark() != (scheme == "dark")
