"""matmul_f16 in Triton, with its operands brought by TMA, in several tilings."""

import importlib.util

from ..problem import Absent, Problem
from ..timing import median_ms
from . import Settings, Timer, pytorch

# Rows, columns, warps and stages.
TILINGS = {"128x256": (128, 256, 8, 4), "128x128": (128, 128, 4, 3)}
DEPTH, BAND = 64, 8


def variants(problem: Problem, _settings: Settings) -> list[str]:
    if problem.name != "matmul_f16":
        return []
    if importlib.util.find_spec("triton") is None:
        raise Absent("Triton is not installed")
    return list(TILINGS)


def ready(problem: Problem, variant: str, settings: Settings) -> Timer:
    torch = pytorch.set_up(problem.on_cpu, settings.cores)
    from triton.tools.tensor_descriptor import TensorDescriptor

    from .triton_kernel import matmul

    (m, k, n), (rows, columns, warps, stages) = problem.size, TILINGS[variant]
    a, b = (torch.from_numpy(problem.load(name)).cuda() for name in "ab")
    c = a.new_empty(m, n)
    boxes = [
        TensorDescriptor.from_tensor(*pair)
        for pair in ((a, [rows, DEPTH]), (b, [DEPTH, columns]), (c, [rows, columns]))
    ]
    kernel = matmul[(m // rows * (n // columns),)]

    def launch() -> None:
        kernel(*boxes, k, n // columns, rows, columns, DEPTH, BAND, num_warps=warps, num_stages=stages)

    launch()
    problem.check(c.cpu().numpy())
    return lambda: {"median_ms": median_ms(launch, problem.on_cpu)}
