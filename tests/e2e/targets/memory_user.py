"""Uses memory in a known way, with no PyTorch. Prints a line when it is ready."""

import mmap
import os
import sys
import time

MIB = 1 << 20


def touched(size, flags=mmap.MAP_PRIVATE):
    block = mmap.mmap(-1, size, flags=flags)
    for offset in range(0, size, mmap.PAGESIZE):
        block[offset] = 1
    return block


def share(mib, children):
    """Private pages that are never written again, and shared ones that every child touches."""
    private, shared = touched(int(mib) * MIB), touched(int(mib) * MIB, mmap.MAP_SHARED)
    done, signal_done = os.pipe()
    for _ in range(int(children)):
        if os.fork() == 0:
            os.write(signal_done, bytes([min(shared[:: mmap.PAGESIZE])]))
            time.sleep(600)
            return
        os.read(done, 1)
    print("ready", len(private), flush=True)
    time.sleep(600)


def grow(cache_file, cache_mib):
    """Fills the page cache, and then takes a MiB more every 50 ms, up to 200."""
    with open(cache_file, "wb") as file:
        for _ in range(int(cache_mib)):
            file.write(bytes(MIB))
    print("ready", flush=True)
    blocks = []
    while len(blocks) < 200:
        blocks.append(touched(MIB))
        time.sleep(0.05)
    time.sleep(600)


globals()[sys.argv[1]](*sys.argv[2:])
