"""What the Halide pipelines share: fixed-shape arguments and a little arithmetic."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import halide as hl

x, y, z, c, k = (hl.Var(name) for name in "xyzck")
Candidates = Mapping[str, Mapping[str, Any]]


class Pipeline:
    """The constructor states the algorithm; `cpu` and `gpu` schedule it with one candidate's settings."""

    CPU: ClassVar[Candidates]
    GPU: ClassVar[Candidates]
    dst: hl.Func

    def __init__(self, height: int, width: int, *more: int) -> None:
        self.height, self.width = height, width
        self.arguments: list[Any] = []

    def image(self, element: hl.Type, *extents: int) -> hl.ImageParam:
        image = hl.ImageParam(element, len(extents), "src")
        fix_layout(image, extents)
        self.arguments.append(image)
        return image

    def scalar(self, name: str) -> hl.Param:
        scalar = hl.Param(hl.Float(32), name)
        scalar.set_estimate(0.5)
        self.arguments.append(scalar)
        return scalar

    def output(self, stage: hl.Func, *extents: int) -> None:
        self.dst = stage
        fix_layout(stage.output_buffer(), extents)
        stage.set_estimates([hl.Range(0, extent) for extent in extents])


def fix_layout(buffer: hl.OutputImageParam, extents: Sequence[int]) -> None:
    """Tells Halide all that Weft knows: a dense, aligned array of one shape."""
    stride = 1
    for axis, extent in enumerate(extents):
        buffer.dim(axis).set_bounds(0, extent).set_stride(stride).set_estimate(0, extent)
        stride *= extent
    buffer.set_host_alignment(64)


def stage(name: str, variables: Sequence[hl.Var], value: Any) -> hl.Func:
    func = hl.Func(name)
    func[tuple(variables)] = value
    return func


def add(terms: Iterable[hl.Expr]) -> hl.Expr:
    first, *rest = terms
    return sum(rest, first)


def lerp(a: hl.Expr, b: hl.Expr, t: hl.Expr) -> hl.Expr:
    return a + (b - a) * t


def luma(rgb: hl.Func) -> hl.Func:
    return stage("gray", (x, y), add(hl.f32(w) * rgb[x, y, i] for i, w in enumerate((0.299, 0.587, 0.114))))
