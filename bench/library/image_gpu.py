"""The peers of std/image.weft on a GPU. They may treat borders and rounding in their own way."""

from typing import Any

from ..field.job import Array, Function, Library, Peers
from ..field.libraries import cupy, pytorch
from ..field.vision.formulas import pixels, planes
from ..field.vision.geometry import torch_pyr_down, torch_sample, torch_warp


def eager(formula: Function) -> Peers:
    return pytorch(formula, compiled=False)


def to_gray(t: Library, F: Library, src: Array) -> Array:
    return (0.299 * src[..., 0] + 0.587 * src[..., 1] + 0.114 * src[..., 2]).round().byte()


def normalized(t: Library, F: Library, src: Array, mean: Array, deviation: Array) -> Array:
    return ((src / 255 - mean) / deviation).permute(2, 0, 1).contiguous()


def to_hsv(t: Library, F: Library, src: Array) -> Array:
    r, g, b = src.float().unbind(-1)
    high = src.amax(-1).float()
    span = high - src.amin(-1)
    turn = t.where(high == r, g - b, t.where(high == g, b - r + 2 * span, r - g + 4 * span)) / span.clamp(min=1)
    return t.stack([30 * turn % 180, 255 * span / high.clamp(min=1), high], -1).round().byte()


def decoded(t: Library, F: Library, src: Array) -> Array:
    v = src / 255
    return t.where(v > 0.04045, ((v + 0.055) / 1.055) ** 2.4, v / 12.92)


def to_lab(t: Library, F: Library, src: Array) -> Array:
    r, g, b = decoded(t, F, src).unbind(-1)
    xyz = 0.434 * r + 0.376 * g + 0.19 * b, 0.213 * r + 0.715 * g + 0.072 * b, 0.018 * r + 0.109 * g + 0.873 * b
    fx, fy, fz = (t.where(v > 0.008856, v ** (1 / 3), 7.787 * v + 16 / 116) for v in xyz)
    return t.stack([2.55 * (116 * fy - 16), 500 * (fx - fy) + 128, 200 * (fy - fz) + 128], -1).round().byte()


def from_nv12(t: Library, F: Library, src: Array) -> Array:
    h, w = src.shape[0] // 3, src.shape[1] // 2
    light = 1.164 * (src[: 2 * h].view(h, 2, w, 2) - 16.0).clamp(min=0)
    u, v = (src[2 * h :].view(h, 1, w, 1, 2) - 128.0).unbind(-1)
    rgb = t.stack([light + 1.596 * v, light - 0.813 * v - 0.391 * u, light + 2.018 * u], -1)
    return rgb.round().clamp(0, 255).byte().view(2 * h, 2 * w, 3)


def resized(mode: str) -> Peers:
    return eager(lambda t, F, src, height, width: pixels(F.interpolate(planes(src), (height, width), mode=mode)))


def warped(t: Library, F: Library, src: Array, matrix: Array, **_: int) -> Array:
    return torch_warp(t, F, src, matrix)


def undistorted(t: Library, F: Library, src: Array, camera: Array, distortion: Array) -> Array:
    k1, k2, p1, p2, k3 = distortion.unbind()
    u = (t.arange(src.shape[1], device=src.device) - camera[0, 2]) / camera[0, 0]
    v = (t.arange(src.shape[0], device=src.device)[:, None] - camera[1, 2]) / camera[1, 1]
    square = u * u + v * v
    gain = 1 + square * (k1 + square * (k2 + square * k3)) + 2 * (p1 * v + p2 * u)
    map_x = camera[0, 2] + camera[0, 0] * (u * gain + p2 * square)
    return torch_sample(t, F, src, map_x, camera[1, 2] + camera[1, 1] * (v * gain + p1 * square))


def prepared(
    t: Library, F: Library, src: Array, height: int, width: int, mean: Array, deviation: Array, **lens: Array
) -> Array:
    small = F.interpolate(planes(undistorted(t, F, src, **lens)), (height, width), mode="bilinear")
    return (small[0].flip(0) / 255 - mean[:, None, None]) / deviation[:, None, None]


