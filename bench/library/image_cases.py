"""A call of each function of std/image.weft, the same in OpenCV, and how far they may differ. Tests use them too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..field.job import Array, Function, Values
from . import image_opencv as composed
from .image_opencv import cv2

F32 = np.float32
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406], F32), np.array([0.229, 0.224, 0.225], F32)
DISC = (np.hypot(*np.ogrid[-3:4, -3:4]) < 3.5).astype(np.uint8)
GRAY, RGB, BOTH = ("gray",), ("rgb",), ("rgb", "gray")


@dataclass
class Case:
    name: str  # The function's, and after a space whatever tells its cases apart.
    # Given an earlier result to write to, or None, and then the arguments in order.
    opencv: Function
    # Given a picture, returns the arguments by name.
    arguments: Callable[[Array], Values] = lambda src: {"src": src}
    pictures: tuple[str, ...] = BOTH  # The first is the one that is timed.
    levels: float = 0  # The largest difference allowed for a picture of bytes,
    fraction: float | None = 1e-5  # and for one of floats in 0..1. None if the function takes none.
    least_side: int = 1
    expect: Function | None = None  # Given the arguments, where the timed call's result has another form.
    compared: Function = lambda result: result
    periods: dict[str, list[float]] = field(default_factory=dict)  # By type, where each channel's values wrap.

    @property
    def function(self) -> str:
        return self.name.split()[0]

    def check(self, result: Any, arguments: Values) -> None:
        given = list(arguments.values())
        expected = self.expect(*given) if self.expect else self.opencv(None, *given)
        self.compare(result, expected, given[0].dtype)

    def compare(self, result: Any, expected: Any, pixel_type: Any) -> None:
        result, expected = self.compared(result), self.compared(expected)
        limit = self.levels if pixel_type.kind == "u" else self.fraction
        for got, wanted in zip(
            *(each if isinstance(each, tuple) else (each,) for each in (result, expected)), strict=True
        ):
            assert got.shape == np.shape(wanted), f"the shape is {got.shape}, not {np.shape(wanted)}"
            gap = np.abs(got.astype(np.float64) - wanted)
            if period := self.periods.get(got.dtype.name):
                gap = np.minimum(gap, np.abs(period - gap))
            wrong = np.count_nonzero(~(gap <= limit))
            assert wrong == 0, f"{wrong} of {gap.size} elements differ, by up to {gap.max():.3g}"


def given(**others: Any) -> Callable[[Array], Values]:
    return lambda src: {"src": src, **others}


def white(src: Array) -> int:
    return 1 if src.dtype.kind == "f" else int(np.iinfo(src.dtype).max)


def floats(src: Array) -> Array:
    return (src / white(src)).astype(F32)


def gray(src: Array) -> Array:
    return src if src.ndim == 2 else (src @ np.array([0.299, 0.587, 0.114], F32)).astype(src.dtype)


def converting(code: str) -> Function:
    return lambda dst, src, *_: cv2.cvtColor(src, getattr(cv2, f"COLOR_{code}"), dst)


def read_as(byte_gains: list[float], float_gains: list[float]) -> Callable[[Array], Values]:
    """Scales a picture's channels to the ranges of another colour space."""
    return lambda src: {"src": (src * np.array(float_gains if white(src) == 1 else byte_gains, F32)).astype(src.dtype)}


def frame(src: Array) -> Values:
    """Bytes in the shape of a video frame of this size."""
    return {"src": np.concatenate([even(src)[..., 1], even(src)[::2, :, 0]])}


def even(src: Array) -> Array:
    return np.pad(src, [(0, src.shape[0] % 2), (0, src.shape[1] % 2), (0, 0)], "edge")


