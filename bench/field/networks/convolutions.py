"""Convolutions and pools, in NCHW."""

from ..job import F16, F32
from .define import layer
from .values import normal, positive, weights

layer(
    "conv_stem",
    lambda rng, n, h, f: {"src": normal(rng, n, 3, h, h), "w": weights(rng, f, 3, 7, 7)},
    lambda t, F, src, w: F.conv2d(src, w, stride=2, padding=3),
    [(1, 9, 5), (2, 40, 64)],
    (2, 224, 64),
    (64, 224, 64),
    onnx=True,
)

for suffix, dtype in (("", F32), ("_f16", F16)):
    layer(
        "conv3x3_bn_relu",
        lambda rng, n, c, h, dtype=dtype: {
            "src": normal(rng, n, c, h, h, dtype=dtype),
            "w": weights(rng, c, c, 3, 3, dtype=dtype),
            "mean": normal(rng, c),
            "variance": positive(rng, c),
            "gain": positive(rng, c),
            "bias": normal(rng, c),
        },
        lambda t, F, src, w, mean, variance, gain, bias: F.batch_norm(
            F.conv2d(src, w, padding=1), mean, variance, gain, bias
        ).relu(),
        [(1, 3, 5), (2, 64, 14)],
        (2, 128, 28),
        (64, 128, 28),
        dtype=dtype,
        onnx=True,
        suffix=suffix,
    )

layer(
    "conv_depthwise",
    lambda rng, n, c, h: {"src": normal(rng, n, c, h, h), "w": weights(rng, c, 7, 7), "bias": normal(rng, c)},
    lambda t, F, src, w, bias: F.conv2d(src, w[:, None], bias, padding=3, groups=len(w)),
    [(1, 3, 5), (2, 20, 14)],
    (8, 384, 14),
    (128, 384, 14),
    onnx=True,
)

layer(
    "conv_grouped",
    lambda rng, n, c, p, h: {"src": normal(rng, n, c, h, h), "w": weights(rng, c, p, 3, 3)},
    lambda t, F, src, w: F.conv2d(src, w, padding=1, groups=w.shape[0] // w.shape[1]),
    [(1, 6, 3, 5), (2, 64, 16, 14)],
    (4, 512, 16, 14),
    (128, 512, 16, 14),
    onnx=True,
)

layer(
    "global_average_pool",
    lambda rng, n, c, h: {"src": normal(rng, n, c, h, h)},
    lambda t, F, src: F.adaptive_avg_pool2d(src, 1).flatten(1),
    [(1, 3, 5), (2, 70, 7)],
    (16, 2048, 7),
    (256, 2048, 7),
    onnx=True,
)


layer(
    "resnet_stem",
    lambda rng, n, h, f: {"src": normal(rng, n, 3, h, h), "w": weights(rng, f, 3, 7, 7), "bias": normal(rng, f)},
    lambda t, F, src, w, bias: F.max_pool2d(F.conv2d(src, w, bias, stride=2, padding=3).relu(), 3, 2, 1),
    [(1, 9, 5), (2, 40, 64)],
    (1, 224, 64),
    (64, 224, 64),
    onnx=True,
)
