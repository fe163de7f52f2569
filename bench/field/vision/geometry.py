"""Resizing, warping and turning."""

import numpy as np

from ..job import Array, Call, Function, Library, Peers, Rng, Values
from ..libraries import pytorch
from .define import job
from .formulas import like_opencv, pixels, planes
from .images import FHD, UHD, UHD8, rgb_input


def resize_input(rng: Rng, h: int, w: int, height: int, width: int) -> Values:
    return rgb_input(rng, h, w) | {"height": height, "width": width}


def resize_with(method: str) -> Values:
    return like_opencv(
        lambda cv2, dst, src, height, width: cv2.resize(src, (width, height), dst, interpolation=getattr(cv2, method))
    )


def torch_resize(mode: str) -> Peers:
    def call(t: Library, F: Library, src: Array, height: int, width: int) -> Array:
        return pixels(F.interpolate(planes(src), (height, width), mode=mode))

    return pytorch(call) | pytorch(call, compiled=False)


job(
    "resize_linear",
    resize_input,
    (*FHD, 720, 1280),
    (*UHD8, 2880, 5120),
    [(9, 11, 20, 7), (67, 203, 41, 131)],
    tolerance=1,
    **resize_with("INTER_LINEAR"),
    gpu_peers=torch_resize("bilinear"),
)

job(
    "resize_area",
    resize_input,
    (*UHD, 450, 800),
    (*UHD8, 900, 1600),
    [(9, 11, 4, 7), (67, 203, 21, 43)],
    tolerance=1,
    **resize_with("INTER_AREA"),
    gpu_peers=torch_resize("area"),
)


def torch_sample(t: Library, F: Library, src: Array, map_x: Array, map_y: Array) -> Array:
    h, w = src.shape[:2]
    return pixels(
        F.grid_sample(
            planes(src), t.stack([2 * map_x / (w - 1) - 1, 2 * map_y / (h - 1) - 1], -1)[None], align_corners=True
        )
    )


def torch_warp(t: Library, F: Library, src: Array, m: Array) -> Array:
    y, x = t.arange(src.shape[0], device=src.device)[:, None], t.arange(src.shape[1], device=src.device)
    u, v, *depth = (m[k, 0] * x + m[k, 1] * y + m[k, 2] for k in range(m.shape[0]))
    return torch_sample(t, F, src, *((u / depth[0], v / depth[0]) if depth else (u, v)))


def warp_input(rows: int) -> Function:
    def inputs(rng: Rng, h: int, w: int) -> Values:
        m = np.array([[0.87, 0.23, -0.03 * w], [-0.23, 0.87, 0.22 * h], [0.06 / w, -0.09 / h, 1]], np.float32)
        return rgb_input(rng, h, w) | {"m": m[:rows].copy()}

    return inputs


job(
    "warp_affine",
    warp_input(2),
    tolerance=1,
    **like_opencv(
        lambda cv2, dst, src, m: cv2.warpAffine(src, m, src.shape[1::-1], dst, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    ),
    gpu_peers=pytorch(torch_warp),
)


def lens_input(rng: Rng, h: int, w: int) -> Values:
    y, x = np.arange(h, dtype=np.float32)[:, None] - h / 2, np.arange(w, dtype=np.float32) - w / 2
    gain = 0.95 + 0.3 * (x * x + y * y) / (w * w)
    return rgb_input(rng, h, w) | {"map_x": x * gain + w / 2, "map_y": y * gain + h / 2}


job(
    "remap",
    lens_input,
    tolerance=1,
    **like_opencv(lambda cv2, dst, src, map_x, map_y: cv2.remap(src, map_x, map_y, cv2.INTER_LINEAR, dst)),
    gpu_peers=pytorch(torch_sample),
)

job(
    "rotate90",
    rgb_input,
    FHD,
    UHD8,
    **like_opencv(lambda cv2, dst, src: cv2.rotate(src, cv2.ROTATE_90_CLOCKWISE, dst)),
    gpu_peers=pytorch(lambda t, F, src: src.flip(0).transpose(0, 1).contiguous()),
)


def torch_pyr_down(t: Library, F: Library, src: Array) -> Array:
    h, w = src.shape[:2]
    image, taps = F.pad(planes(src), (2,) * 4, "reflect"), (1, 4, 6, 4, 1)
    rows: Array = sum(k * image[..., i : i + h : 2, :] for i, k in enumerate(taps))
    return pixels(sum(k * rows[..., i : i + w : 2] for i, k in enumerate(taps)) / 256)


job(
    "pyr_down",
    rgb_input,
    UHD,
    UHD8,
    **like_opencv(lambda cv2, dst, src: cv2.pyrDown(src, dst)),
    gpu_peers=pytorch(torch_pyr_down),
)

MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def letterbox_expect(src: Array, side: int) -> Values:
    import cv2

    h, w = (n * side // max(src.shape[:2]) for n in src.shape[:2])
    canvas = np.full((side, side, 3), 114, np.float32)
    canvas[(side - h) // 2 :, (side - w) // 2 :][:h, :w] = cv2.resize(src.astype(np.float32), (w, h))
    return {"dst": ((canvas - np.array(MEAN, np.float32)) / np.array(DEVIATION, np.float32)).transpose(2, 0, 1)}


def opencv_letterbox(src: Array, side: int) -> Call:
    import cv2

    h, w = (n * side // max(src.shape[:2]) for n in src.shape[:2])
    canvas, dst = np.empty((side, side, 3), np.uint8), np.empty((3, side, side), np.float32)
    small, split = np.empty((h, w, 3), np.uint8), list(np.empty((3, side, side), np.uint8))
    top, left = (side - h) // 2, (side - w) // 2

    def call() -> Array:
        cv2.resize(src, (w, h), small)
        cv2.copyMakeBorder(small, top, side - h - top, left, side - w - left, cv2.BORDER_CONSTANT, canvas, (114,) * 3)
        for c, plane in enumerate(cv2.split(canvas, split)):
            cv2.addWeighted(plane, 1 / DEVIATION[c], plane, 0, -MEAN[c] / DEVIATION[c], dst[c], cv2.CV_32F)
        return dst

    return call


def torch_letterbox(t: Library, F: Library, src: Array, side: int) -> Array:
    h, w = (n * side // max(src.shape[:2]) for n in src.shape[:2])
    top, left = (side - h) // 2, (side - w) // 2
    canvas = F.pad(
        F.interpolate(planes(src), (h, w), mode="bilinear"), (left, side - w - left, top, side - h - top), value=114.0
    )
    return t.stack([(canvas[0, c] - MEAN[c]) / DEVIATION[c] for c in range(3)])


job(
    "letterbox",
    lambda rng, h, w, side: rgb_input(rng, h, w) | {"side": side},
    (1200, 1920, 640),
    (*UHD, 1536),
    [(19, 11, 8), (67, 203, 96)],
    tolerance=1e-3,
    expect=letterbox_expect,
    cpu_peers={"opencv": opencv_letterbox},
    gpu_peers=pytorch(torch_letterbox),
)
