"""Other people's models, from the folder that WEFT_TEST_DATA names. They are not part of Weft."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ethosu.containers import SIMULATED

DATA = Path(os.environ.get("WEFT_TEST_DATA", "")).resolve()
pytestmark = pytest.mark.skipif("WEFT_TEST_DATA" not in os.environ, reason="WEFT_TEST_DATA is not set")


MLPERF_TINY = (
    "ad01_int8",
    "kws_ref_model",
    "pretrainedResnet_quant",
    "pretrainedResnet_large_int8",
    "str_ww_ref_model",
    "vww_96_int8",
)


@pytest.mark.parametrize("target", SIMULATED)
@pytest.mark.parametrize("name", MLPERF_TINY)
def test_mlperf_tiny(importer, weft, name, target):
    model, expected = DATA / f"mlperf_tiny/{name}.tflite", np.load(DATA / f"expected/{name}.npz")
    importer(model, "--target", target)
    for values, result in zip(expected["inputs"], expected["outputs"], strict=True):
        assert_array_equal(importer.run(values), result, strict=True)

    # Softmax saturates, which could hide an error: what goes into it must be among the layers.
    if name != "ad01_int8":
        logits = pytest.importorskip("tflite_model").last_operand(model.read_bytes(), [values])
        importer.run(values, flags=["--dump-layers", "layers"])
        assert any(np.array_equal(np.load(path).ravel(), logits.ravel()) for path in weft.folder.glob("layers/*"))


@pytest.mark.parametrize(("npu", "macs"), [("u55", 128), ("u55", 256), ("u85", 256)])
def test_arms_vectors(importer, npu, macs):
    source, _ = importer(DATA / f"arm_kws_vectors/kws_cnn_s_{npu}_{macs}_vela.tflite")["parameters"]
    values = np.fromfile(DATA / f"arm_kws_vectors/{npu}_input.bin", np.int8).reshape([int(n) for n in source["shape"]])
    assert importer.run(values).tobytes() == (DATA / f"arm_kws_vectors/{npu}_expected.bin").read_bytes()


def test_a_pte_that_doubles(importer):
    importer(next(DATA.glob("pte_himax/add_quant*.pte")))
    values = np.array([1, -2, 300, -40000, 5000000], np.int32)
    assert_array_equal(importer.run(values), 2 * values, strict=True)


def test_a_pte_that_adds_floats(importer):
    importer(DATA / "pte_arm/ethos_u_minimal_example.pte")
    for a, b in [(1, 1), (0.25, 0.5), (0, 0.1)]:
        total = importer.run(*(np.full((1, 1, 1, 1), value, np.float32) for value in (a, b)))
        assert total.item() == pytest.approx(a + b, abs=2 / 255)  # One step of its output.


def test_a_pte_of_mobilenet(importer):
    """It comes with no expected output."""
    source, result = importer(next(DATA.glob("pte_himax/mbv2*.pte")))["parameters"]
    assert (source["shape"], source["zero_point"], result["zero_point"]) == (["1", "3", "32", "32"], -5, -84)
    images = np.random.default_rng(0).integers(-128, 128, (1, 3, 32, 32), np.int8), np.zeros((1, 3, 32, 32), np.int8)
    first, second = (importer.run(image) for image in images)
    assert first.shape == (1, 10)
    assert len(np.unique(first)) > 5
    assert (first != second).any()


def test_an_early_vela(importer):
    importer(DATA / "tflite_micro/person_detect_vela.tflite")
    for name, expected in {"person": [-113, 113], "no_person": [57, -57]}.items():
        rows = np.frombuffer((DATA / f"samples/{name}.bmp").read_bytes()[-96 * 96 :], np.int8).reshape(96, 96)
        assert importer.run(rows[::-1].reshape(1, 96, 96, 1)).tolist() == [expected]


PARTIAL = sorted(path.name for path in DATA.glob("partial/*.tflite"))
TYPES = {"i8": np.int8, "u8": np.uint8, "i16": np.int16, "i32": np.int32}


@pytest.mark.parametrize("name", PARTIAL)
def test_models_with_operators_on_the_cpu(importer, weft, name):
    """Those that Vela has compiled already have no reference, and only have to run."""
    path, random = DATA / "partial" / name, np.random.default_rng(0)
    arrays = {"input": [], "inout": [], "output": []}
    for item in importer(path)["parameters"]:
        arrays[item["role"]].append(np.zeros([int(n) for n in item["shape"]], TYPES.get(item["type"])))
    states = [f"state{i}={weft.write(f'state{i}.npy', zeros)}" for i, zeros in enumerate(arrays["inout"])]
    runs = [
        [random.integers(-(2**17), 2**17, x.shape).astype(x.dtype) for x in arrays["input"]]
        for _ in range(3 if states else 1)
    ]
    if "transpose_conv" in name:
        runs[0][0] = np.array(arrays["output"][0].shape, np.int32)
    results = [importer.run(*inputs, outputs=len(arrays["output"]), flags=states) for inputs in runs]
    if name.startswith("himax"):
        assert len(np.unique(results[0][0])) > 4
        return
    expected = pytest.importorskip("tflite_model").references(path.read_bytes(), runs)
    assert_array_equal(np.stack(results), np.stack(expected)[:, 0], strict=True)
