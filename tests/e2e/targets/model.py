"""Runs steps of the workload named on the command line."""

import sys

import torch

from oracle import profiled
from remote import serve
from workloads import WORKLOADS

torch.set_num_threads(1)
torch.manual_seed(0)
step = WORKLOADS[sys.argv[1]]()
step()  # The first makes the optimizer's state.


def run(steps):
    return [step() for _ in range(steps)]


def run_profiled(steps):
    return profiled(lambda: run(steps))


serve(globals())
