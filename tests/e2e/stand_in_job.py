"""For the checks that are run by hand: a job over the CUDA stand-in, and torchtrace to trace it."""

import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness import TARGETS, Target, Torchtrace


@contextmanager
def stand_in_job(build, script, *, has_shim=True):
    build = build.resolve()
    stand_in = build / "tests/cuda_stand_in"
    settings = [f"LD_PRELOAD={stand_in}/libcuda.so.1 {stand_in}/libcupti.so.13"]
    settings.append("CUDA_STAND_IN_DEVICES=8")
    if has_shim:
        settings.append(f"CUDA_INJECTION64_PATH={build}/libtorchtrace_cupti.so")
    with ExitStack() as stack:

        def adopt(child):
            return stack.enter_context(closing(child))

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        job = adopt(Target(["env", *settings, sys.executable, TARGETS / script]))
        yield job.wait_until_ready(), Torchtrace(build / "torchtrace", folder, adopt)
