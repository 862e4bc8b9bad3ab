"""Acts out a Kineto trace over the CUDA stand-in, with its ops as labels, on its own threads.

Order, nesting and durations on the GPU are the trace's. The host's times are not.
"""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch.profiler import record_function

import gpu_stand_in as gpu
from kineto_trace import WORK_KINDS, KinetoTrace, duration_ns, end_of
from remote import serve

# The shim does not mark it, so work with its id has no launch.
UNMARKED_CALL = "cudaPeekAtLastError"


def add_work(work, correlation):
    arguments = work["args"]
    gpu.add_work(
        work["name"],
        WORK_KINDS[work["cat"]],
        arguments["stream"] % 2**32,
        duration_ns(work),
        correlation,
        device=arguments["device"],
        size=arguments.get("bytes", 0),
    )


def act_out(trace, events):
    open_ops = []
    for event in events:
        while open_ops and end_of(open_ops[-1][0]) < end_of(event):
            open_ops.pop()[1].__exit__(None, None, None)
        if trace.is_op(event):
            open_ops.append((event, record_function(event["name"]).__enter__()))
            continue
        correlation = gpu.call(trace.function_of(event))
        for work in trace.work_of(event):
            add_work(work, correlation)
    for _, label in reversed(open_ops):
        label.__exit__(None, None, None)


def replay(path):
    trace = KinetoTrace(path)
    for work in trace.unlaunched:
        add_work(work, gpu.call(UNMARKED_CALL))
    with ThreadPoolExecutor(len(trace.threads)) as pool:
        list(pool.map(lambda events: act_out(trace, events), trace.threads.values()))
    for device in range(torch.cuda.device_count()):
        torch.cuda.synchronize(device)


torch.cuda.init()
gpu.keep_log(False)
serve({"replay": replay})
