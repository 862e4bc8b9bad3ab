"""The GPU jobs of gpu_check.py. Each is a process, which leaves its result in the current folder.

Those that are traced while they run attach the real binary to themselves.
"""

import argparse
import json
import os
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

from benchmark import running, traced
from gpu_check import CAPTURE, RESULT, STEPS, WARM_UP_STEPS
from workloads import Step

WIDTH = 1024
# The shim needs under a second to stop.
SETTLING_SECONDS = 2


def training(mode: str) -> Step:
    """Its kernels come from PyTorch, cuBLAS and cuDNN, and when compiled from Triton too."""
    layers = [nn.Conv1d(64, 64, 3, padding=1), nn.LayerNorm(WIDTH)]
    for _ in range(2):
        layers += [nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)]
    model = nn.Sequential(*layers).cuda()
    forward: Any = torch.compile(model) if mode == "compiled" else model
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    batch = torch.randn(64, 64, WIDTH, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        forward(batch).square().mean().backward()
        optimizer.step()

    return step


def as_graph(step: Step) -> Step:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run(step, WARM_UP_STEPS)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def run(step: Step, steps: int = STEPS) -> None:
    for _ in range(steps):
        step()
    torch.cuda.synchronize()


def under_torch_profiler(step: Step) -> dict[str, Any]:
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        run(step)
    counts: Counter[str] = Counter()
    times: Counter[str] = Counter()
    ops: Counter[str] = Counter()
    events: Any = profiler.events()
    labels = {event.name for event in events if event.is_user_annotation}
    for event in events:
        # A label is drawn on the GPU's track too.
        if event.device_type.name == "CUDA" and event.name not in labels:
            counts[event.name] += 1
            times[event.name] += round(event.time_range.elapsed_us() * 1000)
        for kernel in event.kernels:
            if kernel.name not in labels:
                ops[event.name] += round(kernel.duration * 1000)
    return {"counts": counts, "times": times, "ops": ops}


def under_torchtrace(step: Step, binary: Path, *options: str) -> dict[str, Any]:
    with traced(binary, *options) as trace:
        os.link(trace.capture, CAPTURE)
        torch.cuda.reset_peak_memory_stats()
        run(step)
    return {
        "peak_bytes": torch.cuda.max_memory_allocated(),
        "peak_reserved_bytes": torch.cuda.max_memory_reserved(),
    }


def step_seconds(step: Step) -> float:
    rounds = []
    for _ in range(9):
        started = time.perf_counter()
        run(step)
        rounds.append((time.perf_counter() - started) / STEPS)
    return statistics.median(rounds)


def overhead(step: Step, binary: Path) -> dict[str, float]:
    seconds = {"before": step_seconds(step)}
    with traced(binary, "--inject") as trace:
        seconds["during"] = step_seconds(step)
    if not trace.report["gpu"]["has_kernel_times"]:
        raise SystemExit(f"the shim did not collect: {trace.report['warnings']}")
    time.sleep(SETTLING_SECONDS)
    seconds["after"] = step_seconds(step)
    # CUPTI is finalised only if the job calls CUDA as the recording ends.
    with running(lambda: run(step, 1)):
        with traced(binary, "--finalize-cupti"):
            time.sleep(0.5)
        time.sleep(SETTLING_SECONDS)
    return {**seconds, "finalized": step_seconds(step)}


def main() -> None:
    tasks: dict[str, Callable[[], object]] = {
        "run": lambda: run(step),
        "profile": lambda: under_torch_profiler(step),
        "attach": lambda: under_torchtrace(step, options.binary),
        "inject": lambda: under_torchtrace(step, options.binary, "--inject"),
        "overhead": lambda: overhead(step, options.binary),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("mode", choices=["eager", "compiled", "graph"])
    parser.add_argument("binary", type=Path)
    parser.add_argument("--no-cudnn", action="store_true")
    options = parser.parse_args()
    torch.backends.cudnn.enabled = not options.no_cudnn
    step = training(options.mode)
    if options.mode == "graph":
        step = as_graph(step)
    run(step, WARM_UP_STEPS)
    Path(RESULT).write_text(json.dumps(tasks[options.task]()))


if __name__ == "__main__":
    main()
