"""What each program in examples/images computes, in NumPy, with its test and benchmark sizes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .acceptance import ROOT, Case, references

Array = NDArray[Any]
Outputs = dict[str, Array]

PROGRAMS = ROOT / "examples" / "images"
UHD, UHD8K = (2160, 3840), (4320, 7680)
TEST_SIZES = ((11, 14), (70, 261))


def separable(image: Array, taps: Array) -> Array:
    """Correlates the first two axes, keeping the positions where every tap is inside."""
    for axis in (0, 1):
        image = sliding_window_view(image, len(taps), axis) @ taps
    return image


def sharpen_rgb(src: Array) -> Outputs:
    wide = src.astype(np.int32)
    blurred = separable(np.pad(wide, [(2, 2), (2, 2), (0, 0)], "edge"), np.array([1, 4, 6, 4, 1]))
    return {"dst": (2 * wide - (blurred + 128) // 256).clip(0, 255).astype(np.uint8)}


def yuv420(src: Array) -> Outputs:
    height, width = src.shape[0] // 2, src.shape[1] // 2
    four = src[: 2 * height, : 2 * width].reshape(height, 2, width, 2, 3).sum((1, 3), np.int64)
    luma = (src @ np.array([66, 129, 25]) + 128) // 256 + 16
    chroma = (four @ np.array([[-38, -74, 112], [112, -94, -18]]).T + 512) // 1024 + 128
    return {"luma": luma.astype(np.uint8), "chroma": chroma.astype(np.uint8)}


def opening(src: Array) -> Outputs:
    image = np.pad(src, 8, "edge")
    for pick in (np.minimum, np.maximum):
        for axis in (0, 1):
            image = pick.reduce(sliding_window_view(image, 9, axis), -1)
    return {"dst": image}


def gaussian(src: Array, radius: int) -> Outputs:
    bell = np.exp(-4.5 * np.linspace(-1, 1, 2 * radius + 1) ** 2)
    return {"dst": separable(np.pad(src, radius, "symmetric"), bell / bell.sum()).astype(np.float32)}


def diffuse(src: Array) -> Outputs:
    heat = src.astype(np.float64)
    for _ in range(8):
        old = np.pad(heat, 1, "edge")
        heat = 0.2 * (heat + old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
    return {"dst": heat.astype(np.float32)}


def threshold(src: Array) -> Outputs:
    near, area = (separable(np.pad(image, 15), np.ones(31, np.int64)) for image in (src, np.ones_like(src)))
    return {"dst": np.where(src * area * 100 > near * 85, 255, 0).astype(np.uint8)}


def camera(raw: Array, gamma: float) -> Outputs:
    def near(image: Array, dy: int, dx: int) -> Array:
        return np.roll(image, (-dy, -dx), (0, 1))  # What wraps around stays in the margin that is cut off.

    level = np.minimum(raw, 1023).astype(np.int32)
    clean = np.minimum(level, np.max([near(level, *step) for step in ((-2, 0), (2, 0), (0, -2), (0, 2))], 0))
    left, right, above, under = (near(clean, *step) for step in ((0, -1), (0, 1), (-1, 0), (1, 0)))
    across, down = (left + right + 1) // 2, (above + under + 1) // 2
    corners = (near(across, -1, 0) + near(across, 1, 0) + 1) // 2
    between = np.where(abs(left - right) < abs(above - under), across, down)
    y, x = np.indices(raw.shape)
    site = y % 2 * 2 + x % 2  # green, red, blue, green
    colours = ([across, clean, corners, down], [clean, between, between, clean], [down, corners, clean, across])
    rgb = np.stack([np.choose(site, sources) for sources in colours], -1)[4:-4, 4:-4]
    mixed = rgb @ np.array([[434, -122, -56], [-72, 380, -52], [8, -150, 398]]).T // 256
    return {"dst": (255 * ((mixed.clip(25, 1023) - 25) / 998) ** (1 / gamma) + 0.5).astype(np.uint8)}


def lanczos_matrix(old: int, new: int) -> Array:
    """Each old sample's share in each new one."""
    stretch = max(old / new, 1)
    positions = np.arange(-int(4 * stretch), old + int(4 * stretch))
    distance = (positions - (np.arange(new)[:, None] + 0.5) * old / new + 0.5) / stretch
    weights = np.sinc(distance) * np.sinc(distance / 3) * (abs(distance) < 3)
    matrix: Array = weights / weights.sum(1, keepdims=True) @ np.eye(old)[positions.clip(0, old - 1)]
    return matrix


def lanczos(src: Array, height: int, width: int) -> Outputs:
    resized = lanczos_matrix(src.shape[1], height) @ src @ lanczos_matrix(src.shape[2], width).T
    return {"dst": resized.astype(np.float32)}


def cases() -> list[Any]:
    unit, bits = references.unit, references.bits

    def case(expect: Callable[..., Outputs], inputs: Any, tolerance: float = 0, resized: bool = False) -> Any:
        *sizes, cpu, gpu = ((h, w, 2 * h // 3, 2 * w // 3) if resized else (h, w) for h, w in (*TEST_SIZES, UHD, UHD8K))
        name = expect.__name__
        source = (PROGRAMS / f"{name}.weft").read_text()
        return Case(name, source, inputs, expect, sizes, tolerance, bench={"cpu": cpu, "gpu": gpu})

    return [
        case(sharpen_rgb, lambda r, *s: {"src": bits(r, np.uint8, *s, 3)}),
        case(yuv420, lambda r, *s: {"src": bits(r, np.uint8, *s, 3)}),
        case(opening, lambda r, *s: {"src": bits(r, np.uint8, *s)}),
        case(gaussian, lambda r, *s: {"src": unit(r, *s), "radius": 10}, 1e-5),
        case(diffuse, lambda r, *s: {"src": unit(r, *s)}, 1e-5),
        case(threshold, lambda r, *s: {"src": bits(r, np.uint8, *s)}),
        case(camera, lambda r, *s: {"raw": r.integers(0, 1100, s, np.uint16), "gamma": 2.2}, 1),
        case(lanczos, lambda r, h, w, y, x: {"src": unit(r, 3, h, w), "height": y, "width": x}, 1e-4, resized=True),
    ]
