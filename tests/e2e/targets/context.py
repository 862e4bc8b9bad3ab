"""Ops whose Python stacks, modules and threads are known."""

import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn
from torch.profiler import record_function
from torch.utils.checkpoint import checkpoint

from remote import serve

torch.set_num_threads(1)
x = torch.rand(2, 8)
expected_stacks = {}
nn.functional.linear(x, x)  # The first product loads the BLAS, which would outweigh any other.


def note(op):
    """Keeps the caller's stack, as Python itself gives it."""
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append(f"{frame.f_code.co_filename}:{frame.f_lineno}:{frame.f_code.co_name}")
        frame = frame.f_back
    expected_stacks[f"aten::{op}"] = stack
    return getattr(torch, op)


def recurse(depth, op):
    return recurse(depth - 1, op) if depth else note(op)(x)


def generator():
    yield note("cos")(x)


async def coroutine():
    await asyncio.sleep(0)
    note("tan")(x)


class Built:
    def __init__(self):
        note("exp")(x)


def run_generated(path, function, op, padding=0):
    filler = "".join(f"    v = {n} + len(x)\n" for n in range(padding))
    source = f"def {function}():\n{filler}    note('{op}')(x)\n{function}()"
    exec(compile(source, path, "exec"), dict(globals()))


def in_every_kind_of_frame():
    recurse(100, "sin")
    next(generator())
    asyncio.run(coroutine())
    for _ in range(50):  # Until the interpreter has specialized the call.
        Built()
    [note("log")(x) for _ in range(2)]
    json.dumps(object(), default=lambda _: note("neg")(x).tolist())
    try:
        raise ValueError
    except ValueError:
        note("erf")(x)
    run_generated("/opt/my models/größe.py", "größe", "sqrt")
    run_generated("/opt/模型🔥.py", "訓練", "tanh")
    run_generated("long.py", "long", "sinh", padding=2000)
    with ThreadPoolExecutor() as pool:
        pool.submit(recurse, 2, "cosh").result()
    return expected_stacks


def very_deep():
    recurse(400, "sin")
    return expected_stacks


def from_two_callers():
    def shared():
        torch.sin(x)  # shared

    for _ in range(3):
        shared()  # first caller
        shared()  # second caller
        shared()  # third caller


def mostly_from_one_line():
    large = torch.ones(2000, 2000)
    for _ in range(5):
        nn.functional.linear(x, x)
    nn.functional.linear(large, large)  # heavy


class Double(torch.autograd.Function):
    @staticmethod
    def forward(_, value):
        return value * 2

    @staticmethod
    def backward(_, gradient):
        return gradient.ceil()  # custom backward


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.heads = nn.ModuleDict({"größe": nn.Linear(8, 3)})

    def forward(self, value):
        value = self.encoder(value)
        value = nn.Softplus()(value)  # unregistered
        value = Double.apply(value)  # custom forward
        return self.heads["größe"](value)  # head

    def embed(self, value):
        return self.encoder.layers[1].linear1(value)


net = Net()


def train():
    loss = net(x).tanh().sum()  # loss
    loss.backward()  # backward


def embed():
    net.embed(x)


def with_temporary_modules():
    for _ in range(50):
        nn.Sigmoid()(x)
        nn.Tanh()(x)


class Checkpointed(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.SiLU()) for _ in range(2))

    def forward(self, value):
        for block in self.blocks:
            value = checkpoint(block, value, use_reentrant=True)
        return value


checkpointed = Checkpointed()


def with_checkpoints():
    checkpointed(x.clone().requires_grad_()).sum().backward()


def in_cells():
    for _ in range(10):
        exec(compile("torch.sin(x)", "/cell_0.py", "exec"))
        exec(compile("\ntorch.cos(x)", "/cell_1.py", "exec"))


def on_brief_threads():
    names = {}
    for number in range(40):
        thread = threading.Thread(target=torch.sin, args=[x], name=f"brief {number}")
        thread.start()
        thread.join()
        names[thread.native_id] = thread.name
    return names


def on_named_threads():
    def work(op):
        op(x)
        threading.Event().wait(0.3)

    jobs = {"multiplier": torch.square, "größe; \x1b[0m": torch.sort}
    threads = [threading.Thread(target=work, args=[op], name=name) for name, op in jobs.items()]
    for thread in threads:
        thread.start()
    torch.sin(x)
    for thread in threads:
        thread.join()
    return [thread.native_id for thread in threads]


def under_labels():
    async def task(name, op):
        with record_function(name):
            op(x)
            await asyncio.sleep(0.05)

    async def overlap():
        await asyncio.gather(task("first", torch.tan), task("second", torch.exp))

    torch.sin(x)
    with record_function("phase"):
        torch.cos(x)
        with record_function("inner"):
            torch.cos(x)
    asyncio.run(overlap())


serve(globals())
