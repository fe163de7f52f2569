"""A call of each function of std/image.weft, with the same in OpenCV and how far they may differ. Tests use them too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from ..field.job import Array, Function, Values
from . import image_opencv as composed

F32 = np.float32
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406], F32), np.array([0.229, 0.224, 0.225], F32)
DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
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
    strays: float = 0  # The share of elements that may differ by more.
    least_side: int = 1
    expect: Function | None = None  # Given the arguments, where the timed call's result has another form.
    periods: dict[str, list[float]] = field(default_factory=dict)  # By type, where each channel's values wrap.

    @property
    def function(self) -> str:
        return self.name.split()[0]

    def check(self, result: Any, arguments: Values) -> None:
        given = list(arguments.values())
        expected = self.expect(*given) if self.expect else self.opencv(None, *given)
        limit = self.levels if given[0].dtype.kind == "u" else self.fraction
        for got, wanted in zip(*(each if isinstance(each, tuple) else (each,) for each in (result, expected)), strict=True):
            assert got.shape == np.shape(wanted), f"the shape is {got.shape}, not {np.shape(wanted)}"
            gap = np.abs(got.astype(np.float64) - wanted)
            if period := self.periods.get(got.dtype.name):
                gap = np.minimum(gap, np.abs(period - gap))
            wrong = np.count_nonzero(~(gap <= limit))
            assert wrong <= self.strays * gap.size, f"{wrong} of {gap.size} elements differ, by up to {gap.max():.3g}"


def given(**others: Any) -> Callable[[Array], Values]:
    return lambda src: {"src": src, **others}


def white(src: Array) -> int:
    return 1 if src.dtype.kind == "f" else int(np.iinfo(src.dtype).max)


def converting(code: int) -> Function:
    return lambda dst, src, *_: cv2.cvtColor(src, code, dst)


def converted(code: int) -> Callable[[Array], Values]:
    return lambda src: {"src": cv2.cvtColor(src, code)}


def even(src: Array) -> Array:
    return np.pad(src, [(0, src.shape[0] % 2), (0, src.shape[1] % 2), (0, 0)], "edge")


COLOUR = [
    Case("to_floats", composed.to_floats, levels=1e-6),
    Case(
        "to_bytes",
        lambda dst, src: cv2.convertScaleAbs(src, dst, 255),
        lambda src: {"src": composed.to_floats(None, src)},
        fraction=0,
    ),
    Case("normalize_planes", composed.normalize_planes, given(mean=MEAN, deviation=DEVIATION), RGB, 1e-5),
    Case("rgb_to_gray", converting(cv2.COLOR_RGB2GRAY), pictures=RGB, levels=1),
    Case("gray_to_rgb", converting(cv2.COLOR_GRAY2RGB), pictures=GRAY),
    Case("rgb_to_bgr", converting(cv2.COLOR_RGB2BGR), pictures=RGB),
    Case(
        "rgb_to_hsv",
        converting(cv2.COLOR_RGB2HSV),
        pictures=RGB,
        levels=1,
        fraction=0.01,
        periods={"uint8": [180, 0, 0], "float32": [360, 0, 0]},
    ),
    Case("hsv_to_rgb", converting(cv2.COLOR_HSV2RGB), converted(cv2.COLOR_RGB2HSV), RGB, 1),
    # OpenCV interpolates in tables. The tests also hold these two to scikit-image, closely.
    Case("rgb_to_lab", converting(cv2.COLOR_RGB2Lab), pictures=RGB, levels=3, fraction=0.5),
    Case("lab_to_rgb", converting(cv2.COLOR_Lab2RGB), converted(cv2.COLOR_RGB2Lab), RGB, 2, 2e-3),
    Case("srgb_to_linear", composed.srgb_to_linear, levels=1e-5),
    Case("linear_to_srgb", composed.linear_to_srgb, lambda src: {"src": composed.to_floats(None, src)}),
    Case(
        "nv12_to_rgb",
        converting(cv2.COLOR_YUV2RGB_NV12),
        lambda src: {"src": composed.rgb_to_nv12(None, even(src))},
        RGB,
        1,
        None,
    ),
    Case(
        "i420_to_rgb",
        converting(cv2.COLOR_YUV2RGB_I420),
        lambda src: {"src": cv2.cvtColor(even(src), cv2.COLOR_RGB2YUV_I420)},
        RGB,
        1,
        None,
    ),
    Case("rgb_to_nv12", composed.rgb_to_nv12, lambda src: {"src": even(src)}, RGB, 1, None),
    Case("rgb_to_i420", converting(cv2.COLOR_RGB2YUV_I420), lambda src: {"src": even(src)}, RGB, 1, None),
    Case("bayer_to_rgb", converting(cv2.COLOR_BayerRGGB2RGB), given(red_row=0, red_column=0), GRAY, 0, None, 0, 3),
]


def resizing(name: str, method: int, scale: float, levels: int = 1) -> Case:
    def arguments(src: Array) -> Values:
        height, width = (max(round(side * scale), 1) for side in src.shape[:2])
        return {"src": src, "height": height, "width": width}

    return Case(
        f"resize_{name} by {scale:g}",
        lambda dst, src, height, width: cv2.resize(src, (width, height), dst, interpolation=method),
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
    map_x, map_y = composed.undistorting_maps(*lens(src).values())
    return {"src": src, "map_x": map_x, "map_y": map_y}


GEOMETRY = [
    resizing("nearest", cv2.INTER_NEAREST, 0.6, levels=0),
    resizing("linear", cv2.INTER_LINEAR, 0.6),
    resizing("linear", cv2.INTER_LINEAR, 1.5),
    resizing("cubic", cv2.INTER_CUBIC, 0.6),
    resizing("cubic", cv2.INTER_CUBIC, 1.5),
    resizing("lanczos", cv2.INTER_LANCZOS4, 0.6),
    resizing("area", cv2.INTER_AREA, 0.3),
    resizing("area", cv2.INTER_AREA, 0.5),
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


def slopes(name: str, slope: Function) -> Case:
    def both(dst: Any, src: Array) -> tuple[Array, Array]:
        dx, dy = dst or (None, None)
        return slope(src, cv2.CV_32F, 1, 0, dx), slope(src, cv2.CV_32F, 0, 1, dy)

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
        lambda src: {"guide": composed.gray(src), "src": src, "radius": 8, "eps": 0.01 * white(src) ** 2},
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
    slopes("sobel", cv2.Sobel),
    slopes("scharr", cv2.Scharr),
    Case("laplacian", lambda dst, src: cv2.Laplacian(src, cv2.CV_32F, dst), pictures=("gray", "rgb")),
]


def morphing(name: str, operation: int, **argument: Any) -> Case:
    def call(dst: Array, src: Array, shape: Any) -> Array:
        return cv2.morphologyEx(src, operation, np.ones(window(shape), np.uint8) if np.isscalar(shape) else shape, dst)

    return Case(name, call, given(**argument), ("gray", "rgb"), fraction=0)


MORPHOLOGY = [
    morphing("erode", cv2.MORPH_ERODE, radius=1),
    morphing("dilate", cv2.MORPH_DILATE, radius=7),
    morphing("erode_with", cv2.MORPH_ERODE, shape=DISC),
    morphing("dilate_with", cv2.MORPH_DILATE, shape=np.triu(DISC)[1:]),
    morphing("morph_open", cv2.MORPH_OPEN, radius=2),
    morphing("morph_close", cv2.MORPH_CLOSE, radius=2),
    morphing("morph_gradient", cv2.MORPH_GRADIENT, radius=1),
]

HISTOGRAMS = [
    Case("histogram", composed.histogram, pictures=("gray", "rgb"), fraction=0),
    Case("equalize_histogram", composed.by_channel(cv2.equalizeHist), pictures=("gray", "rgb"), fraction=None),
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
        lambda src: {"src": np.round(composed.to_floats(None, src) * 4 - 2) / 4},
        ("gray", "rgb"),
        fraction=0,
    ),
]


def mask(src: Array) -> Values:
    bright = (src > 0.4 * white(src)).astype(src.dtype)
    bright[0, 0] = 0
    return {"src": bright}


def with_pattern(src: Array) -> Values:
    y, x = src.shape[0] // 3, src.shape[1] // 3
    return {"src": src, "pattern": src[y : y + min(24, y + 1), x : x + min(24, x + 1)].copy()}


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
        lambda src: {"first": src, "second": cv2.blur(src, (3, 3))},
        ("gray", "rgb"),
        1e-4,
        1e-4,
    ),
]

CASES = COLOUR + GEOMETRY + FILTERS + MORPHOLOGY + HISTOGRAMS + STRUCTURE
