"""A gloo DDP job for torchrun. In the folder that is its argument, the file `slow` says how rank 1
is to be slow, and each rank adds a byte to its own file for each step.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

DELAY = 0.06
folder = Path(sys.argv[1])


def is_slow_in(way):
    return dist.get_rank() == 1 and (folder / "slow").read_text() == way


class Batches(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if is_slow_in("data"):
                time.sleep(DELAY)  # a slow read
            yield torch.ones(8, 32)


def multiply_for(seconds, square):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        torch.mm(square, square)  # more ops


def train():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    square = torch.ones(400, 400)
    # Steps differ in length, as real ones do, and in the same way on every rank.
    lengths = torch.Generator().manual_seed(0)
    progress = os.open(folder / f"{dist.get_rank()}.{os.getpid()}", os.O_WRONLY | os.O_CREAT)
    for batch in torch.utils.data.DataLoader(Batches(), batch_size=None):
        time.sleep(0.01 + 0.14 * torch.rand(1, generator=lengths).item())
        if is_slow_in("sleep"):
            time.sleep(DELAY)  # a sleep
        if (folder / "slow").read_text() == "with rank 0":
            time.sleep(4 * DELAY)
        if is_slow_in("ops"):
            multiply_for(DELAY, square)
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        os.write(progress, b".")


torch.set_num_threads(1)
dist.init_process_group("gloo")
train()
