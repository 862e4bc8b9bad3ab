"""A job with children. Each runs its ops once it has probes."""

import multiprocessing
import os
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from remote import serve


def wait_until_probed():
    """The test makes a file for each process once the capture shows it."""
    while not Path(os.environ["PROBED_FOLDER"], str(os.getpid())).exists():
        time.sleep(0.02)


def child(op, calls):
    wait_until_probed()
    for _ in range(calls):
        getattr(torch, op)(torch.ones(1))


def in_a_child(method, op):
    process = multiprocessing.get_context(method).Process(target=child, args=[op, 5])
    process.start()
    process.join()
    return process.pid


def become_another_program():
    program = "import family; family.serve(vars(family))"
    os.execv(sys.executable, [sys.executable, "-c", program])


class Samples:
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.erfinv(torch.zeros(4))  # in a worker


def start_workers():
    global batches
    batches = iter(DataLoader(Samples(), 2, num_workers=2, multiprocessing_context="fork"))
    fetch(2)
    return [worker.pid for worker in batches._workers]


def fetch(count):
    for _ in range(count):
        next(batches)


if __name__ == "__main__":
    if "RANK" in os.environ:
        child("sin", 3 + int(os.environ["RANK"]))
    else:
        serve(globals())
