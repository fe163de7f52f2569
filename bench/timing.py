"""The median time of something that has already run once."""

import statistics
import time
from collections.abc import Callable

from . import cuda

CPU_BUDGET_MS, GPU_BUDGET_MS = 400, 100


def time_on_host(launch: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        launch()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def median_ms(launch: Callable[[], object], on_cpu: bool) -> float:
    time_runs, budget, most = (time_on_host, CPU_BUDGET_MS, 400) if on_cpu else (cuda.time_runs, GPU_BUDGET_MS, 40)
    [probe] = time_runs(launch, 1)
    if probe > budget:  # Too slow to repeat, and long enough to be steady.
        return probe
    count = max(5, min(most, int(budget / max(probe, 1e-3))))
    return statistics.median(time_runs(launch, count)[count // 5 :])
