"""One-operator models with random weights and quantisation. Each function adds one to a `Sketch`."""

import zlib
from functools import partial

import numpy as np

from tflite_model import Model

PADDINGS = {"same": 0, "valid": 1}
ACTIVATIONS = {None: 0, "relu": 1, "relu6": 3}
FULL = (1, 5, 6, 21)
BOTH, EVERY = ("int8", "int16"), ("int8", "int16", "uint8")


class Sketch(Model):
    """A model whose activations have one type, and real values within a given bound."""

    def __init__(self, name, dtype):
        super().__init__()
        self.random = np.random.default_rng(zlib.crc32(f"{name} {dtype}".encode()))
        self.dtype = np.dtype(dtype)
        self.limits = np.iinfo(dtype)
        self.ranges = {}

    def quantisation(self, bound):
        scale = 2 * bound * self.random.uniform(0.8, 1.25) / (self.limits.max - self.limits.min)
        middle = (self.limits.min + self.limits.max + 1) // 2
        return scale, 0 if self.dtype.itemsize > 1 else middle + int(self.random.integers(-30, 30))

    def source(self, shape, bound=4):
        return self.input(shape, self.dtype, *self.quantisation(bound))

    def result(self, shape, bound=4):
        return self.tensor(shape, self.dtype, *self.quantisation(bound))

    def like(self, x, shape):
        return self.tensor(shape, x.dtype, x.scale, x.zero_point)

    def values(self, shape, dtype=None):
        limits = np.iinfo(dtype or self.dtype)
        return self.random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)

    def sample(self, x):
        """Values for an input. Indices, counts and divisors have a range of their own."""
        if x.index in self.ranges:
            return self.random.integers(*self.ranges[x.index], x.shape).astype(x.dtype)
        return self.values(x.shape, x.dtype)

    def ranged(self, shape, dtype, low, high):
        x = self.input(shape, dtype)
        self.ranges[x.index] = low, high
        return x

    def two_of_four(self, shape):
        groups = self.random.permuted(np.broadcast_to([0, 0, 1, 1], (*shape[:-1], -(-shape[-1] // 4), 4)), axis=-1)
        return groups.reshape(*shape[:-1], -1)[..., : shape[-1]]

    def filter(self, x, shape, axis, kind="uniform", per_channel=True):
        """Weights and biases that keep results about as large as `x`. Each `kind` compresses in another way."""
        steps = {
            "uniform": lambda: self.random.integers(-127, 128, shape),
            "bell": lambda: self.random.laplace(0, 9, shape),
            "sparse": lambda: self.random.laplace(0, 30, shape) * (self.random.random(shape) < 0.15),
            "rare": lambda: self.random.integers(-127, 128, shape) * (self.random.random(shape) < 0.01),
            "clustered": lambda: self.random.choice([-101, -40, -7, 3, 19, 55, 90, 127], shape),
            "ternary": lambda: self.random.integers(-1, 2, shape),
            "two-of-four": lambda: self.random.integers(-127, 128, shape) * self.two_of_four(shape),
        }[kind]().clip(-127, 127).astype(np.int8)  # fmt: skip
        channels = shape[axis]
        norm = np.sqrt(np.square(steps, dtype=float).sum() / channels)
        is_symmetric = self.dtype != np.uint8
        scale = self.random.uniform(0.3, 1, channels if per_channel and is_symmetric else None) / norm
        if is_symmetric:
            weights = self.constant(steps, scale, 0, axis if per_channel else 0)
        else:
            weights = self.constant(steps.view(np.uint8), scale, 77)  # Nine bits, less the zero point.
        biases = self.random.uniform(-1, 1, channels) / (x.scale * scale)
        return weights, self.constant(biases.astype(np.int64 if self.dtype == np.int16 else np.int32), x.scale * scale)


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


def slide(x, kernel, stride, padding, dilation=(1, 1)):
    """The output's height and width, and the options that every windowed operator has."""
    sizes = [
        -(-(size - (padding == "valid") * (taps - 1) * gap) // step)
        for size, taps, step, gap in zip(x.shape[1:3], kernel, stride, dilation, strict=True)
    ]
    return sizes, {"padding": PADDINGS[padding], "strideH": stride[0], "strideW": stride[1]}


def convolve(m, x, depth, kernel=3, stride=1, dilation=1, padding="same", activation=None, depthwise=False, **weights):
    kernel, dilation = pair(kernel), pair(dilation)
    sizes, options = slide(x, kernel, pair(stride), padding, dilation)
    options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    options["fusedActivationFunction"] = ACTIVATIONS[activation]
    y = m.result((1, *sizes, depth))
    if depthwise:
        inputs = [x, *m.filter(x, (1, *kernel, depth), 3, **weights)]
        options["depthMultiplier"] = depth // x.shape[3]
        return m.apply("DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2D", **options)
    return m.apply("CONV_2D", [x, *m.filter(x, (depth, *kernel, x.shape[3]), 0, **weights)], y, "Conv2D", **options)


def conv(m, shape, depth, **options):
    return convolve(m, m.source((1, *shape)), depth, **options)


def depthwise(m, shape, multiplier=1, **options):
    return conv(m, shape, shape[2] * multiplier, depthwise=True, **options)


def transpose_conv(m, shape, depth, kernel, stride, padding):
    x = m.source((1, *shape))
    y = m.result((1, *(size * stride + (padding == "valid") * (kernel - stride) for size in shape[:2]), depth))
    weights, biases = m.filter(x, (depth, kernel, kernel, shape[2]), 0)
    options = {"padding": PADDINGS[padding], "strideH": stride, "strideW": stride}
    return m.apply("TRANSPOSE_CONV", [m.constant(y.shape), weights, x, biases], y, "TransposeConv", **options)


def dense(m, batch, inputs, outputs, **weights):
    x = m.source((batch, inputs))
    operands = [x, *m.filter(x, (outputs, inputs), 0, per_channel=False, **weights)]
    return m.apply("FULLY_CONNECTED", operands, m.result((batch, outputs)), "FullyConnected")


def matmul(m):
    return m.apply("BATCH_MATMUL", [m.source((2, 5, 19)), m.source((2, 19, 7))], m.result((2, 5, 7), 60), "BatchMatMul")


def pool(m, operator, shape, kernel, stride, padding):
    x, kernel = m.source((1, *shape)), pair(kernel)
    sizes, options = slide(x, kernel, pair(stride), padding)
    y = m.like(x, (1, *sizes, shape[2]))
    return m.apply(operator, [x], y, "Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **options)


def binary(m, operator, first, second, bounds=(4, 4), constant=None):
    """`constant` is the index of an operand that is one."""
    keeps_scale = operator in ("MINIMUM", "MAXIMUM")
    scales = [m.quantisation(4)] * 2 if keeps_scale or bounds is None else map(m.quantisation, bounds)
    operands = [
        m.constant(m.values(shape), *scale) if i == constant else m.input(shape, m.dtype, *scale)
        for i, (shape, scale) in enumerate(zip((first, second), scales, strict=True))
    ]
    shape = np.broadcast_shapes(first, second)
    y = m.like(operands[0], shape) if keeps_scale else m.result(shape, 40 if operator == "SQUARED_DIFFERENCE" else 9)
    options = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul"}.get(operator)
    return m.apply(operator, operands, y, options, **({"potScaleInt16": False} if operator in ("ADD", "SUB") else {}))


def unary(m, operator, bound=4, options=None, **fields):
    """TFLite divides these scales in float32 and Vela in float64. Dividing by a power of two, they agree."""
    x, (scale, zero_point) = m.source((1, 9, 11, 21)), m.quantisation(bound)
    return m.apply(operator, [x], m.tensor(x.shape, x.dtype, 2 ** round(np.log2(scale)), zero_point), options, **fields)


def squash(m, operator, shape=(1, 9, 11, 21), options=None, **fields):
    """An operator whose output has the quantisation that TFLite prescribes."""
    steps = 2**15 if m.dtype == np.int16 else 2**7 if operator == "TANH" else 2**8
    zero_point = m.limits.min if steps == 2**8 else (m.limits.min + m.limits.max + 1) // 2
    return m.apply(operator, [m.source(shape)], m.tensor(shape, m.dtype, 1 / steps, zero_point), options, **fields)


def softmax(m, shape):
    return squash(m, "SOFTMAX", shape, "Softmax", beta=1.0)


def prelu(m):
    slopes = m.constant(m.values((1, 1, 21)), *m.quantisation(1))
    return m.apply("PRELU", [m.source((1, 5, 6, 21)), slopes], m.result((1, 5, 6, 21)))


def requantise(m, dtype=None):
    y = m.tensor(FULL, dtype, 0.03, 9) if dtype else m.result(FULL, 3)
    return m.apply("QUANTIZE", [m.source(y.shape)], y)


def resize(m, operator, shape, size, **fields):
    x = m.source((1, *shape))
    options = {"RESIZE_BILINEAR": "ResizeBilinear", "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighbor"}[operator]
    return m.apply(operator, [x, m.constant(size)], m.like(x, (1, *size, shape[2])), options, **fields)


def pad(m, amounts, operator="PAD", options=None):
    x = m.source((1, 6, 7, 19))
    return m.apply(operator, [x, m.constant(amounts)], m.like(x, x.shape + np.sum(amounts, 1)), options)


def reduce(m, operator, shape, axes, bound=None):
    x, kept = m.source(shape), [1 if axis in axes else size for axis, size in enumerate(shape)]
    y = m.result(kept, bound) if bound else m.like(x, kept)
    return m.apply(operator, [x, m.constant(axes)], y, "Reducer", keepDims=True)


def arg_max(m):
    inputs = [m.source((1, 6, 7, 19)), m.constant(3)]
    return m.apply("ARG_MAX", inputs, m.tensor((1, 6, 7), np.int32), "ArgMax", outputType=2)


def rearrange(m, operator, function, argument, shape=(1, 6, 7, 19)):
    x = m.source(shape)
    return m.apply(operator, [x, m.constant(argument)], m.like(x, function(np.empty(shape), argument).shape))


def concatenate(m):
    x = m.source((1, 4, 5, 19))
    other = m.input((1, 4, 5, 6), x.dtype, x.scale, x.zero_point)
    return m.apply("CONCATENATION", [x, other], m.like(x, (1, 4, 5, 25)), "Concatenation", axis=3)


def network(m):
    """Wide enough in the middle for Vela to cascade it through rolling buffers, when it optimises for size."""
    x = convolve(m, m.source((1, 40, 24, 3)), 40, activation="relu", kind="bell")
    x = convolve(m, x, 40, depthwise=True, kernel=5)
    x = convolve(m, x, 24, kind="sparse")
    return convolve(m, x, 5, stride=2, padding="valid")


def case(name, function, *arguments, types=BOTH, **options):
    return name, types, lambda m: function(m, *arguments, **options)


def cases():
    """Name, types and builder."""
    yield case("conv", conv, (9, 11, 19), 37, types=EVERY)
    yield case("conv-1x1", conv, (5, 7, 70), 150, kernel=1, activation="relu", kind="bell")
    yield case("conv-rgb", conv, (17, 15, 3), 8, stride=2, activation="relu6", types=EVERY)
    yield case("conv-one-channel", conv, (12, 9, 1), 1, kernel=(4, 2), padding="valid")
    yield case("conv-large-kernel", conv, (14, 15, 5), 9, kernel=(10, 11), kind="sparse")
    yield case("conv-large-and-deep", conv, (10, 10, 32), 6, kernel=9, kind="rare")
    yield case("conv-strides", conv, (13, 14, 10), 17, stride=(3, 2), kind="clustered")
    yield case("conv-stride-4", conv, (17, 20, 4), 7, stride=4, kernel=4, padding="valid")
    yield case("conv-dilated", conv, (13, 12, 9), 18, kernel=5, dilation=2, kind="ternary")
    yield case("conv-dilated-rows", conv, (13, 12, 32), 7, dilation=(2, 1), padding="valid", per_channel=False)
    yield case("conv-dilated-3", conv, (13, 12, 6), 7, dilation=3)
    yield case("depthwise", depthwise, (9, 11, 37), types=EVERY)
    yield case("depthwise-strided", depthwise, (12, 11, 8), stride=2, padding="valid", activation="relu")
    yield case("depthwise-large-kernel", depthwise, (12, 13, 19), kernel=(9, 10), kind="bell")
    yield case("depthwise-dilated", depthwise, (12, 11, 150), kernel=5, dilation=2)
    yield case("depthwise-multiplier", depthwise, (8, 9, 1), multiplier=6)
    for padding in PADDINGS:
        yield case(f"transpose-conv-{padding}", transpose_conv, (5, 6, 9), 11, 3, 2, padding)
    yield case("transpose-conv-4x4", transpose_conv, (5, 6, 20), 5, 4, 2, "same")
    yield case("transpose-conv-stride-1", transpose_conv, (5, 6, 9), 11, 3, 1, "same")
    yield case("dense", dense, 1, 333, 141, kind="bell", types=EVERY)
    yield case("dense-batch", dense, 6, 50, 19)
    yield case("dense-long", dense, 1, 34000, 8, kind="sparse")
    yield case("matmul", matmul, types=("int8",))

    for name, operator in (("max-pool", "MAX_POOL_2D"), ("average-pool", "AVERAGE_POOL_2D")):
        yield case(name, pool, operator, (10, 12, 19), 2, 2, "valid", types=EVERY)
        yield case(f"{name}-padded", pool, operator, (9, 11, 19), (3, 4), (1, 2), "same", types=EVERY)
        yield case(f"{name}-whole", pool, operator, (25, 5, 70), (25, 5), 1, "valid")

    for operator in ("ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM"):
        name, operation = operator.lower(), partial(binary, operator=operator)
        yield case(name, operation, first=FULL, second=FULL, bounds=(2, 7), types=EVERY)
        yield case(f"{name}-channels", operation, first=FULL, second=(1, 1, 1, 21), bounds=(7, 2))
        yield case(f"{name}-pixels-first", operation, first=(1, 5, 6, 1), second=FULL, bounds=(7, 2))
        if operator in ("SUB", "MUL"):
            yield case(f"{name}-rows-first", operation, first=(1, 5, 1, 1), second=FULL, bounds=(2, 7))
            yield case(f"{name}-scalar", operation, first=FULL, second=(1, 1, 1, 1), constant=1)
            yield case(f"{name}-scalar-first", operation, first=(1, 1, 1, 1), second=FULL, constant=0)
    yield case("add-equal-scales", binary, "ADD", FULL, (1, 1, 6, 21), bounds=None)
    yield case("squared-difference", binary, "SQUARED_DIFFERENCE", FULL, FULL, types=("int8",))
    yield case("abs", unary, "ABS")
    yield case("relu", unary, "RELU")
    yield case("leaky-relu", unary, "LEAKY_RELU", options="LeakyRelu", alpha=0.2)
    yield case("prelu", prelu, types=("int8",))
    yield case("requantise", requantise)
    yield case("narrow", requantise, "int8", types=("int16", "uint8"))

    yield case("tanh", squash, "TANH", types=("int8", "uint8"))
    yield case("logistic", squash, "LOGISTIC", types=("int8",))
    yield case("hard-swish", unary, "HARD_SWISH", types=("int8", "uint8"))
    yield case("exp", unary, "EXP", 60)
    yield case("gelu", unary, "GELU", options="Gelu", types=("int8",))
    yield case("softmax", softmax, (7, 12), types=EVERY)
    yield case("softmax-image", softmax, (1, 4, 5, 37))

    for name, operator in (("nearest", "RESIZE_NEAREST_NEIGHBOR"), ("bilinear", "RESIZE_BILINEAR")):
        yield case(f"{name}-2x", resize, operator, (5, 6, 19), (10, 12))
        yield case(f"{name}-4x", resize, operator, (3, 4, 5), (12, 16))
        yield case(f"{name}-corners", resize, operator, (5, 6, 1), (9, 11), alignCorners=True)
        yield case(f"{name}-centres", resize, operator, (5, 6, 19), (10, 12), halfPixelCenters=True)

    yield case("pad", pad, [[0, 0], [1, 2], [3, 1], [0, 0]])
    yield case("pad-channels", pad, [[0, 0], [0, 0], [0, 0], [2, 5]])
    yield case("mirror-pad", pad, [[0, 0], [2, 1], [1, 3], [0, 0]], "MIRROR_PAD", "MirrorPad")
    yield case("mean", reduce, "MEAN", (1, 7, 9, 19), (1, 2), 1)
    yield case("mean-rows", reduce, "MEAN", (1, 7, 9, 19), (1,))
    yield case("mean-large", reduce, "MEAN", (1, 70, 66, 19), (1, 2), 2)
    yield case("mean-channels", reduce, "MEAN", (1, 1, 30, 19), (3,), 2)
    yield case("reduce-max", reduce, "REDUCE_MAX", (1, 7, 9, 19), (2,))
    yield case("arg-max", arg_max, types=("int8",))
    for order in ((0, 2, 1, 3), (0, 1, 3, 2), (0, 3, 1, 2)):
        yield case(f"transpose-{''.join(map(str, order))}", rearrange, "TRANSPOSE", np.transpose, order)
    yield case("tile", rearrange, "TILE", np.tile, (1, 2, 3, 2), (1, 3, 4, 16), types=("int8",))
    yield case("concatenate", concatenate)
    yield case("network", network)
