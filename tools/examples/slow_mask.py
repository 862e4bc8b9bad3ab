"""The job of docs/tutorial.md: each token is predicted from the mean of those up to it."""

import numpy as np
import torch
from torch import nn
from torch.profiler import record_function

TOKENS = 2048
WIDTH = 8


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(WIDTH, 64), nn.ReLU(), nn.Linear(64, WIDTH))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        with record_function("encode"):
            hidden = self.encoder(tokens)
        with record_function("mask"):
            mask = torch.ones(TOKENS, TOKENS, dtype=torch.float64).tril_()
            seen = torch.from_numpy(np.bincount(np.argwhere(mask.numpy())[:, 0]))
            means: torch.Tensor = mask @ hidden.to(mask.dtype) / seen[:, None]
        return means.float()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(31):
        tokens = torch.randn(TOKENS, WIDTH)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(tokens), tokens)
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