COLOUR = [
    Case("to_floats", composed.to_floats, levels=1e-6),
    Case(
        "to_bytes",
        lambda dst, src: cv2.convertScaleAbs(src, dst, 255),
        lambda src: {"src": floats(src)},
        fraction=0,
    ),
    Case("normalize_planes", composed.normalize_planes, given(mean=MEAN, deviation=DEVIATION), RGB, 1e-5),
    Case("rgb_to_gray", converting("RGB2GRAY"), pictures=RGB, levels=1),
    Case("gray_to_rgb", converting("GRAY2RGB"), pictures=GRAY),
    Case("rgb_to_bgr", converting("RGB2BGR"), pictures=RGB),
    Case(
        "rgb_to_hsv",
        converting("RGB2HSV"),
        pictures=RGB,
        levels=1,
        fraction=0.01,
        periods={"uint8": [180, 0, 0], "float32": [360, 0, 0]},
    ),
    Case("hsv_to_rgb", converting("HSV2RGB"), read_as(byte_gains=[0.7, 1, 1], float_gains=[359, 1, 1]), RGB, 1),
    # OpenCV interpolates in tables. The tests also hold these two to scikit-image, closely.
    Case("rgb_to_lab", converting("RGB2Lab"), pictures=RGB, levels=3, fraction=0.5),
    Case("lab_to_rgb", converting("Lab2RGB"), read_as(byte_gains=[1, 1, 1], float_gains=[100, 60, -60]), RGB, 2, 2e-3),
    Case("srgb_to_linear", composed.srgb_to_linear, levels=1e-5),
    Case("linear_to_srgb", composed.linear_to_srgb, lambda src: {"src": floats(src)}),
    Case(
        "nv12_to_rgb",
        converting("YUV2RGB_NV12"),
        frame,
        RGB,
        1,
        None,
    ),
    Case(
        "i420_to_rgb",
        converting("YUV2RGB_I420"),
        frame,
        RGB,
        1,
        None,
    ),
    Case("rgb_to_nv12", composed.rgb_to_nv12, lambda src: {"src": even(src)}, RGB, 1, None),
    Case("rgb_to_i420", converting("RGB2YUV_I420"), lambda src: {"src": even(src)}, RGB, 1, None),
    Case("bayer_to_rgb", converting("BayerRGGB2RGB"), given(red_row=0, red_column=0), GRAY, 0, None, 3),
]


def resizing(name: str, method: str, scale: float, levels: int = 1) -> Case:
    def arguments(src: Array) -> Values:
        height, width = (max(round(side * scale), 1) for side in src.shape[:2])
        return {"src": src, "height": height, "width": width}

    return Case(
        f"resize_{name} by {scale:g}",
        lambda dst, src, height, width: cv2.resize(
            src, (width, height), dst, interpolation=getattr(cv2, f"INTER_{method}")
        ),
        arguments,
        levels=levels,
        fraction=1e-4,
    )


def warping(rows: int) -> Callable[[Array], Values]:
    def arguments(src: Array) -> Values:
        h, w = src.shape[:2]
        matrix = np.array([[1.07, -0.28, 0.09 * w], [0.28, 1.07, -0.22 * h], [0.06 / w, -0.09 / h, 1]])
        return {"src": src, "matrix": matrix[:rows].astype(F32), "height": h, "width": w}

    return arguments


def lens(src: Array) -> Values:
    h, w = src.shape[:2]
    camera = np.array([[0.9 * max(h, w), 0, 0.49 * w], [0, 0.91 * max(h, w), 0.52 * h], [0, 0, 1]], F32)
    return {"src": src, "camera": camera, "distortion": np.array([0.12, -0.05, 0.002, -0.001, 0.01], F32)}


def lens_maps(src: Array) -> Values:
    h, w = src.shape[:2]
    y, x = np.arange(h, dtype=F32)[:, None] - h / 2, np.arange(w, dtype=F32) - w / 2
    gain = 0.95 + 0.3 * (x * x + y * y) / max(h, w) ** 2
    return {"src": src, "map_x": x * gain + w / 2, "map_y": y * gain + h / 2}


GEOMETRY = [
    resizing("nearest", "NEAREST", 0.6, levels=0),
    resizing("linear", "LINEAR", 0.6),
    resizing("linear", "LINEAR", 1.5),
    resizing("cubic", "CUBIC", 0.6),
    resizing("cubic", "CUBIC", 1.5),
    resizing("lanczos", "LANCZOS4", 0.6),
    resizing("area", "AREA", 0.3),
    resizing("area", "AREA", 0.5),
    Case("remap", lambda dst, src, xs, ys: cv2.remap(src, xs, ys, cv2.INTER_LINEAR, dst), lens_maps, levels=1),
    Case("warp_affine", lambda dst, src, m, h, w: cv2.warpAffine(src, m, (w, h), dst), warping(2), BOTH, 1, 2e-4),
    Case(
        "warp_perspective",
        lambda dst, src, m, h, w: cv2.warpPerspective(src, m, (w, h), dst),
        warping(3),
        BOTH,
        1,
        2e-4,
    ),
    # `cv2.undistort` rounds its places to 1/32 of a pixel.
    Case(
        "undistort",
        lambda dst, src, camera, distortion: cv2.undistort(src, camera, distortion, dst),
        lens,
        levels=1,
        fraction=2e-4,
        expect=lambda src, *lens: cv2.remap(src, *composed.undistorting_maps(src, *lens), cv2.INTER_LINEAR),
    ),
    Case("pyr_down", lambda dst, src: cv2.pyrDown(src, dst)),
    Case("pyr_up", lambda dst, src: cv2.pyrUp(src, dst)),
]


