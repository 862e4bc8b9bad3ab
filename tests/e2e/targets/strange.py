"""Uses each name that it is given as a label, and for a file, a function, a module and a thread."""

import ctypes
import os
import threading
import types

import torch
from torch.profiler import record_function

from remote import serve

torch.set_num_threads(1)
square = torch.ones(128, 128)
kept = []
model = torch.nn.Module()
workers = []


def multiply(layer, calls):
    for _ in range(calls):
        kept.append(layer(square))


class Worker(threading.Thread):
    """Lives on, so that its name can be read."""

    def __init__(self, name):
        super().__init__(name=name, daemon=True)
        self.layer = torch.nn.Linear(128, 128, bias=False)
        model.add_module(name.replace(".", ""), self.layer)
        self.turn = threading.Barrier(2)
        self.start()

    def run(self):
        set_name = 15
        ctypes.CDLL(None).prctl(set_name, os.fsencode(self.name))
        code = multiply.__code__.replace(co_name=self.name, co_filename=f"/{self.name}.py")
        while True:
            self.turn.wait()
            with torch.no_grad(), record_function(os.fsencode(self.name)):
                types.FunctionType(code, globals())(self.layer, self.calls)
            self.turn.wait()


def hire(names):
    workers.extend(Worker(name) for name in names)


def work(calls):
    for worker in workers:
        worker.calls = calls
        worker.turn.wait()
        worker.turn.wait()


def digest():
    return sum(float(result.sum()) for result in kept), len(kept)


serve(globals())
