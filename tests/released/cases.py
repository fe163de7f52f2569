"""What each stored program computes, in NumPy. Floats are small whole numbers where that makes a result exact."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Stored:
    shape: dict[str, int]  # large enough for the compiler to add the stages that the schedules name
    inputs: Callable  # (rng, *dimensions) -> arguments by name
    expect: Callable  # (**arguments) -> dst
    tolerance: float = 0


def small(rng, dtype, *shape):
    return rng.integers(-4, 5, shape).astype(dtype)


def integers(rng, *shape):
    return {"src": small(rng, np.int32, *shape)}


def image(rng, *shape):
    return {"src": rng.integers(0, 256, shape, np.uint8)}


def matrices(dtype):
    return lambda rng, m, k, n: {"a": small(rng, dtype, m, k), "b": small(rng, dtype, k, n)}


def box(src):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(src, 1, "edge"), (3, 3))
    return windows.sum((2, 3), np.int32)


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def attention(q, k, v):
    raised = np.exp(q.astype(np.float64) @ k.T / 8)
    return (raised @ v / raised.sum(1, keepdims=True)).astype(np.float32)


def recurrence(src):
    dst = src.astype(np.int32) * 2
    for y in range(1, dst.shape[0]):
        dst[y] = (dst[y - 1] + dst[y]) // 2
    for x in reversed(range(dst.shape[1] - 1)):
        dst[:, x] = (dst[:, x + 1] + dst[:, x]) // 2
    return dst


def scatter(src):
    return np.bincount(src.ravel(), (np.indices(src.shape)[1] % 3).ravel(), 256).astype(np.int32)


def curve(src, power):
    return (np.tanh((src / 255 + 0.5) ** power) + np.log(src + 1.0)).astype(np.float32)


PICTURE = {"H": 150, "W": 300}
CASES = {
    "box": Stored(PICTURE, integers, box),
    "stencil": Stored(PICTURE, image, lambda src: box(box(src) // 2).astype(np.uint16)),
    "product": Stored({"M": 130, "K": 200, "N": 140}, matrices(np.float32), product),
    "half_product": Stored({"M": 420, "K": 419, "N": 421}, matrices(np.float16), product),
    "best_match": Stored({"M": 130, "K": 200, "N": 140}, matrices(np.float32), lambda a, b: product(a, b).max(1)),
    "attention": Stored(
        {"S": 200}, lambda rng, s: {name: rng.standard_normal((s, 64), np.float32) for name in "qkv"}, attention, 1e-5
    ),
    "scan": Stored({"N": 600000}, integers, lambda src: src.cumsum(dtype=np.int32)),
    "recurrence": Stored(PICTURE, image, recurrence),
    "scatter": Stored({"H": 600, "W": 1000}, image, scatter),
    "total": Stored({"N": 600000}, integers, lambda src: src.sum(dtype=np.int32)),
    "centre": Stored(
        {"H": 150, "W": 3000}, image, lambda src: src * np.int32(src.shape[1]) - src.sum(1, np.int32, keepdims=True)
    ),
    "moments": Stored({"H": 2000, "W": 600}, integers, lambda src: np.stack([src, src * src]).sum(1, np.int32)),
    "curve": Stored(PICTURE, lambda rng, *shape: image(rng, *shape) | {"power": 2.5}, curve, 1e-5),
    "in_place": Stored(
        {"N": 1000},
        lambda rng, n: integers(rng, n) | {"dst": small(rng, np.int32, n)},
        lambda src, dst: (dst + src + np.arange(len(src), dtype=np.int32)) * 3,
    ),
}
