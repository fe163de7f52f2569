"""Stencils in space and time."""

from typing import Any

import numpy as np

from ..job import F32, SCIENCE, Array, Call, Function, Library, Size, Values
from ..libraries import blocks, cuda_peer, numba_peer, numpy_peer, pytorch
from .values import uniform

JACOBI_STEPS = 50  # as in jacobi_2d.weft


def jacobi(xp: Library, a: Array, steps: int = JACOBI_STEPS) -> Array:
    a = a.copy()
    for _ in range(steps):
        a[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1])
    return a


def jacobi_loops(prange: Function) -> Function:
    def loops(a: Array, steps: int = JACOBI_STEPS) -> Any:
        a, b = a.copy(), a.copy()
        for _ in range(steps):
            for y in prange(1, a.shape[0] - 1):
                up, row, down, out = a[y - 1], a[y], a[y + 1], b[y]
                for x in range(a.shape[1] - 2):
                    out[x + 1] = F32(0.2) * (row[x + 1] + row[x] + row[x + 2] + up[x + 1] + down[x + 1])
            a, b = b, a
        return a

    return loops


def ping_pong(steps: int, grid: Function, block: Size) -> Function:
    def launches(cupy: Library, kernel: Function, a: Array, steps: int = steps) -> list[Call]:
        u, v = a.copy(), a.copy()
        return [kernel("step", grid(*a.shape), block, *((u, v), (v, u))[t % 2], *a.shape) for t in range(steps)]

    return launches


JACOBI_CUDA = cuda_peer(
    """__global__ void step(const float* a, float* b, int h, int w) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
    if (x > 0 && x < w - 1 && y > 0 && y < h - 1) b[i] = 0.2f * (a[i] + a[i - 1] + a[i + 1] + a[i - w] + a[i + w]);
}""",
    ping_pong(JACOBI_STEPS, lambda h, w: blocks((w, 64), (h, 4)), (64, 4)),
)

SCIENCE.add(
    "jacobi_2d",
    inputs=lambda rng, n: {"a": uniform(rng, n, n)},
    expect=lambda a: {"dst": jacobi(np, a)},
    sizes=[(67,)],
    tolerance=1e-5,
    cpu=(1300,),
    gpu=(4096,),
    cpu_peers={"numba": numba_peer(jacobi_loops), "numpy": numpy_peer(jacobi)},
    gpu_peers={"cuda": JACOBI_CUDA},
)

SCIENCE.add(
    "jacobi_any_steps",
    inputs=lambda rng, n, steps: {"a": uniform(rng, n, n), "steps": steps},
    expect=lambda **a: {"dst": jacobi(np, **a)},
    sizes=[(67, 5)],
    tolerance=1e-5,
    cpu=(1300, 50),
    gpu=(256, 20),
    cpu_peers={"numba": numba_peer(jacobi_loops), "numpy": numpy_peer(jacobi)},
    gpu_peers={"cuda": JACOBI_CUDA},
)

FDTD_STEPS = 20


def fdtd(xp: Library, ex: Array, ey: Array, hz: Array, source: Array) -> Values:
    ex, ey, hz = ex.copy(), ey.copy(), hz.copy()
    for t in range(FDTD_STEPS):
        ey[0] = source[t]
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return {"ex_out": ex, "ey_out": ey, "hz_out": hz}


def fdtd_loops(prange: Function) -> Function:
    def loops(ex: Array, ey: Array, hz: Array, source: Array) -> Any:
        ex, ey, hz = ex.copy(), ey.copy(), hz.copy()
        h, w = hz.shape
        for t in range(FDTD_STEPS):
            ey[0] = source[t]
            for y in prange(h):
                e, f, here, above = ex[y], ey[y], hz[y], hz[max(y - 1, 0)]
                for x in range(w):
                    f[x] -= F32(0.5) * (here[x] - above[x])
                for x in range(w - 1):
                    e[x + 1] -= F32(0.5) * (here[x + 1] - here[x])
            for y in prange(h - 1):
                e, f, below, here = ex[y], ey[y], ey[y + 1], hz[y]
                for x in range(w - 1):
                    here[x] -= F32(0.7) * (e[x + 1] - e[x] + below[x] - f[x])
        return ex, ey, hz

    return loops


