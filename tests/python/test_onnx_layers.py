"""The modes of layers that ONNX's own tests leave out, against PyTorch."""

import numpy as np
import pytest
from onnx import helper

import weft
from onnx_model import Graph

pytestmark = pytest.mark.slow

# For each of ONNX's gates, which of PyTorch's it is.
GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}


def recurrent_model(kind, layer, **attributes):
    def stacked(name):
        parts = (getattr(layer, f"{name}_l0{way}").detach().numpy() for way in ("", "_reverse"))
        return np.stack([part.reshape(len(GATES[kind]), -1)[GATES[kind]].reshape(part.shape) for part in parts])

    g = Graph()
    inputs = [
        g.input("x", ["steps", "batch", layer.input_size]),
        g.name_of(stacked("weight_ih")),
        g.name_of(stacked("weight_hh")),
        g.name_of(np.hstack([stacked("bias_ih"), stacked("bias_hh")])),
        g.input("lengths", ["batch"], np.int32),
        g.input("first", [2, "batch", layer.hidden_size]),
    ]
    attributes |= {"direction": "bidirectional", "hidden_size": layer.hidden_size}
    g.nodes.append(helper.make_node(kind, inputs, ["all", "last"], **attributes))
    return g.finish(y="all", state="last")


@pytest.mark.parametrize(
    ("kind", "options", "attributes"),
    [
        ("RNN", {"nonlinearity": "relu"}, {"activations": ["Relu", "Relu"]}),
        ("GRU", {}, {"linear_before_reset": 1}),
        ("LSTM", {}, {}),
    ],
)
def test_sequences_of_different_lengths_both_ways(torch, load, device, kind, options, attributes):
    layer = getattr(torch.nn, kind)(5, 20, bidirectional=True, **options)
    x, first, lengths = torch.randn(7, 3, 5), torch.randn(2, 3, 20), np.int32([7, 4, 1])
    with torch.no_grad():
        start = (first, torch.zeros_like(first)) if kind == "LSTM" else first
        packed, last = layer(torch.nn.utils.rnn.pack_padded_sequence(x, lengths), start)
    steps = torch.nn.utils.rnn.pad_packed_sequence(packed)[0].reshape(7, 3, 2, 20).transpose(1, 2)
    y, state = load(recurrent_model(kind, layer, **attributes))(x.numpy(), lengths, first.numpy(), device=device)
    np.testing.assert_allclose(y, steps, atol=1e-5)
    np.testing.assert_allclose(state, last[0] if kind == "LSTM" else last, atol=1e-5)


@pytest.mark.parametrize("attributes", [{"clip": 1.0}, {"activations": ["Sigmoid", "Relu"] * 2}])
def test_other_gates_are_refused(torch, load, attributes):
    with pytest.raises(weft.CompileError, match="Weft lacks its"):
        load(recurrent_model("GRU", torch.nn.GRU(5, 20, bidirectional=True), **attributes))


@pytest.mark.parametrize(("mode", "name"), [("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic")])
def test_a_grid_far_outside_its_image(torch, load, mode, name):
    image, grid = torch.randn(2, 3, 6, 9), 2 * torch.randn(2, 11, 13, 2)
    cases = [(padding, corners) for padding in ("zeros", "border", "reflection") for corners in (False, True)]
    g = Graph()
    operands = g.input("image", image.shape), g.input("grid", grid.shape)
    outputs = [g.GridSample(*operands, mode=mode, padding_mode=case[0], align_corners=int(case[1])) for case in cases]
    program = load(g.finish(**{f"y{i}": output for i, output in enumerate(outputs)}))
    for found, case in zip(program(image.numpy(), grid.numpy()), cases, strict=True):
        np.testing.assert_allclose(found, torch.nn.functional.grid_sample(image, grid, name, *case), atol=3e-5)
