"""Layers that carry a state along a sequence."""

from typing import Any

from ..job import Array, Call, Function, Library, Peer
from ..libraries import tensors
from .define import layer
from .values import normal, positive, weights


def scan(t: Library, F: Library, x: Array, delta: Array, a: Array, b: Array, c: Array) -> Array:
    state, rows = 0, []
    for step in range(x.shape[1]):
        state = t.exp(delta[:, step, :, None] * a) * state + (delta[:, step] * x[:, step])[..., None] * b[:, step, None]
        rows.append((state * c[:, step, None]).sum(-1))
    return t.stack(rows, 1)


layer(
    "selective_scan",
    lambda rng, n, steps, d: {
        "x": normal(rng, n, steps, d),
        "delta": positive(rng, n, steps, d) / 8,
        "a": -positive(rng, d, 16),
        "b": normal(rng, n, steps, 16),
        "c": normal(rng, n, steps, 16),
    },
    scan,
    [(1, 3, 5), (2, 50, 40)],
    (1, 256, 1536),
    (4, 1024, 1536),
)


def gru(t: Library, F: Library, x: Array, wi: Array, wh: Array, bi: Array, bh: Array) -> Array:
    return t.gru(x, x.new_zeros(1, x.shape[1], wh.shape[1]), (wi, wh, bi, bh), True, 1, 0.0, False, False, False)[0]


def module_peer(kind: str) -> Peer:
    """One of torch.nn's recurrent layers, which keeps its weights as its kernels want them."""

    def peer(**arguments: Any) -> Call:
        import torch

        x, *parameters = tensors(arguments).values()
        module = getattr(torch.nn, kind)(x.shape[2], parameters[1].shape[1], device=x.device)
        for mine, given in zip(module.eval().requires_grad_(False).parameters(), parameters, strict=True):
            mine.copy_(given)
        return lambda: module(x)

    return peer


def recurrent_inputs(gates: int) -> Function:
    return lambda rng, steps, b, h: {
        "x": normal(rng, steps, b, h),
        "wi": weights(rng, gates * h, h),
        "wh": weights(rng, gates * h, h),
        "bi": normal(rng, gates * h),
        "bh": normal(rng, gates * h),
    }


layer(
    "gru",
    recurrent_inputs(3),
    gru,
    [(3, 1, 5), (9, 3, 40)],
    (32, 8, 256),
    (64, 64, 256),
    onnx=True,
    peers=({"torch": module_peer("GRU")}, {"torch": module_peer("GRU")}),
)
