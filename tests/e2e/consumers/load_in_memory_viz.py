"""Gives a snapshot to each of PyTorch's own viewers, and prints what they make of it."""

import pickle
import sys
from pathlib import Path

from torch.cuda import _memory_viz

snapshot = pickle.loads(Path(sys.argv[1]).read_bytes())
print(_memory_viz.segsum(snapshot))
print(_memory_viz.trace(snapshot))
for plot in (_memory_viz.trace_plot, _memory_viz.segment_plot):
    assert "add_local_files" in plot(snapshot)
# The default would download flamegraph.pl.
for folded in (_memory_viz.memory, _memory_viz.segments):
    assert "active_allocated" in folded(snapshot, format_flamegraph=str)
