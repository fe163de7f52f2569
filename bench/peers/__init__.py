"""Everything that is timed.

In each module, `variants(problem, settings)` lists the ways in which it can run a workload, of which the fastest
counts, and `ready(problem, variant, settings)` runs one of them, checks its result, and returns what times it.
That timer is called once in each round.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]  # "median_ms", and whatever else a peer knows
Timer = Callable[[], Figures]


@dataclass(frozen=True)
class Settings:
    weft: str
    cache: Path
    cores: int
    schedules: str  # a pattern that Halide's schedules must match
    limit_s: float  # for one turn
    rounds: int
    cpu_seconds: float  # for which Weft is timed in one round
