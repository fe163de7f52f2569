"""Fuzzes Weft's parsers. It prints each finding, and exits with 1 if there was any."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # As under pytest.

from .campaign import Campaign
from .seeds import MAKERS, ROOT


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(MAKERS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="targets at a time")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(MAKERS):
        parser.error(f"there is no target '{unknown.pop()}'")

    campaign = Campaign(Path(os.environ.get("WEFT_BUILD_DIR", ROOT / "build")).resolve())
    targets = options.targets or list(MAKERS)
    campaign.compile(targets)

    def fuzz(corpus):
        outcome = campaign.run(corpus, f"-max_total_time={options.seconds}")
        print(f"{corpus.name}: {outcome.inputs:,} inputs, {outcome.finding or 'no finding'}", flush=True)
        return bool(outcome.finding)

    with ThreadPoolExecutor(options.jobs) as pool:
        return any(list(pool.map(fuzz, [campaign.sow(target) for target in targets])))


sys.exit(main())
