"""TensorFlow Lite models, compiled as Weft, against its reference kernels. Every quantised byte must match."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft

pytest.importorskip("ai_edge_litert")

from conftest import ROOT
from ethosu_sim.cpu_operators import cpu_cases, lstm, svdf
from ethosu_sim.operators import Sketch, cases, network
from ethosu_sim.u85_operators import u85_cases
from tflite_model import Model, reference, references, schema

LOGIC = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal", "and", "or", "not", "select")
FURTHER = [case for case in u85_cases() if case[0] in (*LOGIC, "divide", "reverse-2")]
QUANTISED = [
    pytest.param(name, dtype, build, id=f"{name}-{dtype}", marks=[pytest.mark.slow] if dtype == "int16" else [])
    for name, types, build in (*cases(), *cpu_cases(), *FURTHER)
    for dtype in types
]


STATE_TYPES = {schema.TensorType.INT8: np.int8, schema.TensorType.INT16: np.int16}


def load(model, folder):
    (folder / "model.tflite").write_bytes(model)
    return weft.load(folder / "model.tflite")


def check_exact(name, dtype, build, folder, device="cpu"):
    m = Sketch(name, dtype)
    model = m.finish(build(m))
    states = [np.zeros(x.shape, STATE_TYPES[x.type]) for x in m.graph.tensors if x.isVariable]
    runs = [[m.sample(x) for x in m.inputs] for _ in range(5 if states else 1)]
    compiled = load(model, folder)
    for inputs, [expected] in zip(runs, references(model, runs), strict=True):
        assert len(np.unique(expected)) > (1 if expected.dtype == bool else 4), (
            "the model saturates, and so shows little"
        )
        assert_array_equal(compiled(*inputs, *states, device=device), expected, strict=True)


@pytest.mark.parametrize(("name", "dtype", "build"), QUANTISED)
def test_quantised_operator(name, dtype, build, tmp_path):
    check_exact(name, dtype, build, tmp_path)


def test_a_network_is_exact_on_every_device(device, tmp_path):
    def classifier(m):
        x = network(m)
        return m.apply("SOFTMAX", [x], m.tensor(x.shape, x.dtype, 1 / 256, -128), "Softmax", beta=1.0)

    check_exact("classifier", "int8", classifier, tmp_path, device)


X = (2, 4, 6, 3)
SAME = {"strideH": 1, "strideW": 2}
# The operator, its operands, the shape of its result, and its options. A tuple is an input, and a list a constant.
FLOAT_CASES = [
    *(
        (name, [X], X)
        for name in ["ABS", "COS", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LOG", "LOGISTIC", "NEG", "RELU", "RELU6"]
    ),
    *((name, [X], X) for name in ["RELU_N1_TO_1", "RSQRT", "SIN", "SQRT", "SQUARE", "TANH", "CAST"]),
    *((name, [X], X) for name in ["CEIL", "ELU", "LOG_SOFTMAX", "ROUND", "SIGN", "ZEROS_LIKE"]),
    ("L2_NORMALIZATION", [X], X, "L2Norm", {}),
    ("FILL", [[2, 3], ()], (2, 3)),
    *(
        (name, [X, (3,)], X)
        for name in ["FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "POW", "PRELU", "SQUARED_DIFFERENCE"]
    ),
    *((name, [X, (3,)], X, name.title(), {"fusedActivationFunction": 2}) for name in ("ADD", "SUB", "MUL", "DIV")),
    ("LEAKY_RELU", [X], X, "LeakyRelu", {"alpha": 0.3}),
    ("SOFTMAX", [X], X, "Softmax", {"beta": 0.5}),
    ("CONV_2D", [X, (9, 3, 2, 3), (9,)], (2, 4, 3, 9), "Conv2D", SAME),
    ("DEPTHWISE_CONV_2D", [X, (1, 3, 2, 6), (6,)], (2, 4, 3, 6), "DepthwiseConv2D", SAME | {"depthMultiplier": 2}),
    ("FULLY_CONNECTED", [X, (5, 18), (5,)], (8, 5), "FullyConnected", {}),
    ("BATCH_MATMUL", [X, (4, 5, 3)], (2, 4, 6, 5), "BatchMatMul", {"adjY": True}),
    ("AVERAGE_POOL_2D", [X], (2, 4, 3, 3), "Pool2D", SAME | {"filterHeight": 3, "filterWidth": 2}),
    *((name, [X, [1, -1]], (2, 6), "Reducer", {}) for name in ("MEAN", "SUM", "REDUCE_MIN")),
    ("RESIZE_BILINEAR", [X, [7, 5]], (2, 7, 5, 3), "ResizeBilinear", {"halfPixelCenters": True}),
    ("RESHAPE", [X, [4, -1]], (4, 36)),
    ("SQUEEZE", [(2, 1, 3, 1)], (2, 3, 1), "Squeeze", {"squeezeDims": [1]}),
    ("EXPAND_DIMS", [X, [-2]], (2, 4, 6, 1, 3)),
    ("PACK", [X, X], (2, 4, 2, 6, 3), "Pack", {"valuesCount": 2, "axis": 2}),
    ("UNPACK", [(3, 1, 4)], (3, 4), "Unpack", {"num": 1, "axis": 1}),
    ("SPLIT", [[1], X], X, "Split", {"numSplits": 1}),
    ("SPLIT_V", [X, [-1], [2]], X, "SplitV", {"numSplits": 1}),
    ("SLICE", [X, [0, 1, 2, 0], [2, -1, 3, 2]], (2, 3, 3, 2)),
    (
        "STRIDED_SLICE",
        [X, [1, 0, -2, 0], [2, 0, 0, 2], [1, -1, -2, 1]],
        (4, 2, 2),
        "StridedSlice",
        {"beginMask": 2, "endMask": 2, "shrinkAxisMask": 1},
    ),
    ("GATHER", [X, [5, 0]], (2, 4, 2, 3), "Gather", {"axis": 2}),
    ("GATHER_ND", [X, [[1, 3], [0, 2]]], (2, 6, 3)),
    ("PADV2", [X, [[0, 0], [1, 0], [0, 2], [0, 0]], (1,)], (2, 5, 8, 3)),
    ("SHAPE", [X], (4,), "Shape", {"outType": 2}),
    ("ARG_MIN", [X, [2]], (2, 4, 3), "ArgMin", {"outputType": 2}),
]


@pytest.mark.parametrize("case", FLOAT_CASES, ids=lambda case: case[0])
def test_float_operator(case, tmp_path):
    operator, operands, shape, options, fields = (*case, None, {})[:5]
    m = Model()
    tensors = [m.input(item, np.float32) if isinstance(item, tuple) else m.constant(item) for item in operands]
    result = m.tensor(shape, np.int32 if operator in ("SHAPE", "ARG_MIN", "CAST") else np.float32)
    model = m.finish(m.apply(operator, tensors, result, options, **fields))
    low = 0.1 if operator in ("LOG", "SQRT", "RSQRT", "POW") else -3
    inputs = [np.random.default_rng(x.index).uniform(low, 3, x.shape).astype(np.float32) for x in m.inputs]
    assert_allclose(load(model, tmp_path)(*inputs), reference(model, inputs)[0], 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(("layer", "shape", "options"), [(lstm, (2, 5, 7), (6, False, 0, 0.5)), (svdf, (2, 7), (5, 2))])
def test_a_state_of_floats(layer, shape, options, tmp_path):
    m = Sketch("floats", "int32")
    model = m.finish(layer(m, m.input(shape, np.float32), *options))
    states = [np.zeros(x.shape, np.float32) for x in m.graph.tensors if x.isVariable]
    runs = [[m.random.uniform(-3, 3, shape).astype(np.float32)] for _ in range(5)]
    compiled = load(model, tmp_path)
    for inputs, [expected] in zip(runs, references(model, runs), strict=True):
        assert_allclose(compiled(*inputs, *states), expected, 1e-5, 1e-5, strict=True)


def test_floats_in_and_out(tmp_path):
    m = Model()
    steps = m.apply("QUANTIZE", [m.input((500,), np.float32)], m.tensor((500,), np.int8, 0.25, 3))
    model = m.finish(m.apply("DEQUANTIZE", [steps], m.tensor((500,), np.float32)))
    values = np.arange(-250, 250, dtype=np.float32) * 0.375
    assert_array_equal(load(model, tmp_path)(values), reference(model, [values])[0], strict=True)


def test_each_operator_in_the_manual_has_a_case():
    claimed = set(
        re.findall(r"`(\w+)`", (ROOT / "docs/networks.md").read_text().split("### Tensor")[1].split("\n\n")[1])
    )
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    tested = {case[0] for case in FLOAT_CASES} | {"DEQUANTIZE"}
    for name, dtype, build in (case.values for case in QUANTISED):
        build(m := Sketch(name, dtype))
        tested |= {names[code.builtinCode] for code in m.model.operatorCodes}
    assert claimed == tested


def test_refusals(tmp_path):
    m = Model()
    x = m.apply("UNIQUE", [m.input(X, np.float32)], m.tensor(X, np.float32))
    with pytest.raises(weft.CompileError, match="lacks these of its operators: RFFT2D, UNIQUE"):
        load(m.finish(m.apply("RFFT2D", [x], m.tensor(X, np.float32))), tmp_path)
    m = Sketch("wide", "int32")
    with pytest.raises(weft.CompileError, match=r"operator 0, TANH: .* not for wider ones"):
        load(m.finish(m.apply("TANH", [m.source(X)], m.result(X))), tmp_path)
    with pytest.raises(weft.CompileError, match="cannot import"):
        load(m.finish()[:90], tmp_path)
