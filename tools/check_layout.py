"""Checks that each folder includes only what docs/architecture.md allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may include itself and those before it.
LAYERS = ["base", "capture", "analysis", "output", "binary", "target", "record", "cli"]
# These run on any machine with no privilege, so they know nothing of BPF or /proc.
PORTABLE = LAYERS[:4]
PRIVILEGED = re.compile(r'#include <(bpf/|linux/|sys/ptrace)|"/(proc|sys)/')
SHARED_WITH_RECORD = {"bpf/events.h", "bpf/settings.h", "cupti_shim/wire.h"}
INCLUDE = re.compile(r'#include "([^"]+)"')


def may_include(folder: str, header: str) -> bool:
    top = header.split("/")[0]
    if folder not in LAYERS:
        return top == folder
    if top in LAYERS:
        return LAYERS.index(top) <= LAYERS.index(folder)
    return top == "absl" or (folder == "record" and header in SHARED_WITH_RECORD)


def violations(root: Path) -> Iterator[str]:
    layers = sorted(path for path in (root / "userspace").iterdir() if path.is_dir())
    yield from (f"{path}: not a layer" for path in layers if path.name not in LAYERS)
    for folder in [root / "bpf", root / "cupti_shim", *layers]:
        for path in sorted(folder.rglob("*")):
            if path.suffix not in {".c", ".cc", ".h"}:
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                include = INCLUDE.match(line)
                if include and not may_include(folder.name, include[1]):
                    yield f"{path}:{number}: {folder.name} may not include {include[1]}"
                if folder.name in PORTABLE and PRIVILEGED.search(line):
                    yield f"{path}:{number}: {folder.name} may not depend on BPF or /proc"


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(violations(root)) or 0)


if __name__ == "__main__":
    main()
