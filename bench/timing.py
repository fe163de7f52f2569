"""The median time of something that has already run once."""

import math
import resource
import statistics
import time
from collections.abc import Callable

from . import cuda

CPU_BUDGET_MS, LONGEST_CPU_MS, LONGEST_GPU_MS = 200, 400, 100
SETTLING_S, QUIET_RUNS, FEW_PAGES = 2, 4, 64
# A GPU lowers its clock under a long load, and pauses at each event. So peers are timed as `weft bench` times Weft,
# for as long and in batches.
GPU_BUDGET_MS, BATCH_MS, LARGEST_BATCH = 10, 1, 32


def time_on_host(launch: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        launch()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def settle_heap(launch: Callable[[], object]) -> None:
    """A peer that allocates takes some runs to stop asking for fresh pages, which can cost far more than its work."""
    deadline, quiet_runs = time.perf_counter() + SETTLING_S, 0
    while quiet_runs < QUIET_RUNS and time.perf_counter() < deadline:
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        launch()
        quiet_runs = quiet_runs + 1 if resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < FEW_PAGES else 0


def median_ms(launch: Callable[[], object], on_cpu: bool) -> float:
    if on_cpu:
        settle_heap(launch)
    [probe] = time_on_host(launch, 1) if on_cpu else cuda.time_runs(launch, 1, 1)
    if probe > (LONGEST_CPU_MS if on_cpu else LONGEST_GPU_MS):  # Too slow to repeat, and long enough to be steady.
        return probe
    probe = max(probe, 1e-3)
    if on_cpu:
        times = time_on_host(launch, max(5, min(400, int(CPU_BUDGET_MS / probe))))
    else:
        batch = min(math.ceil(BATCH_MS / probe), LARGEST_BATCH)
        times = cuda.time_runs(launch, max(5, int(GPU_BUDGET_MS / max(batch * probe, BATCH_MS))), batch)
    return statistics.median(times[len(times) // 5 :])
