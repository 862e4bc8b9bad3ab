"""Compares torchtrace with torch.profiler on a GPU, and prints PASS or FAIL for each check.

Run it through tools/gpu-check.sh. The exit status is 1 if any check fails.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent
SHIM = "libtorchtrace_cupti.so"
SHIM_VARIABLE = "CUDA_INJECTION64_PATH"
WARM_UP_STEPS = 3
STEPS = 10
# The files that a job leaves.
CAPTURE = "capture.ttrace"
RESULT = "result.json"
# Shorter kernels differ too much from run to run to be compared one by one.
LEAST_SHARE = 0.05
DESCRIBE_GPU = """
import torch
print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}")
"""


class CheckError(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise CheckError(complaint)


def output_of(*command: str | Path, **options: Any) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=600, check=False, **options
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CheckError(str(error)) from error
    last_lines = "\n".join((done.stderr or done.stdout).strip().splitlines()[-12:])
    require(done.returncode == 0, f"exit status {done.returncode}\n{last_lines}")
    return str(done.stdout)


@dataclass(frozen=True)
class Job:
    task: str  # One of gpu_check_job.py's. torchtrace starts the one that only runs.
    mode: str = "eager"
    has_shim: bool = False


class Jobs:
    """Runs each job once, when a check first needs it.

    No two share a process, as torch.profiler leaves its own clock in CUPTI for good.
    """

    def __init__(self, binary: Path, folder: Path, job_options: list[str]) -> None:
        self.binary = binary
        self.folder = folder
        self.job_options = job_options
        self.outcomes: dict[Job, Path | CheckError] = {}

    def shim(self) -> Path:
        places = [self.binary.with_name(SHIM), self.binary.parents[1] / "lib/torchtrace" / SHIM]
        require(any(map(Path.exists, places)), f"{self.binary} has no {SHIM}: see docs/gpu.md")
        return next(filter(Path.exists, places))

    def result(self, job: Job) -> Any:
        return json.loads((self._folder_of(job) / RESULT).read_text())

    def analysis(self, command: str, job: Job) -> Any:
        capture = self._folder_of(job) / CAPTURE
        steps = ["--steps", f"{WARM_UP_STEPS}:{WARM_UP_STEPS + STEPS}"] if job.task == "run" else []
        return json.loads(output_of(self.binary, command, capture, "--json", *steps))

    def _folder_of(self, job: Job) -> Path:
        if job not in self.outcomes:
            try:
                self.outcomes[job] = self._run(job)
            except CheckError as error:
                self.outcomes[job] = CheckError(f"the job `{job.task} {job.mode}` failed: {error}")
        outcome = self.outcomes[job]
        if isinstance(outcome, CheckError):
            raise outcome
        return outcome

    def _run(self, job: Job) -> Path:
        folder = self.folder / f"{job.task}-{job.mode}{'-shim' if job.has_shim else ''}"
        folder.mkdir()
        environment = {name: value for name, value in os.environ.items() if name != SHIM_VARIABLE}
        # One cache for all jobs, so that autotuning gives each the same kernels.
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(self.folder / "inductor")
        environment["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        environment["TMPDIR"] = str(folder)
        if job.has_shim:
            environment[SHIM_VARIABLE] = str(self.shim())
        launcher = [str(self.binary), "--exact", "-o", CAPTURE, "--"] if job.task == "run" else []
        script = [sys.executable, str(TOOLS / "gpu_check_job.py"), job.task, job.mode]
        output_of(*launcher, *script, self.binary, *self.job_options, cwd=folder, env=environment)
        return folder


def list_differences(ours: Mapping[str, int], theirs: Mapping[str, int], names: list[str]) -> str:
    lines = [f"{ours.get(n, 0):,} against {theirs.get(n, 0):,}: {n[:150]}" for n in names[:8]]
    return "\n".join([f"{len(names)} differ from torch.profiler's", *lines])


class Checks:
    """Each returns what it saw, or raises CheckError."""

    def __init__(self, jobs: Jobs, options: argparse.Namespace) -> None:
        self.jobs = jobs
        self.options = options

    def tracer(self) -> str:
        output_of(self.jobs.binary, "doctor")
        return f"{self.jobs.binary} with {self.jobs.shim()}"

    def gpu(self) -> str:
        return output_of(sys.executable, "-c", DESCRIBE_GPU).strip()

    def names(self, job: Job) -> str:
        ours, theirs = self._kernels(job, "count"), self._profiled(job, "counts")
        different = sorted(ours.keys() ^ theirs.keys())
        require(not different, list_differences(ours, theirs, different))
        return f"the same {len(ours)}"

    def counts(self, job: Job) -> str:
        ours, theirs = self._kernels(job, "count"), self._profiled(job, "counts")
        different = sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))
        require(not different, list_differences(ours, theirs, different))
        return f"{sum(ours.values())} kernels, copies and memsets, as in torch.profiler"

    def times(self, job: Job) -> str:
        return self._compare_times(self._kernels(job, "gpu_ns"), self._profiled(job, "times"))

    def ops(self, job: Job) -> str:
        ours = {row["name"]: row["self_gpu_ns"] for row in self._report(job)["ops"]}
        return self._compare_times(ours, self._profiled(job, "ops"))

    def way_in(self, job: Job) -> str:
        return f"{self.counts(job)}; by op {self.ops(job)}"

    def memory(self, job: Job) -> str:
        devices = self.jobs.analysis("memory", job)["devices"]
        gpus = [device for device in devices if device["device"] != "cpu"]
        require(len(gpus) == 1, f"the capture has tensors on {len(gpus)} GPUs")
        theirs = self.jobs.result(job)
        ours = {key: gpus[0][key] for key in theirs}
        require(ours == theirs, f"{ours}, where torch.cuda has {theirs}")
        return f"peak {ours['peak_bytes']:,} bytes, {ours['peak_reserved_bytes']:,} reserved"

    def overhead(self, phase: str, limit: float) -> str:
        seconds = self.jobs.result(Job("overhead"))
        ratio = seconds[phase] / seconds["before"]
        seen = f"{ratio:.2f} times a step of {seconds['before'] * 1000:.2f} ms (limit {limit:g})"
        require(ratio <= limit, seen)
        return seen

    def _report(self, job: Job) -> Any:
        report = self.jobs.analysis("report", job)
        said = "\n".join(report["warnings"])
        require(report.get("gpu", {}).get("kernels"), f"there are no kernel times\n{said}")
        require(report["lost_events"] == 0, f"{report['lost_events']} events were lost")
        require(report["gpu"]["launches_with_no_record"] == 0, said)
        return report

    def _kernels(self, job: Job, field: str) -> dict[str, int]:
        return {row["name"]: row[field] for row in self._report(job)["gpu"]["kernels"]}

    def _profiled(self, job: Job, figure: str) -> dict[str, int]:
        figures: dict[str, int] = self.jobs.result(Job("profile", job.mode))[figure]
        require(sum(figures.values()) > 0, "torch.profiler saw nothing on the GPU")
        return figures

    def _compare_times(self, ours: Mapping[str, int], theirs: Mapping[str, int]) -> str:
        total, tolerance = sum(theirs.values()), self.options.tolerance
        large = [name for name, time in theirs.items() if time >= LEAST_SHARE * total]
        far = [name for name in large if abs(ours.get(name, 0) / theirs[name] - 1) > tolerance]
        require(not far, f"in nanoseconds, {list_differences(ours, theirs, far)}")
        seen = f"{sum(ours.values()) / 1e6:.3f} ms against {total / 1e6:.3f} ms"
        require(abs(sum(ours.values()) / total - 1) <= tolerance, seen)
        return seen


def list_checks(checks: Checks) -> Iterator[tuple[str, Callable[[], str]]]:
    for mode in ("eager", "compiled", "graph"):
        job = Job("attach", mode, has_shim=True)
        yield f"{mode}: kernel names", partial(checks.names, job)
        yield f"{mode}: kernel counts", partial(checks.counts, job)
        yield f"{mode}: kernel times", partial(checks.times, job)
    yield "memory: with no shim", partial(checks.memory, Job("attach"))
    yield "memory: with the shim", partial(checks.memory, Job("attach", has_shim=True))
    yield "way in: -- COMMAND", partial(checks.way_in, Job("run"))
    yield "way in: the variable", partial(checks.way_in, Job("attach", has_shim=True))
    yield "way in: --inject", partial(checks.way_in, Job("inject"))
    during, after = checks.options.most_during, checks.options.most_after
    yield "overhead: during", partial(checks.overhead, "during", during)
    yield "overhead: after", partial(checks.overhead, "after", after)
    yield "overhead: after --finalize-cupti", partial(checks.overhead, "finalized", after)


def passes(name: str, check: Callable[[], str]) -> bool:
    try:
        passed, seen = True, check()
    except CheckError as error:
        passed, seen = False, str(error).strip().replace("\n", "\n      ")
    print(f"{'PASS' if passed else 'FAIL'}  {name:<32}  {seen}", flush=True)
    return passed


def parse_options() -> argparse.Namespace:
    built = TOOLS.parent / "build/torchtrace"
    binary = built if built.exists() else shutil.which("torchtrace") or built
    parser = argparse.ArgumentParser(
        "tools/gpu-check.sh",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--binary", type=Path, default=binary, help="torchtrace")
    add("--only", default="", metavar="TEXT", help="the checks that have this in their names")
    add("--keep", type=Path, metavar="FOLDER", help="where to keep the captures and results")
    add("--no-cudnn", action="store_true", help="turn cuDNN off in the jobs")
    add("--tolerance", type=float, default=0.15, help="by what share times may differ")
    add("--most-during", type=float, default=2.0, help="the slowdown allowed while tracing")
    add("--most-after", type=float, default=1.1, help="the slowdown allowed afterwards")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="torchtrace-gpu-check-") as name:
        job_options = ["--no-cudnn"] if options.no_cudnn else []
        checks = Checks(Jobs(options.binary.resolve(), Path(name), job_options), options)
        chosen = [check for check in list_checks(checks) if options.only in check[0]]
        if not chosen:
            sys.exit(f"No check has '{options.only}' in its name.")
        ready = [passes("torchtrace can trace", checks.tracer), passes("a GPU works", checks.gpu)]
        if not all(ready):
            sys.exit("The other checks need both.")
        verdicts = [passes(*check) for check in chosen]
        if options.keep:
            no_cache = shutil.ignore_patterns("inductor")
            shutil.copytree(name, options.keep, ignore=no_cache, dirs_exist_ok=True)
    print(f"{sum(verdicts)} of {len(verdicts)} checks passed.")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
