"""Checks one job, and times it and its peers in turn."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..field.job import Call, Library
from .job import Job

OWN = "Weft"
ROUNDS = 5
LEAST_BATCH_MS = 1.0
HOPELESS = 4  # A peer that takes this many times as long as another is timed no further.


@dataclass
class Result:
    name: str
    ms: dict[str, float] = field(default_factory=dict)  # By side.
    first_call_ms: float = 0
    failures: dict[str, str] = field(default_factory=dict)

    def best_peer(self) -> str | None:
        return min((side for side in self.ms if side != OWN), key=self.ms.__getitem__, default=None)

    def ratio(self) -> float | None:
        peer = self.best_peer()
        return self.ms[peer] / self.ms[OWN] if peer and OWN in self.ms else None


def on_device(value: Any, device: str) -> Any:
    if device == "cpu" or not isinstance(value, np.ndarray):
        return value
    import torch

    return torch.from_numpy(value).to(device)


def on_host(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(on_host, value))
    return value.cpu().numpy() if hasattr(value, "cpu") else value


def waiter(device: str) -> Callable[[], object]:
    if device == "cpu":
        return lambda: None
    import torch

    wait: Call = torch.cuda.synchronize
    return wait


def batch_ms(call: Call, count: int, wait: Callable[[], object]) -> float:
    """The time of one call among `count`, by the host's clock, until the device has finished them."""
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) * 1e3 / count


def alternate(calls: dict[str, Call], wait: Callable[[], object], turn_ms: float) -> dict[str, float]:
    """Each side's median over the rounds, of its median batch in a turn. Every call has run before."""
    probes = {side: max(batch_ms(call, 1, wait), 1e-3) for side, call in calls.items()}
    turns: dict[str, list[float]] = {side: [] for side in calls}
    for _ in range(ROUNDS):
        fastest = min((times[0] for side, times in turns.items() if times and side != OWN), default=math.inf)
        for side, call in calls.items():
            if side != OWN and turns[side] and min(turns[side]) > HOPELESS * fastest:
                continue
            if turns[side] and probes[side] > 20 * turn_ms and len(turns[side]) >= ROUNDS // 2:
                continue
            count = math.ceil(LEAST_BATCH_MS / probes[side])
            deadline = time.perf_counter() + turn_ms / 1e3
            batches = [batch_ms(call, count, wait)]
            while time.perf_counter() < deadline:
                batches.append(batch_ms(call, count, wait))
            # Early batches share the cores with the other side's threads, which spin for a while after their work.
            turns[side].append(statistics.median_low(batches[len(batches) // 2 :]))
    return {side: statistics.median_low(times) for side, times in turns.items()}


def reason(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def measure(job: Job, library: Library, device: str, turn_ms: float) -> Result:
    """A side that fails is left out, with its reason. So is Weft if its result is wrong."""
    result, wait = Result(job.name), waiter(device)
    inputs = job.inputs(np.random.default_rng(0), device)
    given = {name: on_device(value, device) for name, value in inputs.items()}
    calls: dict[str, Call] = {}
    try:
        start = time.perf_counter()
        call = job.weft(library, **given)
        outputs = on_host(call())
        result.first_call_ms = (time.perf_counter() - start) * 1e3
        job.check(outputs, **inputs)
        calls[OWN] = call
    except Exception as error:
        result.failures[OWN] = reason(error)
    for side, peer in (job.cpu_peers if device == "cpu" else job.gpu_peers).items():
        try:
            call = peer(**given)
            batch_ms(call, 1, wait)
            calls[side] = call
        except Exception as error:
            result.failures[side] = reason(error)
    result.ms = alternate(calls, wait, turn_ms)
    return result
