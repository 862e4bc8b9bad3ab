"""Jobs that do little but one thing that tracing makes dearer, to find the budget's limits."""

import mmap
import os
import threading
from collections.abc import Callable

import torch

from workloads import Step


def faults() -> Step:
    """Each result is a new mapping of 40 MB."""
    return torch.ones(10_000_000).neg


def deep_stack() -> Step:
    """Small ops under 200 Python frames."""
    values = torch.ones(10)

    def descend(depth: int) -> object:
        return descend(depth - 1) if depth else [values.neg() for _ in range(200)]

    return lambda: descend(200)


def mappings() -> Step:
    """Small mappings that are never touched."""
    values = torch.ones(10)

    def step() -> None:
        for _ in range(50):
            mmap.mmap(-1, 1 << 16, mmap.MAP_PRIVATE).close()
        values.neg()

    return step


def switches() -> Step:
    """Two threads wake each other."""
    values = torch.ones(10)
    pipes: dict[int, tuple[int, int]] = {}  # By PID, since a fork has no threads.

    def echo(source: int, sink: int) -> None:
        while True:
            os.write(sink, os.read(source, 1))

    def step() -> None:
        if os.getpid() not in pipes:
            there, back = os.pipe(), os.pipe()
            threading.Thread(target=echo, args=(there[0], back[1]), daemon=True).start()
            pipes[os.getpid()] = back[0], there[1]
        source, sink = pipes[os.getpid()]
        for _ in range(100):
            os.write(sink, b".")
            os.read(source, 1)
        values.neg()

    return step


STRAINS: dict[str, Callable[[], Step]] = {
    strain.__name__: strain for strain in (faults, deep_stack, mappings, switches)
}
