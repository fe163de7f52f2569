"""Factorisations, solves and other updates in which each element needs many before it."""

from typing import Any

import numpy as np

from ..job import SOLVERS, Array, Function
from ..libraries import numba_peer, scipy_peer, torch_peer
from ..science.algebra import dominant
from ..science.values import doubles


def lu_loops(prange: Function) -> Function:
    def loops(a: Array) -> Any:
        dst = a.copy()
        for k in range(len(a)):
            for i in prange(k + 1, len(a)):
                dst[i, k] /= dst[k, k]
                for j in range(k + 1, len(a)):
                    dst[i, j] -= dst[i, k] * dst[k, j]
        return dst

    return loops


SOLVERS.add(
    "lu",
    inputs=lambda rng, n: {"a": dominant(rng, n)},
    expect=lambda a: {"dst": lu_loops(range)(a)},
    sizes=[(75,)],
    tolerance=1e-12,
    cpu=(800,),
    gpu=(800,),
    cpu_peers={
        "numba": numba_peer(lu_loops),
        "scipy": scipy_peer(lambda sp, a: sp.linalg.lu_factor(a, check_finite=False)),
    },
    gpu_peers={"torch": torch_peer(lambda t, F, a: t.linalg.lu_factor_ex(a, pivot=False))},
)

SOLVERS.add(
    "forward_substitution",
    inputs=lambda rng, n, m: {"a": dominant(rng, n), "b": doubles(rng, n, m)},
    expect=lambda a, b: {"dst": np.linalg.solve(np.tril(a), b)},
    sizes=[(75, 21)],
    tolerance=1e-12,
    cpu=(800, 600),
    gpu=(800, 600),
    cpu_peers={"scipy": scipy_peer(lambda sp, a, b: sp.linalg.blas.dtrsm(1.0, a.T, b.T, side=1))},
    gpu_peers={"torch": torch_peer(lambda t, F, a, b: t.linalg.solve_triangular(a, b, upper=False))},
)

SOLVERS.add(
    "back_substitution",
    inputs=lambda rng, n: {"a": dominant(rng, n), "b": doubles(rng, n)},
    expect=lambda a, b: {"dst": np.linalg.solve(np.tril(a).T, b)},
    sizes=[(75,)],
    tolerance=1e-12,
    cpu=(2000,),
    gpu=(2000,),
    cpu_peers={"scipy": scipy_peer(lambda sp, a, b: sp.linalg.blas.dtrsv(a.T, b))},
    gpu_peers={"torch": torch_peer(lambda t, F, a, b: t.linalg.solve_triangular(a.T, b[:, None], upper=True))},
)


def folding_loops(prange: Function) -> Function:
    def loops(bases: Array) -> Any:
        n = len(bases)
        dst = np.zeros((n, n), np.int32)
        for i in range(n - 2, -1, -1):
            for j in range(i + 1, n):
                best = dst[i + 1, j - 1] + (i < j - 1 and bases[i] + bases[j] == 3)
                for k in range(i, j):
                    best = max(best, dst[i, k] + dst[k + 1, j])
                dst[i, j] = best
        return dst

    return loops


SOLVERS.add(
    "rna_folding",
    inputs=lambda rng, n: {"bases": rng.integers(0, 4, n, np.uint8)},
    expect=lambda bases: {"dst": folding_loops(range)(bases)},
    sizes=[(75,)],
    cpu=(500,),
    gpu=(500,),
    cpu_peers={"numba": numba_peer(folding_loops, parallel=False)},
)


def seidel_loops(prange: Function) -> Function:
    def loops(a: Array) -> Any:
        u = a.copy()
        for _ in range(10):
            for y in range(1, a.shape[0] - 1):
                for x in range(1, a.shape[1] - 1):
                    above = u[y - 1, x - 1] + u[y - 1, x] + u[y - 1, x + 1]
                    below = u[y + 1, x - 1] + u[y + 1, x] + u[y + 1, x + 1]
                    u[y, x] = (above + below + u[y, x] + u[y, x + 1] + u[y, x - 1]) / 9.0
        return u

    return loops


SOLVERS.add(
    "gauss_seidel",
    inputs=lambda rng, h, w: {"a": doubles(rng, h, w)},
    expect=lambda a: {"dst": seidel_loops(range)(a)},
    sizes=[(21, 37)],
    tolerance=1e-12,
    cpu=(400, 500),
    gpu=(400, 500),
    cpu_peers={"numba": numba_peer(seidel_loops, parallel=False)},
)
