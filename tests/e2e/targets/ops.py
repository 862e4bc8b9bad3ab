"""Small pieces of work whose ops are known exactly."""

import contextlib
import ctypes
import os
import re
import sys
import threading
import time
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from oracle import profiled
from remote import serve

torch.set_num_threads(1)
torch.manual_seed(0)
small = torch.rand(8, 8)
misfit = torch.rand(3, 5)
old_tensors = [torch.rand(1000) for _ in range(3)]


def sines(calls):
    for _ in range(calls):
        torch.sin(small)


def cosines(calls):
    for _ in range(calls):
        torch.cos(small)


def large_product():
    square = torch.ones(2048, 2048)
    torch.mm(square, square)


def free_old_tensors():
    old_tensors.clear()


def sines_on_threads(threads, calls):
    workers = [threading.Thread(target=sines, args=[calls]) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


start_early_thread = threading.Event()
early_thread = threading.Thread(
    target=lambda: start_early_thread.wait() and cosines(7), daemon=True
)
early_thread.start()


def cosines_on_the_early_thread():
    start_early_thread.set()
    early_thread.join()


def throw_sleep_continue(rounds, seconds):
    """Gives what was caught and computed, and how long the failing calls took."""
    results, failing_ns = [], 0
    for _ in range(rounds):
        started = time.monotonic_ns()
        try:
            torch.matmul(small, misfit)
        except RuntimeError as error:
            failing_ns += time.monotonic_ns() - started
            results.append(str(error))
        time.sleep(seconds)
        results.append(torch.sin(small).numpy().tolist())
    return {"results": results, "failing_ns": failing_ns}


def throw_profiled(rounds):
    return profiled(lambda: throw_sleep_continue(rounds, 0))


class Inside(TorchDispatchMode):
    """Runs `work` inside each op, in place of its kernel."""

    def __init__(self, work):
        super().__init__()
        self.work = work

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.work()
        return small


def catch_inside_an_op(seconds):
    def work():
        with contextlib.suppress(RuntimeError):
            torch.mm(small, misfit)
        time.sleep(seconds)
        torch.sin(small)

    with Inside(work):
        torch.tanh(small)


def block_inside_an_op():
    def work():
        print("null", flush=True)
        input()

    with Inside(work):
        torch.tanh(small)


def mm_is_probed():
    library = ctypes.CDLL(torch._C.__file__)
    entry = ctypes.cast(library._ZN2at4_ops2mm4callERKNS_6TensorES4_, ctypes.c_void_p).value
    code = ctypes.string_at(entry, 5).removeprefix(b"\xf3\x0f\x1e\xfa")
    return code[0] == 0xCC


def declared_op_names():
    """From the headers that PyTorch generates beside each at::_ops::NAME::call."""
    roots = (Path(torch.__file__).parent, Path(sys.prefix))  # The second is conda's.
    headers = [header for root in roots for header in root.glob("include/ATen/ops/*_ops.h")]
    return sorted({name for h in headers for name in re.findall(r'"(aten::\w+)"', h.read_text())})


def fork_briefly(children):
    for _ in range(children):
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)


def pid():
    return os.getpid()


serve(globals())
