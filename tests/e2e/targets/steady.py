"""Runs a model on a thread of its own, so that a recording starts in the middle of a step."""

import collections
import gc
import os
import threading

os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
from torch import nn
from torch.profiler import profile
from torch.profiler._memory_profiler import Action

from remote import serve
from workloads import Residual, convolution, transformer

torch.set_num_threads(1)
# On the fused path torch.profiler takes the weights of the submodules for inputs.
torch.backends.mha.set_fastpath_enabled(False)
job = {}


def build(kind):
    if kind == "conv":
        layers = [convolution(3, 16, 3, 1), nn.ReLU(), Residual(16, 16)]
        tail = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)]
        return nn.Sequential(*layers, *tail), torch.randn(8, 3, 32, 32)
    encoder = transformer(depth=1, activation="gelu", norm_first=True)
    return nn.Sequential(encoder, nn.Flatten(), nn.Linear(64 * 256, 10)), torch.randn(8, 64, 256)


def start(kind, trains, compiles):
    """Returns the bytes of the parameters and of the optimizer's state."""
    job.clear()
    torch.compiler.reset()
    gc.collect()
    model, batch = build(kind)
    labels = torch.randint(10, (8,))
    optimizer = torch.optim.Adam(model.train(trains).parameters())
    run = torch.compile(model) if compiles else model

    def step():
        with torch.set_grad_enabled(trains):
            loss = nn.functional.cross_entropy(run(batch), labels)
        if trains:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
        job["steps"] += 1

    def repeat():
        while "stop" not in job:
            step()

    job.update(step=step, steps=0, thread=threading.Thread(target=repeat))
    step()
    step()
    gc.collect()
    job["thread"].start()
    state = [tensor for each in optimizer.state.values() for tensor in each.values()]
    return [sum(t.nbytes for t in tensors) for tensors in (model.parameters(), state)]


def steps():
    return job["steps"]


def stop():
    job["stop"] = True
    job["thread"].join()


def profiler_peak():
    """The bytes in each of torch.profiler's categories, at its peak."""
    with profile(record_shapes=True, profile_memory=True, with_stack=True) as profiler:
        job["step"]()
    memory = profiler._memory_profile()
    live, peak = collections.Counter(), collections.Counter()

    def category(key, version):
        found = memory._categories.get(key, version) if hasattr(key, "id") else None
        return found.name.lower() if found else "unknown"

    for _, action, (key, version), size in memory.timeline:
        leaves = action in (Action.DESTROY, Action.INCREMENT_VERSION)
        live[category(key, version)] += -size if leaves else size
        if action == Action.INCREMENT_VERSION:
            live[category(key, version + 1)] += size
        if live.total() > peak.total():
            peak = live.copy()
    return peak


serve(globals())
