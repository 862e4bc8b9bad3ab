"""The models that the tests and the benchmark trace. Each function returns one step to repeat."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Step = Callable[[], object]


def classifier_step(
    model: nn.Module, optimizer: torch.optim.Optimizer, batch: Tensor, classes: int
) -> Step:
    labels = torch.randint(classes, batch.shape[:1])
    criterion = nn.CrossEntropyLoss()

    def step() -> float:
        loss = criterion(model(batch), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    return step


def transformer(depth: int, activation: str, norm_first: bool) -> nn.Module:
    block = nn.TransformerEncoderLayer(
        d_model=256,
        nhead=4,
        dim_feedforward=1024,
        activation=activation,
        norm_first=norm_first,
        batch_first=True,
    )
    return nn.TransformerEncoder(block, depth, enable_nested_tensor=False)


def tiny() -> Step:
    """Training where dispatch is nearly all of the time."""
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3))
    return classifier_step(model, torch.optim.SGD(model.parameters(), 0.05), torch.randn(12, 8), 3)


def decode() -> Step:
    """Inference on one token: many small ops."""
    model = transformer(depth=6, activation="gelu", norm_first=True)
    token = torch.randn(1, 1, 256)

    def step() -> None:
        with torch.no_grad():
            model(token)

    return step


def train() -> Step:
    """Training where matrix products are most of the time."""
    encoder = transformer(depth=4, activation="relu", norm_first=False)
    model = nn.Sequential(encoder, nn.Flatten(), nn.Linear(64 * 256, 10))
    optimizer = torch.optim.AdamW(model.parameters())
    return classifier_step(model, optimizer, torch.randn(4, 64, 256), 10)


def convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3, 1)
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(x).relu_()) + self.shortcut(x))


def resnet18(classes: int) -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        convolution(3, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, padding=1),
        *map(Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, classes),
    )


def resnet() -> Step:
    """Training a ResNet-18."""
    model = resnet18(classes=10)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    return classifier_step(model, optimizer, torch.randn(8, 3, 96, 96), 10)


def generate() -> Step:
    """Hugging Face's distilgpt2 continuing a prompt by eight tokens."""
    from transformers import AutoModelForCausalLM

    model: Any = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    prompt = torch.tensor([[464, 2746, 318, 3105, 780]])
    return lambda: model.generate(
        prompt, min_new_tokens=8, max_new_tokens=8, pad_token_id=0
    ).tolist()


WORKLOADS: dict[str, Callable[[], Step]] = {
    workload.__name__: workload for workload in (tiny, decode, train, resnet, generate)
}
