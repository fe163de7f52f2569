"""The reference's answer for parts of an output: for all of it, some references would take minutes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .workloads import CASES, Array, Values

# How far, in input pixels, the edge of a crop disturbs the reference's answer by more than rounding.
REACH = {
    "blur": 0,
    "harris": 0,
    "unsharp": 3,
    "nl_means": 6,
    "stencil_chain": 32,
    "bilateral_grid": 32,
    "local_laplacian": 128,
    "iir_blur": 160,
    "resize": 3,
}
WINDOW, WINDOW_STEP = 480, 96  # Crops start where every pyramid level, grid cell and resized pixel does.
# The arguments whose first axis is the output's, where its entries are independent of each other.
BY_FIRST_AXIS = {
    "softmax": ["src"],
    "layernorm": ["src"],
    "conv_layer": ["src"],
    "matmul_f32": ["a"],
    "matmul_f16": ["a"],
    "matvec_i4": ["packed", "scales"],
}


@dataclass
class Expected:
    output: str
    shape: tuple[int, ...]
    parts: list[tuple[Any, Array]]  # an index into the output, and what must be there

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.parts[0][1].dtype


def reference(name: str, arguments: Values) -> tuple[str, Array]:
    [(output, values)] = CASES[name].expect(**arguments).items()
    return output, np.asarray(values)


def spread(extent: int, count: int) -> Array:
    return np.unique(np.linspace(0, extent - 1, count).astype(int))


def windows(name: str, arguments: Values, reach: int) -> Expected:
    """Two opposite corners and the middle."""
    src = arguments["src"]
    planes = (slice(None),) * (src.ndim - 2) if name != "resize" else ()
    extents = src.shape[len(planes) :][:2]
    sizes = (arguments["height"], arguments["width"]) if name == "resize" else extents

    def scaled(axis: int, position: int) -> int:
        return int(position * sizes[axis] // extents[axis])

    parts = []
    for place in (0, 0.5, 1):
        starts = [int(max(extent - WINDOW, 0) * place) // WINDOW_STEP * WINDOW_STEP for extent in extents]
        stops = [
            extent if place == 1 else min(start + WINDOW, extent) for start, extent in zip(starts, extents, strict=True)
        ]
        cropped = arguments | {"src": src[(*planes, *map(slice, starts, stops))]}
        if name == "resize":
            cropped |= {key: scaled(axis, stops[axis] - starts[axis]) for axis, key in enumerate(("height", "width"))}
        output, values = reference(name, cropped)
        lead = values.ndim - 2 if planes else 0
        inner, outer = [slice(None)] * lead, [slice(None)] * lead
        for axis, got in enumerate(values.shape[lead:][:2]):
            low, high = reach * (starts[axis] > 0), got - reach * (stops[axis] < extents[axis])
            inner.append(slice(low, high))
            outer.append(slice(scaled(axis, starts[axis]) + low, scaled(axis, starts[axis]) + high))
        parts.append((tuple(outer), values[tuple(inner)]))
    last_rows, last_columns = outer[-2:]
    return Expected(output, (*values.shape[:lead], last_rows.stop, last_columns.stop, *values.shape[lead + 2 :]), parts)


def entries(name: str, arguments: Values) -> Expected:
    extent = len(arguments[BY_FIRST_AXIS[name][0]])
    picked = spread(extent, 2 if name == "conv_layer" else 64)
    output, values = reference(name, arguments | {key: arguments[key][picked] for key in BY_FIRST_AXIS[name]})
    return Expected(output, (extent, *values.shape[1:]), [(picked, values)])


def attention(q: Array, k: Array, v: Array) -> Expected:
    batches, rows = spread(len(q), 3), spread(q.shape[1], 64)
    index = np.ix_(batches, rows)
    output, values = reference("attention", {"q": q[index], "k": k[batches], "v": v[batches]})
    return Expected(output, q.shape, [(index, values)])


def nbody(bodies: Array) -> Expected:
    picked = spread(len(bodies), 32)
    offset = bodies[None, :, :3].astype(np.float64) - bodies[picked, None, :3]
    pull = bodies[:, 3] * ((offset**2).sum(-1) + 0.01) ** -1.5
    return Expected("force", (len(bodies), 3), [(picked, (offset * pull[..., None]).sum(1).astype(np.float32))])


def mandelbrot(height: int, width: int) -> Expected:
    """A smaller picture has the same points as every n-th pixel of the large one."""
    step = int(np.gcd.reduce([height, width, 24]))
    output, values = reference("mandelbrot", {"height": height // step, "width": width // step})
    return Expected(output, (height, width), [(np.s_[::step, ::step], values)])


def expected(name: str, arguments: Values) -> Expected:
    with np.errstate(all="ignore"):
        if (family := name.partition("_u")[0]) in REACH:
            return windows(name, arguments, REACH[family])
        if name in BY_FIRST_AXIS:
            return entries(name, arguments)
        special: dict[str, Any] = {"attention": attention, "nbody": nbody, "mandelbrot": mandelbrot}
        if name in special:
            sampled: Expected = special[name](**arguments)
            return sampled
        output, values = reference(name, arguments)
        if values.size <= 1 << 16:
            return Expected(output, values.shape, [(..., values)])
        picked = spread(len(values), 64 if values.ndim > 1 else 1 << 16)
        return Expected(output, values.shape, [(picked, values[picked])])
