"""Sparse data, sorting and selecting."""

import warnings
from typing import Any

import numpy as np

from ..job import F32, SCIENCE, Array, Call, Function, Rng, Values
from ..libraries import (
    numba_peer,
    numpy_peer,
    torch_peer,
)
from .values import uniform


def sparse_inputs(rng: Rng, n: int) -> Values:
    starts = np.concatenate([[0], rng.integers(4, 40, n).cumsum()]).astype(np.int32)
    columns = (np.repeat(np.arange(n), np.diff(starts)) + rng.integers(-2000, 2000, starts[-1])) % n
    return {
        "starts": starts,
        "columns": columns.astype(np.int32),
        "values": uniform(rng, starts[-1]),
        "x": uniform(rng, n),
    }


def spmv_loops(prange: Function) -> Function:
    def loops(starts: Array, columns: Array, values: Array, x: Array) -> Any:
        dst = np.empty_like(x)
        for i in prange(len(x)):
            total = F32(0)
            for k in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                total += values[k] * x[np.uint32(columns[k])]
            dst[i] = total
        return dst

    return loops


def spmv_torch(starts: Array, columns: Array, values: Array, x: Array) -> Call:
    import torch

    starts, columns, values, x = map(torch.as_tensor, (starts, columns, values, x))
    with warnings.catch_warnings(action="ignore"):
        matrix = torch.sparse_csr_tensor(starts, columns, values, (len(x), len(x)))
    return lambda: matrix @ x


SCIENCE.add(
    "spmv_csr",
    inputs=sparse_inputs,
    expect=lambda **a: {"dst": spmv_loops(range)(**a)},
    sizes=[(203,)],
    tolerance=1e-5,
    cpu=(200_000,),
    gpu=(2_000_000,),
    cpu_peers={"numba": numba_peer(spmv_loops), "torch": spmv_torch},
    gpu_peers={"torch": spmv_torch},
)

SCIENCE.add(
    "sort_rows",
    inputs=lambda rng, b: {"src": uniform(rng, b, 1024)},
    expect=lambda src: {"dst": np.sort(src)},
    sizes=[(5,)],
    cpu=(512,),
    gpu=(16384,),
    cpu_peers={"numpy": numpy_peer(lambda xp, src: xp.sort(src))},
    gpu_peers={"torch": torch_peer(lambda t, F, src: t.sort(src))},
)


def compact_loops(prange: Function) -> Function:
    def loops(src: Array) -> Any:
        dst, count = np.empty_like(src), np.uint64(0)
        for value in src:
            dst[count] = value
            count += np.uint64(value > 0.5)
        dst[count:] = 0
        return dst, count

    return loops


SCIENCE.add(
    "compaction",
    inputs=lambda rng, n: {"src": uniform(rng, n)},
    sizes=[(1003,)],
    cpu=(4_000_000,),
    gpu=(4_000_000,),
    expect=lambda src: {"dst": np.pad(src[src > 0.5], (0, (src <= 0.5).sum())), "count": np.int32((src > 0.5).sum())},
    cpu_peers={"numba": numba_peer(compact_loops, parallel=False), "numpy": numpy_peer(lambda xp, src: src[src > 0.5])},
    gpu_peers={"torch": torch_peer(lambda t, F, src: src[src > 0.5])},
)
