"""Jobs that are slow for one reason each, or for none. Each runs on a thread until stopped."""

import gc
import itertools
import multiprocessing
import os
import random
import threading
import time

import numpy
import torch
from torch import nn
from torch.profiler import record_function
from torch.utils.data import DataLoader, Dataset

from remote import serve

torch.set_num_threads(1)
job = {}


def small_model():
    return nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh())


def training(batches):
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch in batches:
        with record_function("step"):
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        yield


def dense_training():
    return training(itertools.repeat(torch.randn(4, 32)))


def dense_inference():
    model, batch = nn.Sequential(*(small_model() for _ in range(20))), torch.randn(4, 32)
    while True:
        with torch.no_grad():
            model(batch)
        yield


def long_steps():
    """A step takes about a quarter of a second, and tracing it a good part of the budget."""
    small, large = torch.ones(4), torch.randn(500, 500)
    for _ in dense_training():
        for _ in range(20):
            for _ in range(250):
                small.neg_()
            torch.mm(large, large)
            time.sleep(0.006)
        yield


def no_steps():
    small, large = torch.ones(4), torch.randn(700, 700)
    while True:
        for _ in range(3000):
            small.neg_()
        torch.mm(large, large)  # product
        yield


def light():
    large = torch.randn(600, 600)
    while True:
        torch.mm(large, large)
        yield


def convolving():
    convolution, images = nn.Conv2d(64, 64, 3), torch.randn(4, 64, 56, 56)
    while True:
        with torch.no_grad():
            convolution(images)
        yield


def pooled(threads=2):
    torch.set_num_threads(threads)  # pool
    return light()


def opaque_label():
    mask = numpy.random.default_rng(0).random((1000, 1000)) > 0.5
    while True:
        with record_function("find"):
            torch.from_numpy(numpy.argwhere(mask))  # argwhere
        yield


def piling():
    model, kept = small_model(), []
    for step in itertools.count():
        with torch.no_grad():
            model(torch.ones(4, 32))
        if step % 5 == 0:
            kept.append(torch.ones(256))  # pile
        yield


def faulting():
    """Most of its time goes on page faults, and one in forty is for memory that it keeps."""
    large, kept = torch.ones(10_000_000), job.setdefault("kept", [])
    while True:
        large.neg()
        kept.append(b"x" * 1_000_000)  # keep
        yield


def cycling():
    """Tensors live for longer than a window, so they are born in one and freed between two."""
    model, kept = small_model(), {}
    for step in itertools.count():
        with torch.no_grad():
            model(torch.ones(4, 32))
        kept[step % 2000] = torch.ones(1024)
        yield


class SlowSamples(Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        time.sleep(0.02)  # storage
        return torch.rand(32)


def starved():
    context = multiprocessing.get_context("fork")
    return training(DataLoader(SlowSamples(), 4, num_workers=1, multiprocessing_context=context))


def starved_in_process():
    return training(DataLoader(SlowSamples(), 4))


def gil():
    def sort():
        values = [random.random() for _ in range(100_000)]
        while "stop" not in job:
            sorted(values)  # holder

    threading.Thread(target=sort, name="sorter").start()
    return dense_inference()


def crowded():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))
    pooled(12)
    values = torch.randn(1 << 19)
    while True:
        values.exp()
        yield


def collecting():
    table = [[number] for number in range(300_000)]
    for _ in dense_training():
        gc.collect()  # collect
        yield len(table)


def recompiling():
    def scale(values):  # scale
        return values * 2

    torch._dynamo.config.cache_size_limit = 100_000
    torch._dynamo.config.accumulated_cache_size_limit = 100_000
    compiled = torch.compile(scale, backend="eager", dynamic=False)
    for size in itertools.count(1):
        compiled(torch.ones(size))  # recompile
        yield


def stuck():
    torch.ones(2).neg()
    yield
    job["stopping"].wait()  # stuck
    yield


def start(name):
    def repeat():
        torch.set_num_threads(1)  # MKL's count is each thread's own.
        for _ in globals()[name]():
            job["steps"] += 1
            warm.set()
            if "stop" in job:
                return

    warm = threading.Event()
    job.clear()
    job.update(steps=0, stopping=threading.Event(), thread=threading.Thread(target=repeat))
    job["thread"].name = "job"
    job["thread"].start()
    warm.wait()


def steps():
    return job["steps"]


def stop():
    job["stop"] = True
    job["stopping"].set()
    job["thread"].join()


def first_uses():
    """Ops that the process has never run."""
    torch.ones(3).erfinv().lgamma()


def breakpoints():
    """Kilobytes of libtorch's code that the kernel has copied in order to probe it."""
    copied, is_code = 0, False
    with open("/proc/self/smaps") as smaps:
        for words in map(str.split, smaps):
            if not words[0].endswith(":"):
                is_code = "x" in words[1] and "libtorch_cpu" in words[-1]
            elif is_code and words[0] == "Anonymous:":
                copied += int(words[1])
    return copied


serve(globals())
