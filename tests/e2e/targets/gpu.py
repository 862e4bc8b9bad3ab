"""Work on the CUDA stand-in. With a function's name it runs that once, and else it serves them."""

import collections
import json
import sys
import time

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function

import gpu_stand_in as gpu
from remote import serve

torch.backends.cudnn.enabled = False
torch.set_num_threads(1)
MIB = 1 << 20
kept = []


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(32, 64)
        self.layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True)
        self.head = nn.Linear(64, 8)

    def forward(self, x):
        return self.head(self.layer(self.embed(x)))


def prepare():
    global model, optimizer
    model = Net().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    train(1)
    torch.cuda.reset_peak_memory_stats()


def summary(since):
    torch.cuda.synchronize()
    work = gpu.work(since)
    return {
        "count": len(work),
        "gpu_ns": sum(each["duration"] for each in work),
        "peak_bytes": torch.cuda.max_memory_allocated(),
        "bytes": torch.cuda.memory_allocated(),
        "reserved_bytes": torch.cuda.max_memory_reserved(),
    }


def train(steps):
    since = gpu.count()
    for _ in range(steps):
        batch = torch.ones(16, 24, 32).cuda()  # upload
        with record_function("forward"):
            loss = model(batch).square().mean()  # model
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return summary(since)


def backward_under_a_label():
    loss = model(torch.ones(16, 24, 32, device="cuda")).sum()
    since = gpu.count()
    with record_function("backward"):
        loss.backward()
    return summary(since)


def profiled(steps):
    """Each op's own GPU time, and each kernel's count and time, as torch.profiler has them."""
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        train(steps)
    ops, kernels = collections.Counter(), collections.defaultdict(lambda: [0, 0])
    for event in profiler.events():
        for kernel in event.kernels:
            # Its clock is good to a nanosecond or so, and the stand-in's kernels take whole µs.
            ops[event.name] += round(kernel.duration) * 1000
            kernels[kernel.name][0] += 1
            kernels[kernel.name][1] += round(kernel.duration) * 1000
    return {"ops": ops, "kernels": kernels}


def lines():
    """The GPU time that each marked line causes, with its backward, by the stand-in's own log."""
    times = collections.Counter()

    def charge(mark, since):
        times[mark] += sum(each["duration"] for each in gpu.work(since))
        return gpu.count()

    def follow(mark, since, result):
        entered = []
        result.grad_fn.register_prehook(lambda _: entered.append(gpu.count()))
        result.grad_fn.register_hook(lambda *_: charge(mark, entered.pop()) and None)
        return charge(mark, since)

    first, second = (torch.empty(48, 48, device="cuda", requires_grad=True) for _ in range(2))
    since = gpu.count()
    hidden = first @ second  # product
    since = follow("product", since, hidden)
    active = torch.tanh(hidden)  # tanh
    since = follow("tanh", since, active)
    gpu.launch("triton_poi_fused_0")  # driver
    charge("driver", since)
    active.backward(torch.empty_like(active))
    graph = torch.cuda.CUDAGraph()
    source = torch.empty(100, device="cuda")
    with torch.cuda.graph(graph):
        source.sin().cos().exp()
    since = gpu.count()
    for _ in range(3):
        graph.replay()  # replay
    charge("replay", since)
    torch.cuda.synchronize()
    return times


def everything():
    prepare()
    return {"trained": train(3), "lines": lines(), "all": summary(0)}


def read_each_value(steps, reads):
    """The GPU and the host each need 2 ms for a value, and could work at the same time."""
    gpu.set_kernel_duration(2_000_000)
    source = torch.empty(8, device="cuda")
    for _ in range(steps):
        for _ in range(reads):
            total = source.sum()
            total.item()  # item
            time.sleep(0.002)
    gpu.set_kernel_duration(0)


def keep_busy(steps):
    """The host runs far ahead, and waits once a step."""
    gpu.set_kernel_duration(10_000_000)
    source = torch.empty(8, device="cuda")
    for _ in range(steps):
        for _ in range(8):
            total = source.sum()
        total.item()
    gpu.set_kernel_duration(0)


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        time.sleep(0.05)
        return torch.ones(4)


def starve(workers):
    for batch in torch.utils.data.DataLoader(Slow(), num_workers=workers):  # loader
        batch.cuda().sin()
    torch.cuda.synchronize()


def communicate():
    """40 ms of a collective, of which the first 10 have a kernel beside them."""
    stream = torch.cuda.Stream()
    gpu.set_kernel_duration(40_000_000)
    gpu.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", stream.cuda_stream)
    gpu.set_kernel_duration(10_000_000)
    gpu.launch("compute")
    gpu.set_kernel_duration(0)
    torch.cuda.synchronize()


def run_out():
    try:
        while True:
            kept.append(torch.empty(100 * MIB, dtype=torch.uint8, device="cuda"))  # hoard
    except torch.OutOfMemoryError:
        held = {"count": len(kept), "bytes": torch.cuda.memory_allocated()}
    kept.clear()
    return held


def pin():
    kept.append(torch.empty(3 * MIB, dtype=torch.uint8, pin_memory=True))  # pin


def leak(steps):
    for _ in range(steps):
        train(1)
        kept.append(torch.empty(MIB, device="cuda"))  # leak


def launch(count):
    for _ in range(count):
        gpu.launch("kernel")
    torch.cuda.synchronize()


def launch_under_the_profiler(count):
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]):
        launch(count)


def parameter_bytes():
    return sum(parameter.nbytes for parameter in model.parameters())


if len(sys.argv) > 1:
    print(json.dumps(globals()[sys.argv[1]]()), file=sys.stderr)
else:
    prepare()
    serve({**vars(gpu), **globals(), "synchronize": torch.cuda.synchronize})
