"""Drives and questions tests/cuda_stand_in, in a process that has it in LD_PRELOAD.

Times are in nanoseconds. Copies, memsets and syncs have the names that torch.profiler gives them.
"""

import ctypes
import re
from ctypes import c_bool, c_char_p, c_int64, c_uint8, c_uint32, c_uint64, c_void_p

_cuda = ctypes.CDLL("libcuda.so.1")
_cupti = ctypes.CDLL("libcupti.so.13")
_cuda.stand_in_work_count.restype = c_uint64
_cuda.stand_in_read_work.restype = c_bool
_cuda.stand_in_call.restype = c_int64

# Each in the order of its enum.
_KINDS = ["kernel", "copy", "set", "sync"]
_DIRECTIONS = ["", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"]
_MEMORIES = ["Unknown", "Pageable", "Pinned", "Device"]
_SYNCS = ["Unknown", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"]


def _fields(kind, names):
    return [(name, kind) for name in names.split()]


class _Work(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        *_fields(c_uint64, "start duration bytes"),
        *_fields(c_uint32, "correlation device peer_device stream graph graph_node"),
        *_fields(c_uint32 * 3, "grid block"),
        ("shared_memory", c_uint32),
        *_fields(c_uint8, "kind subtype source destination"),
    )


class _LoggedWork(ctypes.Structure):
    _fields_ = (("number", c_uint64), ("work", _Work))


class _CuptiState(ctypes.Structure):
    _fields_ = (("calls", c_uint64), *_fields(c_uint32, "subscribed callbacks kinds finalized"))


def _describe(entry):
    kind = _KINDS[entry.kind]
    source, destination = _MEMORIES[entry.source], _MEMORIES[entry.destination]
    if kind == "kernel":
        name = entry.name.decode()
    elif kind == "copy":
        name = f"Memcpy {_DIRECTIONS[entry.subtype]} ({source} -> {destination})"
    else:
        name = f"Memset ({destination})"
    numbers = ("start", "duration", "bytes", "correlation", "device", "stream", "graph")
    return {"name": name, "kind": kind, **{key: getattr(entry, key) for key in numbers}}


def count():
    """How many kernels, copies and memsets have been launched."""
    return _cuda.stand_in_work_count()


def work(since=0, until=None):
    """What was launched between two values of `count`, in order. Kernels' names are mangled."""
    until = count() if until is None else until
    found, entry = [], _LoggedWork()
    while _cuda.stand_in_read_work(c_uint64(since), ctypes.byref(entry)) and entry.number < until:
        found.append(_describe(entry.work))
        since = entry.number + 1
    return found


def keep_log(keep):
    """While this is off, `count` goes on but `work` misses what runs."""
    _cuda.stand_in_keep_log(c_bool(keep))


def set_kernel_duration(duration):
    """For all kernels from now on. With 0, it depends on their names and grids again."""
    _cuda.stand_in_set_kernel_duration(c_uint64(duration))


def launch(name, stream=0):
    """Calls cuLaunchKernel alone, as Triton does. `stream` is a torch Stream's `cuda_stream`."""
    assert _cuda.stand_in_launch(name.encode(), c_void_p(stream)) == 0


def flood(launches, per_second=0, threads=1):
    """Launches stand_in_flood through the driver, from this thread and others, and waits."""
    _cuda.stand_in_flood(c_uint64(launches), c_uint64(per_second), max(threads, 1))


def call(function):
    """Shows CUPTI a runtime or driver call that does nothing, and returns its correlation id."""
    correlation = _cuda.stand_in_call(function.encode())
    if correlation < 0:
        raise KeyError(function)
    return correlation


def add_work(name, kind, stream, duration, correlation, *, device=0, size=0, graph=0):
    """Queues work with no call, on the stream with that id. A sync begins now and is not logged."""
    entry = _Work(duration=duration, bytes=size, correlation=correlation, kind=_KINDS.index(kind))
    entry.device, entry.stream, entry.graph = device, stream, graph
    words = re.findall(r"\w+", name)
    if kind == "kernel":
        entry.name, entry.grid, entry.block = name.encode(), (1, 1, 1), (128, 1, 1)
    elif kind == "copy":
        entry.subtype = _DIRECTIONS.index(words[1])
        entry.source, entry.destination = map(_MEMORIES.index, words[2:])
    elif kind == "set":
        entry.destination = _MEMORIES.index(words[1])
    else:
        entry.subtype = _SYNCS.index(name)
    _cuda.stand_in_add_work(ctypes.byref(entry))


def cupti_state():
    """Counts of: calls made, subscribers, callbacks and kinds enabled, and finalisations."""
    state = _CuptiState()
    _cupti.stand_in_cupti_state(ctypes.byref(state))
    return {name: getattr(state, name) for name, _ in state._fields_}


def drop_records(records):
    """Makes CUPTI lose that many of its next records."""
    _cupti.stand_in_drop_records(c_uint64(records))


def set_next_correlation(correlation):
    _cupti.stand_in_set_next_correlation(c_uint32(correlation))


def other_client(subscribe=True):
    """Takes or gives up the one subscription, as another tool would. Returns CUPTI's result."""
    return _cupti.stand_in_other_client(c_bool(subscribe))
