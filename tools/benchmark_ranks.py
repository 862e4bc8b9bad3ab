"""Measures how `report` scales with the number of ranks, for docs/performance.md. Run it as root,
with the Python that has PyTorch. It also needs GNU time.

It records a two-rank gloo job rank by rank, and reports on copies of those captures.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark import DEFAULT_BINARY, spread

SIZES = (4, 16, 64, 256)
JOB = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.TransformerEncoder(layer, 4))
optimizer = torch.optim.AdamW(model.parameters())
os.write(1, f"{os.getpid()}\\n".encode())
while True:
    if dist.get_rank() == 1:
        time.sleep(0.05)
    optimizer.zero_grad()
    model(torch.randn(4, 16, 64)).square().mean().backward()
    optimizer.step()
"""


def record_two_ranks(binary: Path, folder: Path, seconds: int) -> list[Path]:
    (folder / "job.py").write_text(JOB)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", str(folder / "job.py")]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=quiet, env=environment) as job:
        assert job.stdout
        try:
            captures = {
                pid: folder / pid
                for pid in (job.stdout.readline().decode().strip() for _ in range(2))
            }
            tracers = [
                subprocess.Popen(
                    [str(binary), "-p", pid, "-d", str(seconds), "-o", str(capture)], stdout=quiet
                )
                for pid, capture in captures.items()
            ]
            if {tracer.wait() for tracer in tracers} != {0}:
                raise SystemExit("The job could not be recorded.")
        finally:
            job.terminate()
    return list(captures.values())


def report_on(binary: Path, captures: list[Path]) -> tuple[float, float]:
    """Returns its processor time in seconds, and its peak resident memory in MB."""
    command = ["time", "-f%U %S %M", str(binary), "report", "--json", *map(str, captures)]
    result = subprocess.run(command, capture_output=True, check=True)
    report = json.loads(result.stdout)
    assert [rank["aligned_by"] != "none" for rank in report["ranks"]] == [True] * len(captures)
    assert [each["rank"] for each in report["findings"] if each["kind"] == "straggler"] == [1]
    user, system, kibibytes = map(float, result.stderr.split()[-3:])
    return user + system, kibibytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="the length of each capture")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        pair = record_two_ranks(options.binary, Path(name), options.seconds)
        copies = [Path(shutil.copy(pair[i % 2], f"{name}/copy{i}")) for i in range(SIZES[-1])]
        print(f"captures of {' and '.join(f'{path.stat().st_size:,}' for path in pair)} bytes")
        rounds = [
            {size: report_on(options.binary, copies[:size]) for size in SIZES}
            for _ in range(options.rounds)
        ]
    for size in SIZES:
        ratios = [each[size][0] / size / (each[SIZES[0]][0] / SIZES[0]) for each in rounds]
        print(f"{size} captures: processor s {spread([each[size][0] for each in rounds])}")
        print(f"  for each, over that of {SIZES[0]}: {spread(ratios)}")
        print(f"  peak resident MB: {spread([each[size][1] for each in rounds])}")


if __name__ == "__main__":
    main()
