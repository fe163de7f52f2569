"""The jobs of std/image.weft: each case at two sizes, and a chain of four functions."""

import functools
import importlib.util
from typing import Any

import numpy as np

import weft

from ..field.job import Array, Call, Library, Rng, Values
from ..field.vision.images import photo
from . import image_opencv as composed
from .image_cases import CASES, DEVIATION, MEAN, Case, gray, lens
from .image_gpu import peers_of
from .image_opencv import cv2
from .job import Job, calling

SIZES = {"640x480": (480, 640), "4K": (2160, 3840)}

CHAIN = """
import "std/image.weft";

pipeline prepare(src: u8[H, W, 3], camera: f32[3, 3], distortion: f32[5], height: i32, width: i32, mean: f32[3],
                 deviation: f32[3]) -> (dst: f32[3, height, width]) {
    let straight = undistort(src, camera, distortion);
    let small = resize_linear(straight, height, width);
    let swapped = rgb_to_bgr(small);
    dst = normalize_planes(swapped, mean, deviation);
}
"""


@functools.cache
def picture(kind: str, size: str, device: str) -> Array:
    """For the CPU a photograph, mirrored until it fills the size. Timing a GPU needs no scikit-image."""
    h, w = SIZES[size]
    if kind == "gray":
        return gray(picture("rgb", size, device))
    if device != "cpu":
        return photo(np.random.default_rng(0), h, w, 3)
    from skimage.data import stereo_motorcycle

    return np.pad(stereo_motorcycle()[0], [(0, h), (0, w), (0, 0)], "symmetric")[:h, :w].copy()


def opencv_peer(case: Case) -> dict[str, Any]:
    def peer(**arguments: Any) -> Call:
        given = tuple(arguments.values())
        dst = case.opencv(None, *given)
        return lambda: case.opencv(dst, *given)

    return {"opencv": peer}


def job_of(case: Case, size: str) -> Job:
    def check(result: Any, **arguments: Any) -> None:
        """Without OpenCV, the CPU's result stands for it."""
        if importlib.util.find_spec("cv2"):
            return case.check(result, arguments)
        given = tuple(arguments.values())
        return case.compare(result, getattr(weft.image, case.function)(*given), given[0].dtype)

    return Job(
        f"{case.name}, {size}",
        lambda rng, device: case.arguments(picture(case.pictures[0], size, device)),
        calling(case.function, keeps_outputs=True),
        check,
        opencv_peer(case),
        peers_of(case.function, compiled=size == "4K"),
    )


def opencv_chain(keeps_maps: bool) -> Any:
    """`undistort` works its maps out at every call. Those who know that keep them, and call `remap`."""

    def peer(src: Array, camera: Array, distortion: Array, height: int, width: int, **norm: Array) -> Call:
        maps = composed.undistorting_maps(src, camera, distortion)
        straight, small = np.empty_like(src), np.empty((height, width, 3), np.uint8)
        swapped, dst = np.empty_like(small), np.empty((3, height, width), np.float32)

        def call() -> Array:
            if keeps_maps:
                cv2.remap(src, *maps, cv2.INTER_LINEAR, straight)
            else:
                cv2.undistort(src, camera, distortion, straight)
            cv2.cvtColor(cv2.resize(straight, (width, height), small), cv2.COLOR_RGB2BGR, swapped)
            return composed.normalize_planes(dst, swapped, **norm)

        return call

    return peer


def chain(size: str, height: int, width: int, keeps_maps: bool) -> Job:
    def inputs(rng: Rng, device: str) -> Values:
        return lens(picture("rgb", size, device)) | {
            "height": height,
            "width": width,
            "mean": MEAN,
            "deviation": DEVIATION,
        }

    def fused(_: Library, **arguments: Any) -> Call:
        return calling("prepare", keeps_outputs=True)(weft.compile(CHAIN), **arguments)

    def check(result: Array, **arguments: Any) -> None:
        has_opencv = importlib.util.find_spec("cv2")
        expected = opencv_chain(True)(**arguments)() if has_opencv else fused(None, **arguments)()
        np.testing.assert_allclose(result, expected, atol=2.01 / 255 / DEVIATION.min())

    name = f"chain{' beside kept maps' if keeps_maps else ''}, {size} to {width}x{height}"
    gpu_peers = {} if keeps_maps else peers_of("chain", compiled=True)
    return Job(name, inputs, fused, check, {"opencv": opencv_chain(keeps_maps)}, gpu_peers)


JOBS = [chain(*sizes, keeps) for keeps in (False, True) for sizes in (("640x480", 240, 320), ("4K", 720, 1280))]
JOBS += [job_of(case, size) for size in reversed(SIZES) for case in CASES]
