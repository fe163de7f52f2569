"""Products with 4-bit weights."""

from typing import Any

import numpy as np

from ..job import F16, F32, Array, Call, Library
from ..libraries import onnx_session, tensors
from .define import layer
from .values import normal, positive


def unpacked(t: Library, packed: Array, scales: Array) -> Array:
    levels = t.stack((packed & 15, packed >> 4), -1).view(len(packed), -1, 128).to(scales.dtype) - 8
    return (levels * scales[..., None]).flatten(1)


def dense_peer(**arguments: Any) -> Call:
    """The product with weights that were unpacked beforehand."""
    import torch

    x, packed, scales = tensors(arguments).values()
    w = unpacked(torch, packed, scales)
    return lambda: x @ w.T


def tinygemm_peer(x: Array, packed: Array, scales: Array) -> Call:
    import torch

    w, x = torch._convert_weight_to_int4pack(packed << 4 | packed >> 4, 8), x.bfloat16()
    affine = torch.stack((scales.T, torch.zeros_like(scales.T)), -1).bfloat16().contiguous()
    return lambda: torch._weight_int4pack_mm(x, w, 128, affine)


def matmul_nbits_peer(x: Array, packed: Array, scales: Array) -> Call:
    from onnx import TensorProto, helper, numpy_helper

    node = helper.make_node(
        "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", K=x.shape[1], N=len(packed), block_size=128
    )
    constants = [
        numpy_helper.from_array(packed.reshape(len(packed), -1, 64), "w"),
        numpy_helper.from_array(scales.ravel(), "s"),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph([node], "int4", *ends, constants), opset_imports=versions, ir_version=9)
    return onnx_session(model.SerializeToString(), {"x": x})


for suffix, rows, dtype in (("_1", 1, F32), ("_16", 16, F32), ("_16_f16", 16, F16)):
    layer(
        "int4_matmul",
        lambda rng, m, n, k, dtype=dtype: {
            "x": normal(rng, m, k, dtype=dtype),
            "packed": rng.integers(0, 256, (n, k // 2), np.uint8),
            "scales": positive(rng, n, k // 128, dtype=dtype) / 64,
        },
        lambda t, F, x, packed, scales: x @ unpacked(t, packed, scales).T,
        [(rows, 5, 128), (rows, 130, 512)],
        (rows, 4096, 4096),
        (rows, 14336, 4096),
        dtype=dtype,
        peers=(
            {"torch dense": dense_peer, "onnxruntime": matmul_nbits_peer},
            {"torch dense": dense_peer, "torch int4": tinygemm_peer},
        ),
        suffix=suffix,
    )
