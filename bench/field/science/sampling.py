"""Sums over particles and over random samples."""

from typing import Any

import numpy as np

from ..job import F32, SCIENCE, Array, Function, Library
from ..libraries import blocks, cuda_peer, numba_peer, numpy_peer
from .values import uniform


def gravity(xp: Library, pos: Array, mass: Array) -> Array:
    apart = pos[None] - pos[:, None]
    return (apart * (mass * ((apart * apart).sum(2) + 0.01) ** -1.5)[:, :, None]).sum(1)


def gravity_loops(prange: Function) -> Function:
    def loops(pos: Array, mass: Array) -> Any:
        dst, (x, y, z) = np.empty_like(pos), (pos[:, 0].copy(), pos[:, 1].copy(), pos[:, 2].copy())
        for i in prange(len(pos)):
            ax = ay = az = F32(0)
            for j in range(len(pos)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                near = F32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + F32(0.01))
                pull = mass[j] * near * near * near
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            dst[i, 0], dst[i, 1], dst[i, 2] = ax, ay, az
        return dst

    return loops


SCIENCE.add(
    "nbody_pipeline",
    inputs=lambda rng, n: {"pos": uniform(rng, n, 3), "mass": uniform(rng, n)},
    expect=lambda **a: {"dst": gravity(np, **a)},
    sizes=[(203,)],
    tolerance=1e-4,
    cpu=(4096,),
    gpu=(32768,),
    cpu_peers={"numba": numba_peer(gravity_loops)},
    gpu_peers={
        "cuda": cuda_peer(
            """__global__ void pull(const float3* pos, const float* mass, float3* dst, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= n) return;
        float3 p = pos[i], a = {0, 0, 0};
        for (int j = 0; j < n; j++) {
            float dx = pos[j].x - p.x, dy = pos[j].y - p.y, dz = pos[j].z - p.z;
            float near = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = mass[j] * near * near * near;
            a.x += pull * dx, a.y += pull * dy, a.z += pull * dz;
        }
        dst[i] = a;
    }""",
            lambda cupy, kernel, pos, mass: [
                kernel("pull", blocks((len(pos), 128)), (128,), pos, mass, cupy.empty_like(pos), len(pos))
            ],
        )
    },
)


def darts_loops(prange: Function) -> Function:
    def loops(count: int, key: int) -> Any:
        hits = 0
        for i in prange(count):
            a, b, k = np.uint32(i), np.uint32(0), np.uint32(key)
            for _ in range(10):
                wide = np.uint64(a) * np.uint64(0xD256D193)
                a, b, k = (
                    np.uint32(np.uint32(wide >> np.uint64(32)) ^ k ^ b),
                    np.uint32(wide),
                    np.uint32(k + np.uint32(0x9E3779B9)),
                )
            x, y = np.int32(a >> np.uint32(17)), np.int32(b >> np.uint32(17))
            hits += int(x * x + y * y < 1 << 30)
        return hits

    return loops


def darts(xp: Library, count: int, key: int) -> Array:
    a, b = np.arange(count, dtype=np.uint32), np.zeros(1, np.uint32)
    for turn in range(10):
        wide = a.astype(np.uint64) * 0xD256D193
        a, b = (wide >> 32).astype(np.uint32) ^ np.uint32((key + turn * 0x9E3779B9) % 2**32) ^ b, wide.astype(np.uint32)
    return np.int32(((a >> 17) ** 2 + (b >> 17) ** 2 < 1 << 30).sum())


SCIENCE.add(
    "monte_carlo",
    inputs=lambda rng, n: {"count": n, "key": 12345},
    expect=lambda **a: {"dst": darts(np, **a)},
    sizes=[(10007,)],
    cpu=(1 << 22,),
    gpu=(1 << 28,),
    cpu_peers={"numba": numba_peer(darts_loops), "numpy": numpy_peer(darts)},
    gpu_peers={
        "cuda": cuda_peer(
            """__global__ void darts(int* dst, int count, unsigned key) {
        int hits = 0;
        for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
            unsigned a = i, b = 0;
            for (unsigned turn = 0; turn < 10; turn++) {
                unsigned long long wide = a * 0xD256D193ull;
                a = unsigned(wide >> 32) ^ (key + turn * 0x9E3779B9u) ^ b, b = unsigned(wide);
            }
            hits += (a >> 17) * (a >> 17) + (b >> 17) * (b >> 17) < 1 << 30;
        }
        atomicAdd(dst, hits);
    }""",
            lambda cupy, kernel, count, key: [kernel("darts", (1056,), (256,), cupy.zeros(1, np.int32), count, key)],
        )
    },
)
