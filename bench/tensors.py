"""The programs in examples/tensors, and matrix products of awkward shapes, with their references and sizes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .acceptance import ROOT, Case, references

Array = NDArray[Any]

PROGRAMS = ROOT / "examples" / "tensors"
# M, K and N, on the CPU and on a GPU.
SHAPES = {
    "small": ((96, 96, 96), (256, 256, 256)),
    "thin": ((16, 2048, 2048), (16, 8192, 8192)),
    "deep": ((64, 65536, 64), (128, 262144, 128)),
    "ragged": ((1001, 1003, 999), (4001, 4003, 3999)),
}


def dense(x: Array, weights: Array, bias: Array) -> Array:
    linear = x.astype(np.float64) @ weights.T + bias
    return np.asarray(linear / (1 + np.exp(-linear)), x.dtype)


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
    normal, bits, f16 = references.normal, references.bits, np.float16

    def case(compute: Callable[..., Array], inputs: Any, sizes: Sequence[tuple[int, ...]], tolerance: float = 0) -> Any:
        test, cpu, gpu = sizes
        source = (PROGRAMS / f"{compute.__name__}.weft").read_text()
        return Case(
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


def attention_f32(q: Array, k: Array, v: Array) -> dict[str, Array]:
    scores = q.astype(np.float64) @ k.transpose(0, 2, 1) / np.sqrt(128)
    return {"dst": (references.normalised_exp(scores) @ v).astype(np.float32)}


def widened(case: Any, expect: Callable[..., dict[str, Array]]) -> Any:
    """Returns an `f16` workload in `f32`, which is what the peers have fast code for on the CPU."""

    def inputs(rng: np.random.Generator, *size: int) -> dict[str, Array]:
        return {name: array.astype(np.float32) for name, array in case.inputs(rng, *size).items()}

    changes = {"name": f"{case.name}_f32", "source": case.source.replace("f16", "f32"), "tolerance": 1e-4}
    return dataclasses.replace(case, inputs=inputs, expect=expect, devices=("cpu",), **changes)


def shaped(matmul: Any) -> list[Any]:
    return [
        dataclasses.replace(matmul, name=f"{matmul.name}_{shape}", bench={"cpu": cpu, "gpu": gpu})
        for shape, (cpu, gpu) in SHAPES.items()
    ]