SCIENCE.add(
    "fdtd_2d",
    inputs=lambda rng, h, w: {
        **{name: uniform(rng, h, w) for name in ("ex", "ey", "hz")},
        "source": uniform(rng, FDTD_STEPS),
    },
    expect=lambda **a: fdtd(np, **a),
    sizes=[(37, 67)],
    tolerance=1e-5,
    cpu=(1000, 1200),
    gpu=(4096, 4096),
    cpu_peers={"numba": numba_peer(fdtd_loops), "numpy": numpy_peer(fdtd)},
    gpu_peers={
        "cuda": cuda_peer(
            """
    #define AT int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
    __global__ void electric(float* ex, float* ey, const float* hz, const float* source, int t, int h, int w) {
        AT if (x >= w || y >= h) return;
        ey[i] = y ? ey[i] - 0.5f * (hz[i] - hz[i - w]) : source[t];
        if (x) ex[i] -= 0.5f * (hz[i] - hz[i - 1]);
    }
    __global__ void magnetic(const float* ex, const float* ey, float* hz, const float* source, int t, int h, int w) {
        AT if (x < w - 1 && y < h - 1) hz[i] -= 0.7f * (ex[i + 1] - ex[i] + ey[i + w] - ey[i]);
    }""",
            lambda cupy, kernel, ex, ey, hz, source: [
                kernel(name, blocks((hz.shape[1], 64), (hz.shape[0], 4)), (64, 4), ex, ey, hz, source, t, *hz.shape)
                for t in range(FDTD_STEPS)
                for name in ("electric", "magnetic")
            ],
        )
    },
)


def hdiff(xp: Library, src: Array, coeff: Array) -> Array:
    lap = 4 * src[:, 1:-1, 1:-1] - (src[:, 2:, 1:-1] + src[:, :-2, 1:-1] + src[:, 1:-1, 2:] + src[:, 1:-1, :-2])
    fx, fy = lap[:, 1:-1, 1:] - lap[:, 1:-1, :-1], lap[:, 1:, 1:-1] - lap[:, :-1, 1:-1]
    fx = xp.where(fx * (src[:, 2:-2, 2:-1] - src[:, 2:-2, 1:-2]) > 0, 0, fx)
    fy = xp.where(fy * (src[:, 2:-1, 2:-2] - src[:, 1:-2, 2:-2]) > 0, 0, fy)
    return src[:, 2:-2, 2:-2] - coeff * (fx[:, :, 1:] - fx[:, :, :-1] + fy[:, 1:] - fy[:, :-1])


def hdiff_loops(prange: Function) -> Function:
    def loops(src: Array, coeff: Array) -> Any:
        dst, (depth, h, w) = np.empty_like(coeff), coeff.shape
        for z in prange(depth):
            a, lap = src[z], np.empty((h + 2, w + 2), F32)
            for y in range(h + 2):
                for x in range(w + 2):
                    lap[y, x] = F32(4) * a[y + 1, x + 1] - (
                        a[y + 2, x + 1] + a[y, x + 1] + a[y + 1, x + 2] + a[y + 1, x]
                    )
            for y in range(h):
                for x in range(w):
                    m, here = lap[y + 1, x + 1], a[y + 2, x + 2]
                    east, west, south, north = (
                        lap[y + 1, x + 2] - m,
                        m - lap[y + 1, x],
                        lap[y + 2, x + 1] - m,
                        m - lap[y, x + 1],
                    )
                    east = F32(0) if east * (a[y + 2, x + 3] - here) > 0 else east
                    west = F32(0) if west * (here - a[y + 2, x + 1]) > 0 else west
                    south = F32(0) if south * (a[y + 3, x + 2] - here) > 0 else south
                    north = F32(0) if north * (here - a[y + 1, x + 2]) > 0 else north
                    dst[z, y, x] = here - coeff[z, y, x] * (east - west + south - north)
        return dst

    return loops


SCIENCE.add(
    "hdiff",
    inputs=lambda rng, d, n: {"src": uniform(rng, d, n + 4, n + 4), "coeff": uniform(rng, d, n, n)},
    expect=lambda **a: {"dst": hdiff(np, **a)},
    sizes=[(3, 37)],
    tolerance=1e-5,
    outliers=1e-3,
    cpu=(64, 256),
    gpu=(160, 512),
    cpu_peers={"numba": numba_peer(hdiff_loops), "numpy": numpy_peer(hdiff)},
    gpu_peers=pytorch(lambda t, F, **a: hdiff(t, **a)),
)
