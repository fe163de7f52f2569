"""The kernels that a .pte may call beside its delegates, against PyTorch. Arguments follow its own schemas."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ethosu.containers import LEVEL, Program

X, ROW, IMAGE, TRUTH = (2, 3, 4), (4,), (1, 2, 4, 5), "bool"
UNARY = "abs alias_copy ceil clone cos erf exp floor gelu neg reciprocal relu round sigmoid sin tanh"
# The operator, its overload, and its first arguments. A tuple is the shape of floats, and an array a constant.
CASES = [
    *((name, "default", X) for name in UNARY.split()),
    *((name, "default", np.float32([0.1, 2, 30])) for name in ("log", "rsqrt", "sqrt")),
    *((name, "Tensor", X, ROW) for name in ("add", "sub", "mul", "div", "eq", "ge", "gt")),
    *((name, "Scalar", X, 0.3) for name in ("add", "le", "lt", "ne")),
    *((name, "default", X, ROW) for name in ("maximum", "minimum")),
    *((name, "default", X, 1, False) for name in ("_softmax", "_log_softmax")),
    *((name, "default", X, [0, -1]) for name in ("amax", "amin")),
    *((name, "default", TRUTH, TRUTH) for name in ("logical_and", "logical_or")),
    ("logical_not", "default", TRUTH),
    ("where", "self", TRUTH, X, ROW),
    ("pow", "Tensor_Scalar", X, 2),
    ("hardtanh", "default", X, -0.5, 1),
    ("leaky_relu", "default", X, 0.2),
    ("clamp", "default", X, None, 0.5),
    ("argmax", "default", X, -2),
    ("argmin", "default", X),
    ("mean", "dim", X, [1], True),
    ("sum", "dim_IntList", X, [0, 2]),
    ("mm", "default", (3, 4), (4, 5)),
    ("bmm", "default", X, (2, 4, 5)),
    ("addmm", "default", (5,), (3, 4), np.float32(np.arange(20).reshape(4, 5))),
    ("convolution", "default", IMAGE, (6, 1, 2, 3), (6,), [2, 1], [0, 1], [1, 2], False, [0, 0], 2),
    ("convolution", "default", IMAGE, (2, 3, 3, 3), None, [2, 2], [1, 1], [1, 1], True, [1, 0], 1),
    ("_to_copy", "default", X),
    ("view_copy", "default", X, [4, -1]),
    ("squeeze_copy", "dim", IMAGE, 0),
    ("unsqueeze_copy", "default", X, 1),
    ("permute_copy", "default", X, [-1, 0, 1]),
    ("expand_copy", "default", (3, 1), [2, 3, 4]),
    ("cat", "default", [X, (2, 1, 4)], 1),
    ("slice_copy", "Tensor", X, 2, 1, 2**63 - 1, 2),
    ("select_copy", "int", X, 1, -1),
    ("split_with_sizes_copy", "default", X, [1, 3], 2),
    ("constant_pad_nd", "default", X, [1, 2, 0, 3], 0.5),
    ("embedding", "default", (5, 4), np.int64([[4, 0], [2, 2]])),
    ("index_select", "default", X, 2, np.int64([3, 0])),
    ("full", "default", [2, 3], 1.5),
    ("full_like", "default", X, 7),
    ("scalar_tensor", "default", 2.5),
    ("upsample_nearest2d", "vec", IMAGE, [7, 9], None),
    ("upsample_nearest2d", "vec", IMAGE, None, [1.5, 2.5]),
    ("upsample_bilinear2d", "vec", IMAGE, [7, 9], True, None),
    ("upsample_bilinear2d", "vec", IMAGE, None, False, [1.5, 2.5]),
]


def add_call(p, torch, inputs, name, overload, *given):
    """Returns the call's results in the program, and as PyTorch computes them."""
    random = np.random.default_rng(len(inputs))

    def both(argument):
        if isinstance(argument, np.ndarray):
            return p.constant(argument), torch.from_numpy(argument)
        if isinstance(argument, list) and isinstance(argument[0], tuple):
            indices, tensors = zip(*map(both, argument), strict=True)
            return p.value(indices), list(tensors)
        if not isinstance(argument, tuple) and argument != TRUTH:
            return p.value(argument), argument
        values = random.random(X) < 0.5 if argument == TRUTH else np.float32(random.integers(-8, 9, argument) / 4 + 0.1)
        inputs[p.tensor(values.shape, values.dtype.name)] = values
        return [*inputs][-1], torch.from_numpy(values)

    operator = getattr(getattr(torch.ops.aten, name), overload)
    indices, arguments = zip(*map(both, given), strict=True)
    defaults = [p.value(argument.default_value) for argument in operator._schema.arguments[len(given) :]]
    expected = operator(*arguments)
    arrays = [tensor.numpy() for tensor in (expected if isinstance(expected, list) else [expected])]
    results = tuple(p.tensor(array.shape, array.dtype.name) for array in arrays)
    p.kernel(
        f"aten::{name}", *indices, *defaults, *([p.value(results), p.value(None)] if len(results) > 1 else results * 2)
    )
    return results, arrays


@pytest.mark.slow
def test_every_kernel_in_one_method(importer):
    import torch

    p, inputs, outputs, expected = Program(), {}, [], []
    for case in CASES:
        results, arrays = add_call(p, torch, inputs, *case)
        outputs += results
        expected += [(case, array) for array in arrays]
    importer(p.method([*inputs], outputs).finish(), "--target", f"ethos-u55-128:{LEVEL}")
    for result, (case, array) in zip(importer.run(*inputs.values(), outputs=len(outputs)), expected, strict=True):
        assert_allclose(result, array, 1e-5, 1e-5, err_msg=str(case), strict=True)


def test_orders_of_axes_and_scales_by_channel(importer):
    p, shape, last = Program(), (1, 3, 2, 4), (0, 2, 3, 1)
    scales, zeros = np.float32([0.5, 2, 3]), np.int64([1, 0, -4])
    x, real, turned, same = (
        p.tensor(shape, "int8", last),
        *(p.tensor(shape, "float32", order) for order in (last, None, None)),
    )
    flat = p.tensor((24,), "float32")
    p.kernel(
        "quantized_decomposed::dequantize_per_channel", x, p.constant(scales), p.constant(zeros), p.value(1), real, real
    )
    p.kernel("dim_order_ops::_to_dim_order_copy", real, p.value(False), p.value([0, 1, 2, 3]), turned, turned)
    p.kernel("dim_order_ops::_clone_dim_order", turned, p.value(False), p.value(None), same, same)
    p.kernel("executorch_prim::et_view", same, p.value([24]), flat)
    importer(p.method([x], [real, flat]).finish(), "--target", f"ethos-u55-128:{LEVEL}")
    values = np.arange(24, dtype=np.int8).reshape(1, 2, 4, 3)
    in_place, by_planes = importer.run(values, outputs=2)
    assert in_place.tolist() == ((values - zeros) * scales).tolist()
    assert by_planes.tolist() == in_place.transpose(0, 3, 1, 2).ravel().tolist()


def test_each_kernel_in_the_manual_has_a_case(root):
    listed = (root / "docs/networks.md").read_text().split("### ExecuTorch")[1].split("\n\n")[2]
    others = (
        "quantize_per_tensor dequantize_per_tensor dequantize_per_channel _to_dim_order_copy _clone_dim_order et_view"
    )
    assert set(re.findall(r"`(\w+)`", listed)) == {case[0] for case in CASES} | set(others.split())
