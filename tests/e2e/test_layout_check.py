import subprocess
import sys

from harness import ROOT


def test_an_include_against_the_layers_is_reported(tmp_path):
    source = tmp_path / "userspace/analysis/a.cc"
    source.parent.mkdir(parents=True)
    source.write_text('#include "base/a.h"\n#include "record/a.h"\nopen("/proc/self");\n')
    command = [sys.executable, ROOT / "tools/check_layout.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert [line.split(":")[1] for line in result.stderr.splitlines()] == ["2", "3"]
