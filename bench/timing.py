"""The median time of something that has already run once."""

import math
import statistics
import time
from collections.abc import Callable

from . import cuda

CPU_BUDGET_MS, LONGEST_GPU_MS = 400, 100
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


def median_ms(launch: Callable[[], object], on_cpu: bool) -> float:
    [probe] = time_on_host(launch, 1) if on_cpu else cuda.time_runs(launch, 1, 1)
    if probe > (CPU_BUDGET_MS if on_cpu else LONGEST_GPU_MS):  # Too slow to repeat, and long enough to be steady.
        return probe
    probe = max(probe, 1e-3)
    if on_cpu:
        times = time_on_host(launch, max(5, min(400, int(CPU_BUDGET_MS / probe))))
    else:
        batch = min(math.ceil(BATCH_MS / probe), LARGEST_BATCH)
        times = cuda.time_runs(launch, max(5, int(GPU_BUDGET_MS / max(batch * probe, BATCH_MS))), batch)
    return statistics.median(times[len(times) // 5 :])
