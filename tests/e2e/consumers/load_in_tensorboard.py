"""Loads a folder of traces as TensorBoard's PyTorch plugin does, and prints its views as JSON."""

import json
import sys
import tempfile

from torch_tb_profiler import io
from torch_tb_profiler.profiler import RunLoader


def describe(profile):
    return {
        "steps": [row[0] for row in profile.overview["steps"]["rows"]],
        "ops": profile.operation_table_by_name_input["data"],
        "stacks": {
            name: [row["call_stack"] for row in table["data"]]
            for name, table in profile.operation_stack_by_name.items()
        },
    }


if __name__ == "__main__":  # The loader spawns processes.
    with tempfile.TemporaryDirectory() as cache:
        run = RunLoader("run", sys.argv[1], io.Cache(cache)).load()
    print(json.dumps([describe(run.profiles[key]) for key in sorted(run.profiles)]))
