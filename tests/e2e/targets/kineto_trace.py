"""Reads a trace of torch.profiler's."""

import collections
import gzip
import json

WORK_KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "set", "cuda_sync": "sync"}
_OPS = ("cpu_op", "user_annotation")
_CALLS = ("cuda_runtime", "cuda_driver")


def duration_ns(event):
    return round(event["dur"] * 1000)


def end_of(event):
    return event["ts"] + event["dur"]


class KinetoTrace:
    def __init__(self, path):
        with (gzip.open if str(path).endswith(".gz") else open)(path, "rb") as file:
            events = [event for event in json.load(file)["traceEvents"] if event.get("ph") == "X"]
        # Each thread's ops and calls of CUDA's, with callers before what they call.
        self.threads = collections.defaultdict(list)
        self._work = collections.defaultdict(list)
        self.work = []
        called = set()
        for event in sorted(events, key=lambda e: (e["ts"], -e["dur"], not self.is_op(e))):
            if event["cat"] in WORK_KINDS:
                self.work.append(event)
                self._work[event["args"]["correlation"]].append(event)
            elif event["cat"] in _OPS + _CALLS:
                self.threads[event["pid"], event["tid"]].append(event)
            if event["cat"] in _CALLS:
                called.add(event["args"]["correlation"])
        self.unlaunched = [work for work in self.work if work["args"]["correlation"] not in called]

    @staticmethod
    def is_op(event):
        return event["cat"] in _OPS

    def work_of(self, call):
        return self._work.get(call["args"]["correlation"], [])

    @staticmethod
    def function_of(call):
        """Kineto has no name for a function that is newer than itself."""
        newer = {409: "cudaStreamGetCaptureInfo", 430: "cudaLaunchKernelExC"}
        return newer[call["args"]["cbid"]] if call["name"] == "INVALID" else call["name"]
