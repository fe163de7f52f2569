"""python -m bench.library [NAME ...]: checks each job, then times it from Python beside its peers."""

import argparse
import fnmatch
import importlib
import statistics
import sys
import time
from pathlib import Path

import weft

from ..field.job import Library
from ..machine import describe
from ..report import number, table
from .measure import OWN, Result, measure, reason

HERE = Path(__file__).parent
LIBRARIES = [name for name in ("image", "array") if (HERE / f"{name}.py").exists()]
TURN_MS = {"cpu": 40.0, "cuda": 4.0}
HEADER = ["Job", "Weft, ms", "Best peer", "Its ms", "Weft's speed", "Other peers, ms", "Weft's first call, ms"]


def cells(result: Result) -> list[str]:
    peer, ratio = result.best_peer(), result.ratio()
    return [
        result.name,
        number(result.ms[OWN]) if OWN in result.ms else "failed",
        peer or "",
        number(result.ms[peer]) if peer else "",
        f"{ratio:.2f}x" if ratio else "",
        ", ".join(f"{side} {number(ms)}" for side, ms in result.ms.items() if side not in (OWN, peer)),
        f"{result.first_call_ms:.0f}",
    ]


def summary(results: list[Result]) -> str:
    ratios = {result.name: ratio for result in results if (ratio := result.ratio())}
    lines = [f"- {result.name}, {side}: {why}" for result in results for side, why in result.failures.items()]
    if ratios:
        worst, mean = min(ratios, key=ratios.__getitem__), statistics.geometric_mean(ratios.values())
        covered = f"{len(ratios)} of {len(results)} jobs"
        lines.insert(0, f"Geometric mean over {covered}: **{mean:.2f}x**. Worst: {worst}, {ratios[worst]:.2f}x.\n")
    return "\n".join(lines)


def open_library(name: str, from_tree: bool) -> Library:
    """Afresh for each job, since only a function's first few sizes get code of their own."""
    if from_tree:
        return weft.load(HERE.parents[1] / "std" / f"{name}.weft")
    return importlib.reload(getattr(weft, name))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.library", description=__doc__)
    parser.add_argument("names", nargs="*", help="'image', 'array', or how jobs' names start; * and ? are wildcards")
    parser.add_argument("--device", choices=list(TURN_MS), default="cpu")
    parser.add_argument("--from-tree", action="store_true", help="read std/ from this tree, not the built-in copy")
    parser.add_argument("--seconds", type=float, help="start no more of a library's jobs after this long")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(f"{describe(options.device)}.")
    results: list[Result] = []
    for name in LIBRARIES:
        patterns = ["*"] if name in options.names or not options.names else [f"{each}*" for each in options.names]
        listed = importlib.import_module(f"{__package__}.{name}").JOBS
        jobs = [job for job in listed if any(fnmatch.fnmatch(job.name, pattern) for pattern in patterns)]
        if not jobs:
            continue
        print(f"\n### weft.{name}\n\n{table([HEADER])}")
        first, start = len(results), time.perf_counter()
        for job in jobs:
            try:
                if options.seconds and time.perf_counter() - start > options.seconds:
                    raise TimeoutError("not started")
                library = open_library(name, options.from_tree)
                results.append(measure(job, library, options.device, TURN_MS[options.device]))
            except Exception as error:
                results.append(Result(job.name, failures={OWN: reason(error)}))
            print(f"| {' | '.join(cells(results[-1]))} |", flush=True)
        print(f"\n{summary(results[first:])}")
    if not results:
        sys.exit(f"no job is named like {' or '.join(options.names)}")
    return int(any(OWN in result.failures for result in results))


if __name__ == "__main__":
    sys.exit(main())
