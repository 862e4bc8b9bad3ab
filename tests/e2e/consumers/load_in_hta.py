"""Loads a folder of traces in Holistic Trace Analysis, and prints what it found as JSON."""

import json
import sys

from hta.common.trace_call_graph import CallGraph
from hta.trace_analysis import TraceAnalysis

trace = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True).t
CallGraph(trace)  # Adds each event's depth.
symbols = trace.symbol_table.get_sym_table()
ranks = {}
for rank, events in trace.traces.items():
    names = events["name"].map(symbols.__getitem__)
    ranks[rank] = {
        "iterations": [int(number) for number in trace.get_iterations(rank)],
        "counts": names.value_counts().to_dict(),
        "depths": events.groupby(names)["depth"].min().to_dict(),
    }
print(json.dumps(ranks))
