"""Models that Vela puts wholly on U85 alone, or that reach what only U85 has: chains, weight formats, kept sums."""

import numpy as np

from ethosu_sim.operators import EVERY, FULL, case, conv, convolve, dense, depthwise, pool, rearrange, reduce, resize

INT8, INT32 = ("int8",), ("int32",)


def compare(m, operator):
    """With few values, so that some are equal."""
    x, y = (m.input(shape, m.dtype, 0.5, 3) for shape in (FULL, (1, 5, 1, 21)))
    m.ranges |= {x.index: (-3, 3), y.index: (-3, 3)}
    return m.apply(operator, [x, y], m.tensor(FULL, bool))


def logic(m, operator, count=2):
    return m.apply(operator, [m.ranged(FULL, bool, 0, 2) for _ in range(count)], m.tensor(FULL, bool))


def select(m):
    x = m.source(FULL)
    other = m.input(FULL, x.dtype, x.scale, x.zero_point)
    return m.apply("SELECT", [m.ranged(FULL, bool, 0, 2), x, other], m.like(x, FULL))


def whole(m, operator, low, high, options=None):
    """An operator on 32-bit integers, whose second operand is from `low` up to `high`."""
    operands = [m.ranged(FULL, np.int32, -(2**20), 2**20), m.ranged((1, 1, 6, 21), np.int32, low, high)]
    return m.apply(operator, operands, m.tensor(FULL, np.int32), options)


def cast(m, dtype):
    return m.apply("CAST", [m.input(FULL, m.dtype, 1.0)], m.tensor(FULL, dtype, 1.0))


def both_broadcast(m):
    operands = [m.source((1, 5, 1, 21)), m.source((1, 1, 6, 1), 7)]
    return m.apply("SUB", operands, m.result(FULL, 9), "Sub", potScaleInt16=False)


def arg_max(m, axis, dtype):
    shape, kind = (1, 16, 17, 19), {np.int32: 2, np.int64: 4}[dtype]
    x = m.source(shape)
    m.ranges[x.index] = -9, 9  # So that there are ties.
    y = m.tensor(np.delete(shape, axis), dtype)
    return m.apply("ARG_MAX", [x, m.constant(axis)], y, "ArgMax", outputType=kind)


def gather(m, dtype):
    x = m.source((13, 21))
    return m.apply("GATHER", [x, m.ranged((9,), dtype, 0, 13)], m.like(x, (9, 21)), "Gather")


def scatter(m):
    x, indices = m.source((5, 21)), m.constant([[7], [0], [3], [12], [4]])
    return m.apply("SCATTER_ND", [indices, x, m.constant([13, 21])], m.like(x, (13, 21)))


def matmul(m, rows, inner, columns):
    operands = [m.source((2, rows, inner)), m.source((2, inner, columns))]
    return m.apply("BATCH_MATMUL", operands, m.result((2, rows, columns), 12 * inner**0.5), "BatchMatMul")


def variable_filter(m):
    x, weights = m.source((1, 5, 6, 9)), m.input((7, 3, 3, 9), np.int8, 0.002)
    m.ranges[weights.index] = -127, 128
    biases = m.constant(m.random.integers(-9999, 9999, 7, np.int32), x.scale * 0.002)
    return m.apply("CONV_2D", [x, weights, biases], m.result((1, 3, 4, 7)), "Conv2D", padding=1, strideH=1, strideW=1)


def chain(m):
    """Only the last of the four results need reach memory."""
    x = convolve(m, m.source((1, 9, 11, 19)), 37)
    x = m.apply("ADD", [x, m.source(x.shape)], m.result(x.shape, 7), "Add", potScaleInt16=False)
    x = m.apply("MUL", [m.source((1, 1, 1, 37), 1), x], m.result(x.shape), "Mul")
    return m.apply(
        "SUB", [m.constant(m.values((1,)), *m.quantisation(2)), x], m.result(x.shape), "Sub", potScaleInt16=False
    )


def transposed_conv_result(m):
    x = convolve(m, m.source((1, 9, 11, 19)), 37)
    return m.apply("TRANSPOSE", [x, m.constant((0, 3, 2, 1))], m.like(x, (1, 37, 11, 9)))


def u85_cases():
    """Name, types and builder."""
    for kind in ("uniform", "ternary", "clustered", "two-of-four"):
        yield case(f"deep-{kind}", conv, (4, 5, 200), 150, kernel=(1, 2), kind=kind)
        yield case(f"shallow-{kind}", conv, (9, 9, 16), 70, kernel=(4, 3), stride=2, kind=kind)
        yield case(f"dense-{kind}", dense, 1, 512, 300, kind=kind, types=EVERY if kind == "uniform" else INT8)
    yield case("conv-stride-5", conv, (23, 21, 9), 20, stride=(5, 4))
    yield case("depthwise-stride-3", depthwise, (14, 13, 40), kernel=(5, 4), stride=3)
    yield case("depthwise-stride-4", depthwise, (17, 18, 19), stride=4)
    yield case("max-pool-stride-4", pool, "MAX_POOL_2D", (17, 18, 19), 3, 4, "same")
    yield case("average-pool-stride-4", pool, "AVERAGE_POOL_2D", (17, 18, 19), 3, 4, "valid")
    yield case("matmul-wide", matmul, 20, 150, 70)
    yield case("variable-filter", variable_filter, types=INT8)
    yield case("chain", chain)
    yield case("both-broadcast", both_broadcast)

    for operator in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
        yield case(operator.lower(), compare, operator, types=INT8)
    yield case("and", logic, "LOGICAL_AND", types=INT8)
    yield case("or", logic, "LOGICAL_OR", types=INT8)
    yield case("not", logic, "LOGICAL_NOT", 1, types=INT8)
    yield case("select", select)
    yield case("divide", whole, "DIV", 1, 900, "Div", types=INT32)
    yield case("add", whole, "ADD", -(2**29), 2**29, "Add", types=INT32)
    yield case("mul", whole, "MUL", -2000, 2000, "Mul", types=INT32)
    yield case("cast-up", cast, np.int32)
    yield case("cast-down", cast, np.int8, types=("int16", "int32"))

    yield case("reduce-min", reduce, "REDUCE_MIN", (1, 7, 9, 19), (1,))
    yield case("arg-max-rows", arg_max, 1, np.int32, types=INT8)
    yield case("arg-max-channels", arg_max, 3, np.int64, types=INT8)
    yield case("gather", gather, np.int32)
    yield case("gather-64", gather, np.int64, types=INT8)
    yield case("scatter", scatter, types=INT8)
    for axis in (1, 2, 3):
        yield case(f"reverse-{axis}", rearrange, "REVERSE_V2", np.flip, (axis,), (1, 6, 7, 37))
    for order in ((0, 2, 3, 1), (0, 3, 2, 1)):
        yield case(
            f"transpose-{''.join(map(str, order))}",
            rearrange,
            "TRANSPOSE",
            np.transpose,
            order,
            types=("int8", "int32"),
        )
    yield case("conv-and-transpose", transposed_conv_result)
    yield case("nearest-3x", resize, "RESIZE_NEAREST_NEIGHBOR", (5, 6, 19), (15, 18), halfPixelCenters=True)
    yield case("nearest-down", resize, "RESIZE_NEAREST_NEIGHBOR", (12, 15, 19), (4, 5), halfPixelCenters=True)
    yield case("bilinear-8x", resize, "RESIZE_BILINEAR", (3, 4, 19), (24, 16), halfPixelCenters=True)
