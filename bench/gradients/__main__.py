import argparse
import functools
import importlib
import statistics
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


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gradients", description=description)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    program = importlib.import_module("weft").load(SOURCE)
    print("| Job | Weft, ms | PyTorch eager | torch.compile | Speed over the better |\n|---|---|---|---|---|")
    ratios = []
    for name in options.names or JOBS:
        job = JOBS[name]
        inputs = leaves(job, job.timed, options.device)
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
