"""Transforms and filters. `fft_kernel` is `fft_1024` again as a kernel, where a user would turn to one."""

from typing import Any

import numpy as np

from ..job import F32, SCIENCE, Array, Function
from ..libraries import blocks, cuda_peer, numba_peer, scipy_peer, torch_peer
from .values import uniform

for program in ("fft_1024", "fft_kernel"):
    SCIENCE.add(
        program,
        inputs=lambda rng, batch: {"src": rng.standard_normal((batch, 1024, 2), F32)},
        sizes=[(5,)],
        tolerance=1e-5,
        expect=lambda src: {
            "dst": np.fft.fft(src.view(np.complex64)[..., 0]).astype(np.complex64)[..., None].view(F32)
        },
        cpu=(1024,),
        gpu=(16384,),
        cpu_peers={
            "scipy": scipy_peer(lambda sp, src: sp.fft.fft(src.view(np.complex64)[..., 0])),
            "torch": torch_peer(lambda t, F, src: t.fft.fft(t.view_as_complex(src))),
        },
        gpu_peers={"torch": torch_peer(lambda t, F, src: t.fft.fft(t.view_as_complex(src)))},
    )


def biquad_loops(prange: Function) -> Function:
    def loops(src: Array, sos: Array) -> Any:
        dst = np.empty_like(src)
        for c in prange(len(src)):
            state = np.zeros((4, 2), F32)
            for t in range(src.shape[1]):
                x = src[c, t]
                for s in range(4):
                    y = sos[s, 0] * x + state[s, 0]
                    state[s, 0] = sos[s, 1] * x - sos[s, 4] * y + state[s, 1]
                    state[s, 1] = sos[s, 2] * x - sos[s, 5] * y
                    x = y
                dst[c, t] = x
        return dst

    return loops


SECTIONS = np.array([[0.2, 0.4, 0.2, 1, -0.4 - 0.1 * s, 0.2 + 0.15 * s] for s in range(4)], F32)

SCIENCE.add(
    "biquad_cascade",
    inputs=lambda rng, c, t: {"src": uniform(rng, c, t), "sos": SECTIONS},
    expect=lambda **a: {"dst": biquad_loops(range)(**a)},
    sizes=[(3, 203)],
    tolerance=1e-5,
    cpu=(64, 48000),
    gpu=(1024, 48000),
    cpu_peers={
        "numba": numba_peer(biquad_loops),
        "scipy": scipy_peer(lambda sp, src, sos: sp.signal.sosfilt(sos, src)),
    },
    gpu_peers={
        "cuda": cuda_peer(
            """__global__ void cascade(const float* __restrict__ src, const float* __restrict__ sos,
                                                            float* __restrict__ dst, int channels, int n) {
        int c = blockIdx.x * blockDim.x + threadIdx.x;
        float a[4] = {}, b[4] = {};
        for (int t = 0; t < n && c < channels; t++) {
            float x = src[c * n + t];
            for (int s = 0; s < 4; s++) {
                float y = sos[6 * s] * x + a[s];
                a[s] = sos[6 * s + 1] * x - sos[6 * s + 4] * y + b[s];
                b[s] = sos[6 * s + 2] * x - sos[6 * s + 5] * y, x = y;
            }
            dst[c * n + t] = x;
        }
    }""",
            lambda cupy, kernel, src, sos: [
                kernel("cascade", blocks((len(src), 32)), (32,), src, sos, cupy.empty_like(src), *src.shape)
            ],
        )
    },
)
