"""Neighbourhood filters."""

import numpy as np

from ..job import Array, Call, Function, Library, Peers, Rng, Values
from ..libraries import cupy, pytorch
from .define import job
from .formulas import box_mean, like_opencv, opencv_mean, pixels, planes, windows
from .images import FHD, UHD8, gray_input, photo, rgb_input


def torch_separable(F: Library, image: Array, taps: list[float]) -> Array:
    r = len(taps) // 2
    at = windows(F, image, r)
    at = windows(F, sum(k * at(0, i - r) for i, k in enumerate(taps)), r)
    return sum(k * at(i - r, 0) for i, k in enumerate(taps))


BELL = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
TAPS = (BELL / BELL.sum()).tolist()

job(
    "gaussian11",
    lambda rng, h, w: rgb_input(rng, h, w) | {"sigma": 1.5},
    tolerance=1,
    **like_opencv(
        lambda cv2, dst, src, sigma: cv2.GaussianBlur(src, (11, 11), sigma, dst, borderType=cv2.BORDER_REPLICATE)
    ),
    gpu_peers=pytorch(lambda t, F, src, sigma: pixels(torch_separable(F, planes(src), TAPS))),
)

job(
    "box_blur",
    lambda rng, h, w: rgb_input(rng, h, w) | {"radius": 25},
    tolerance=1,
    **like_opencv(
        lambda cv2, dst, src, radius: cv2.blur(src, (2 * radius + 1,) * 2, dst, borderType=cv2.BORDER_REPLICATE)
    ),
    gpu_peers=pytorch(lambda t, F, src, radius: pixels(box_mean(F, planes(src), radius)), compiled=False)
    | cupy(lambda cp, nd, src, radius: nd.uniform_filter(src, (2 * radius + 1, 2 * radius + 1, 1), mode="nearest")),
)


def opencv_sobel(src: Array) -> Call:
    import cv2

    gx, gy, dst = np.empty((3, *src.shape), np.float32)
    return lambda: cv2.magnitude(
        cv2.Sobel(src, cv2.CV_32F, 1, 0, gx, borderType=cv2.BORDER_REPLICATE),
        cv2.Sobel(src, cv2.CV_32F, 0, 1, gy, borderType=cv2.BORDER_REPLICATE),
        dst,
    )


def torch_sobel(t: Library, F: Library, src: Array) -> Array:
    at = windows(F, planes(src), 1)
    gx = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1)
    gy = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1)
    return (gx * gx + gy * gy).sqrt()


job(
    "sobel_magnitude",
    gray_input,
    FHD,
    UHD8,
    tolerance=1e-5,
    expect=lambda src: {"dst": opencv_sobel(src)()},
    cpu_peers={"opencv": opencv_sobel},
    gpu_peers=pytorch(torch_sobel),
)


def median_with(size: int) -> Values:
    return like_opencv(lambda cv2, dst, src: cv2.medianBlur(src, size, dst))


def cupy_median(*size: int) -> Peers:
    return cupy(lambda cp, nd, src: nd.median_filter(src, size, mode="nearest"))


def torch_median3(t: Library, F: Library, src: Array) -> Array:
    def middle(a: Array, b: Array, c: Array) -> Array:
        return t.maximum(t.minimum(a, b), t.minimum(t.maximum(a, b), c))

    at = windows(F, planes(src), 1)
    columns = [(at(-1, j), at(0, j), at(1, j)) for j in (-1, 0, 1)]
    low = [t.minimum(t.minimum(a, b), c) for a, b, c in columns]
    high = [t.maximum(t.maximum(a, b), c) for a, b, c in columns]
    return pixels(
        middle(
            t.maximum(t.maximum(low[0], low[1]), low[2]),
            middle(*[middle(*column) for column in columns]),
            t.minimum(t.minimum(high[0], high[1]), high[2]),
        )
    )


job("median3", rgb_input, FHD, UHD8, **median_with(3), gpu_peers=pytorch(torch_median3) | cupy_median(3, 3, 1))

job("median15", gray_input, (720, 1280), **median_with(15), gpu_peers=cupy_median(15, 15))


def guided(mean: Function, guide: Array, src: Array, eps: float) -> Array:
    mean_guide, mean_src = mean(guide), mean(src)
    slope = (mean(guide * src) - mean_guide * mean_src) / (mean(guide * guide) - mean_guide * mean_guide + eps)
    return mean(slope) * guide + mean(mean_src - slope * mean_guide)


def unit_pair(rng: Rng, h: int, w: int) -> tuple[Array, Array]:
    return photo(rng, h, w) / np.float32(255), photo(rng, h, w) / np.float32(255)


job(
    "guided_filter",
    lambda rng, h, w: dict(zip(("guide", "src"), unit_pair(rng, h, w), strict=True), eps=0.01),
    tolerance=1e-4,
    **like_opencv(lambda cv2, dst, guide, src, eps: guided(opencv_mean(cv2, 8), guide, src, eps)),
    gpu_peers=pytorch(
        lambda t, F, guide, src, eps: guided(lambda v: box_mean(F, v, 8), planes(guide), planes(src), eps)
    ),
)

job(
    "erode_disc",
    lambda rng, h, w: gray_input(rng, h, w) | {"shape": (np.hypot(*np.ogrid[-7:8, -7:8]) <= 7.5).astype(np.uint8)},
    **like_opencv(lambda cv2, dst, src, shape: cv2.erode(src, shape, dst)),
    gpu_peers=cupy(lambda cp, nd, src, shape: nd.minimum_filter(src, footprint=shape, mode="constant", cval=255)),
)

job(
    "integral",
    gray_input,
    **like_opencv(lambda cv2, dst, src: cv2.integral(src, dst, cv2.CV_32S)),
    gpu_peers=pytorch(
        lambda t, F, src: F.pad(src, (1, 0, 1, 0)).cumsum(1, dtype=t.int32).cumsum(0, dtype=t.int32), compiled=False
    ),
)