def window(radius: int) -> tuple[int, int]:
    return 2 * radius + 1, 2 * radius + 1


def box(radius: int) -> Case:
    return Case(f"box_blur {radius}", lambda dst, src, r: cv2.blur(src, window(r), dst), given(radius=radius), levels=1)


def gaussian(radius: int, sigma: float) -> Case:
    return Case(
        f"gaussian_blur {radius}",
        lambda dst, src, r, sigma: cv2.GaussianBlur(src, window(r), sigma, dst),
        given(radius=radius, sigma=sigma),
        levels=2 if sigma else 1,  # OpenCV rounds the weights for bytes to 1/256.
    )


def median(radius: int) -> Case:
    return Case(
        f"median_blur {radius}",
        lambda dst, src, r: cv2.medianBlur(src, 2 * r + 1, dst),
        given(radius=radius),
        fraction=0 if radius <= 2 else None,
    )


def weights(*shape: int) -> Array:
    drawn = np.random.default_rng(sum(shape)).random(shape) - 0.2
    return (drawn / drawn.sum()).astype(F32)


def slopes(name: str, slope: str) -> Case:
    def both(dst: Any, src: Array) -> tuple[Array, Array]:
        dx, dy = dst or (None, None)
        call = getattr(cv2, slope)
        return call(src, cv2.CV_32F, 1, 0, dx), call(src, cv2.CV_32F, 0, 1, dy)

    return Case(name, both, pictures=("gray", "rgb"))


FILTERS = [
    box(1),
    box(7),
    gaussian(2, 0.0),
    gaussian(6, 2.0),
    median(1),
    median(2),
    median(5),
    # For floats OpenCV interpolates the weights in a table.
    Case(
        "bilateral_filter",
        lambda dst, src, r, color, space: cv2.bilateralFilter(src, 2 * r + 1, color, space, dst),
        lambda src: {"src": src, "radius": 4, "sigma_color": 0.2 * white(src), "sigma_space": 3.0},
        levels=1,
        fraction=1e-4,
    ),
    Case(
        "guided_filter",
        composed.guided_filter,
        lambda src: {"guide": gray(src), "src": src, "radius": 8, "eps": 0.01 * white(src) ** 2},
        ("gray", "rgb"),
        1,
        1e-4,
    ),
    Case("filter2d", lambda dst, src, k: cv2.filter2D(src, -1, k, dst), given(weights=weights(5, 5)), levels=1),
    Case(
        "separable_filter",
        lambda dst, src, across, down: cv2.sepFilter2D(src, -1, across, down, dst),
        given(across=weights(7), down=weights(6)),
        levels=1,
    ),
    slopes("sobel", "Sobel"),
    slopes("scharr", "Scharr"),
    Case("laplacian", lambda dst, src: cv2.Laplacian(src, cv2.CV_32F, dst), pictures=("gray", "rgb")),
]


def morphing(name: str, operation: str, **argument: Any) -> Case:
    def call(dst: Array, src: Array, shape: Any) -> Array:
        element = np.ones(window(shape), np.uint8) if isinstance(shape, int) else shape
        return cv2.morphologyEx(src, getattr(cv2, f"MORPH_{operation}"), element, dst)

    return Case(name, call, given(**argument), ("gray", "rgb"), fraction=0)


MORPHOLOGY = [
    morphing("erode", "ERODE", radius=1),
    morphing("dilate", "DILATE", radius=7),
    morphing("erode_with", "ERODE", shape=DISC),
    morphing("dilate_with", "DILATE", shape=np.triu(DISC, -1)[1:]),
    morphing("morph_open", "OPEN", radius=2),
    morphing("morph_close", "CLOSE", radius=2),
    morphing("morph_gradient", "GRADIENT", radius=1),
]

