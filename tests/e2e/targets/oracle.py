"""What torch.profiler says of some work."""

from torch.profiler import ProfilerActivity, profile


def profiled(work):
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        work()
    return {
        row.key: {
            "count": row.count,
            "cpu_ns": row.cpu_time_total * 1000,
            "self_cpu_ns": row.self_cpu_time_total * 1000,
        }
        for row in profiler.key_averages()
    }


def profiled_by_shapes(work):
    """Name, shapes, count and FLOPs of each row."""
    with profile(
        activities=[ProfilerActivity.CPU], record_shapes=True, with_flops=True
    ) as profiler:
        work()
    rows = profiler.key_averages(group_by_input_shape=True)
    return [[row.key, row.input_shapes, row.count, row.flops] for row in rows]
