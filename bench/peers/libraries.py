"""The libraries that people use for a field job today. Their results keep their own layouts, and are not checked."""

import functools
import os
from typing import Any

from ..field import JOBS
from ..field.job import Call, Peers
from ..problem import Absent, Problem
from ..timing import median_ms
from . import Figures, Settings, Timer, pytorch


def peers_of(problem: Problem) -> Peers:
    if problem.name not in JOBS:
        return {}
    return JOBS[problem.name].cpu_peers if problem.on_cpu else JOBS[problem.name].gpu_peers


def variants(problem: Problem, _settings: Settings) -> list[str]:
    return list(peers_of(problem))


def captured(torch: Any, call: Call) -> Call:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    replay: Call = graph.replay
    return replay


def as_graph(torch: Any, call: Call) -> Call | None:
    """Returns PyTorch's work without Python's, or None if it cannot be captured, as when it waits for the device."""
    try:
        torch.cuda.set_sync_debug_mode("error")  # Most are found out here, before a capture that would fail has begun.
        call()
        torch.cuda.set_sync_debug_mode("default")
        return captured(torch, call)
    except RuntimeError:
        return None
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.set_stream(torch.cuda.default_stream())  # A failed capture leaves its own, which is not timed.


def prepared(problem: Problem, variant: str, settings: Settings) -> Timer:
    arguments = {name: problem.load(name) for name in problem.shapes}
    is_torch, torch = variant.startswith("torch"), None
    if is_torch or not problem.on_cpu:
        torch = pytorch.set_up(problem.on_cpu, settings.cores)
        if not problem.on_cpu:
            arguments = {name: torch.from_numpy(array).cuda() for name, array in arguments.items()}
    call = peers_of(problem)[variant](**arguments, **problem.scalars)
    call()
    call()
    graph = functools.cache(lambda: as_graph(torch, call) if is_torch and not problem.on_cpu else None)

    def timer() -> Figures:
        times = [median_ms(call, problem.on_cpu)]
        if replay := graph():
            times.append(median_ms(replay, on_cpu=False))
        return {"median_ms": min(times)}

    return timer


def ready(problem: Problem, variant: str, settings: Settings) -> Timer:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # Jobs compile side by side, and need no pool each.
    try:
        return pytorch.now_or_alone(problem, settings, lambda: prepared(problem, variant, settings))
    except ModuleNotFoundError as error:
        raise Absent(f"{error.name} is not installed") from error
