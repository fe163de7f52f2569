"""Dynamic programming."""

from typing import Any

import numpy as np

from ..job import SCIENCE, Array, Function
from ..libraries import blocks, cuda_peer, numba_peer


def edit_loops(prange: Function) -> Function:
    def loops(a: Array, b: Array) -> Any:
        dst = np.empty(len(a), np.int32)
        for p in prange(len(a)):
            row = np.arange(b.shape[1] + 1).astype(np.int32)
            for i in range(a.shape[1]):
                corner, left = row[0], i + 1
                row[0] = left
                for j in range(b.shape[1]):
                    above = row[j + 1]
                    left = min(above + 1, corner + (a[p, i] != b[p, j]), left + 1)
                    row[j + 1], corner = left, above
            dst[p] = row[-1]
        return dst

    return loops


SCIENCE.add(
    "edit_distance",
    inputs=lambda rng, p, n: {name: rng.integers(0, 4, (p, n), np.uint8) for name in "ab"},
    expect=lambda **a: {"dst": edit_loops(range)(**a)},
    sizes=[(19, 23)],
    cpu=(1000, 100),
    gpu=(20000, 100),
    cpu_peers={"numba": numba_peer(edit_loops)},
    gpu_peers={
        "cuda": cuda_peer(
            """__global__ void edit(const unsigned char* a, const unsigned char* b, int* dst, int pairs, int n) {
        int p = blockIdx.x * blockDim.x + threadIdx.x, row[129];
        if (p >= pairs) return;
        for (int j = 0; j <= n; j++) row[j] = j;
        for (int i = 0; i < n; i++) {
            int corner = row[0], left = row[0] = i + 1;
            for (int j = 0; j < n; j++) {
                int above = row[j + 1];
                row[j + 1] = left = min(min(above, left) + 1, corner + (a[p * n + i] != b[p * n + j]));
                corner = above;
            }
        }
        dst[p] = row[n];
    }""",
            lambda cupy, kernel, a, b: [
                kernel("edit", blocks((len(a), 64)), (64,), a, b, cupy.empty(len(a), np.int32), *a.shape)
            ],
        )
    },
)
