"""Holds tensors of every kind, and counts them itself."""

import collections
import ctypes
import gc
import os
import random
import threading
import time
import warnings

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from remote import serve

torch.set_num_threads(1)
kept = {}
lock = threading.Lock()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 32)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32)) for _ in range(2)
        )
        self.frozen = nn.Parameter(torch.ones(32, dtype=torch.float64), requires_grad=False)
        self.head = nn.Linear(32, 50, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        hidden = self.embedding(tokens)
        for block in self.blocks:
            hidden = block(hidden)
        return self.head(hidden)


def bytes_of(tensors):
    storages = (tensor.untyped_storage() for tensor in tensors)
    return {storage.data_ptr(): storage.nbytes() for storage in storages if storage.data_ptr()}


def count():
    gc.collect()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sizes = bytes_of(thing for thing in gc.get_objects() if isinstance(thing, torch.Tensor))
    return {"storages": len(sizes), "tensor_bytes": sum(sizes.values())}


def train():
    model = kept["model"] = Net()
    optimizer = kept["optimizer"] = torch.optim.AdamW(model.parameters())
    model(torch.randint(50, (16,))).sum().backward()
    optimizer.step()
    groups = {
        "parameter": list(model.parameters()),
        "gradient": [p.grad for p in model.parameters() if p.grad is not None],
        "optimizer_state": [t for state in optimizer.state.values() for t in state.values()],
        "input": list(model.buffers()),
    }
    kept["groups"] = groups
    return {name: sum(bytes_of(tensors).values()) for name, tensors in groups.items()}


def hold_other_kinds(folder):
    torch.save({"a": torch.ones(3000), "b": torch.ones(5000)}, f"{folder}/weights.pt")
    kept["mapped"] = torch.load(f"{folder}/weights.pt", mmap=True, weights_only=True)
    kept["shared"] = torch.ones(7000, dtype=torch.int16).share_memory_()
    kept["numpy"] = torch.from_numpy(np.ones(9000))
    kept["twice"] = torch.from_numpy(kept["shared"].numpy())
    kept["deep"] = torch.ones(1, 2, 3, 4, 5, 6, 7, dtype=torch.bfloat16)
    kept["meta"] = torch.empty(1 << 30, device="meta")
    kept["empty"] = torch.empty(0)


def hold_graph_and_views():
    kept["table"] = nn.Embedding(100, 13, sparse=True)
    kept["table"](torch.arange(17)).sum().backward()
    weight = kept["weight"] = nn.Parameter(torch.ones(1001))
    kept["loss"] = weight.exp().sum()
    kept["row"] = torch.ones(200, 500)[3]
    kept["detached"] = torch.ones(300, 500)[3].detach()
    kept["whole"] = torch.ones(400, 500)
    kept["part"] = kept["whole"][3]


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, hidden):
        context.save_for_backward(torch.ones(1003))
        return 2 * hidden


def hold_tensors_among_functions():
    """The tuples that list a Function's bases look much like its instances."""
    kept["plain"] = [
        (type("Made", (torch.autograd.Function,), {}), torch.ones(1002)) for _ in range(500)
    ]
    kept["scaled"] = Scale.apply(torch.ones(3, requires_grad=True))


def hold_untouched(size):
    kept["untouched"] = torch.empty(size, dtype=torch.uint8)


def fork_sleeper():
    if (pid := os.fork()) == 0:
        time.sleep(600)
        os._exit(0)
    return pid


def block_a_thread():
    def wait_for_ever():
        lock.acquire()  # blocked

    lock.acquire()
    threading.Thread(target=wait_for_ever, name="waiter", daemon=True).start()


def churn(slots):
    """Replaces tensors for ever. Each has 4 * (1000 + its slot) bytes."""

    def replace():
        while True:
            slot = random.randrange(slots)
            kept[slot] = None
            kept[slot] = torch.empty(1000 + slot)

    kept["steady"] = torch.ones(77)
    threading.Thread(target=replace, daemon=True).start()


def imitate_another_layout():
    """Makes objects of StorageImpl's class whose fields lie a word further on."""
    storage = torch.ones(4).untyped_storage()
    words = list((ctypes.c_uint64 * 8).from_address(storage._cdata))
    kept["imitations"] = [(ctypes.c_uint64 * 9)(*words[:2], 0, *words[2:]) for _ in range(20)]


def release(*names):
    for name in names:
        del kept[name]


def hold_briefly(size):
    torch.empty(size, dtype=torch.uint8)


def bypass_the_allocator(folder):
    np.ones(300_000, dtype=np.uint8).tofile(f"{folder}/data")
    tensors = [
        torch.from_numpy(np.ones(100_000, dtype=np.uint8)),  # from numpy
        torch.UntypedStorage._new_shared(200_000),
        torch.from_file(f"{folder}/data", size=300_000, dtype=torch.uint8),
    ]
    time.sleep(0.1)
    return len(tensors)


def run_model(width):
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    with torch.profiler.record_function(f"model {width}"):
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.ones(2, width)).sum().backward()
            optimizer.step()
    return sum(bytes_of(model.parameters()).values())


def run_models(*widths):
    sizes = []
    for width in widths:
        sizes.append(run_model(width))
        gc.collect()
    return sizes


def repeat(way, steps):
    """Returns the steps made in a second."""
    model = nn.Linear(256, 256)
    batches = iter(())
    if way == "batches":
        batches = iter(DataLoader(TensorDataset(torch.ones(8000, 256)), 64, num_workers=1))
    history = kept.setdefault("history", [])
    started = time.monotonic()
    for step in range(steps):
        (batch,) = next(batches, [torch.ones(64, 256)])  # received
        with torch.no_grad():
            output = model(batch)  # made
        if way == "batches":
            history.append(batch)
        elif way == "views":
            history.append(output[0])
        elif way != "warm-up" or step < steps // 3:
            history.append(output)
        time.sleep(0.01)
    return steps / (time.monotonic() - started)


def fill_cache(length):
    kept["history"] = collections.deque((torch.ones(64, 256) for _ in range(length)), length)


serve(globals())
