"""Maps and rendering."""

from typing import Any

import numpy as np

from ..job import F32, Array, Function, Rng, Values
from .define import job


@job(
    lambda rng, n, k: {"points": rng.random((n, 2), F32), "corners": rng.random((k, 2), F32)},
    [(301, 19)],
    (100_000, 200),
    (10_000_000, 200),
    outliers=0.01,
)
def point_in_polygon(prange: Function) -> Function:
    def loops(points: Array, corners: Array) -> Any:
        dst = np.empty(len(points), np.uint8)
        xs, ys = corners[:, 0].copy(), corners[:, 1].copy()
        next_xs, next_ys = np.roll(xs, -1), np.roll(ys, -1)
        for i in prange(len(points)):
            x, y, crossings = points[i, 0], points[i, 1], 0
            for k in range(len(xs)):
                meeting = xs[k] + (next_xs[k] - xs[k]) * (y - ys[k]) / (next_ys[k] - ys[k])
                crossings += ((ys[k] > y) != (next_ys[k] > y)) & (x < meeting)
            dst[i] = crossings % 2
        return dst

    return loops


def scene(rng: Rng, count: int, size: int) -> Values:
    return {"spheres": rng.uniform([-4, -4, 8, 0.2], [4, 4, 12, 1], (count, 4)).astype(F32), "size": size}


@job(scene, [(19, 37)], (64, 720), (256, 4096), tolerance=1e-5, outliers=0.01)
def ray_spheres(prange: Function) -> Function:
    def loops(spheres: Array, size: int) -> Any:
        dst = np.full((size, size), 1000, F32)
        across = (np.arange(size) / size - 0.5).astype(F32)
        for y in prange(size):
            scale = F32(1) / np.sqrt(across * across + across[y] * across[y] + F32(1))
            for s in range(len(spheres)):
                cx, cy, cz, radius = spheres[s]
                for x in range(size):
                    along = (across[x] * cx + across[y] * cy + cz) * scale[x]
                    inside = along * along - (cx * cx + cy * cy + cz * cz) + radius * radius
                    dst[y, x] = min(dst[y, x], along - np.sqrt(inside) if inside > 0 else F32(1000))
        return dst

    return loops
