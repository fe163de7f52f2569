"""Components, edges, distances and corners."""

from typing import Any

import numpy as np

from ..job import Array, Library, Rng, Values
from ..libraries import cupy, opencv, pytorch
from .define import job
from .formulas import like_opencv
from .images import gray_input, photo


def blob_input(rng: Rng, h: int, w: int) -> Values:
    return {"src": (photo(rng, h, w) > 140).astype(np.uint8)}


def components_expect(src: Array) -> Values:
    from scipy import ndimage

    labels = ndimage.label(src, np.ones((3, 3)))[0]
    names, first = np.unique(labels, return_index=True)
    return {"dst": np.where(labels > 0, first[np.searchsorted(names, labels)] + 1, 0).astype(np.int32)}


job(
    "components",
    blob_input,
    (480, 640),
    expect=components_expect,
    cpu_peers=opencv(lambda cv2, dst, src: cv2.connectedComponents(src, dst)[1]),
    gpu_peers=cupy(lambda cp, nd, src: nd.label(src, np.ones((3, 3)))),
)

job(
    "canny",
    lambda rng, h, w: gray_input(rng, h, w) | {"low": 70, "high": 180},
    **like_opencv(lambda cv2, dst, src, low, high: cv2.Canny(src, low, high, dst)),
)


def distance_expect(src: Array) -> Values:
    from scipy import ndimage

    return {"dst": ndimage.distance_transform_edt(src).astype(np.float32)}


def holed_input(rng: Rng, h: int, w: int) -> Values:
    src = blob_input(rng, h, w)["src"]
    src[0, 0] = 0
    return {"src": src}


job(
    "distance_transform",
    holed_input,
    tolerance=1e-6,
    expect=distance_expect,
    cpu_peers=opencv(lambda cv2, dst, src: cv2.distanceTransform(src, cv2.DIST_L2, cv2.DIST_MASK_PRECISE, dst)),
    gpu_peers=cupy(lambda cp, nd, src: nd.distance_transform_edt(src, float64_distances=False)),
)

RING = [(-3, 0), (-3, 1), (-2, 2), (-1, 3), (0, 3), (1, 3), (2, 2), (3, 1)]
RING += [(-i, -j) for i, j in RING]


def opencv_fast(cv2: Library, dst: Array, src: Array, threshold: int) -> Any:
    return cv2.FastFeatureDetector_create(threshold, False).detect(src)


def fast_expect(src: Array, threshold: int) -> Values:
    import cv2

    dst = np.zeros(src.shape, bool)
    for point in opencv_fast(cv2, None, src, threshold):
        dst[int(point.pt[1]), int(point.pt[0])] = True
    return {"dst": dst[3:-3, 3:-3]}


def torch_fast(t: Library, F: Library, src: Array, threshold: int) -> Array:
    (h, w), image, found = src.shape, src.int(), 0
    steps = [image[3 + i : h - 3 + i, 3 + j : w - 3 + j] - image[3:-3, 3:-3] for i, j in RING]
    for sign in (1, -1):
        run = sum((sign * step > threshold).int() << k for k, step in enumerate(steps))
        run = run | (run << 16)
        for shift in (1, 2, 4, 1):
            run = run & (run >> shift)
        found = found | (run & 0xFFFF)
    return found != 0


job(
    "fast_corners",
    lambda rng, h, w: gray_input(rng, h, w) | {"threshold": 40},
    expect=fast_expect,
    cpu_peers=opencv(opencv_fast),
    gpu_peers=pytorch(torch_fast),
)
