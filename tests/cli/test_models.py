"""`weft import` of a model as source, and photographs as its inputs."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from PIL import Image

from onnx_model import Graph, classifier, quantised_layers

PHOTO = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
BATCH = (PHOTO.transpose(2, 0, 1)[None] / 255).astype(np.float32)


@pytest.fixture
def expected(weft):
    weft.write("model.onnx", (model := classifier()).SerializeToString())
    Image.fromarray(PHOTO).save(weft.folder / "photo.png")
    return ReferenceEvaluator(model).run(None, {"images": BATCH})[0]


def test_a_bundle_classifies_a_photograph(weft, expected):
    weft("import", "model.onnx", "-o", "model.wfb", "--shape", "batch=1", "--entry", "net", "--header", "model.h")
    [entry] = json.loads(weft("inspect", "model.wfb", "--json").stdout)["entries"]
    assert (entry["name"], entry["parameters"][0]["shape"]) == ("net", ["1", "3", "20", "20"])
    weft("run", "model.wfb", "images=photo.png", "logits=logits.npy", "maps=/dev/null")
    assert_allclose(np.load(weft.folder / "logits.npy"), expected, 0, 1e-5 * np.abs(expected).max())


def test_a_pipeline_calls_its_source(weft, expected):
    weft.write("net.safetensors", "the original")
    weft("import", "model.onnx", "--source", "net.weft")
    assert (weft.folder / "net.safetensors").read_text() == "the original"
    source = """
        import "net.weft";
        pipeline classify(photo: u8[20, 20, 3]) -> (dst: f32[125]) {
            batch[n, c, y, x] = f32(photo[y, x, c]) / 255.0;
            let (logits, maps) = main(batch[..1, ..3, ..20, ..20]);
            dst = logits[0];
        }"""
    assert_allclose(weft.compute(source, {"photo": PHOTO})["dst"], expected[0], 0, 1e-5 * np.abs(expected).max())


def test_layers_have_their_channels_last(weft, expected):
    graph = weft("emit", "graph", "model.onnx", "--shape", "batch=1").stdout
    assert "pure conv2d.dst: f32[0..1, 0..10, 0..10, 0..64]" in graph
    assert "[2, 3, 1, 0] in blocks of 64" in graph


def test_layers_between_quantisers_multiply_bytes(weft):
    model = weft.write("bytes.onnx", quantised_layers(np.int8(5)).SerializeToString())
    kernels = weft("emit", "ir", model, "--target", "cpu:vnni", "--shape", "batch=4").stdout.split("\nkernel ")
    assert sum("mixed_dot_product" in kernel for kernel in kernels) == 3


def test_an_activation_joins_its_product_in_a_batch_of_one(weft):
    g = Graph()
    hidden = g.Gelu(g.Add(g.MatMul(g.input("x", [1, 40, 64]), g.weights(64, 256)), g.weights(256)))
    model = weft.write("mlp.onnx", g.finish(y=g.MatMul(hidden, g.weights(256, 256))).SerializeToString())
    lines = weft("emit", "schedule", model).stdout.splitlines()[1:-1]
    assert len(lines) == 2 and all("depth(" in line for line in lines)


def test_a_depthwise_layer_fuses_its_products(weft):
    g = Graph()
    y = g.Conv(g.input("x", [1, 32, 9, 9]), g.weights(32, 1, 3, 3), group=32)
    model = weft.write("depthwise.onnx", g.finish(y=y).SerializeToString())
    assert weft("emit", "graph", model).stdout.count("fusible(") == 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "m.wfb", "--shape", "N=1"], "no dimension 'N'; it has: batch"),
        (["-o", "model.onnx", "--target", "interp"], "is a source"),
        (["--source", "model.onnx"], "is a source"),
        (["-o", "m.wfb", "--target", "ethos-u55-128"], "not an ONNX model"),
        ([], "--output or --source is required"),
    ],
)
def test_mistakes(weft, expected, flags, message):
    assert message in weft.refuses("import", "model.onnx", *flags)


def test_a_photograph_of_another_size_is_resized_on_request(weft):
    g = Graph()
    weft.write("model.onnx", g.finish(dst=g.input("src", [1, 6, 9, 3], np.uint8)).SerializeToString())
    (photo := Image.fromarray(PHOTO)).save(weft.folder / "photo.png")
    assert "--lossy" in weft.refuses("run", "model.onnx", "src=photo.png", "dst=out.npy")
    weft("run", "model.onnx", "src=photo.png", "dst=out.npy", "--lossy")
    assert_allclose(np.load(weft.folder / "out.npy")[0], np.asarray(photo.resize((9, 6), Image.BILINEAR)), 0, 1)


def test_a_quantised_input_gets_its_whole_range(weft):
    m = pytest.importorskip("tflite_model").Model()
    x = m.input((1, 20, 20, 3), np.int8, 1 / 255, -128)
    weft.write("model.tflite", m.finish(m.apply("DEQUANTIZE", [x], m.tensor(x.shape, np.float32))))
    Image.fromarray(PHOTO).save(weft.folder / "photo.png")
    weft("import", "model.tflite", "-o", "model.wfb", "--target", "cpu")
    weft("run", "model.wfb", "t0=photo.png", "t1=out.npy")
    assert_array_equal(np.round(np.load(weft.folder / "out.npy")[0] * 255), PHOTO)
