"""Writes model.tflite, which tells four shapes apart, and frames of them that it has not seen, into this folder.

Its convolutions are fixed: they find edges in 16 directions. The last layer is fitted by least squares.
Before it the features are normalised, so that contrast does not matter. The NPU cannot do that, and the CPU does.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tflite_model import Model

Floats = NDArray[np.floating]

LABEL_COUNT = 4  # Disc, square, diamond, triangle.
HEIGHT, WIDTH = 48, 64
ZOOM = 5  # Of a frame, beside the model's input.
CONFIDENCE = 8  # The logit that fitting aims at for the right label; for the others it is 0.


def draw(random: np.random.Generator, label: int, zoom: int) -> Floats:
    """A bright shape on a dark ground, as red, green and blue from 0 to 1."""
    radius = random.uniform(13, 17)
    down, across = np.mgrid[: HEIGHT * zoom, : WIDTH * zoom] / zoom
    y, x = (down - random.uniform(22, 26)) / radius, (across - random.uniform(22, 42)) / radius
    reach = [
        np.hypot(x, y),
        np.maximum(abs(x), abs(y)) * 1.15,
        (abs(x) + abs(y)) * 0.85,
        np.maximum(y * 1.3, abs(x) * 2 - y),
    ]
    inside = (reach[label] < 1)[..., None]
    return np.where(inside, random.uniform(0.75, 0.95, 3), random.uniform(0.05, 0.2, 3))


def convolve(images: Floats, weights: Floats, biases: Floats) -> Floats:
    """In steps of 2, with no padding, and rectified."""
    windows = np.lib.stride_tricks.sliding_window_view(images, weights.shape[1:3], (1, 2))[:, ::2, ::2]
    return np.asarray(np.maximum(np.tensordot(windows, weights, ((4, 5, 3), (1, 2, 3))) + biases, 0))


def make_model(random: np.random.Generator) -> bytes:
    labels = np.arange(240) % LABEL_COUNT
    pictures = np.stack([draw(random, int(label), 2).mean(2) for label in labels])
    activations = [pictures.reshape(-1, HEIGHT, 2, WIDTH, 2, 1).mean((2, 4))]

    y, x = np.mgrid[-2:3, -2:3]
    angles = np.arange(16)[:, None, None] * np.pi / 8
    edges = ((x * np.cos(angles) + y * np.sin(angles)) * np.exp(-(x * x + y * y) / 4))[..., None] / 5
    # Each direction is narrowed by taking away the two at right angles to it.
    narrowed = np.eye(16) - 2.5 * (np.roll(np.eye(16), 4, 1) + np.roll(np.eye(16), -4, 1))
    layers = [(edges, np.full(16, -0.03)), (narrowed[:, None, None] * np.ones((2, 2, 1)) / 4, np.zeros(16))]
    for weights, biases in layers:
        activations.append(convolve(activations[-1], weights, biases))
    means = activations[-1].mean((1, 2))
    features = means / np.linalg.norm(means, axis=1, keepdims=True)
    centred, wanted = features - features.mean(0), CONFIDENCE * (np.eye(LABEL_COUNT)[labels] - 1 / LABEL_COUNT)
    dense = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(centred.shape[1]), centred.T @ wanted).T

    model = Model()

    def quantised(weights: Floats, biases: Floats, input_scale: float) -> list[object]:
        scale = abs(weights).max() / 127
        return [
            model.constant(np.round(weights / scale).astype(np.int8), scale),
            model.constant(np.round(biases / scale / input_scale).astype(np.int32), scale * input_scale),
        ]

    tensor = model.input((1, HEIGHT, WIDTH, 1), np.int8, 1 / 255, -128)
    for (weights, biases), seen in zip(layers, activations[1:], strict=True):
        result = model.tensor((1, *seen.shape[1:]), np.int8, seen.max() / 255, -128)
        options = {"padding": 1, "strideH": 2, "strideW": 2, "fusedActivationFunction": 1}
        tensor = model.apply(
            "CONV_2D", [tensor, *quantised(weights, biases, tensor.scale)], result, "Conv2D", **options
        )
    result = model.tensor((1, features.shape[1]), np.int8, 1.2 * means.max() / 255, -128)
    tensor = model.apply("MEAN", [tensor, model.constant([1, 2])], result, "Reducer")
    tensor = model.apply("L2_NORMALIZATION", [tensor], model.tensor(tensor.shape, np.int8, 1 / 128), "L2Norm")
    operands = [tensor, *quantised(dense, -dense @ features.mean(0), tensor.scale)]
    result = model.tensor((1, LABEL_COUNT), np.int8, 1.5 * CONFIDENCE / 127)
    return bytes(model.finish(model.apply("FULLY_CONNECTED", operands, result, "FullyConnected")))


def main() -> None:
    random = np.random.default_rng(0)
    Path("model.tflite").write_bytes(make_model(random))
    for index in range(2 * LABEL_COUNT):
        picture = draw(random, index % LABEL_COUNT, ZOOM)
        levels = np.round((picture + random.normal(0, 0.04, picture.shape)).clip(0, 1) * [31, 63, 31])
        (levels @ [1 << 11, 1 << 5, 1]).astype("<u2").tofile(f"frame{index}.rgb565")


if __name__ == "__main__":
    main()