HISTOGRAMS = [
    Case("histogram", composed.histogram, pictures=("gray", "rgb"), fraction=0),
    Case(
        "equalize_histogram",
        composed.by_channel(composed.equalize),
        pictures=("gray", "rgb"),
        fraction=None,
    ),
    Case(
        "clahe",
        composed.by_channel(lambda src, limit, tiles, dst: cv2.createCLAHE(limit, (tiles, tiles)).apply(src, dst)),
        given(clip_limit=2.0, tiles=8),
        ("gray", "rgb"),
        1,
        None,
    ),
    Case(
        "threshold_binary",
        lambda dst, src, level, value: cv2.threshold(src, level, value, cv2.THRESH_BINARY, dst)[1],
        lambda src: {"src": src, "level": 0.375 if white(src) == 1 else 100, "value": white(src)},
        ("gray", "rgb"),
    ),
    Case(
        "threshold_otsu",
        lambda dst, src: cv2.threshold(src, 0, 255, cv2.THRESH_OTSU, dst and dst[0])[::-1],
        pictures=GRAY,
        fraction=None,
    ),
    Case(
        "threshold_adaptive",
        lambda dst, src, r, offset: cv2.adaptiveThreshold(
            src, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 2 * r + 1, offset, dst
        ),
        given(radius=10, offset=4.5),
        GRAY,
        fraction=None,
    ),
    Case("integral", lambda dst, src: cv2.integral(src, dst), pictures=("gray", "rgb"), fraction=None),
    Case(
        "integral_floats",
        lambda dst, src: cv2.integral(src, dst, cv2.CV_32F),
        # Quarters, whose sums are exact.
        lambda src: {"src": np.round(floats(src) * 4 - 2) / 4},
        ("gray", "rgb"),
        fraction=0,
    ),
]


def mask(src: Array) -> Values:
    bright = (src > 0.4 * white(src)).astype(src.dtype)
    bright[0, 0] = 0
    return {"src": bright}


def outlines(src: Array) -> Values:
    edges = np.abs(src.astype(F32) - np.roll(src, (1, 1), (0, 1))) > 0.25 * white(src)
    return {"edges": edges.astype(np.uint8), "threshold": min(src.shape) // 8, "count": 20}


def with_pattern(src: Array) -> Values:
    y, x = src.shape[0] // 3, src.shape[1] // 3
    return {"src": src, "pattern": src[y : y + min(24, y // 5 + 1), x : x + min(24, x // 7 + 2)].copy()}


STRUCTURE = [
    Case(
        "canny",
        lambda dst, src, low, high: cv2.Canny(src, low, high, dst),
        given(low=60, high=200),
        ("gray", "rgb"),
        fraction=None,
    ),
    # The default algorithm, which is the faster, numbers the groups in another order.
    Case(
        "connected_components",
        lambda dst, src: cv2.connectedComponents(src, dst and dst[0])[::-1],
        mask,
        GRAY,
        fraction=None,
        expect=composed.components_in_reading_order,
    ),
    Case(
        "distance_transform",
        lambda dst, src: cv2.distanceTransform(src, cv2.DIST_L2, cv2.DIST_MASK_PRECISE, dst),
        mask,
        GRAY,
        1e-4,
        None,
    ),
    Case(
        "harris_corners",
        lambda dst, src, block, k: cv2.cornerHarris(src, block, 3, k, dst),
        given(block_size=3, k=0.04),
        GRAY,
        1e-7,
        1e-7,
    ),
    Case(
        "fast_corners",
        lambda dst, src, threshold: cv2.FastFeatureDetector_create(threshold).detect(src),
        given(threshold=30),
        GRAY,
        fraction=None,
        expect=composed.fast_scores,
    ),
    Case(
        "hough_lines",
        lambda dst, edges, threshold, count: cv2.HoughLines(edges, 1, np.pi / 180, threshold),
        outlines,
        GRAY,
        0.02,
        None,
        expect=composed.hough_lines,
        # OpenCV adds its angles up in floats, which moves a few votes, and so reorders lines that are nearly equal.
        compared=lambda result: np.log(result[0][:, 2] + 50),
    ),
    Case(
        "match_template",
        lambda dst, src, pattern: cv2.matchTemplate(src, pattern, cv2.TM_CCOEFF_NORMED, dst),
        with_pattern,
        ("gray", "rgb"),
        1e-3,
        1e-3,
    ),
    Case(
        "ssim",
        composed.ssim,
        lambda src: {"first": src, "second": np.roll(src, 1, 1)},
        ("gray", "rgb"),
        1e-4,
        1e-4,
    ),
]

CASES = COLOUR + GEOMETRY + FILTERS + MORPHOLOGY + HISTOGRAMS + STRUCTURE
