"""Optical flow."""

import numpy as np

from ..job import Array, Function, Library, Rng, Values
from ..libraries import pytorch
from .define import job
from .formulas import box_mean, like_opencv, opencv_mean, planes, windows
from .images import photo


def flow_steps(ix: Array, iy: Array, mean: Function, residual: Function) -> tuple[Array, Array]:
    """Three steps of dense Lucas-Kanade, for any array library."""
    xx, xy, yy = mean(ix * ix) + 1, mean(ix * iy), mean(iy * iy) + 1
    det, u, v = xx * yy - xy * xy, 0 * ix, 0 * ix
    for _ in range(3):
        change = residual(u, v)
        bx, by = mean(ix * change), mean(iy * change)
        u, v = u - (yy * bx - xy * by) / det, v - (xx * by - xy * bx) / det
    return u, v


def opencv_flow(cv2: Library, dst: Array, first: Array, second: Array) -> Array:
    first, second = first.astype(np.float32), second.astype(np.float32)
    y, x = np.arange(first.shape[0], dtype=np.float32)[:, None], np.arange(first.shape[1], dtype=np.float32)
    ix, iy = (cv2.Sobel(first, -1, dx, 1 - dx, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE) for dx in (1, 0))
    return cv2.merge(
        flow_steps(
            ix,
            iy,
            opencv_mean(cv2, 7),
            lambda u, v: cv2.remap(second, x + u, y + v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) - first,
        ),
        dst,
    )


def torch_flow(t: Library, F: Library, first: Array, second: Array) -> Array:
    (h, w), at = first.shape, windows(F, planes(first), 1)
    y, x = t.arange(h, device=first.device)[:, None], t.arange(w, device=first.device)

    def residual(u: Array, v: Array) -> Array:
        grid = t.stack([2 * (x + u[0]) / (w - 1) - 1, 2 * (y + v[0]) / (h - 1) - 1], -1)
        return F.grid_sample(planes(second), grid, padding_mode="border", align_corners=True) - at(0, 0)

    return t.stack(
        flow_steps((at(0, 1) - at(0, -1)) / 2, (at(1, 0) - at(-1, 0)) / 2, lambda v: box_mean(F, v, 7), residual), -1
    )


def motion_input(rng: Rng, h: int, w: int) -> Values:
    scene = photo(rng, h + 1, w + 1)
    return {"first": scene[:h, :w].copy(), "second": scene[:h, :w] // 2 + scene[1:, 1:] // 2}


job(
    "lucas_kanade", motion_input, (720, 1280), tolerance=2e-3, **like_opencv(opencv_flow), gpu_peers=pytorch(torch_flow)
)
