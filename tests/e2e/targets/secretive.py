"""Works with the secret in $SECRET: in tensors, variables, and on the C stack."""

import ctypes
import os

import torch
from torch.profiler import record_function

from remote import serve

torch.set_num_threads(1)
kept = []
libc = ctypes.CDLL(None)


def work_with_secrets(steps):
    password = os.environ["SECRET"]
    literal = "literal-5b1e0c7d9a"
    values = torch.tensor(list(password.encode()) * 4096, dtype=torch.uint8)
    layer = torch.nn.Linear(64, 64)
    layer.token = password
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for _ in range(steps):
        with record_function("a public label", args=password):
            kept.append([values.clone(), (password + literal).encode() * 20_000])
            # Arguments after the sixth go on the C stack.
            words = (ctypes.c_uint64 * 2).from_buffer_copy(password.encode())
            libc.memset(libc_block(), 1, 1 << 20, *[ctypes.c_uint64(word) for word in words] * 32)
            layer(torch.ones(8, 64)).sum().backward()
            optimizer.step()


def libc_block():
    """New pages, whose faults make the tracer copy the C stack."""
    libc.malloc.restype = ctypes.c_void_p
    return ctypes.c_void_p(libc.malloc(1 << 20))


work_with_secrets(1)
serve(globals())
