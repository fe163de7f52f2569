"""The jobs of std/array.weft: many short rows and one long row, with more rows on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..field.job import F32, Array, Function, Peers, Rng, Size, Values
from ..field.libraries import numpy_peer, pytorch, scipy_peer
from ..machine import CORES
from .job import Job, calling

GPU_ROWS = 16  # For each row on the CPU.
CHECKED_ROWS = 64


def torch(formula: Function) -> Peers:
    return pytorch(lambda torch, _, **inputs: formula(torch, **inputs), compiled=False)


def normal(shape: Size, **scalars: Any) -> Callable[[Rng, str], Values]:
    def make(rng: Rng, device: str) -> Values:
        rows = shape[0] * (GPU_ROWS if device == "cuda" and shape[0] > 1 else 1)
        return {"src": rng.standard_normal((rows, *shape[1:]), F32), **scalars}

    return make


def some_rows(array: Array) -> Array:
    return array[:: max(len(array) // CHECKED_ROWS, 1)]


def equals(reference: Function) -> Callable[..., None]:
    def check(result: Any, src: Array, **rest: Any) -> None:
        np.testing.assert_array_equal(some_rows(result), reference(some_rows(src), **rest))

    return check


def assert_close(result: Array, expected: Array, share: float) -> None:
    error = np.abs(result - expected).max() / np.abs(expected).max()
    assert error <= share, f"the error is {error:.2g} of the largest value"


def job(function: str, size: Size, inputs: Any, check: Any, cpu_peers: Peers, both: Peers, suffix: str = "") -> Job:
    name = f"{function} {'x'.join(map(str, size))}{suffix}"
    return Job(name, inputs, calling(function), check, cpu_peers | both, both)


def sort(*size: int) -> Job:
    peers = {"numpy": numpy_peer(lambda np, src: np.sort(src))}
    return job("sort", size, normal(size), equals(np.sort), peers, torch(lambda t, src: t.sort(src)))


def argsort(*size: int) -> Job:
    check = equals(lambda src: np.argsort(src, stable=True))
    peers = {"numpy": numpy_peer(lambda np, src: np.argsort(src, stable=True))}
    return job("argsort", size, normal(size), check, peers, torch(lambda t, src: t.argsort(src, stable=True)))


def top_k(*size: int, k: int) -> Job:
    def check(result: tuple[Array, Array], src: Array, k: int) -> None:
        places = np.argsort(-some_rows(src), stable=True)[:, :k]
        np.testing.assert_array_equal(some_rows(result[1]), places)
        np.testing.assert_array_equal(some_rows(result[0]), np.take_along_axis(some_rows(src), places, -1))

    peers = {"numpy": numpy_peer(lambda np, src, k: np.argpartition(src, -k)[:, -k:])}  # Spared the ordering.
    return job("top_k", size, normal(size, k=k), check, peers, torch(lambda t, src, k: t.topk(src, k)), f", k={k}")


def as_complex(pairs: Array) -> Array:
    return pairs.view(np.complex64)[..., 0]


def fft(*size: int) -> Job:
    def check(result: Array, src: Array) -> None:
        assert_close(some_rows(as_complex(result)), np.fft.fft(some_rows(as_complex(src)).astype(complex)), 2e-6)

    peers = {"scipy": scipy_peer(lambda scipy, src: scipy.fft.fft(as_complex(src), workers=CORES))}
    return job("fft", size, normal((*size, 2)), check, peers, torch(lambda t, src: t.fft.fft(t.view_as_complex(src))))


def running_sum(*size: int) -> Job:
    def check(result: Array, src: Array) -> None:
        assert_close(some_rows(result), some_rows(src).cumsum(-1, float), 1e-4)

    peers = {"numpy": numpy_peer(lambda np, src: np.cumsum(src, -1))}
    return job("running_sum", size, normal(size), check, peers, torch(lambda t, src: t.cumsum(src, -1)))


def compact(length: int) -> Job:
    def inputs(rng: Rng, device: str) -> Values:
        return {"src": rng.standard_normal(length, F32), "keep": rng.random(length) < 0.5}

    def check(result: tuple[Array, Array], src: Array, keep: Array) -> None:
        np.testing.assert_array_equal(result[0][: result[1]], src[keep])

    peers = {"numpy": numpy_peer(lambda np, src, keep: np.compress(keep, src))}
    return job("compact", (length,), inputs, check, peers, torch(lambda t, src, keep: src[keep]))


def random(kind: str, length: int, mean: float, variance: float) -> Job:
    def check(result: Array, **_: Any) -> None:
        np.testing.assert_allclose([result.mean(dtype=float), result.var(dtype=float)], [mean, variance], atol=5e-3)

    def weft(library: Any, dst: Array) -> Callable[[], Any]:
        function = getattr(library, f"random_{kind}")
        return lambda: function(1, length, out=dst)

    fill = getattr(np.random.default_rng(0), "random" if kind == "uniform" else "standard_normal")
    peers = {"numpy": numpy_peer(lambda _, dst: fill(dtype=F32, out=dst))}
    both = torch(lambda t, dst: getattr(dst, f"{kind}_")())
    return Job(f"random_{kind} {length}", lambda *_: {"dst": np.zeros(length, F32)}, weft, check, peers | both, both)


def positive_definite(rng: Rng, count: int, side: int) -> Array:
    root = rng.standard_normal((count, side, side), F32)
    return root @ root.mT + side * np.eye(side, dtype=F32)


def cholesky(count: int, side: int) -> Job:
    return job(
        "cholesky",
        (count, side, side),
        lambda rng, _: {"src": positive_definite(rng, count, side)},
        lambda result, src: assert_close(result, np.linalg.cholesky(src.astype(float)), 1e-5),
        {"numpy": numpy_peer(lambda np, src: np.linalg.cholesky(src))},
        torch(lambda t, src: t.linalg.cholesky_ex(src)),
    )


def solve_lower(count: int, side: int) -> Job:
    def inputs(rng: Rng, device: str) -> Values:
        return {"matrix": np.tril(positive_definite(rng, count, side)), "right": rng.random((count, side), F32)}

    return job(
        "solve_lower",
        (count, side, side),
        inputs,
        lambda x, matrix, right: assert_close((matrix @ x[..., None].astype(float))[..., 0], right, 1e-5),
        {},
        torch(lambda t, matrix, right: t.linalg.solve_triangular(matrix, right[..., None], upper=False)),
    )


JOBS = [
    *(sort(*size) for size in [(8192, 50), (512, 1024), (128, 5000), (1, 1_000_000)]),
    *(argsort(*size) for size in [(512, 1024), (1, 1_000_000)]),
    top_k(1024, 1000, k=5),
    top_k(16, 50257, k=50),
    top_k(1, 4_000_000, k=100),
    *(fft(*size) for size in [(16384, 64), (1024, 1024), (256, 4096), (1024, 1000), (256, 1009)]),
    *(fft(1, length) for length in [1 << 20, 1_000_000, 100_003]),
    running_sum(1024, 1000),
    running_sum(1, 4_000_000),
    compact(4_000_000),
    random("uniform", 4_000_000, 0.5, 1 / 12),
    random("normal", 4_000_000, 0, 1),
    cholesky(4096, 16),
    cholesky(1, 512),
    solve_lower(4096, 16),
    solve_lower(1, 1024),
]
