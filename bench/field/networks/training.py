"""Losses, gradients and an optimiser."""

from typing import Any

from ..job import Array, Call, Library, Values
from ..libraries import tensors
from .define import layer
from .values import normal, positive


def cross_entropy(t: Library, F: Library, logits: Array, labels: Array) -> Values:
    logs = logits.log_softmax(-1)
    slope = logs.exp().scatter_add_(1, labels[:, None], logs.new_full((len(labels), 1), -1))
    return {"loss": F.nll_loss(logs, labels, reduction="none"), "slope": slope}


layer(
    "cross_entropy",
    lambda rng, r, v: {"logits": normal(rng, r, v, scale=3), "labels": rng.integers(0, v, r)},
    cross_entropy,
    [(3, 5), (9, 5003)],
    (64, 50257),
    (1536, 50257),
    compiled=True,
)


def adam(t: Library, F: Library, p: Array, g: Array, m: Array, v: Array, rate: float, count: float) -> Values:
    m, v = m.lerp(g, 0.1), v.lerp(g * g, 0.001)
    return {"new_p": p - rate * m / (1 - 0.9**count) / ((v / (1 - 0.999**count)).sqrt() + 1e-8), "new_m": m, "new_v": v}


def fused_adam_peer(rate: float, count: float, **arguments: Any) -> Call:
    import torch

    p, g, m, v = ([array.clone()] for array in tensors(arguments).values())
    counts = [torch.tensor(count, device=p[0].device)]
    return lambda: torch._fused_adam_(
        p, g, m, v, [], counts, lr=rate, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False
    )


layer(
    "adam_step",
    lambda rng, n: {
        "p": normal(rng, n),
        "g": normal(rng, n),
        "m": normal(rng, n),
        "v": positive(rng, n),
        "rate": 0.01,
        "count": 7.0,
    },
    adam,
    [(5,), (10007,)],
    (4_000_000,),
    (24_000_000,),
    peers=({"torch fused": fused_adam_peer}, {"torch fused": fused_adam_peer}),
)

layer(
    "linear_weight_gradient",
    lambda rng, b, s, n, k: {"dy": normal(rng, b, s, n), "x": normal(rng, b, s, k)},
    lambda t, F, dy, x: {"dw": dy.flatten(0, 1).T @ x.flatten(0, 1), "dbias": dy.sum((0, 1))},
    [(1, 3, 5, 4), (3, 50, 70, 64)],
    (4, 197, 768, 768),
    (64, 197, 3072, 768),
)

layer(
    "conv_weight_gradient",
    lambda rng, n, c, h: {"dy": normal(rng, n, c, h, h), "src": normal(rng, n, c, h, h)},
    lambda t, F, dy, src: t.nn.grad.conv2d_weight(src, (dy.shape[1], src.shape[1], 3, 3), dy, padding=1),
    [(1, 3, 5), (2, 32, 14)],
    (2, 128, 28),
    (64, 128, 28),
)
