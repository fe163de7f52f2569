"""Models of the operators that Vela leaves to the CPU, or that keep a state. Each function adds one to a `Sketch`."""

from dataclasses import replace

import numpy as np

from ethosu_sim.operators import EVERY, FULL, case, squash, unary

INT8, INT16 = ("int8",), ("int16",)
ABSENT = None


def variable(m, *declaration):
    state = m.tensor(*declaration)
    m.graph.tensors[state.index].isVariable = True
    return state


def weights(m, shape, bound, dtype=np.int8):
    """Floats in a model of floats."""
    if m.dtype == np.int32:
        return m.constant(m.random.uniform(-bound, bound, shape).astype(np.float32))
    return m.constant(m.values(shape, dtype), bound * m.random.uniform(0.5, 1) / np.iinfo(dtype).max)


def biases(m, count, scale):
    values = m.random.uniform(-1, 1, count)
    return (
        m.constant(values.astype(np.float32)) if scale is None else m.constant((values / scale).astype(np.int32), scale)
    )


def with_absent(m, operands):
    return [replace(m.inputs[0], index=-1) if operand is ABSENT else operand for operand in operands]


def lstm(m, x, width, time_major=False, cell_bits=11, limit=10.0):
    batch, is_real = x.shape[int(time_major)], x.scale is None
    result = ("float32",) if is_real else ("int8", 1 / 120, -9)
    fed = [weights(m, (width, x.shape[2]), 0.4) for _ in range(4)]
    back = [weights(m, (width, width), 0.9) for _ in range(4)]
    added = [biases(m, width, None if is_real else x.scale * gate.scale) for gate in fed]
    cell = ("float32",) if is_real else ("int16", 2.0**-cell_bits)
    states = [variable(m, (batch, width), *kind) for kind in (result, cell)]
    operands = with_absent(m, [x, *fed, *back, *[ABSENT] * 3, *added, *[ABSENT] * 2, *states, *[ABSENT] * 4])
    options = {"fusedActivationFunction": 4, "cellClip": limit, "timeMajor": time_major}
    y = m.tensor((*x.shape[:2], width), *result)
    m.apply("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, y, "UnidirectionalSequenceLSTM", **options)
    if not is_real:
        m.graph.operators[-1].intermediates = [m.tensor((0,), *result).index for _ in range(5)]
    return y


def svdf(m, x, units, rank, memory=4):
    (batch, depth), filters, is_real = x.shape, units * rank, x.scale is None
    state = variable(m, (batch, filters * memory), *(("float32",) if is_real else ("int16", 16 / 2**15)))
    features, times = weights(m, (filters, depth), 0.4), weights(m, (filters, memory), 0.4, np.int16)
    operands = [x, features, times, biases(m, units, None if is_real else state.scale * times.scale), state]
    y = m.tensor((batch, units), "float32") if is_real else m.result((batch, units), 6)
    return m.apply("SVDF", operands, y, "SVDF", rank=rank, fusedActivationFunction=1)


def moved(m, operator, shape, result, *constants, options=None, **fields):
    x = m.source(shape)
    return m.apply(operator, [x, *map(m.constant, constants)], m.like(x, result), options, **fields)


def positive(m, operator, bound):
    x = m.input(FULL, m.dtype, 8 / m.limits.max, m.limits.min if m.dtype == np.int8 else 0)
    m.ranges[x.index] = (m.limits.min if m.dtype == np.int8 else 2000), m.limits.max
    return m.apply(operator, [x], m.result(FULL, bound))


def normalise(m):
    return m.apply("L2_NORMALIZATION", [m.source(FULL)], m.tensor(FULL, m.dtype, 1 / 128, m.limits.min + 128), "L2Norm")


def shifted(m, operator):
    x, y = (m.input(FULL, np.int16, scale) for scale in (2**-12, 2**-15))
    return m.apply(operator, [x, y], m.like(x, FULL), operator.title(), potScaleInt16=True)


def wide_softmax(m):
    return m.apply("SOFTMAX", [m.source((7, 12))], m.tensor((7, 12), "int16", 2**-16, -(2**15)), "Softmax", beta=1.0)


def widen(m):
    return m.apply("QUANTIZE", [m.source(FULL)], m.tensor(FULL, "int32", 1e-5, 7))


def narrow_bias(m):
    x, filters = m.source((1, 5, 6, 7)), weights(m, (9, 2, 2, 7), 0.3)
    operands = [x, filters, biases(m, 9, x.scale * filters.scale)]
    m.apply("CONV_2D", operands, y := m.result((1, 5, 6, 9)), "Conv2D", strideH=1, strideW=1, quantizedBiasType=2)
    return y


def unbiased(m):
    operands = with_absent(m, [m.source((3, 50)), weights(m, (19, 50), 0.2), ABSENT])
    return m.apply("FULLY_CONNECTED", operands, m.result((3, 19)), "FullyConnected")


def broadcast(m):
    y = moved(m, "BROADCAST_TO", (5, 1, 3), (2, 5, 4, 3), [2, 5, 4, 3])
    m.model.operatorCodes[-1].version = 2
    return y


def decide(m, operator):
    signs = m.apply("GREATER", [m.source((40, 2)), m.source((40, 2))], m.tensor((40, 2), bool))
    return m.apply(operator, [signs, m.constant([1])], m.tensor((40,), bool), "Reducer")


def choose_rows(m, operator):
    x = m.source((40,) if operator == "SELECT_V2" else (40, 3))
    return m.apply(
        operator, [decide(m, "REDUCE_ANY"), x, m.input(x.shape, x.dtype, x.scale, x.zero_point)], m.like(x, x.shape)
    )


def cpu_cases():
    """Name, types and builder, as `operators.cases` gives them."""
    yield case("lstm", lambda m: lstm(m, m.source((2, 7, 9)), 10), types=INT8)
    yield case("lstm-steps-first", lambda m: lstm(m, m.source((7, 2, 9)), 10, True, 13, 0.6), types=INT8)
    yield case("lstm-coarse-cell", lambda m: lstm(m, m.source((1, 30, 9)), 10, False, 9, 0.0), types=INT8)
    yield case("svdf", lambda m: svdf(m, m.source((2, 9)), 11, 2), types=INT8)
    yield case("tanh", squash, "TANH", types=INT16)
    yield case("logistic", squash, "LOGISTIC", types=INT16)
    yield case("elu", unary, "ELU", types=INT8)
    yield case("gelu-tanh", unary, "GELU", options="Gelu", approximate=True, types=INT8)
    yield case("log", positive, "LOG", 3)
    yield case("rsqrt", positive, "RSQRT", 2)
    yield case("normalise", normalise, types=("int8", "uint8"))
    yield case("add-shifted", shifted, "ADD", types=INT16)
    yield case("sub-shifted", shifted, "SUB", types=INT16)
    yield case("softmax-wide", wide_softmax, types=INT8)
    yield case("widen", widen, types=INT16)
    yield case("conv-narrow-bias", narrow_bias, types=INT16)
    yield case("dense-unbiased", unbiased)
    for name, fields in {"corners": {"alignCorners": True}, "centres": {"halfPixelCenters": True}}.items():
        arguments = "RESIZE_BILINEAR", (1, 5, 6, 3), (1, 17, 13, 3), [17, 13]
        yield case(f"bilinear-odd-{name}", moved, *arguments, options="ResizeBilinear", types=EVERY, **fields)
    arguments = (1, 3, 4, 18), (1, 9, 12, 2)
    yield case("depth-to-space", moved, "DEPTH_TO_SPACE", *arguments, options="DepthToSpace", blockSize=3, types=INT8)
    yield case(
        "space-to-depth", moved, "SPACE_TO_DEPTH", *arguments[::-1], options="SpaceToDepth", blockSize=3, types=INT8
    )
    arguments = (2, 5, 7, 3), (12, 3, 3, 3), [2, 3], [[1, 0], [0, 2]]
    yield case("space-to-batch", moved, "SPACE_TO_BATCH_ND", *arguments, types=INT8)
    yield case("batch-to-space", moved, "BATCH_TO_SPACE_ND", *arguments[1::-1], *arguments[2:], types=INT8)
    yield case("all", decide, "REDUCE_ALL", types=INT8)
    for operator in ("SELECT", "SELECT_V2"):
        yield case(f"{operator.lower()}-rows", choose_rows, operator, types=INT8)
    yield case("broadcast", broadcast, types=INT8)
