"""Work that makes every kind of row. The command line names which."""

import contextlib
import sys

import torch
from torch import nn
from torch.profiler import record_function
from torch.utils.data import DataLoader, TensorDataset

import workloads
from oracle import profiled_by_shapes
from remote import serve


def resnet_with_loader():
    model = workloads.resnet18(classes=10)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    samples = TensorDataset(torch.randn(12, 3, 32, 32), torch.randint(10, (12,)))
    loader = DataLoader(samples, 4, num_workers=2, multiprocessing_context="fork")

    def epoch():
        for images, classes in loader:
            optimizer.zero_grad()
            with record_function("forward"):
                loss = nn.functional.cross_entropy(model(images), classes)
            loss.backward()
            optimizer.step()

    return epoch


def custom():
    @torch.library.custom_op("shop::scale", mutates_args=())
    def scale(x: torch.Tensor, factor: float) -> torch.Tensor:
        return x * factor

    scale.register_autograd(lambda _, gradient: (scale(gradient, 2.0), None))

    class Shift(torch.autograd.Function):
        @staticmethod
        def forward(_, x, amount, notes, other):
            return x + amount + other

        @staticmethod
        def backward(_, gradient):
            return gradient, None, None, None

    layer = nn.Linear(6, 5)

    def step():
        with record_function("outer"), record_function("inner 訓練"):
            y = Shift.apply(scale(layer(torch.randn(4, 6)), 2.0), 1, {}, torch.ones(5))
        y[0] = 0
        torch.ops.aten.mm.default(y, y.t()).sum().backward()
        with contextlib.suppress(RuntimeError), record_function("fails"):
            torch.ops.aten.mm(y, y)

    return step


def torchscript():
    source = "def scripted(a, b):\n  return a.sin() + b.cos()\n"
    scripted = torch._C.CompilationUnit(source).scripted
    torch._C._set_graph_executor_optimize(False)
    return lambda: scripted(torch.ones(2, 3), torch.ones(3)).dim()


def signatures():
    """Ops whose tensors come after each way of passing an argument."""
    x, image = torch.rand(4, 6), torch.rand(2, 3, 8, 8)
    index = torch.tensor([0, 2])

    def out():
        return torch.empty(0)

    def step():
        torch.sum(x, (0,), True, dtype=torch.float32, out=out())
        torch.argmax(x, 1, out=out().long())
        torch.nan_to_num(x, 1.0, 2.0, 3.0, out=out())
        torch.div(x, x, rounding_mode="floor", out=out())
        torch.clamp(x, None, x, out=out())
        torch.clamp(x, 0.1, None, out=out())
        torch.topk(x, 2, 1, out=(out(), out().long()))
        torch.randint(2, 9, (3, 2), out=out())
        torch.var(x, 1, correction=0, out=out())
        torch.index_select(x, 0, index, out=out())
        torch.cat([x, x], 0, out=out())
        torch.normal(0.0, x, generator=torch.Generator(), out=out())
        torch.fft.fft(x, 4, 1, "ortho", out=out().cfloat())
        torch.linalg.vector_norm(x, 2, (1,), out=out())
        torch.equal(x, x)
        torch.rand(1, 2, 1, 3, 1, 2, 2).neg()
        torch.addmm(torch.rand(4), x, x.t(), beta=2, alpha=3)
        torch.bmm(image[0], image[1])
        nn.functional.conv2d(image, torch.rand(6, 1, 3, 3), None, 2, 1, 1, 3)
        nn.functional.batch_norm(image, None, None, torch.ones(3), None, True)
        grown = nn.functional.interpolate(
            image.clone().requires_grad_(), scale_factor=2, mode="bilinear"
        )
        nn.functional.avg_pool2d(grown, 2, divisor_override=3).sum().backward()
        nn.functional.scaled_dot_product_attention(image, image, image, is_causal=True)

    return step


def collectives():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))

    def step():
        model(torch.ones(2, 4)).sum().backward()
        torch.distributed.broadcast(torch.ones(3), 0)
        torch.distributed.barrier()

    return step


torch.set_num_threads(1)
run = {"generate": workloads.generate, **globals()}[sys.argv[1]]()
run()
run()


def run_profiled():
    return profiled_by_shapes(run)


serve(globals())
