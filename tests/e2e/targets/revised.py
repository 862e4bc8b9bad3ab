"""A small job, and the ways in which a later version of it may differ."""

import time

import torch
from torch import nn
from torch.profiler import record_function

from remote import serve

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
kept = []


def predict(batch, extra):
    output = model(batch)
    if extra:
        output = output + torch.ones(4096, 64).mean()
    return output.square().mean()


def train(steps, changes):
    code = predict.__code__
    if "moved" in changes:
        predict.__code__ = code.replace(co_firstlineno=code.co_firstlineno + 1)
    for _ in range(steps):
        with record_function("</svg> & fetch"):
            batch = torch.randn(32, 64)
            if "waits" in changes:
                time.sleep(0.15)  # waits
        if "leaks" in changes:
            kept.append(torch.ones(100_000))  # leaks
        predict(batch, "extra" in changes).backward()
        optimizer.step()
        optimizer.zero_grad()
    predict.__code__ = code


def multiply(times):
    for _ in range(times):
        torch.ones(8, 8) @ torch.ones(8, 8)


train(2, [])
serve(globals())
