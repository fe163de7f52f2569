"""The BLAS inside NumPy, which in its wheels for Linux is OpenBLAS."""

import numpy as np

from ..problem import Problem
from ..timing import median_ms
from . import Settings, Timer


def variants(problem: Problem, _settings: Settings) -> list[str]:
    if problem.program != "matmul_f32" or not problem.on_cpu:
        return []
    return [np.show_config(mode="dicts")["Build Dependencies"]["blas"]["name"]]


def ready(problem: Problem, _variant: str, _settings: Settings) -> Timer:
    a, b, c = problem.load("a"), problem.load("b"), problem.poisoned_output()
    problem.check(np.matmul(a, b, out=c))
    return lambda: {"median_ms": median_ms(lambda: np.matmul(a, b, out=c), on_cpu=True)}
