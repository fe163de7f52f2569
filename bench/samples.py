"""The reference's answer for parts of an output: for all of it, some references would take minutes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .workloads import CASES, Array, Values, program_of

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
    "sharpen_rgb": 2,
    "yuv420": 0,
    "opening": 8,
    "gaussian": 10,
    "diffuse": 8,
    "threshold": 15,
    "camera": 0,
    "lanczos": 3,
}
WINDOW, WINDOW_STEP = 480, 96  # Crops start where every pyramid level, grid cell and resized pixel does.
HALVED = ("chroma",)  # outputs at half the resolution
# The arguments whose first axis is the output's, where its entries are independent of each other.
BY_FIRST_AXIS = {
    "softmax": ["src"],
    "layernorm": ["src"],
    "conv_layer": ["src"],
    "matmul_f32": ["a"],
    "matmul_f16": ["a"],
    "matvec_i4": ["packed", "scales"],
    "dense": ["x"],
    "matmul_i8": ["a"],
    "separable": ["src"],
    "nearest_centre": ["points"],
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


def pixel_axes(image: Array) -> slice:
    """Rows and columns: 8-bit colour is interleaved, and any other planar."""
    first = 0 if image.dtype == np.uint8 else image.ndim - 2
    return slice(first, first + 2)


def window(name: str, arguments: Values, reach: int, place: float) -> list[Expected]:
    """One crop, `place` of the way along the diagonal. Each shape is the output's as far as the crop goes."""
    source, src = next(iter(arguments.items()))
    extents = np.array(src.shape[pixel_axes(src)])
    starts = (np.maximum(extents - WINDOW, 0) * place).astype(int) // WINDOW_STEP * WINDOW_STEP
    stops = extents if place == 1 else np.minimum(starts + WINDOW, extents)
    crop = {source: src[(*[slice(None)] * pixel_axes(src).start, *map(slice, starts, stops))]}
    sizes = extents
    if "height" in arguments:
        sizes = np.array([arguments["height"], arguments["width"]])
        crop["height"], crop["width"] = ((stops - starts) * sizes // extents).tolist()
    found = []
    for output, values in CASES[name].expect(**arguments | crop).items():
        axes, shape = pixel_axes(values), list(values.shape)
        origin = starts * sizes // extents // (2 if output in HALVED else 1)
        low, high = reach * (starts > 0), np.array(shape[axes]) - reach * (stops < extents)
        planes = [slice(None)] * axes.start
        inner, outer = ((*planes, *map(slice, low + shift, high + shift)) for shift in (0, origin))
        shape[axes] = (origin + high).tolist()
        found.append(Expected(output, tuple(shape), [(outer, values[inner])]))
    return found


def windows(name: str, arguments: Values, reach: int) -> list[Expected]:
    """Two opposite corners and the middle."""
    crops = zip(*(window(name, arguments, reach, place) for place in (0, 0.5, 1)), strict=True)
    return [Expected(last.output, last.shape, first.parts + middle.parts + last.parts) for first, middle, last in crops]


def entries(name: str, arguments: Values) -> Expected:
    batched = BY_FIRST_AXIS[program_of(name)]
    extent = len(arguments[batched[0]])
    picked = spread(extent, 2 if name in ("conv_layer", "separable") else 64)
    output, values = reference(name, arguments | {key: arguments[key][picked] for key in batched})
    return Expected(output, (extent, *values.shape[1:]), [(picked, values)])


def attention(name: str, q: Array, k: Array, v: Array) -> Expected:
    batches, rows = spread(len(q), 3), spread(q.shape[1], 64)
    index = np.ix_(batches, rows)
    output, values = reference(name, {"q": q[index], "k": k[batches], "v": v[batches]})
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


def expected(name: str, arguments: Values) -> list[Expected]:
    with np.errstate(all="ignore"):
        if (family := name.partition("_u")[0]) in REACH:
            return windows(name, arguments, REACH[family])
        if program_of(name) in BY_FIRST_AXIS:
            return [entries(name, arguments)]
        if program_of(name) == "attention":
            return [attention(name, **arguments)]
        special: dict[str, Any] = {"nbody": nbody, "mandelbrot": mandelbrot}
        if name in special:
            return [special[name](**arguments)]
        output, values = reference(name, arguments)
        if values.size <= 1 << 16:
            return [Expected(output, values.shape, [(..., values)])]
        picked = spread(len(values), 64 if values.ndim > 1 else 1 << 16)
        return [Expected(output, values.shape, [(picked, values[picked])])]
