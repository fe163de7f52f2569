"""The programs in examples/tensors, and matrix products of awkward shapes, with their references and sizes."""

import dataclasses
import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]

PROGRAMS = Path(__file__).resolve().parent.parent / "examples" / "tensors"
# M, K and N, on the CPU and on a GPU.
SHAPES = {
    "small": ((96, 96, 96), (256, 256, 256)),
    "thin": ((16, 2048, 2048), (16, 8192, 8192)),
    "deep": ((64, 65536, 64), (128, 262144, 128)),
    "ragged": ((1001, 1003, 999), (4001, 4003, 3999)),
}


def dense(x: Array, weights: Array, bias: Array) -> Array:
    linear = x.astype(np.float64) @ weights.T + bias
    return np.asarray(linear / (1 + np.exp(-linear)), np.float16)


def matmul_i8(a: Array, weights: Array) -> Array:
    return np.asarray(a.astype(np.float64) @ weights.T, np.int32)


def separable(src: Array, taps: Array, mix: Array) -> Array:
    spread = np.einsum("nyxcij,ijc->nyxc", sliding_window_view(src, (3, 3), (1, 2)), taps.astype(np.float64))
    return np.asarray((spread.clip(0) @ mix).clip(0), np.float32)


def column_stats(src: Array) -> Array:
    mean = src.mean(0, np.float64)
    return np.array([mean, (src * src).mean(0, np.float64) - mean * mean], np.float32)


def nearest_centre(points: Array, centres: Array) -> Array:
    return np.asarray(((points[:, None] - centres) ** 2).sum(2).argmin(1), np.int32)


def cases() -> list[Any]:
    """Needs tests/acceptance on the import path."""
    references = importlib.import_module("references")
    normal, bits, f16 = references.normal, references.bits, np.float16

    def case(compute: Callable[..., Array], inputs: Any, sizes: Sequence[tuple[int, ...]], tolerance: float = 0) -> Any:
        test, cpu, gpu = sizes
        source = (PROGRAMS / f"{compute.__name__}.weft").read_text()
        return references.Case(
            compute.__name__,
            source,
            inputs,
            lambda **arguments: {"dst": compute(**arguments)},
            [test],
            tolerance,
            bench={"cpu": cpu, "gpu": gpu},
        )

    def whole(rng: np.random.Generator, *shape: int) -> Array:  # Every distance is then exact, and so are the ties.
        return rng.integers(0, 100, shape).astype(np.float32)

    products = [(19, 40, 21), (1024,) * 3, (4096,) * 3]
    return [
        case(
            dense,
            lambda r, m, k, n: {
                "x": normal(r, m, k, dtype=f16),
                "weights": normal(r, n, k, dtype=f16),
                "bias": normal(r, n),
            },
            products,
            2e-3,
        ),
        case(matmul_i8, lambda r, m, k, n: {"a": bits(r, np.int8, m, k), "weights": bits(r, np.int8, n, k)}, products),
        case(
            separable,
            lambda r, n, h, w, c, f: {"src": normal(r, n, h, w, c), "taps": normal(r, 3, 3, c), "mix": normal(r, c, f)},
            [(2, 7, 9, 20, 12), (4, 58, 58, 128, 128), (64, 58, 58, 128, 128)],
            1e-5,
        ),
        case(column_stats, lambda r, *s: {"src": normal(r, *s)}, [(300, 21), (32768, 512), (131072, 512)], 1e-4),
        case(
            nearest_centre,
            lambda r, n, k, d: {"points": whole(r, n, d), "centres": whole(r, k, d)},
            [(70, 9, 17), (16384, 256, 64), (262144, 256, 64)],
        ),
    ]


def shaped(matmul: Any) -> list[Any]:
    return [
        dataclasses.replace(matmul, name=f"{matmul.name}_{shape}", bench={"cpu": cpu, "gpu": gpu})
        for shape, (cpu, gpu) in SHAPES.items()
    ]
