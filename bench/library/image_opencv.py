"""The image functions that take several of OpenCV's calls. `dst` is an earlier result to write to, or None."""

import functools
import importlib
from typing import Any

import numpy as np

from ..field.job import Array, Function


class Deferred:
    """Imports OpenCV when it is first used, since timing a GPU does without it."""

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(importlib.import_module("cv2"), name))


cv2 = Deferred()


def unit(src: Array) -> float:
    return 1 if src.dtype.kind == "f" else 1 / np.iinfo(src.dtype).max


def scaled(dst: Array, src: Array, gain: float, bias: float = 0) -> Array:
    """Python has no `convertTo`."""
    return cv2.addWeighted(src, gain, src, 0, bias, dst, cv2.CV_32F)


def to_floats(dst: Array, src: Array) -> Array:
    return scaled(dst, src, unit(src))


def normalize_planes(dst: Array, src: Array, mean: Array, deviation: Array) -> Array:
    dst = np.empty((len(mean), *src.shape[:2]), np.float32) if dst is None else dst
    for c, plane in enumerate(cv2.split(src)):
        scaled(dst[c], plane, unit(src) / float(deviation[c]), -float(mean[c] / deviation[c]))
    return dst


def decode_srgb(v: Array) -> Array:
    return np.where(v > 0.04045, cv2.pow((v + 0.055) / 1.055, 2.4), v / 12.92)


@functools.cache
def srgb_table() -> Array:
    return decode_srgb(np.arange(256, dtype=np.float32)[None] / 255)


def srgb_to_linear(dst: Array, src: Array) -> Array:
    return cv2.LUT(src, srgb_table(), dst) if src.dtype == np.uint8 else decode_srgb(to_floats(None, src))


def linear_to_srgb(dst: Array, src: Array) -> Array:
    dst = scaled(dst, cv2.pow(src, 1 / 2.4, dst), 1.055, -0.055)
    return np.multiply(src, 12.92, out=dst, where=src <= 0.0031308)


def rgb_to_nv12(dst: Array, src: Array) -> Array:
    dst = cv2.cvtColor(src, cv2.COLOR_RGB2YUV_I420, dst)
    dst[len(src) :] = cv2.merge(list(dst[len(src) :].reshape(2, 1, -1))).reshape(-1, src.shape[1])
    return dst


def undistorting_maps(src: Array, camera: Array, distortion: Array) -> Any:
    return cv2.initUndistortRectifyMap(camera, distortion, None, camera, src.shape[1::-1], cv2.CV_32FC1)


def by_channel(call: Function) -> Function:
    """`call(plane, *arguments, dst)`."""

    def each(dst: Array, src: Array, *arguments: Any) -> Array:
        if src.ndim == 2:
            return call(src, *arguments, dst)
        return cv2.merge([call(plane, *arguments, None) for plane in cv2.split(src)])

    return each


def equalize(plane: Array, dst: Array) -> Array:
    return cv2.equalizeHist(plane, dst)


def guided_filter(dst: Array, guide: Array, src: Array, radius: int, eps: float) -> Array:
    def mean(image: Array) -> Array:
        return cv2.boxFilter(image, cv2.CV_32F, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REFLECT)

    def smooth(plane: Array, _dst: Array) -> Array:
        mean_plane = mean(plane)
        slope = (mean(g * plane) - mean_g * mean_plane) / variance
        result = mean(slope) * g + mean(mean_plane - slope * mean_g)
        return cv2.addWeighted(result, 1, result, 0, 0, dtype=cv2.CV_8U) if src.dtype == np.uint8 else result

    g, mean_g = guide.astype(np.float32), mean(guide)
    variance = mean(g * g) - mean_g * mean_g + eps
    return by_channel(smooth)(dst, src)


def histogram(_dst: Array, src: Array) -> Array:
    span = [0, 256 if src.dtype == np.uint8 else 1]
    pixels = src if src.dtype == np.uint8 else np.clip(src, 0, 0.999)
    counts = [cv2.calcHist([pixels], [c], None, [256], span) for c in range(src.shape[2] if src.ndim == 3 else 1)]
    return np.reshape(counts, (*src.shape[2:], 256))


def components_in_reading_order(src: Array) -> tuple[Array, int]:
    count, labels = cv2.connectedComponents(src)
    names, firsts = np.unique(labels, return_index=True)
    renamed = np.zeros(count, np.int32)
    renamed[names[names > 0][np.argsort(firsts[names > 0])]] = np.arange(1, count)
    return renamed[labels], count


def fast_scores(src: Array, threshold: int) -> Array:
    scores = np.zeros_like(src)
    for corner in cv2.FastFeatureDetector_create(threshold).detect(src):
        scores[int(corner.pt[1]), int(corner.pt[0])] = corner.response
    return scores


def ssim(_dst: Array, first: Array, second: Array) -> float:
    def mean(image: Array) -> Array:
        return cv2.GaussianBlur(image, (11, 11), 1.5)

    a, b = to_floats(None, first), to_floats(None, second)
    p, q = mean(a), mean(b)
    cross, squares = p * q, p * p + q * q
    above = (2 * cross + 1e-4) * (2 * (mean(a * b) - cross) + 9e-4)
    return float(np.mean(above / ((squares + 1e-4) * (mean(a * a + b * b) - squares + 9e-4))))


def hough_lines(edges: Array, threshold: int, count: int) -> tuple[Array, int]:
    found = cv2.HoughLinesWithAccumulator(edges, 1, np.pi / 180, threshold)
    lines = np.zeros((0, 3)) if found is None else found.reshape(-1, 3)[:count]
    return np.pad(lines, [(0, count - len(lines)), (0, 0)]), len(lines)
