"""Runs each image function on a drawn scene, and makes its result visible."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import weft
from bench.field.job import Array
from bench.library.image_cases import CASES

WIDTH, HEIGHT = 128, 96
COLOURS = 256  # A palette keeps the files small.

ENLARGE = """
import "std/image.weft";
pipeline enlarge(src: u8[H, W]) -> (dst: f32[4 * H, 4 * W]) {{
    dst[y, x] = f32({}(extend_edge(src), f32(y) / 4.0, f32(x) / 4.0));
}}"""


def scene() -> Array:
    """A house under the sun, with some specks for the filters to remove."""
    sky = np.linspace([40, 90, 190], [225, 215, 190], HEIGHT)[:, None].repeat(WIDTH, 1)
    picture = Image.fromarray(sky.astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    draw.ellipse([92, 8, 116, 32], "#ffe066")
    draw.polygon([(0, 74), (84, 66), (104, 46), (127, 68), (127, 95), (0, 95)], "#2f7040")
    draw.rectangle([20, 46, 66, 82], "#f4efe4")
    draw.polygon([(14, 46), (43, 20), (72, 46)], "#a52a22")
    draw.rectangle([26, 58, 36, 82], "#4a2c18")
    for left, top in [(45, 54), (53, 54), (45, 62), (53, 62)]:
        draw.rectangle([left, top, left + 5, top + 5], "#1d3f73")
    for left in range(76, 124, 6):
        draw.line([left, 76, left, 88], "#e8dcc0", 2)
    for index, (x, y) in enumerate(np.random.default_rng(0).integers(0, [WIDTH, HEIGHT], (40, 2))):
        draw.point((x, y), ("white", "black")[index % 2])
    return np.array(picture)


def chosen_arguments(rgb: Array, gray: Array) -> dict[str, tuple[Any, ...]]:
    """Where a function's own test case would show too little."""
    image = weft.image
    small, bright = image.resize_area(rgb, HEIGHT // 6, WIDTH // 6), image.threshold_binary(gray, 205, 255)
    edges, (ys, xs) = image.canny(gray, 150, 400), np.indices(gray.shape, np.float32)
    camera = np.array([[90.0, 0, WIDTH / 2], [0, 90, HEIGHT / 2], [0, 0, 1]])
    return {
        **{f"resize_{kind}": (small, HEIGHT, WIDTH) for kind in ("nearest", "linear", "cubic", "lanczos")},
        **{f"{space}_to_rgb": (getattr(image, f"rgb_to_{space}")(rgb),) for space in ("hsv", "lab", "nv12", "i420")},
        "resize_area": (rgb, HEIGHT // 2, WIDTH // 2),
        "pyr_up": (image.pyr_down(rgb),),
        "bayer_to_rgb": (np.take_along_axis(rgb, (ys % 2 + xs % 2).astype(int)[..., None], 2)[..., 0], 0, 0),
        "remap": (rgb, xs + 3 * np.sin(ys / 4), ys),
        "undistort": (rgb, camera, np.array([0.5])),
        "box_blur": (rgb, 3),
        "gaussian_blur": (rgb, 6, 2.0),
        "median_blur": (rgb, 2),
        "dilate": (gray, 1),
        "integral_floats": (gray,),
        "connected_components": (bright,),
        "distance_transform": (255 - edges,),
        "hough_votes": (edges,),
        "hough_lines": (edges, 20, 8),
        "match_template": (gray, gray[50:72, 41:63]),
        "ssim": (rgb, image.box_blur(rgb, 2)),
    }


def stretched(values: Array) -> Array:
    return np.interp(values, [values.min(), values.max()], [0, 255]).round().astype(np.uint8)


def visible(name: str, result: Any, rgb: Array) -> Image.Image:
    first = result[0] if isinstance(result, tuple) else result
    dim = Image.fromarray(rgb // 2)
    draw = ImageDraw.Draw(dim)
    if name == "hough_lines":
        for distance, angle, _ in first[: result[1]]:
            ends = (distance + np.array([-999j, 999j])) * np.exp(1j * angle)
            draw.line([(end.real, end.imag) for end in ends], "white")
    elif name == "fast_corners":
        for y, x in np.argwhere(first):
            draw.rectangle([x - 1, y - 1, x + 1, y + 1], "white")
    elif name == "ssim":
        draw.text((6, 4), f"Against its blur: {float(first):.2f}", "white")
    elif name == "histogram":
        bins = first.reshape(WIDTH, -1).sum(1)
        return Image.fromarray(np.arange(HEIGHT)[::-1, None] < np.sqrt(bins / bins.max()) * HEIGHT)
    elif name == "connected_components":
        return Image.fromarray(((first[..., None] * [97, 57, 151] % 200 + 55) * (first[..., None] > 0)).astype("u1"))
    elif name == "normalize_planes":
        return Image.fromarray(stretched(np.hstack(first)[::3, ::3]))
    elif name == "hough_votes":
        return Image.fromarray(stretched(first)).resize((WIDTH, HEIGHT))
    else:
        return Image.fromarray(first if first.dtype == np.uint8 else stretched(first))
    return dim


def pictures() -> Iterator[tuple[str, Image.Image]]:
    rgb = scene()
    gray = weft.image.rgb_to_gray(rgb)
    arguments = {
        case.function: tuple(case.arguments(rgb if case.pictures[0] == "rgb" else gray).values()) for case in CASES
    } | chosen_arguments(rgb, gray)
    results = {"input": rgb} | {name: getattr(weft.image, name)(*arguments[name]) for name in weft.image.__all__}
    for name in ("sample_nearest", "sample_linear", "sample_cubic"):
        results[name] = weft.compile(ENLARGE.format(name)).enlarge(gray[48:72, 38:70])
    for name, result in results.items():
        picture = visible(name, result, rgb).convert("RGB")
        yield name, picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
