"""What each program in examples/workloads/ computes, in NumPy, with its test and benchmark sizes."""

from pathlib import Path

import numpy as np

from case import Case

f16, f32, f64 = np.float16, np.float32, np.float64


def fir(a, taps, axis, step=1):
    """Correlates along one axis, keeping only the positions where every tap is inside."""
    windows = np.lib.stride_tricks.sliding_window_view(a, len(taps), axis)
    out = windows @ np.asarray(taps, a.dtype)
    return out.take(range(0, out.shape[axis], step), axis)


def extend(a, before, after=None):
    """Repeats the edge of the last two axes."""
    margin = (before, before if after is None else after)
    return np.pad(a, [(0, 0)] * (a.ndim - 2) + [margin, margin], mode="edge")


def lerp(a, b, t):
    return a + (b - a) * t


def luma(rgb):
    return np.tensordot([0.299, 0.587, 0.114], rgb.astype(f64), 1)


def blur(src):
    rows = fir(src.astype(np.uint32), [1, 1, 1], 1) // 3
    return {"dst": (fir(rows, [1, 1, 1], 0) // 3).astype(np.uint16)}


def unsharp(src):
    taps = [0.036, 0.111, 0.217, 0.272, 0.217, 0.111, 0.036]
    gray = luma(src)
    soft = fir(fir(extend(gray, 3), taps, 0), taps, 1)
    return {"dst": (src * (2 * gray - soft) / (gray + 0.01)).astype(f32)}


def harris(src):
    gray, smooth, slope, box = luma(src), [0.125, 0.25, 0.125], [-1, 0, 1], [1, 1, 1]
    dx, dy = fir(fir(gray, slope, 1), smooth, 0), fir(fir(gray, slope, 0), smooth, 1)
    xx, yy, xy = (fir(fir(p, box, 0), box, 1) for p in (dx * dx, dy * dy, dx * dy))
    return {"dst": (xx * yy - xy * xy - 0.04 * (xx + yy) ** 2).astype(f32)}


def stencil_chain(src):
    weights = [[3, 14, 5, 22, 7], [18, 9, 26, 11, 20], [13, 30, 41, 28, 15], [24, 17, 32, 19, 10], [21, 6, 23, 12, 25]]
    a = extend(src, 32)
    for _ in range(16):
        a = sum(fir(a[i : len(a) - 4 + i], row, 1) for i, row in enumerate(weights))
    return {"dst": a}


def equalize(src):
    below = np.bincount(src.ravel(), minlength=256).cumsum()
    return {"dst": (below * 255 // src.size).astype(np.uint8)[src]}


def bilateral_grid(src):
    height, width = src.shape
    rows, columns = (height - 1) // 8 + 6, (width - 1) // 8 + 6  # two spare cells before, three after
    level = extend(src, 20, 48).clip(0, 1)[: rows * 8, : columns * 8]
    y, x = np.indices(level.shape)
    cells = np.zeros((2, 14, rows, columns))
    at = ((level * f32(8) + f32(0.5)).astype(int) + 2, y // 8, x // 8)
    np.add.at(cells[0], at, level)
    np.add.at(cells[1], at, 1)
    for axis in (1, 2, 3):
        cells = fir(cells, [1, 4, 6, 4, 1], axis)
    y, x = np.indices(src.shape)
    depth = src.clip(0, 1).astype(f64) * 8

    def plane(z):
        above, under = (
            lerp(cells[:, z, r, x // 8], cells[:, z, r, x // 8 + 1], x % 8 / 8) for r in (y // 8, y // 8 + 1)
        )
        return lerp(above, under, y % 8 / 8)

    lower = depth.astype(int)
    value, count = lerp(plane(lower), plane(lower + 1), depth - lower)
    return {"dst": (value / count).astype(f32)}


def local_laplacian(src, boost):
    height, width = src.shape
    margin = 128  # wider than the pyramid's reach, so that its own borders never show
    canvas = extend(src, margin, margin + 32).clip(0, 1).astype(f64)
    canvas = canvas[: len(canvas) // 32 * 32, : canvas.shape[1] // 32 * 32]

    def halve(a):
        return fir(fir(extend(a, 1), [0.125, 0.375, 0.375, 0.125], -2, 2), [0.125, 0.375, 0.375, 0.125], -1, 2)

    def double(a):
        for axis in (-1, -2):
            i = np.arange(2 * a.shape[axis])
            a = lerp(a.take(i // 2, axis), a.take(i // 2 - 1 + 2 * (i % 2), axis, mode="clip"), 0.25)
        return a

    distance = canvas - np.linspace(0, 1, 8)[:, None, None]
    guide, toned = [canvas], [canvas + boost * distance * np.exp(-24 * distance**2)]
    for _ in range(5):
        guide.append(halve(guide[-1]))
        toned.append(halve(toned[-1]))
    merged = None
    for level in range(5, -1, -1):
        detail = toned[level] - (0 if merged is None else double(toned[level + 1]))
        lower = (guide[level] * 7).astype(int).clip(0, 6)
        y, x = np.indices(lower.shape)
        band = lerp(detail[lower, y, x], detail[lower + 1, y, x], guide[level] * 7 - lower)
        merged = band if merged is None else band + double(merged)
    return {"dst": merged[margin : margin + height, margin : margin + width].astype(f32)}


def nl_means(src, falloff):
    height, width = src.shape
    img = extend(src.astype(f64), 6)
    total = weights = 0
    for dy, dx in np.ndindex(7, 7):
        moved = img[dy : dy + height + 6, dx : dx + width + 6]
        weight = np.exp(-falloff * fir(fir((img[3:-3, 3:-3] - moved) ** 2, [1] * 7, 0), [1] * 7, 1))
        total, weights = total + weight * moved[3:-3, 3:-3], weights + weight
    return {"dst": (total / weights).astype(f32)}


def iir_blur(src, alpha):
    a = src.astype(f64)
    for view in (a, a[::-1], a.T, a.T[::-1]):
        for i in range(1, len(view)):
            view[i] = lerp(view[i - 1], view[i], alpha)
    return {"dst": a.astype(f32)}


def resize(src, height, width):
    a = src.astype(f64)
    for axis, size in ((1, width), (0, height)):
        position = (np.arange(size) + 0.5) * a.shape[axis] / size - 0.5
        first = np.floor(position).astype(int)
        share = (position - first).reshape([-1] + [1] * (2 - axis))
        a = lerp(a.take(first, axis, mode="clip"), a.take(first + 1, axis, mode="clip"), share)
    return {"dst": np.rint(a).astype(np.uint8)}


def conv_layer(src, filter, bias):
    windows = np.lib.stride_tricks.sliding_window_view(src.astype(f64), (3, 3), (1, 2))
    return {"dst": np.maximum(np.einsum("nyxcij,ijcf->nyxf", windows, filter, optimize=True) + bias, 0).astype(f32)}


def matmul(a, b):
    return {"c": (a.astype(f64) @ b.astype(f64)).astype(a.dtype)}


def matvec_i4(v, packed, scales):
    nibbles = np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1)
    return {"dst": (((nibbles - 8.0) * scales.repeat(32, 1)) @ v.astype(f64)).astype(f32)}


def normalised_exp(a):
    raised = np.exp(a.astype(f64) - a.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


def layernorm(src, gain, bias):
    a = src.astype(f64)
    return {"dst": ((a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 1e-5) * gain + bias).astype(f32)}


def attention(q, k, v):
    scores = q.astype(f64) @ k.astype(f64).transpose(0, 2, 1) / np.sqrt(128)
    return {"dst": (normalised_exp(scores) @ v.astype(f64)).astype(f16)}


def nbody(bodies):
    offset = bodies[None, :, :3].astype(f64) - bodies[:, None, :3]
    pull = bodies[:, 3] * ((offset**2).sum(-1) + 0.01) ** -1.5
    return {"force": (offset * pull[..., None]).sum(1).astype(f32)}


def mandelbrot(height, width):
    y, x = np.indices((height, width))
    c = x * 3 / width - 2 + 1j * (y * 2 / height - 1)
    z, steps = np.zeros_like(c), np.zeros(c.shape, np.uint8)
    for _ in range(255):
        alive = np.abs(z) <= 2
        z = np.where(alive, z * z + c, z)
        steps += alive
    return {"dst": steps}


def unit(rng, *shape):
    return rng.random(shape, f32)


def normal(rng, *shape, dtype=f32):
    return rng.standard_normal(shape, f32).astype(dtype)


def bits(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def workload(name, expect, inputs, sizes, cpu, gpu, **options):
    source = (Path(__file__).parents[2] / "examples" / "workloads" / f"{name}.weft").read_text()
    return Case(name, source, inputs, expect, sizes, bench={"cpu": cpu, "gpu": gpu}, **options)


IMAGES = [(5, 5), (37, 131), (130, 259)]
UHD, UHD8K = (2160, 3840), (4320, 7680)
ROWS = [(1, 1), (7, 131), (33, 1030)]
PRODUCTS = [(1, 1, 1), (33, 67, 45), (130, 256, 136)]
VECTORS = [(1,), (1031,), (70001,)]

# fmt: off
CASES = [
    workload("blur", blur, lambda r, *s: {"src": bits(r, np.uint16, *s)}, IMAGES, UHD, UHD8K),
    workload("unsharp", unsharp, lambda r, *s: {"src": unit(r, 3, *s)}, IMAGES, UHD, UHD8K, tolerance=1e-5),
    workload("harris", harris, lambda r, *s: {"src": unit(r, 3, *s)}, IMAGES[1:], UHD, UHD8K, tolerance=1e-4),
    workload("stencil_chain", stencil_chain, lambda r, *s: {"src": bits(r, np.uint16, *s)}, IMAGES, UHD, UHD8K),
    workload("equalize", equalize, lambda r, *s: {"src": (unit(r, *s) ** 2 * 255).astype(np.uint8)},
             IMAGES, UHD, UHD8K),
    workload("bilateral_grid", bilateral_grid, lambda r, *s: {"src": unit(r, *s)}, IMAGES, UHD, UHD8K, tolerance=1e-4),
    workload("local_laplacian", local_laplacian, lambda r, *s: {"src": unit(r, *s), "boost": 1.5},
             IMAGES, UHD, UHD8K, tolerance=1e-4),
    workload("nl_means", nl_means, lambda r, *s: {"src": unit(r, *s), "falloff": 0.25},
             IMAGES, (1080, 1920), UHD, tolerance=1e-4),
    workload("iir_blur", iir_blur, lambda r, *s: {"src": unit(r, *s), "alpha": 0.125},
             IMAGES, UHD, UHD8K, tolerance=1e-5),
    workload("resize", resize, lambda r, h, w, to_h, to_w: {"src": bits(r, np.uint8, h, w, 4), "height": to_h, "width": to_w},
             [(1, 1, 3, 5), (37, 131, 90, 200), (130, 259, 47, 101)], (*UHD, 1440, 2560), (*UHD8K, 2880, 5120),
             tolerance=1),
    workload("conv_layer", conv_layer,
             lambda r, n, h, w, c, f: {"src": normal(r, n, h, w, c), "filter": normal(r, 3, 3, c, f), "bias": normal(r, f)},
             [(1, 4, 5, 3, 5), (2, 11, 19, 32, 40)], (4, 58, 58, 128, 128), (64, 58, 58, 128, 128), tolerance=1e-5),
    workload("matmul_f32", matmul, lambda r, m, k, n: {"a": normal(r, m, k), "b": normal(r, k, n)},
             PRODUCTS, (1024,) * 3, (4096,) * 3, tolerance=1e-5),
    workload("matmul_f16", matmul, lambda r, m, k, n: {"a": normal(r, m, k, dtype=f16), "b": normal(r, k, n, dtype=f16)},
             PRODUCTS, (1024,) * 3, (4096,) * 3, tolerance=2e-3),
    workload("matvec_i4", matvec_i4,
             lambda r, n, k: {"v": normal(r, k, dtype=f16), "packed": bits(r, np.uint8, n, k // 2),
                              "scales": normal(r, n, k // 32, dtype=f16)},
             [(3, 32), (67, 1056)], (11008, 4096), (28672, 8192), tolerance=1e-4),
    workload("softmax", lambda src: {"dst": normalised_exp(src).astype(f32)},
             lambda r, *s: {"src": normal(r, *s) * 5 + 100}, ROWS, (2048, 4096), (16384, 4096), tolerance=1e-4),
    workload("layernorm", layernorm, lambda r, n, c: {"src": normal(r, n, c) + 20, "gain": normal(r, c), "bias": normal(r, c)},
             [(1, 5), *ROWS[1:]], (2048, 4096), (16384, 4096), tolerance=1e-4),
    workload("total", lambda src: {"dst": f32(src.sum(dtype=f64))}, lambda r, n: {"src": unit(r, n)},
             [(0,), *VECTORS], (1 << 25,), (1 << 28,), tolerance=1e-4),
    workload("transpose", lambda src: {"dst": src.T}, lambda r, *s: {"src": normal(r, *s)},
             [(0, 3), *IMAGES], (4096, 4096), (8192, 8192)),
    workload("prefix_sum", lambda src: {"dst": src.cumsum(dtype=np.int32)}, lambda r, n: {"src": bits(r, np.int32, n)},
             VECTORS, (1 << 25,), (1 << 27,)),
    workload("attention", attention, lambda r, b, s: {name: normal(r, b, s, 128, dtype=f16) for name in "qkv"},
             [(1, 1), (2, 131)], (8, 1024), (32, 4096), tolerance=4e-3),
    workload("histogram", lambda src: {"bins": np.bincount(src, minlength=256).astype(np.uint32)},
             lambda r, n: {"src": bits(r, np.uint8, n)}, [(0,), *VECTORS], (1 << 25,), (1 << 28,)),
    workload("nbody", nbody, lambda r, n: {"bodies": unit(r, n, 4)}, [(2,), (131,)], (8192,), (131072,), tolerance=1e-4),
    workload("mandelbrot", mandelbrot, lambda r, h, w: {"height": h, "width": w},
             [(37, 131)], (1080, 1920), UHD8K, outliers=0.02),
]
# fmt: on
