"""A model that is compiled when it is first called."""

import os

os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
from torch import nn

from oracle import profiled
from remote import serve


class Wave(nn.Module):
    def forward(self, x):
        return torch.sin(x) * torch.tanh(x)


torch.set_num_threads(1)
model = torch.compile(nn.Sequential(nn.Linear(16, 16), Wave()))
batch, gradient = torch.ones(8, 16), torch.ones(8, 16)


def run(steps):
    for _ in range(steps):
        with torch.profiler.record_function("step"):
            model(batch).backward(gradient)  # call


def run_profiled(steps):
    return profiled(lambda: run(steps))


serve(globals())
