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
