"""A capture of each format version must always open. They are of tests/captures/train.py."""

import json
import struct
import zlib

import pytest

from harness import ROOT, rows_by_name

CAPTURES = ROOT / "tests/captures"
VERSION_1 = CAPTURES / "version-1.ttrace"
WEIGHT_BYTES, BATCH_BYTES = 256 * 256 * 4, 1024 * 256 * 4


def test_version_1_opens_whole(torchtrace):
    report = torchtrace.report(VERSION_1)
    assert (report["warnings"], report["lost_events"]) == ([], 0)
    assert (report["budget"], report["estimated"], report["samples"]) == (0.02, True, 38)
    assert report["processes"][0]["command"] == "python3 /mnt/train.py"
    assert report["processes"][0]["traced_ns"] == 998_443_333
    assert report["duration_ns"] == 3_001_492_392
    steps = report["steps"]["count"]
    assert (steps, report["steps"]["marker"]) == (20, "Optimizer.step#SGD.step")
    mm, relu = (rows_by_name(report)[f"aten::{op}"] for op in ("mm", "relu"))
    assert (mm["count"], relu["count"]) == (2 * steps, steps)
    assert mm["allocated_bytes"] == steps * (BATCH_BYTES + WEIGHT_BYTES)
    assert mm["flops"] == mm["count"] * 2 * 1024 * 256 * 256
    assert relu["location"] == "/mnt/train.py:12"
    at_peak = torchtrace.memory(VERSION_1)["devices"][0]["at_peak"]
    assert (at_peak["parameter"], at_peak["input"]) == (WEIGHT_BYTES, BATCH_BYTES)


def test_the_next_version_has_no_capture_and_is_refused_by_name(torchtrace):
    newest = len(list(CAPTURES.glob("version-*.ttrace")))
    capture = (CAPTURES / f"version-{newest}.ttrace").read_bytes()
    header = capture[:8] + struct.pack("<I", newest + 1)
    newer = torchtrace.folder / "newer.ttrace"
    newer.write_bytes(header + struct.pack("<I", zlib.crc32(header)) + capture[16:])
    errors = " ".join(torchtrace.run("report", newer, status=1).stderr.split())
    assert (
        f"format version {newest + 1}, and this torchtrace reads up to version {newest}" in errors
    )
    assert "as new as the one that recorded it" in errors


@pytest.mark.parametrize("command", ["report", "memory"])
def test_a_cut_or_a_changed_byte_gives_the_rest_with_a_warning(torchtrace, command):
    """The unit tests try every byte of a capture that is made up. This is a real one."""
    intact = VERSION_1.read_bytes()
    damaged = torchtrace.folder / "damaged.ttrace"
    for at in range(500, len(intact), 1000):
        for contents in (intact[:at], intact[:at] + bytes([intact[at] ^ 1]) + intact[at + 1 :]):
            damaged.write_bytes(contents)
            result = json.loads(torchtrace.run(command, damaged, "--json").stdout)
            assert any("The capture is incomplete" in warning for warning in result["warnings"])
