"""Launches kernels on the CUDA stand-in at a steady rate: one by one, or in CUDA graphs."""

import time

import torch

import gpu_stand_in as gpu
from remote import serve

KERNELS_IN_A_GRAPH = 10


def in_graphs(kernels, per_second):
    started = time.monotonic()
    for done in range(0, kernels, KERNELS_IN_A_GRAPH):
        if (early := started + done / per_second - time.monotonic()) > 0.001:
            time.sleep(early)
        graph.replay()
    torch.cuda.synchronize()


gpu.keep_log(False)
gpu.set_kernel_duration(100)  # So short that the device keeps up.
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(KERNELS_IN_A_GRAPH):
        gpu.launch("in_a_graph", torch.cuda.current_stream().cuda_stream)
serve({"one_by_one": gpu.flood, "in_graphs": in_graphs})
