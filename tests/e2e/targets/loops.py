"""Loops that do not mark their steps."""

import time

import torch
from torch import nn
from torch.profiler import record_function
from torch.utils.data import DataLoader

from remote import serve

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.ReLU(), nn.Linear(4, 4)), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
other_model = nn.Sequential(nn.Tanh())
other_optimizer = torch.optim.SGD(model.parameters(), 0.01)
batch = torch.ones(2, 4)


def training(steps, slow_step=None):
    for step in range(steps):
        with record_function("iteration"):
            model(batch).sum().backward()
            time.sleep(0.5 if step == slow_step else 0)
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def evaluation(steps):
    for samples in DataLoader(torch.ones(2 * steps, 4), 2):
        model(samples)
        model(samples)


@torch.no_grad()
def serving(steps):
    for _ in range(steps):
        model(batch)


@torch.no_grad()
def two_models(steps):
    for _ in range(steps):
        with record_function("iteration"):
            model(batch)
        other_model(batch)


def two_optimizers(steps):
    for _ in range(steps):
        with record_function("iteration"):
            model(batch).sum().backward()
            for each in (optimizer, other_optimizer):
                each.step()


class Transformed:
    transform = nn.Sequential(nn.Tanh())

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        time.sleep(0.002)
        return self.transform(batch[0])


def training_on_transforms():
    for samples in DataLoader(Transformed(), 16):
        model(samples).sum().backward()
        optimizer.step()


serve(globals())
