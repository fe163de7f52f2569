"""Attention, for a prompt, for training and for one new token."""

from typing import Any

import numpy as np

from ..job import F16, F32, Array, Call, Library, Values
from ..libraries import torch_peer
from .define import layer
from .values import normal

for suffix, dtype in (("", F32), ("_f16", F16)):
    layer(
        "attention_prefill",
        lambda rng, b, g, s, dtype=dtype: {
            name: normal(rng, b, heads, s, 128, dtype=dtype) for name, heads in (("q", 4 * g), ("k", g), ("v", g))
        },
        lambda t, F, q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        [(1, 1, 5), (2, 2, 150)],
        (1, 2, 512),
        (2, 8, 4096) if dtype == F16 else (1, 4, 2048),
        dtype=dtype,
        suffix=suffix,
    )


def attention_and_log_total(t: Library, F: Library, q: Array, k: Array, v: Array) -> Values:
    score = q @ k.mT / 128**0.5
    return {"dst": score.softmax(-1) @ v, "log_total": score.logsumexp(-1)}


layer(
    "attention_training_f16",
    lambda rng, b, s: {name: normal(rng, b, s, 128, dtype=F16) for name in "qkv"},
    attention_and_log_total,
    [(1, 5), (2, 150)],
    (8, 512),
    (32, 2048),
    dtype=F16,
    peers=({}, {"torch": torch_peer(lambda t, F, q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None]))}),
)


def decode(t: Library, F: Library, q: Array, k: Array, v: Array, length: int) -> Array:
    grouped = q.view(len(q), -1, 4, 128)
    return F.scaled_dot_product_attention(grouped, k[:, :, : int(length)], v[:, :, : int(length)]).reshape(q.shape)


def decode_peer(length: Array, **arguments: Any) -> Call:
    return torch_peer(decode)(length=int(length), **arguments)


for suffix, dtype in (("", F32), ("_f16", F16)):
    layer(
        "attention_decode",
        lambda rng, b, g, s, used, dtype=dtype: {
            "q": normal(rng, b, 4 * g, 128, dtype=dtype),
            "k": normal(rng, b, g, s, 128, dtype=dtype),
            "v": normal(rng, b, g, s, 128, dtype=dtype),
            "length": np.array(used, np.int32),
        },
        decode,
        [(1, 1, 8, 1), (2, 2, 300, 211)],
        (1, 8, 4096, 3000),
        (8 if dtype == F16 else 2, 8, 8192, 6000),
        dtype=dtype,
        peers=({"torch": decode_peer}, {"torch": decode_peer}),
        suffix=suffix,
    )
