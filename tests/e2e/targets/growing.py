"""Jobs whose memory grows in one way each, or does not. `start` runs one on a thread."""

import collections
import ctypes
import mmap
import os
import random
import re
import sys
import tempfile
import threading
import time

import numpy as np
import torch
from torch import nn

from remote import serve

torch.set_num_threads(1)
libc = ctypes.CDLL(None)
kept = []
model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 128))
optimizer = torch.optim.Adam(model.parameters())
progress = {}


def train():
    batch = torch.randn(64, 128)
    loss = (model(batch) - batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def healthy(_):
    train()


def tensors(_):
    train()
    kept.append(torch.ones(25_000))  # tensors


def arrays(_):
    train()
    kept.append(np.ones(12_500))  # arrays


def large_arrays(step):
    if step % 16 == 0:
        kept.append(np.ones(600_000))  # large_arrays


def objects(step):
    train()
    kept.append([{"step": step, "score": random.random()} for _ in range(400)])  # objects


def graph(_):
    value = torch.ones(4, requires_grad=True)
    for _ in range(100):
        value = value.sin()
    value.sum().backward()
    progress["total"] = progress.get("total", 0) + value.sum()  # graph


def holes(step):
    if step % 8 != 0:
        return
    torch.empty(4_000_000)  # Once so large a block has been freed, glibc keeps them in the heap.
    scratch = torch.ones(200_000 + step * 100)  # holes
    kept.append(np.empty(400_000, dtype=np.float32))
    kept[-1].resize(200, refcheck=False)
    del scratch


def mappings(_):
    region = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)  # mappings
    region.write(bytes(100_000))
    kept.append(region)


def shared(_):
    region = mmap.mmap(-1, 1 << 17)  # shared
    region.write(bytes(1 << 17))
    kept.append(region)


@torch.no_grad()
def shapes(step):
    if step % 2 == 0:
        convolution(torch.ones(2, 32, 300 + step * 37 % 1201))  # shapes


def copies(_):
    for index in random.sample(range(len(records)), 25):
        records[index].strip()  # copies


def bounded(_):
    train()
    cache.append(np.ones(50_000))


def warming(step):
    train()
    if step < 100:
        kept.append(np.ones(50_000))


def prepare(name):
    global cache, convolution, records
    train()
    if name == "bounded":
        cache = collections.deque((np.ones(50_000) for _ in range(150)), 150)
    if name == "shapes":
        convolution = nn.Conv1d(32, 64, 5)
    if name == "copies":
        records = [f"{number:0300}" for number in range(600_000)]


def repeat(work):
    for step in range(sys.maxsize):
        work(step)
        time.sleep(0.02)


def start(name):
    """Returns the PID of the process that does the work."""
    if name != "copies":
        threading.Thread(target=repeat, args=(globals()[name],), daemon=True).start()
        return os.getpid()
    if (pid := os.fork()) == 0:
        repeat(copies)
    return pid


def hog():
    while True:
        kept.append(np.ones(500_000))  # hog
        time.sleep(0.03)


class HeapFigures(ctypes.Structure):
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in names.split()]


def fill():
    """Adds a known amount of each kind, with every page touched, some of it on another thread."""

    def allocate():
        blocks = [np.ones(5_000) for _ in range(2000)]
        kept.extend([blocks[::2], np.ones(5_000_000), [torch.ones(20_000) for _ in range(200)]])

    allocate()
    thread = threading.Thread(target=allocate)
    thread.start()
    thread.join()
    kept.append([f"{number:0100}" for number in range(400_000)])
    for flags, size in ((mmap.MAP_PRIVATE, 30 << 20), (mmap.MAP_SHARED, 20 << 20)):
        kept.append(mmap.mmap(-1, 4 * size, flags))
        kept[-1].write(b"x" * size)
    return {"tensors": 400 * 80_000, "anonymous": 30 << 20, "shared_memory": 20 << 20}


def own_figures():
    libc.mallinfo2.restype = HeapFigures
    heap = libc.mallinfo2()
    with tempfile.TemporaryFile("w+") as statistics:
        errors = os.dup(2)
        os.dup2(statistics.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(errors, 2)
        statistics.seek(0)
        arenas = re.search(r"bytes/arena += +([\d,]+)", statistics.read())
    return {
        "malloc": heap.uordblks + heap.hblkhd,
        "freed_heap": heap.fordblks,
        "python": int(arenas[1].replace(",", "")),
    }


def allocate_both():
    kept.append(torch.ones(10_000_000))
    kept.append(np.ones(1_000_000))  # one array


serve(globals())
