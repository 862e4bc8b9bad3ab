"""The job whose captures the export tests read."""

import types

import torch
from torch.profiler import record_function

from remote import serve

torch.set_num_threads(1)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = torch.nn.Linear(128, 256)
        self.head = torch.nn.Linear(256, 10)

    def forward(self, batch):
        return self.head(self.hidden(batch).relu())


net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
batch = torch.randn(64, 128)


def train(steps):
    for _ in range(steps):
        optimizer.zero_grad()
        with record_function("predict"):
            loss = net(batch).square().mean()
        loss.backward()
        optimizer.step()


def multiply():
    return batch @ batch.T


def work_under(names):
    """Uses each name for a label, a function and a file."""
    for name in names:
        code = multiply.__code__.replace(co_name=name, co_filename=name)
        with record_function(name):
            types.FunctionType(code, globals())()


def take_views(count):
    for _ in range(count):
        batch.t()


train(2)
serve(globals())
