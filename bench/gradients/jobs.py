"""Each entry of jobs.weft, as PyTorch's users write it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn import functional

SOURCE = Path(__file__).with_name("jobs.weft")
Tensor = Any


class Job(NamedTuple):
    inputs: Callable[..., list[Any]]  # Given sizes.
    torch: Callable[..., Tensor]
    checked: tuple[int, ...]
    timed: tuple[int, ...]
    timed_on_gpu: tuple[int, ...]


def normal(*shapes: tuple[int, ...]) -> list[Tensor]:
    return [torch.randn(shape) for shape in shapes]


def unsharp(src: Tensor, amount: Tensor) -> Tensor:
    taps, (height, width) = (0.0625, 0.25, 0.375, 0.25, 0.0625), src.shape
    padded = functional.pad(src[None], (2, 2, 2, 2), "replicate")[0]
    rows: Tensor = sum(tap * padded[:, k : k + width] for k, tap in enumerate(taps))
    return src + amount * (src - sum(tap * rows[k : k + height] for k, tap in enumerate(taps)))


def total_variation(src: Tensor) -> Tensor:
    return torch.sqrt((src[1:, :-1] - src[:-1, :-1]) ** 2 + (src[:-1, 1:] - src[:-1, :-1]) ** 2 + 1e-3).sum()


def warp(src: Tensor, flow: Tensor) -> Tensor:
    height, width = src.shape
    u = (torch.arange(width, device=src.device) + flow[0]) * (2 / (width - 1)) - 1
    v = (torch.arange(height, device=src.device)[:, None] + flow[1]) * (2 / (height - 1)) - 1
    return functional.grid_sample(src[None, None], torch.stack([u, v], -1)[None], align_corners=True)[0, 0]


def selective_scan(decay: Tensor, x: Tensor) -> Tensor:
    states: list[Tensor] = []
    for factor, row in zip(decay.unbind(), x.unbind(), strict=True):
        states.append(row + factor * states[-1] if states else row)
    return torch.stack(states)


def diffusion(u: Tensor, rate: Tensor, turns: int) -> Tensor:
    for _ in range(turns):
        u = u + rate * (u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4 * u)
    return u


JOBS = {
    "softmax": Job(lambda b, n: normal((b, n)), lambda x: x.softmax(-1), (5, 37), (2048, 1024), (16384, 2048)),
    "layer_norm": Job(
        lambda b, n: normal((b, n), (n,), (n,)),
        lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        (5, 37),
        (2048, 1024),
        (16384, 2048),
    ),
    "cross_entropy": Job(
        lambda b, n: [torch.randn(b, n), torch.randint(n, (b,))],
        functional.cross_entropy,
        (5, 37),
        (256, 8192),
        (4096, 32768),
    ),
    "swiglu": Job(
        lambda b, n: normal((b, n), (b, n)), lambda g, up: functional.silu(g) * up, (5, 37), (1024, 2048), (8192, 4096)
    ),
    "dense_relu": Job(
        lambda b, k, n: normal((b, k), (k, n), (n,)),
        lambda x, w, bias: torch.addmm(bias, x, w).relu(),
        (20, 33, 17),
        (512, 768, 768),
        (8192, 2048, 2048),
    ),
    "convolution": Job(
        lambda b, c, s: normal((b, c, s, s), (c, c, 3, 3)),
        lambda x, w: functional.conv2d(x, w, padding=1),
        (2, 9, 11),
        (4, 64, 56),
        (64, 64, 56),
    ),
    "depthwise": Job(
        lambda b, c, s: normal((b, c, s, s), (c, 3, 3)),
        lambda x, w: functional.conv2d(x, w[:, None], padding=1, groups=len(w)),
        (2, 9, 11),
        (4, 96, 56),
        (64, 96, 56),
    ),
    "attention": Job(
        lambda *shape: normal(shape, shape, shape),
        lambda q, k, v: functional.scaled_dot_product_attention(q[None], k[None], v[None])[0],
        (2, 37, 16),
        (8, 512, 64),
        (64, 1024, 64),
    ),
    "unsharp": Job(lambda h, w: normal((h, w), ()), unsharp, (11, 37), (1080, 1920), (4320, 7680)),
    "total_variation": Job(lambda h, w: normal((h, w)), total_variation, (11, 37), (1080, 1920), (4320, 7680)),
    # Far from whole numbers, where the slope jumps and the two round their positions differently.
    "warp": Job(
        lambda h, w: [torch.randn(h, w), torch.randint(-3, 3, (2, h, w)) + 0.1 + 0.8 * torch.rand(2, h, w)],
        warp,
        (11, 37),
        (720, 1280),
        (2160, 3840),
    ),
    "selective_scan": Job(
        lambda t, n: [torch.rand(t, n), torch.randn(t, n)], selective_scan, (11, 37), (64, 16384), (64, 524288)
    ),
    "diffusion": Job(
        lambda h, w, turns: [torch.randn(h, w), torch.rand(h, w) / 5, turns],
        diffusion,
        (11, 37, 12),
        (512, 512, 20),
        (2048, 2048, 20),
    ),
    "soft_distances": Job(
        lambda n, m: normal((n, 3), (m, 3)),
        lambda a, b: torch.exp(-((a[:, None] - b) ** 2).sum(-1)).sum(-1),
        (11, 37),
        (1024, 2048),
        (8192, 8192),
    ),
}


def leaves(job: Job, sizes: tuple[int, ...], device: str) -> list[Any]:
    torch.manual_seed(0)
    moved = [value.to(device) if isinstance(value, torch.Tensor) else value for value in job.inputs(*sizes)]
    return [v.requires_grad_() if isinstance(v, torch.Tensor) and v.is_floating_point() else v for v in moved]


def both_passes(function: Callable[..., Tensor], inputs: list[Any], seed: Tensor) -> list[Tensor]:
    """Returns the result, and then the gradients."""
    result = function(*inputs)
    return [result, *torch.autograd.grad(result, [v for v in inputs if getattr(v, "requires_grad", False)], seed)]


def check(function: Callable[..., Tensor], reference: Callable[..., Tensor], inputs: list[Any]) -> Tensor:
    """Holds a function's result and gradients to the reference's. Returns the gradient that the result was given."""
    result = reference(*inputs)
    # Rounding may put the two on different sides of a ReLU's kink, where they rightly have different gradients.
    seed = torch.randn_like(result) * ((function(*inputs) == 0) == (result == 0))
    for got, wanted in zip(both_passes(function, inputs, seed), both_passes(reference, inputs, seed), strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=1e-3 * wanted.abs().max().item())
    return seed