def square(src: Array, radius: int) -> tuple[int, ...]:
    return (2 * radius + 1, 2 * radius + 1, 1)[: src.ndim]


def windowed(name: str) -> Peers:
    return cupy(lambda cp, nd, src, radius: getattr(nd, name)(src, size=square(src, radius)))


def mean(F: Library, image: Array, radius: int) -> Array:
    size = 2 * radius + 1
    return F.avg_pool2d(F.avg_pool2d(image, (1, size), 1, (0, radius)), (size, 1), 1, (radius, 0))


def separable(t: Library, F: Library, image: Array, across: Array, down: Array) -> Array:
    rows = F.conv2d(image.transpose(0, 1), across.view(1, 1, 1, -1), padding="same")
    return F.conv2d(rows, down.view(1, 1, -1, 1), padding="same").transpose(0, 1)


def gaussian(t: Library, F: Library, image: Array, radius: int, sigma: float) -> Array:
    taps = (-0.5 * (t.arange(-radius, radius + 1, device=image.device) / (sigma or 1.1)) ** 2).softmax(0)
    return separable(t, F, image, taps, taps)


def bilateral(t: Library, F: Library, src: Array, radius: int, sigma_color: float, sigma_space: float) -> Array:
    (h, w), image = src.shape[:2], planes(src)
    padded, steps = F.pad(image, (radius,) * 4, "reflect"), range(-radius, radius + 1)
    total: Any = 0
    weights: Any = 0
    for i, j in ((i, j) for i in steps for j in steps if i * i + j * j <= radius * radius):
        other = padded[..., radius + i : radius + i + h, radius + j : radius + j + w]
        unlike = (other - image).abs().sum(1, keepdim=True)
        weight = (-0.5 * ((unlike / sigma_color) ** 2 + (i * i + j * j) / sigma_space**2)).exp()
        total, weights = total + weight * other, weights + weight
    return pixels(total / weights)


def guided(t: Library, F: Library, guide: Array, src: Array, radius: int, eps: float) -> Array:
    g, s = planes(guide), planes(src)
    mean_g, mean_s = mean(F, g, radius), mean(F, s, radius)
    slope = (mean(F, g * s, radius) - mean_g * mean_s) / (mean(F, g * g, radius) - mean_g * mean_g + eps)
    return pixels(mean(F, slope, radius) * g + mean(F, mean_s - slope * mean_g, radius))


def slopes(cp: Library, nd: Library, src: Array) -> tuple[Array, Array]:
    return nd.sobel(src, 1, cp.float32), nd.sobel(src, 0, cp.float32)


def harris(cp: Library, nd: Library, src: Array, block_size: int, k: float) -> Array:
    dx, dy = slopes(cp, nd, src)
    xx, xy, yy = (nd.uniform_filter(product, block_size) for product in (dx * dx, dx * dy, dy * dy))
    return xx * yy - xy * xy - k * (xx + yy) ** 2


def equalized(t: Library, F: Library, src: Array) -> Array:
    below = src.flatten().bincount(minlength=256).cumsum(0)
    return (below * (255 / src.numel())).byte()[src.int()]


def matched(t: Library, F: Library, src: Array, pattern: Array) -> Array:
    image, weights = planes(src), planes(pattern) - pattern.float().mean()
    spread = F.avg_pool2d(image * image, pattern.shape, 1) - F.avg_pool2d(image, pattern.shape, 1) ** 2
    return F.conv2d(image, weights) * (spread * pattern.numel() * (weights * weights).sum()).rsqrt()


def ssim(t: Library, F: Library, first: Array, second: Array) -> Array:
    a, b = planes(first) / 255, planes(second) / 255
    p, q, squares, cross = gaussian(t, F, t.cat([a, b, a * a + b * b, a * b], 1), 5, 1.5)[0]
    above = (2 * p * q + 1e-4) * (2 * (cross - p * q) + 9e-4)
    return (above / ((p * p + q * q + 1e-4) * (squares - p * p - q * q + 9e-4))).mean()


