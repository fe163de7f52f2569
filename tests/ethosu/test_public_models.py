"""Other people's models, from the folder that WEFT_TEST_DATA names. They are not part of Weft."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

DATA = Path(os.environ.get("WEFT_TEST_DATA", "")).resolve()
pytestmark = pytest.mark.skipif("WEFT_TEST_DATA" not in os.environ, reason="WEFT_TEST_DATA is not set")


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


def test_arms_u85_model_imports(importer):
    assert importer(DATA / "arm_kws_vectors/kws_cnn_s_u85_256_vela.tflite")["variants"][0]["profile"] == "ethos-u85-256"


def test_svdf_is_named(importer):
    assert "SVDF (7 times)" in importer.refuses(DATA / "tflite_micro/keyword_scrambled_8bit.tflite")
