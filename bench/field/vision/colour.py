"""Colour and point operations."""

import numpy as np

from ..job import Array, Call, Library
from ..libraries import numba, pytorch
from .define import job
from .formulas import like_opencv
from .images import FHD, UHD, UHD8, photo, rgb_input

job(
    "rgb_to_gray",
    rgb_input,
    UHD,
    UHD8,
    tolerance=1,
    **like_opencv(lambda cv2, dst, src: cv2.cvtColor(src, cv2.COLOR_RGB2GRAY, dst)),
    gpu_peers=pytorch(
        lambda t, F, src: (0.299 * src[..., 0] + 0.587 * src[..., 1] + 0.114 * src[..., 2]).round().byte()
    ),
)


def torch_lab(t: Library, F: Library, src: Array) -> Array:
    v = src.float() / 255
    r, g, b = t.where(v > 0.04045, ((v + 0.055) / 1.055) ** 2.4, v / 12.92).unbind(-1)
    xyz = (
        0.433953 * r + 0.376219 * g + 0.189828 * b,
        0.212671 * r + 0.715160 * g + 0.072169 * b,
        0.017758 * r + 0.109477 * g + 0.872765 * b,
    )
    x, y, z = (t.where(u > 0.008856, u ** (1 / 3), 7.787 * u + 16 / 116) for u in xyz)
    return t.stack([2.55 * (116 * y - 16), 500 * (x - y) + 128, 200 * (y - z) + 128], -1).round().clamp(0, 255).byte()


job(
    "rgb_to_lab",
    rgb_input,
    FHD,
    UHD8,
    tolerance=2,
    outliers=0.001,
    **like_opencv(lambda cv2, dst, src: cv2.cvtColor(src, cv2.COLOR_RGB2Lab, dst)),
    gpu_peers=pytorch(torch_lab),
)

job(
    "lut",
    lambda rng, h, w: rgb_input(rng, h, w) | {"table": rng.integers(0, 256, 256, np.uint8)},
    UHD,
    UHD8,
    **like_opencv(lambda cv2, dst, src, table: cv2.LUT(src, table, dst)),
    gpu_peers=pytorch(lambda t, F, src, table: table[src.int()]),
)


def numba_blend(front: Array, back: Array) -> Array:
    dst = np.empty_like(back)
    for y in range(back.shape[0]):
        for x in range(back.shape[1]):
            a = np.int32(front[y, x, 3])
            for c in range(3):
                dst[y, x, c] = np.uint16(front[y, x, c] * a + back[y, x, c] * (255 - a) + 127) // np.uint16(255)
    return dst


def blend(front: Array, back: Array) -> Array:
    return (front[..., :3] * front[..., 3:] + back * (255 - front[..., 3:]) + 127) // 255


def opencv_blend(front: Array, back: Array) -> Call:
    import cv2

    colour, alpha, dst = front[..., :3].copy(), front[..., 3].astype(np.float32), np.empty_like(back)
    rest = 255 - alpha
    return lambda: cv2.blendLinear(colour, back, alpha, rest, dst)


job(
    "alpha_blend",
    lambda rng, h, w: {"front": photo(rng, h, w, 4), "back": photo(rng, h, w, 3)},
    FHD,
    UHD8,
    expect=lambda front, back: {"dst": blend(front.astype(int), back).astype(np.uint8)},
    cpu_peers={"opencv": opencv_blend} | numba(numba_blend),
    gpu_peers=pytorch(lambda t, F, front, back: blend(front.int(), back).byte()),
)
