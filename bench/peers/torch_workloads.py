"""The workloads in PyTorch: the library's own operator where it has one. A u16 array arrives as int16."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional


def fir(a: Tensor, taps: Sequence[float], axis: int, step: int = 1) -> Tensor:
    """Correlates along one axis, keeping only the positions where every tap is inside."""
    count = a.shape[axis] - len(taps) + 1
    lead = (slice(None),) * (axis % a.ndim)
    shifted = [(tap, a[(*lead, slice(i, i + count, step))]) for i, tap in enumerate(taps) if tap]
    total = shifted[0][1] if shifted[0][0] == 1 else shifted[0][1] * shifted[0][0]
    for tap, term in shifted[1:]:
        total = torch.add(total, term, alpha=tap)
    return total


def extend(a: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    return functional.pad(a[None], (left, right, top, bottom), mode="replicate")[0]


def luma(rgb: Tensor) -> Tensor:
    return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]


def blur(src: Tensor) -> Tensor:
    rows = torch.div(fir(src.int() & 0xFFFF, [1, 1, 1], 1), 3, rounding_mode="trunc")
    return torch.div(fir(rows, [1, 1, 1], 0), 3, rounding_mode="trunc").short()


def unsharp(src: Tensor) -> Tensor:
    taps = [0.036, 0.111, 0.217, 0.272, 0.217, 0.111, 0.036]
    gray = luma(src)
    soft = fir(fir(extend(gray, 3, 3, 3, 3), taps, 0), taps, 1)
    return src * ((2 * gray - soft) / (gray + 0.01))


def harris(src: Tensor) -> Tensor:
    gray, smooth, slope, box = luma(src), [0.125, 0.25, 0.125], [-1, 0, 1], [1, 1, 1]
    dx, dy = fir(fir(gray, slope, 1), smooth, 0), fir(fir(gray, slope, 0), smooth, 1)
    xx, yy, xy = (fir(fir(product, box, 0), box, 1) for product in (dx * dx, dy * dy, dx * dy))
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def stencil_chain(src: Tensor) -> Tensor:
    weights = [[3, 14, 5, 22, 7], [18, 9, 26, 11, 20], [13, 30, 41, 28, 15], [24, 17, 32, 19, 10], [21, 6, 23, 12, 25]]
    a = extend(src, 32, 32, 32, 32)
    for _ in range(16):
        rows = [fir(a[i : len(a) - 4 + i], row, 1) for i, row in enumerate(weights)]
        a = sum(rows[1:], rows[0])
    return a


def equalize(src: Tensor) -> Tensor:
    below = torch.bincount(src.flatten(), minlength=256).cumsum(0)
    return (below * 255 // src.numel()).to(torch.uint8)[src.int()]


def bilateral_grid(src: Tensor) -> Tensor:
    height, width = src.shape
    rows, columns = (height - 1) // 8 + 6, (width - 1) // 8 + 6  # two spare cells before, three after
    level = extend(src, 20, columns * 8 - width - 20, 20, rows * 8 - height - 20).clamp(0, 1)
    samples = level.view(rows, 8, columns, 8).permute(1, 3, 0, 2).reshape(64, rows, columns)
    bins, empty = (samples * 8 + 0.5).long() + 2, src.new_zeros(14, rows, columns)
    cells = torch.stack([empty.scatter_add(0, bins, samples), empty.scatter_add(0, bins, torch.ones_like(samples))])
    for axis in (1, 3, 2):
        cells = fir(cells, [1, 4, 6, 4, 1], axis)
    y, x = torch.arange(height, device=src.device)[:, None], torch.arange(width, device=src.device)
    depth = src.clamp(0, 1) * 8
    lower = depth.long()

    def plane(z: Tensor) -> Tensor:
        above, under = (
            torch.lerp(cells[:, z, row, x // 8], cells[:, z, row, x // 8 + 1], x % 8 / 8)
            for row in (y // 8, y // 8 + 1)
        )
        return torch.lerp(above, under, y % 8 / 8)

    sliced = torch.lerp(plane(lower), plane(lower + 1), depth - lower)
    return sliced[0] / sliced[1]


def local_laplacian(src: Tensor, boost: float) -> Tensor:
    height, width = src.shape
    margin, taps = 96, [0.125, 0.375, 0.375, 0.125]  # The margin covers the pyramid's reach.
    canvas = extend(src, margin, margin + -width % 32, margin, margin + -height % 32).clamp(0, 1)[None]
    distance = canvas - torch.linspace(0, 1, 8, device=src.device)[:, None, None]
    guide, toned = [canvas], [canvas + boost * distance * torch.exp(-24 * distance * distance)]
    for _ in range(5):
        for pyramid in (guide, toned):
            pyramid.append(fir(fir(extend(pyramid[-1], 1, 1, 1, 1), taps, 1, 2), taps, 2, 2))

    def double(a: Tensor) -> Tensor:
        return functional.interpolate(a[None], scale_factor=2.0, mode="bilinear")[0]

    def band(level: int, detail: Tensor) -> Tensor:
        depth = guide[level] * 7
        lower = depth.long().clamp(0, 6)
        return torch.lerp(detail.gather(0, lower), detail.gather(0, lower + 1), depth - lower)

    merged = band(5, toned[5])
    for level in range(4, -1, -1):
        merged = band(level, toned[level] - double(toned[level + 1])) + double(merged)
    return merged[0, margin : margin + height, margin : margin + width].contiguous()


def nl_means(src: Tensor, falloff: float) -> Tensor:
    height, width = src.shape
    img = extend(src, 6, 6, 6, 6)
    moved = img.unfold(0, height + 6, 1).unfold(1, width + 6, 1)  # [dy, dx, y, x]
    weight = torch.exp(-falloff * fir(fir((img[3:-3, 3:-3] - moved) ** 2, [1] * 7, 2), [1] * 7, 3))
    return (weight * moved[:, :, 3:-3, 3:-3]).sum((0, 1)) / weight.sum((0, 1))


def resize(src: Tensor, height: int, width: int) -> Tensor:
    resized: Tensor = functional.interpolate(src.permute(2, 0, 1)[None].float(), (height, width), mode="bilinear")
    return resized[0].permute(1, 2, 0).round().to(torch.uint8).contiguous()


def conv_layer(src: Tensor, filter: Tensor, bias: Tensor) -> Tensor:
    return functional.conv2d(src.permute(0, 3, 1, 2), filter.permute(3, 2, 0, 1), bias).relu_().permute(0, 2, 3, 1)


def matvec_i4(v: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    pairs, inputs = packed.view(len(packed), -1, 16), v.float().view(-1, 16, 2)
    products = ((pairs & 15).float() - 8) * inputs[..., 0] + ((pairs >> 4).float() - 8) * inputs[..., 1]
    return (products * scales.float()[..., None]).sum((1, 2))


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]  # The fused kernels want 4 axes.


def separable(src: Tensor, taps: Tensor, mix: Tensor) -> Tensor:
    spread = functional.conv2d(src.permute(0, 3, 1, 2), taps.permute(2, 0, 1)[:, None], groups=len(mix)).relu_()
    return (spread.permute(0, 2, 3, 1) @ mix).relu_()


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    """As one matrix product, which is a third less work than the program as it is written."""
    return torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2).argmin(1).int()


WORKLOADS: dict[str, Callable[..., Tensor]] = {
    "blur": blur,
    "unsharp": unsharp,
    "harris": harris,
    "stencil_chain": stencil_chain,
    "equalize": equalize,
    "bilateral_grid": bilateral_grid,
    "local_laplacian": local_laplacian,
    "nl_means": nl_means,
    "resize": resize,
    "softmax": lambda src: src.softmax(1),
    "layernorm": lambda src, gain, bias: functional.layer_norm(src, gain.shape, gain, bias, 1e-5),
    "total": lambda src: src.sum(),
    "transpose": lambda src: src.T.contiguous(),
    "prefix_sum": lambda src: src.cumsum(0, dtype=torch.int32),
    "matvec_i4": matvec_i4,
    "matmul_f32": lambda a, b: a @ b,
    "matmul_f16": lambda a, b: a @ b,
    "conv_layer": conv_layer,
    "attention": attention,
    "dense": lambda x, weights, bias: functional.silu(functional.linear(x, weights, bias.to(x.dtype)), inplace=True),
    "matmul_i8": lambda a, weights: torch._int_mm(a, weights.T),
    "separable": separable,
    "column_stats": lambda src: torch.stack(torch.var_mean(src, 0, correction=0)[::-1]),
    "nearest_centre": nearest_centre,
}
