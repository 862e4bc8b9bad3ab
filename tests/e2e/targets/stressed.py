"""One small training job, run in awkward ways. Each way returns its losses.

`fork` hands the conversation to a child, so that every test has a process of its own with no second
`import torch`. The last answer is the parent's: how the child ended.
"""

import asyncio
import ctypes
import hashlib
import os
import resource
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import greenlet
import torch
from torch.profiler import record_function

from oracle import profiled
from remote import serve

torch.set_num_threads(1)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
job = {}


def fork():
    if (child := os.fork()) == 0:
        return os.getpid()
    return {"status": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}


def losses(seed=0, between_layers=lambda hidden: hidden):
    """Never ends, nor converges. Each step calls aten::relu once."""
    random = torch.Generator().manual_seed(seed)
    first, second = (torch.randn(8, 8, generator=random, requires_grad=True) for _ in range(2))
    optimizer = torch.optim.SGD([first, second], 0.01)
    while True:
        batch = torch.randn(4, 8, generator=random)
        loss = (between_layers((batch @ first).relu()) @ second - batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item().hex()


def train(steps, *arguments):
    training = losses(*arguments)
    return [next(training) for _ in range(steps)]


def on_256_threads(steps):
    all_are_alive = threading.Barrier(256)

    def work(seed):
        all_are_alive.wait()
        return train(steps // 256, seed)

    with ThreadPoolExecutor(256) as pool:
        return list(pool.map(work, range(256)))


def in_a_storm_of_forks(steps):
    """Each child runs an op with the breakpoints that it has inherited."""
    training, results, children = losses(), [], []
    for _ in range(steps // 4):
        if (child := os.fork()) == 0:
            os._exit(int(torch.ones(7).sum()))
        children.append(child)
        results += [next(training) for _ in range(4)]
    return [results, [os.waitpid(child, 0)[1] for child in children]]


def in_asyncio_tasks(steps):
    async def task(seed):
        training, results = losses(seed), []
        for _ in range(steps // 4):
            with record_function(f"task {seed}"):
                await asyncio.sleep(0)
                results.append(next(training))
        return results

    async def together():
        return await asyncio.gather(*map(task, range(4)))

    return asyncio.run(together())


class Switch(torch.autograd.Function):
    """Greenlets take turns on one C stack, so this leaves a probed call's frame to another."""

    @staticmethod
    def forward(ctx, hidden):
        greenlet.getcurrent().parent.switch()
        return hidden.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def in_greenlets(steps):
    results = {}

    def work(seed):
        results[seed] = train(steps // 4, seed, Switch.apply)

    def resume(each, seed):
        with torch.enable_grad():  # The mode is the thread's, and a Function turns it off.
            each.switch(seed)
            return not each.dead

    running = {seed: greenlet.greenlet(work) for seed in range(4)}
    while running:
        running = {seed: each for seed, each in running.items() if resume(each, seed)}
    return results


def under_seccomp(steps):
    """Dies of the system calls that the kernel's trampolines for uprobes make."""
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    uretprobe, uprobe, allow, kill = 335, 336, 0x7FFF_0000, 0x8000_0000
    set_no_new_privileges, set_seccomp, filter_mode = 38, 22, 2
    program = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 2, 0, uretprobe),
        (jump_if_equal, 1, 0, uprobe),
        (give, 0, 0, allow),
        (give, 0, 0, kill),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(set_no_new_privileges, 1, 0, 0, 0) == prctl(set_seccomp, filter_mode, header) == 0
    return train(steps)


def under_torch_profiler(steps):
    results = []
    rows = profiled(lambda: results.extend(train(steps)))
    return [results, {name: row["count"] for name, row in rows.items()}]


def exit_with(status):
    os._exit(status)


def crash_inside_an_op():
    weight = torch.ones(1, requires_grad=True)
    weight.register_hook(lambda _: ctypes.string_at(0))
    weight.sum().backward()


def exec_a_shell(status):
    os.execlp("sh", "sh", "-c", f"exit {status}")


def hold(tensors):
    job["held"] = [torch.ones(1 << 18) for _ in range(tensors)]


def sines(calls):
    small = torch.ones(1)
    for _ in range(calls):
        torch.sin(small)


def cosines(calls):
    for _ in range(calls):
        torch.cos(torch.ones(1))


def digest(texts):
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def start_training():
    """Returns the address of an op that each step calls."""

    def repeat():
        for loss in losses():
            job["losses"].append(loss)
            if "stop" in job:
                return
            time.sleep(0.004)

    job.update(losses=[], thread=threading.Thread(target=repeat))
    job["thread"].start()
    mm = ctypes.CDLL(torch._C.__file__)._ZN2at4_ops2mm4callERKNS_6TensorES4_
    return ctypes.cast(mm, ctypes.c_void_p).value


def stop_training():
    job["stop"] = True
    job["thread"].join()
    return len(job["losses"]), digest(job["losses"])


def digest_of_training(steps):
    return digest(train(steps))


train(1)  # The first optimizer imports much.
serve(globals())
