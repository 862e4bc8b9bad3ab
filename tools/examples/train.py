"""An ordinary training job to point torchtrace at. It runs for ten minutes."""

import time

import torch
from torch import nn


def main() -> None:
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * 16 * 16, 10),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    print(f"training with PyTorch {torch.__version__}", flush=True)
    end = time.monotonic() + 600
    while time.monotonic() < end:
        images, classes = torch.randn(64, 3, 32, 32), torch.randint(10, (64,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), classes).backward()
        optimizer.step()


if __name__ == "__main__":
    main()
