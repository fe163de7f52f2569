import argparse
import ctypes
import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable

import torch

from . import __doc__ as description
from .jobs import JOBS, SOURCE, both_passes, check, leaves

ROUNDS, SECONDS = 3, 0.2


def milliseconds(call: Callable[[], object], device: str) -> float:
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < SECONDS:
        start = time.perf_counter()
        call()
        if device != "cpu":
            torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return 1000 * statistics.median(samples)


def keep_freed_memory() -> None:
    """Or glibc may give large arrays back after each call, and page faults would be most of either side's time."""
    trim_threshold, most_mappings = -1, -4
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gradients", description=description)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False
    program = importlib.import_module("weft").load(SOURCE)
    print("| Job | Weft, ms | PyTorch eager | torch.compile | Speed over the better |\n|---|---|---|---|---|")
    ratios = []
    for name in options.names or JOBS:
        job = JOBS[name]
        inputs = leaves(job, job.timed if options.device == "cpu" else job.timed_on_gpu, options.device)
        seed = check(program[name], job.torch, inputs)
        sides = [program[name], job.torch] + ([] if options.eager else [torch.compile(job.torch)])
        calls = [functools.partial(both_passes, side, inputs, seed) for side in sides]
        rounds = [[milliseconds(call, options.device) for call in calls] for _ in range(ROUNDS + 1)][1:]
        times = [statistics.median(column) for column in zip(*rounds, strict=True)]
        ratios.append(min(times[1:]) / times[0])
        cells = [f"{each:.3g}" for each in times] + [""] * options.eager
        print(f"| {name} | {' | '.join(cells)} | {ratios[-1]:.2f}x |", flush=True)
    print(f"| Geometric mean | | | | **{statistics.geometric_mean(ratios):.2f}x** |")


main()
