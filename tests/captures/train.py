"""The job that these captures are of. It trains for as long as it is left to."""

import torch

torch.set_num_threads(1)
weight = torch.nn.Parameter(torch.randn(256, 256))
optimizer = torch.optim.SGD([weight], 0.01)
batch = torch.randn(1024, 256)


def step():
    (batch @ weight).relu().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


step()
print("ready", flush=True)
while True:
    step()
