"""Histograms and votes."""

import numpy as np

from ..job import Array, Library, Rng, Values
from ..libraries import opencv, pytorch
from .define import job
from .formulas import like_opencv
from .images import FHD, UHD8, gray_input, rgb_input

job(
    "color_histogram",
    rgb_input,
    FHD,
    UHD8,
    expect=lambda src: {"dst": np.histogramdd(src.reshape(-1, 3), 16, [(0, 256)] * 3)[0].astype(np.int32)},
    cpu_peers=opencv(lambda cv2, dst, src: cv2.calcHist([src], [0, 1, 2], None, [16] * 3, [0, 256] * 3)),
    gpu_peers=pytorch(
        lambda t, F, src: t.bincount(
            ((src[..., 0] >> 4).short() * 256 + (src[..., 1] & 240) + (src[..., 2] >> 4)).flatten(), minlength=4096
        ),
        compiled=False,
    ),
)

job(
    "clahe",
    lambda rng, h, w: gray_input(rng, h, w) | {"clip": 4.0},
    sizes=[(16, 24), (136, 200)],
    tolerance=1,
    **like_opencv(lambda cv2, dst, src, clip: cv2.createCLAHE(clip, (8, 8)).apply(src, dst)),
)


def edge_input(rng: Rng, h: int, w: int) -> Values:
    return {"edges": (rng.random((h, w), np.float32) < 0.02).astype(np.uint8) * 255}


def hough_expect(edges: Array) -> Values:
    (y, x), reach = np.nonzero(edges), sum(edges.shape)
    rho = [np.rint(x * np.cos(angle) + y * np.sin(angle)).astype(int) for angle in np.arange(180) * np.pi / 180]
    return {"votes": np.array([np.bincount(line + reach, minlength=2 * reach + 1) for line in rho], np.int32)}


def torch_hough(t: Library, F: Library, edges: Array) -> Array:
    (y, x), reach, turn = edges.nonzero().unbind(1), sum(edges.shape), t.arange(180, device=edges.device)[:, None]
    rho = (x * t.cos(turn * (np.pi / 180)) + y * t.sin(turn * (np.pi / 180))).round().long()
    return t.bincount((rho + reach + turn * (2 * reach + 1)).flatten(), minlength=180 * (2 * reach + 1))


job(
    "hough_lines",
    edge_input,
    (480, 640),
    outliers=0.002,
    expect=hough_expect,
    cpu_peers=opencv(lambda cv2, dst, edges: cv2.HoughLines(edges, 1, np.pi / 180, 1 << 20)),
    gpu_peers=pytorch(torch_hough, compiled=False),
)
