"""A campaign of random pipelines. It prints each failure, shrunk, and exits with 1 if there was any."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from .running import LOWERED, Bench
from .trial import judge, random_case, shrink


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--seconds", type=float, default=60, help="0 tries the first seed alone")
    parser.add_argument("--runner", action="append", help='a device, "cpu LEVEL" or "lowered TARGET"; repeatable')
    parser.add_argument("--attempts", type=int, default=400, help="at shrinking the first failure of each kind")
    options = parser.parse_args()

    build = Path(os.environ.get("WEFT_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
    counts = Counter()
    kinds = set()
    seed = options.seed
    deadline = time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(build, Path(folder), timeout=10)
        while seed == options.seed or time.monotonic() < deadline:
            verdict = judge(bench, random_case(seed, options.runner or LOWERED))
            counts[verdict.reason if verdict.outcome == "skipped" else verdict.outcome] += 1
            if verdict.outcome == "failed" and verdict.gist() not in kinds:
                kinds.add(verdict.gist())
                verdict = shrink(bench, verdict, options.attempts)
                print(f"seed {seed}: {verdict.reason.strip()}\n{verdict.case}", flush=True)
            elif verdict.outcome == "failed" or "slow" in verdict.reason:
                print(f"seed {seed}: {verdict.reason.splitlines()[0]}", flush=True)
            seed += 1
    print(f"seeds {options.seed}..{seed}:", ", ".join(f"{count} {what}" for what, count in counts.most_common()))
    return counts["failed"] > 0


sys.exit(main())
