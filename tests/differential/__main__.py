"""A campaign of random pipelines and kernels. It prints each failure, shrunk, and exits with 1 if there was any."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # As under pytest.

from .properties import judge_properties
from .running import LOWERED, Bench
from .trial import judge, random_case, shrink


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--count", type=int, default=1000, help="of programs")
    parser.add_argument("--step", type=int, default=1, help="between seeds; 5 keeps to one of the generators")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this long")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="programs at a time")
    parser.add_argument(
        "--runner",
        action="append",
        help='a device, "cpu LEVEL", "strided cpu", "cortex-m55" or "lowered TARGET"; repeatable',
    )
    parser.add_argument("--attempts", type=int, default=400, help="at shrinking the first failure of each kind")
    parser.add_argument("--properties", action="store_true", help="hold float pipelines to exact properties instead")
    options = parser.parse_args()

    build = Path(os.environ.get("WEFT_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
    kinds = set()
    deadline = time.monotonic() + options.seconds

    def attempt(seed):
        if time.monotonic() > deadline:
            return "not started"
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(build, Path(folder), timeout=10)
            runners = options.runner or LOWERED
            if options.properties:
                verdict = judge_properties(bench, seed, runners)
            else:
                verdict = judge(bench, random_case(seed, runners))
            if verdict.outcome == "failed" and verdict.gist() not in kinds:
                kinds.add(verdict.gist())
                verdict = verdict if options.properties else shrink(bench, verdict, options.attempts)
                print(f"seed {seed}: {verdict.reason.strip()}\n{verdict.case}", flush=True)
            elif verdict.outcome == "failed" or "slow" in verdict.reason:
                print(f"seed {seed}, {verdict.case.runner}: {verdict.reason.splitlines()[0]}", flush=True)
        return f"skipped as {verdict.reason}" if verdict.outcome == "skipped" else verdict.outcome

    with ThreadPoolExecutor(options.jobs) as pool:
        counts = Counter(
            pool.map(attempt, range(options.seed, options.seed + options.count * options.step, options.step))
        )
    print(", ".join(f"{count} {what}" for what, count in counts.most_common()))
    return counts["failed"] > 0


sys.exit(main())
