"""PyTorch, eager or through torch.compile."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from ..problem import Absent, Problem
from ..timing import median_ms
from ..workloads import CASES, GROUPS
from . import Figures, Settings, Timer

# PyTorch has no linear recurrence, so iir_blur would be a launch to a row.
SAYABLE = {*GROUPS["image"], *GROUPS["streaming"], *GROUPS["contractions"], *GROUPS["tensors"]} - {"iir_blur"}
# cuDNN picks its algorithm by timing several in the first run, which must therefore have the device to itself.
CONVOLUTIONS = {"separable", "resnet_stem", *(name for name in CASES if name.startswith("conv"))}


def variants(problem: Problem, _settings: Settings) -> list[str]:
    """None for `f16` on the CPU, where PyTorch has no fast code for it."""
    if problem.program not in SAYABLE or (problem.on_cpu and problem.expected.dtype == np.float16):
        return []
    if importlib.util.find_spec("torch") is None:
        raise Absent("PyTorch is not installed")
    return ["eager", "compile"]


def set_up(on_cpu: bool, cores: int) -> Any:
    import torch  # It takes seconds to load, and may be missing.

    if not on_cpu and not torch.cuda.is_available():
        raise Absent("no CUDA device")
    torch.set_num_threads(cores)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    return torch


def checked(problem: Problem, variant: str, settings: Settings) -> Timer:
    torch = set_up(problem.on_cpu, settings.cores)
    from .torch_workloads import WORKLOADS

    arguments = dict(problem.scalars)
    for name in problem.shapes:
        array = problem.load(name)
        tensor = torch.from_numpy(array.view(np.int16) if array.dtype == np.uint16 else array)
        arguments[name] = tensor if problem.on_cpu else tensor.cuda()
    if "filter" in arguments:  # Weights are laid out once, as the library's channels-last kernels want them.
        arguments["filter"] = arguments["filter"].permute(3, 0, 1, 2).contiguous().permute(1, 2, 3, 0)
    function = WORKLOADS[problem.program]
    if variant == "compile":
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
    result = function(**arguments).cpu().numpy()
    problem.check(result.view(np.uint16) if result.dtype == np.int16 else result)
    torch.cuda.empty_cache()

    def timer() -> Figures:
        function(**arguments)  # It warms the allocator.
        figures = {"median_ms": median_ms(lambda: function(**arguments), problem.on_cpu)}
        torch.cuda.empty_cache()
        return figures

    return timer


def now_or_alone(problem: Problem, settings: Settings, prepare: Callable[[], Timer]) -> Timer:
    """Prepares at once, or for a convolution on a GPU at the first timing, when nothing else runs."""
    if problem.on_cpu or problem.program not in CONVOLUTIONS:
        return prepare()
    set_up(problem.on_cpu, settings.cores)
    prepare_once = functools.cache(prepare)

    def timer() -> Figures:
        return prepare_once()()

    return timer


def ready(problem: Problem, variant: str, settings: Settings) -> Timer:
    return now_or_alone(problem, settings, lambda: checked(problem, variant, settings))