# For what PyTorch has no one call. At 4K these are timed under torch.compile too.
FORMULAS: dict[str, Function] = {
    "to_floats": lambda t, F, src: src / 255,
    "normalize_planes": normalized,
    "rgb_to_gray": to_gray,
    "rgb_to_hsv": to_hsv,
    "rgb_to_lab": to_lab,
    "srgb_to_linear": decoded,
    "nv12_to_rgb": from_nv12,
    "warp_affine": warped,
    "warp_perspective": warped,
    "undistort": undistorted,
    "pyr_down": torch_pyr_down,
    "chain": prepared,
}

PEERS: dict[str, Peers] = {
    "to_bytes": eager(lambda t, F, src: (src * 255).round().byte()),
    "gray_to_rgb": eager(lambda t, F, src: src[..., None].expand(-1, -1, 3).contiguous()),
    "rgb_to_bgr": eager(lambda t, F, src: src.flip(-1)),
    "resize_nearest": eager(
        lambda t, F, src, height, width: F.interpolate(src.permute(2, 0, 1)[None], (height, width))
    ),
    "resize_linear": resized("bilinear"),
    "resize_cubic": resized("bicubic"),
    "resize_area": resized("area"),
    "remap": eager(torch_sample),
    "box_blur": windowed("uniform_filter") | eager(lambda t, F, src, radius: pixels(mean(F, planes(src), radius))),
    "gaussian_blur": eager(lambda t, F, src, radius, sigma: pixels(gaussian(t, F, planes(src), radius, sigma)))
    | cupy(
        lambda cp, nd, src, radius, sigma: nd.gaussian_filter(
            src, (sigma or 1.1, sigma or 1.1, 0), truncate=radius / (sigma or 1.1)
        )
    ),
    "median_blur": windowed("median_filter"),
    "bilateral_filter": eager(bilateral),
    "guided_filter": eager(guided),
    "filter2d": cupy(lambda cp, nd, src, weights: nd.correlate(src, weights[..., None])),
    "separable_filter": cupy(lambda cp, nd, src, across, down: nd.correlate1d(nd.correlate1d(src, down, 0), across, 1)),
    "sobel": cupy(slopes),
    "laplacian": cupy(lambda cp, nd, src: nd.laplace(src, cp.float32)),
    "erode": windowed("minimum_filter"),
    "dilate": windowed("maximum_filter"),
    "erode_with": cupy(lambda cp, nd, src, shape: nd.minimum_filter(src, footprint=shape)),
    "dilate_with": cupy(lambda cp, nd, src, shape: nd.maximum_filter(src, footprint=shape)),
    "morph_open": windowed("grey_opening"),
    "morph_close": windowed("grey_closing"),
    "morph_gradient": windowed("morphological_gradient"),
    "histogram": eager(lambda t, F, src: src.flatten().bincount(minlength=256)),
    "equalize_histogram": eager(equalized),
    "threshold_binary": eager(lambda t, F, src, level, value: (src > level).byte() * value),
    "threshold_adaptive": cupy(
        lambda cp, nd, src, radius, offset: src > nd.uniform_filter(src, 2 * radius + 1, cp.float32) - offset
    ),
    "integral": eager(lambda t, F, src: src.cumsum(1, dtype=t.int32).cumsum(0, dtype=t.int32)),
    "integral_floats": eager(lambda t, F, src: src.cumsum(1).cumsum(0)),
    "connected_components": cupy(lambda cp, nd, src: nd.label(src, [[1] * 3] * 3)),
    "distance_transform": cupy(lambda cp, nd, src: nd.distance_transform_edt(src, float64_distances=False)),
    "harris_corners": cupy(harris),
    "match_template": eager(matched),
    "ssim": eager(ssim),
}


def peers_of(function: str, compiled: bool) -> Peers:
    """None, where neither library has the function or a short formula for it."""
    if function not in FORMULAS:
        return PEERS.get(function, {})
    return eager(FORMULAS[function]) | (pytorch(FORMULAS[function]) if compiled else {})
