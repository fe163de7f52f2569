"""Writes small ONNX models of the kinds that PyTorch exports."""

import numpy as np
from onnx import helper, numpy_helper


class Graph:
    """A graph under construction. Any other attribute is an operator: `g.Add(x, y)` returns its output's name."""

    def __init__(self, dtype=np.float32):
        self.nodes, self.inputs, self.constants = [], [], []
        self.dtype, self.random = dtype, np.random.default_rng(0)

    def input(self, name, shape, dtype=None):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def weights(self, *shape):
        return (self.random.standard_normal(shape) / np.sqrt(np.prod(shape) / max(shape))).astype(self.dtype)

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand, self.dtype if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(values, f"layers.{len(self.constants)}.weight"))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def apply(*operands, **attributes):
            output = f"/{len(self.nodes)}/{operator}_output_0"
            self.nodes.append(helper.make_node(operator, [*map(self.name_of, operands)], [output], **attributes))
            return output

        return apply

    def finish(self, **outputs):
        self.nodes += [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def classifier(dtype=np.float32, side=20, quantises=False):
    """A residual network with each kind of convolution, whose widths fill a block of weights, or do not."""
    g = Graph(dtype)

    def conv(x, outputs, inputs, size, **attributes):
        filters = g.weights(outputs, inputs, size, size)
        if quantises:
            scales = np.abs(filters).max((1, 2, 3)) / 127
            steps = np.round(filters / scales[:, None, None, None]).astype(np.int8)
            filters = g.DequantizeLinear(steps, scales, axis=0)
        return g.Conv(x, filters, g.weights(outputs), pads=[size // 2] * 4, **attributes)

    x = g.Relu(conv(g.input("images", ["batch", 3, side, side]), 64, 3, 5, strides=[2, 2]))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.Clip(conv(g.Relu(conv(x, 96, 64, 3)), 96, 1, 3, group=96), 0.0, 6.0)
    x = g.Relu(g.Add(x, conv(g.HardSwish(conv(y, 24, 48, 3, group=2)), 64, 24, 1)))
    features = g.Flatten(g.GlobalAveragePool(x))
    return g.finish(logits=g.Gemm(features, g.weights(125, 64), g.weights(125), transB=1), maps=x)


def quantised_layers(zero):
    """Each kind of product between quantisers. The last two have scales that differ among the terms of a sum."""
    g = Graph()
    x = g.input("images", ["batch", 3, 20, 20])

    def rounded(value):
        return g.DequantizeLinear(g.QuantizeLinear(value, 0.03, zero), 0.03, zero)

    def weights(*shape, axis):
        scales = g.random.uniform(0.5, 1, shape[axis]).astype(np.float32)
        return g.DequantizeLinear(g.random.integers(-128, 128, shape, np.int8), scales, axis=axis)

    planes, rows = rounded(x), rounded(g.Reshape(x, [-1, 100]))
    return g.finish(
        maps=g.Conv(planes, weights(40, 3, 3, 3, axis=0), g.weights(40), pads=[1, 2, 0, 1], strides=[2, 1]),
        product=g.MatMul(planes, weights(20, 20, axis=1)),
        dense=g.Gemm(rows, weights(70, 100, axis=0), g.weights(70), transB=1, alpha=0.5),
        by_terms=g.MatMul(rows, weights(100, 100, axis=0)),
        by_channels=g.Conv(planes, weights(3, 3, 3, 3, axis=1)),
    )


def decoder(dtype=np.float32):
    """One layer with a key-value cache, shapes that are worked out as it runs, and a shared embedding."""
    g = Graph(dtype)
    table = g.name_of(g.weights(190, 64) / 4)
    x = g.Gather(table, g.input("input_ids", ["batch", "sequence"], np.int64))
    batch, new = (g.Gather(g.Shape(x), [axis]) for axis in (0, 1))
    normal = g.LayerNormalization(x, g.weights(64), g.weights(64))

    def heads():
        split = g.Reshape(g.MatMul(normal, g.weights(64, 64) / 2), g.Concat(batch, new, [-1, 16], axis=0))
        return g.Transpose(split, perm=[0, 2, 1, 3])

    keys, values = (g.Concat(g.input(f"past.{part}", ["batch", 4, "past", 16]), heads(), axis=2) for part in "kv")
    total = g.Squeeze(g.Shape(keys, start=2, end=3))
    places = g.Range(0, total, 1)
    is_seen = g.LessOrEqual(places, g.Unsqueeze(g.Slice(places, g.Neg(new), [2**63 - 1]), [1]))
    scores = g.Div(g.MatMul(heads(), g.Transpose(keys, perm=[0, 1, 3, 2])), 4.0)
    mixed = g.MatMul(g.Softmax(g.Where(is_seen, scores, -1e4)), values)
    rows = g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [-1, 64])
    x = g.Add(x, g.Reshape(g.Gelu(g.Gemm(rows, g.weights(64, 64), g.weights(64))), g.Shape(x)))
    return g.finish(**{"logits": g.MatMul(x, g.Transpose(table)), "present.k": keys})


def decoder_inputs(batch, new, past, dtype=np.float32):
    random = np.random.default_rng(1)
    caches = {f"past.{part}": random.standard_normal((batch, 4, past, 16)).astype(dtype) for part in "kv"}
    return {"input_ids": random.integers(0, 190, (batch, new))} | caches
