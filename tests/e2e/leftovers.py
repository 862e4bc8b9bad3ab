"""What a tracer could leave behind, in its target or in the kernel."""

import array
import contextlib
import ctypes
import os
import re
import struct
import subprocess
from pathlib import Path

PAGE = 4096


def altered_code(pid):
    """The pages of a process's code that differ from their files, as a breakpoint's does."""
    present, of_a_file = 0b100, 0b001  # The top three bits of an entry in pagemap.
    code = r"^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(/.*)$"
    altered = []
    with open(f"/proc/{pid}/pagemap", "rb") as pages, open(f"/proc/{pid}/mem", "rb") as memory:
        for *numbers, path in re.findall(code, Path(f"/proc/{pid}/maps").read_text(), re.M):
            start, end, offset = (int(number, 16) for number in numbers)
            entries = os.pread(pages.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
            with open(path, "rb") as file:
                for page, entry in enumerate(array.array("Q", entries)):
                    if entry >> 61 & (present | of_a_file) != present:
                        continue
                    stored = os.pread(file.fileno(), PAGE, offset + page * PAGE)
                    if stored != os.pread(memory.fileno(), len(stored), start + page * PAGE):
                        altered.append((path, offset + page * PAGE))
    return altered


def descriptors(pid):
    return {entry.name: os.readlink(entry) for entry in Path(f"/proc/{pid}/fd").iterdir()}


def bpf_objects_of(pid):
    """The programs, maps and links that a process holds, each as a kind and an id."""
    held = set()
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):  # It has just been closed.
            found = re.findall(r"^(prog|map|link)_id:\s+(\d+)$", entry.read_text(), re.M)
            held |= {(kind, int(number)) for kind, number in found}
    return held


def is_loaded(kind, number):
    bpf, get_next_id = 321, {"prog": 11, "map": 12, "link": 31}[kind]
    request = ctypes.create_string_buffer(struct.pack("3I", number - 1, 0, 0), 12)
    found = ctypes.CDLL(None).syscall(bpf, get_next_id, request, len(request)) == 0
    return found and struct.unpack("3I", request)[1] == number


def tracefs_events_of(pids):
    """The uprobe events that have one of these PIDs in their names."""
    script = "mount -t tracefs tracefs /mnt && cat /mnt/uprobe_events"
    lines = subprocess.check_output(["unshare", "--mount", "sh", "-c", script], text=True)
    names = {line.split()[0] for line in lines.splitlines()}
    return {name for name in names if set(map(int, re.findall(r"\d+", name))) & set(pids)}
