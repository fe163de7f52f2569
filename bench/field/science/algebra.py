"""Dense linear algebra, in f64 as PolyBench has it."""

from typing import Any

import numpy as np

from ..job import SCIENCE, Array, Function, Library, Rng
from ..libraries import numba_peer, numpy_peer, scipy_peer, torch_peer
from .values import doubles

SCIENCE.add(
    "syrk",
    inputs=lambda rng, n, k: {"a": doubles(rng, n, k), "c": doubles(rng, n, n)},
    expect=lambda a, c: {"dst": np.where(np.tri(len(c), dtype=bool), 1.2 * c + 1.5 * a @ a.T, c)},
    sizes=[(37, 50)],
    tolerance=1e-12,
    cpu=(600, 500),
    gpu=(600, 500),
    cpu_peers={
        "scipy": scipy_peer(lambda sp, a, c: sp.linalg.blas.dsyrk(1.5, a.T, 1.2, c.T, trans=1)),
        "numpy": numpy_peer(lambda xp, a, c: 1.2 * c + 1.5 * (a @ a.T)),
    },
    gpu_peers={"torch": torch_peer(lambda t, F, a, c: t.addmm(c, a, a.T, beta=1.2, alpha=1.5))},
)


def atax(xp: Library, a: Array, x: Array) -> Array:
    return (a @ x) @ a


SCIENCE.add(
    "atax",
    inputs=lambda rng, m, n: {"a": doubles(rng, m, n), "x": doubles(rng, n)},
    expect=lambda **a: {"dst": atax(np, **a)},
    sizes=[(37, 50)],
    tolerance=1e-12,
    cpu=(1900, 2100),
    gpu=(8000, 10000),
    cpu_peers={"numpy": numpy_peer(atax)},
    gpu_peers={"torch": torch_peer(lambda t, F, **a: atax(t, **a))},
)


def dominant(rng: Rng, n: int) -> Array:
    a = doubles(rng, n, n)
    return a + a.T + 2 * n * np.eye(n)


def cholesky_loops(prange: Function) -> Function:
    def loops(a: Array) -> Any:
        dst = np.zeros_like(a)
        for i in range(len(a)):
            for j in range(i + 1):
                rest = a[i, j]
                for k in range(j):
                    rest -= dst[i, k] * dst[j, k]
                dst[i, j] = np.sqrt(rest) if i == j else rest / dst[j, j]
        return dst

    return loops


SCIENCE.add(
    "cholesky",
    inputs=lambda rng, n: {"a": dominant(rng, n)},
    expect=lambda a: {"dst": np.linalg.cholesky(a)},
    sizes=[(37,)],
    tolerance=1e-12,
    cpu=(500,),
    gpu=(200,),
    cpu_peers={
        "numba": numba_peer(cholesky_loops, parallel=False),
        "numpy": numpy_peer(lambda xp, a: xp.linalg.cholesky(a)),
    },
    gpu_peers={"torch": torch_peer(lambda t, F, a: t.linalg.cholesky_ex(a))},
)
