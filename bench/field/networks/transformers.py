"""The layers of a transformer, and a whole one."""

from typing import Any

import numpy as np

from ..job import F16, F32, Array, Library, Rng, Values
from .define import layer
from .values import normal, positive, weights

layer(
    "rms_norm_residual",
    lambda rng, r, c: {"x": normal(rng, r, c), "skip": normal(rng, r, c), "gain": positive(rng, c)},
    lambda t, F, x, skip, gain: {"stream": (stream := x + skip), "dst": F.rms_norm(stream, gain.shape, gain, 1e-6)},
    [(3, 5), (17, 512)],
    (256, 4096),
    (8192, 4096),
    compiled=True,
)


layer(
    "gelu_mlp",
    lambda rng, m, d: {
        "x": normal(rng, m, d),
        "up": weights(rng, 4 * d, d),
        "up_bias": normal(rng, 4 * d),
        "down": weights(rng, d, 4 * d),
        "down_bias": normal(rng, d),
    },
    lambda t, F, x, up, up_bias, down, down_bias: F.linear(F.gelu(F.linear(x, up, up_bias)), down, down_bias),
    [(3, 5), (70, 64)],
    (128, 768),
    (8192, 768),
    onnx=True,
)

layer(
    "linear_f16",
    lambda rng, m, n, k: {"x": normal(rng, m, k, dtype=F16), "w": weights(rng, n, k, dtype=F16)},
    lambda t, F, x, w: F.linear(x, w),
    [(3, 5, 9), (130, 128, 320)],
    (128, 768, 768),
    (4096, 4096, 4096),
    dtype=F16,
)

layer(
    "rope",
    lambda rng, b, h, s, d: {"x": normal(rng, b, h, s, d), "cosine": normal(rng, s, d), "sine": normal(rng, s, d)},
    lambda t, F, x, cosine, sine: (
        x * cosine + t.cat((-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]), -1) * sine
    ),
    [(1, 2, 3, 6), (2, 3, 17, 128)],
    (1, 32, 512, 128),
    (4, 32, 2048, 128),
    compiled=True,
)


layer(
    "embedding",
    lambda rng, b, s, v, d: {
        "tokens": rng.integers(0, v, (b, s)),
        "table": normal(rng, v, d),
        "places": normal(rng, s, d),
    },
    lambda t, F, tokens, table, places: F.embedding(tokens, table) + places,
    [(1, 3, 7, 5), (2, 33, 100, 64)],
    (4, 512, 30522, 384),
    (64, 1024, 50257, 768),
    onnx=True,
)

layer(
    "top_k",
    lambda rng, r, v: {"logits": rng.permuted(np.tile(np.linspace(-8, 8, v, dtype=F32), (r, 1)), axis=1)},
    lambda t, F, logits: dict(zip(("values", "indices"), logits.topk(8), strict=True)),
    [(1, 8), (5, 1000)],
    (16, 50257),
    (64, 128256),
    onnx=True,
)


def encoder_layer(
    t: Library,
    F: Library,
    x: Array,
    qkv: Array,
    qkv_bias: Array,
    mix: Array,
    mix_bias: Array,
    up: Array,
    up_bias: Array,
    down: Array,
    down_bias: Array,
    gains: Array,
    biases: Array,
) -> Array:
    b, s, d = x.shape
    q, k, v = F.linear(x, qkv, qkv_bias).view(b, s, 3, -1, 64).permute(2, 0, 3, 1, 4)
    mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(b, s, d)
    x = F.layer_norm(x + F.linear(mixed, mix, mix_bias), (qkv.shape[1],), gains[0], biases[0])
    return F.layer_norm(
        x + F.linear(F.gelu(F.linear(x, up, up_bias)), down, down_bias), (qkv.shape[1],), gains[1], biases[1]
    )


def encoder_inputs(rng: Rng, b: int, s: int, d: int, dtype: Any) -> Values:
    given = {"x": normal(rng, b, s, d, dtype=dtype)}
    for name, shape in {"qkv": (3 * d, d), "mix": (d, d), "up": (4 * d, d), "down": (d, 4 * d)}.items():
        given |= {
            name: weights(rng, *shape, dtype=dtype),
            f"{name}_bias": normal(rng, shape[0], scale=0.1, dtype=dtype),
        }
    return given | {"gains": positive(rng, 2, d, dtype=dtype), "biases": normal(rng, 2, d, dtype=dtype)}


for suffix, dtype in (("", F32), ("_f16", F16)):
    layer(
        "encoder_layer",
        lambda rng, b, s, d, dtype=dtype: encoder_inputs(rng, b, s, d, dtype),
        encoder_layer,
        [(1, 3, 64), (2, 70, 128)],
        (1, 128, 768),
        (32 if dtype == F16 else 8, 512, 768),
        dtype=dtype,
        onnx=True,
        compiled=dtype == F16,
        suffix=suffix,
    )
