"""Block transforms and dithering."""

import numpy as np

from ..job import Array, Call, Values
from ..libraries import numba
from .define import job
from .images import FHD, UHD8, gray_input

COSINES = np.float32(np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) * np.sqrt([[0.125]] + [[0.25]] * 7))


def dct_expect(src: Array) -> Values:
    from scipy import fft

    blocks = src.reshape(src.shape[0] // 8, 8, -1, 8) - 128.0
    return {"dst": fft.dctn(blocks, axes=(1, 3), norm="ortho").reshape(src.shape).astype(np.float32)}


def blas_dct(src: Array) -> Call:
    rows, dst = np.empty((src.size // 8, 8), np.float32), np.empty((src.shape[0] // 8, 8, src.shape[1]), np.float32)
    return lambda: np.matmul(
        COSINES, np.matmul((src - np.float32(128)).reshape(-1, 8), COSINES.T, out=rows).reshape(dst.shape), out=dst
    )


def torch_dct(src: Array) -> Call:
    import torch

    basis = torch.from_numpy(COSINES).to(src.device)
    return lambda: basis @ ((src - 128.0).reshape(-1, 8) @ basis.T).reshape(-1, 8, src.shape[1])


job(
    "dct8x8",
    gray_input,
    FHD,
    UHD8,
    [(8, 8), (72, 200)],
    tolerance=1e-5,
    expect=dct_expect,
    cpu_peers={"numpy": blas_dct},
    gpu_peers={"torch": torch_dct},
)


def dither(src: Array) -> Array:
    h, w = src.shape
    dst, error = np.empty((h, w), np.uint8), np.zeros((2, w + 2), np.int32)
    for y in range(h):
        above, here, last = error[(y + 1) % 2], error[y % 2], 0
        for x in range(w):
            value = np.int32(src[y, x]) + ((7 * last + above[x] + 5 * above[x + 1] + 3 * above[x + 2]) >> 4)
            level = 255 if value > 127 else 0
            dst[y, x] = level
            last = here[x + 1] = value - level
    return dst


job("floyd_steinberg", gray_input, gpu=FHD, expect=lambda src: {"dst": dither(src)}, cpu_peers=numba(dither))
