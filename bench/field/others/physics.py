"""Molecules, fluids, seismic waves and tomography."""

from typing import Any

import numpy as np

from ..job import F32, Array, Function, Rng, Values
from .define import job


def atoms(rng: Rng, n: int, k: int) -> Values:
    nearby = (np.arange(n)[:, None] + rng.integers(-500, 500, (n, k))) % n
    return {"position": rng.random((n, 3), F32) * 4, "neighbours": nearby.astype(np.int32)}


@job(atoms, [(101, 37)], (32000, 64), (1_000_000, 64), tolerance=1e-5)
def lennard_jones(prange: Function) -> Function:
    def loops(position: Array, neighbours: Array) -> Any:
        dst = np.empty_like(position)
        for i in prange(len(position)):
            fx = fy = fz = F32(0)
            for k in range(neighbours.shape[1]):
                j = neighbours[i, k]
                dx = position[i, 0] - position[j, 0]
                dy = position[i, 1] - position[j, 1]
                dz = position[i, 2] - position[j, 2]
                inverse = F32(1) / (dx * dx + dy * dy + dz * dz + F32(0.5))
                sixth = inverse * inverse * inverse
                force = F32(24) * inverse * sixth * (F32(2) * sixth - F32(1))
                fx, fy, fz = fx + force * dx, fy + force * dy, fz + force * dz
            dst[i, 0], dst[i, 1], dst[i, 2] = fx, fy, fz
        return dst

    return loops


@job(
    lambda rng, h, w: {"src": rng.random((9, h, w), F32) + 1, "omega": 1.2},
    [(19, 37)],
    (512, 1024),
    (4096, 4096),
    tolerance=1e-5,
)
def lattice_boltzmann(prange: Function) -> Function:
    dx, dy = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
    weight = np.array([4 / 9, *[1 / 9] * 4, *[1 / 36] * 4], F32)

    def loops(src: Array, omega: float) -> Any:
        dst = np.empty_like(src)
        _, height, width = src.shape
        for y in prange(height):
            f = np.empty((9, width), F32)
            density, u, v = np.zeros(width, F32), np.zeros(width, F32), np.zeros(width, F32)
            for q in range(9):
                row, shift = src[q, (y - dy[q]) % height], dx[q] % width
                for x in range(shift):
                    f[q, x] = row[width - shift + x]
                later = f[q, shift:]
                for x in range(width - shift):
                    later[x] = row[x]
                for x in range(width):
                    density[x] += f[q, x]
                    u[x] += F32(dx[q]) * f[q, x]
                    v[x] += F32(dy[q]) * f[q, x]
            for x in range(width):
                u[x], v[x] = u[x] / density[x], v[x] / density[x]
            for q in range(9):
                for x in range(width):
                    along = F32(3) * (F32(dx[q]) * u[x] + F32(dy[q]) * v[x])
                    shape = F32(1) + along + F32(0.5) * along * along - F32(1.5) * (u[x] * u[x] + v[x] * v[x])
                    dst[q, y, x] = f[q, x] + (weight[q] * density[x] * shape - f[q, x]) * omega
        return dst

    return loops


@job(
    lambda rng, *shape: {name: rng.random(shape, F32) for name in ("now", "before", "speed")},
    [(11, 10, 37)],
    (128, 160, 192),
    (512, 512, 512),
    tolerance=1e-5,
)
def acoustic_wave(prange: Function) -> Function:
    c = np.array([-1.42361111, 1.6, -0.2, 0.02539683, -0.00178571], F32)

    def loops(now: Array, before: Array, speed: Array) -> Any:
        dst = np.empty_like(now)
        depth, height, width = now.shape
        for z in prange(depth):
            row, zeros, total = np.zeros(width + 8, F32), np.zeros(width, F32), np.empty(width, F32)
            for y in range(height):
                for x in range(width):
                    row[x + 4], total[x] = now[z, y, x], 0
                for r in range(5):
                    west, east = row[4 - r :], row[4 + r :]
                    north = now[z, y - r] if y >= r else zeros
                    south = now[z, y + r] if y + r < height else zeros
                    above = now[z - r, y] if z >= r else zeros
                    below = now[z + r, y] if z + r < depth else zeros
                    for x in range(width):
                        total[x] += c[r] * (west[x] + east[x] + north[x] + south[x] + above[x] + below[x])
                for x in range(width):
                    dst[z, y, x] = F32(2) * now[z, y, x] - before[z, y, x] + speed[z, y, x] * total[x]
        return dst

    return loops


@job(lambda rng, a, n: {"sinogram": rng.random((a, n), F32)}, [(19, 37)], (180, 256), (720, 1024), tolerance=1e-4)
def back_projection(prange: Function) -> Function:
    def loops(sinogram: Array) -> Any:
        count, n = sinogram.shape
        angles = (np.pi * np.arange(count) / count).astype(F32)
        cosines, sines, middle = np.cos(angles), np.sin(angles), F32(n / 2)
        dst = np.zeros((n, n), F32)
        for y in prange(n):
            for a in range(count):
                for x in range(n):
                    place = (F32(x) - middle) * cosines[a] + (F32(y) - middle) * sines[a] + middle
                    at = min(max(int(place), 0), n - 2)
                    share = min(max(place - F32(at), F32(0)), F32(1))
                    dst[y, x] += sinogram[a, at] + (sinogram[a, at + 1] - sinogram[a, at]) * share
        return dst

    return loops
