"""Plain .tflite files through Vela, and those that it has compiled already. tests/ethosu_sim has the arithmetic."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("ai_edge_litert")

from ethosu_sim.operators import Sketch, cases, convolve, dense
from tflite_model import reference

SHAPE = (1, 6, 7, 3)


def convolution():
    m = Sketch("convolution", "int8")
    return m.finish(convolve(m, m.source(SHAPE), 5)), m.inputs[0], m.values(SHAPE)


@pytest.fixture
def vela(root, absent):
    return shutil.which("vela", path=root / ".venv/bin") or shutil.which("vela") or absent("no Vela")


@pytest.fixture(autouse=True)
def temporary_files_are_removed(tmp_path, monkeypatch, vela):
    folder = tmp_path / "a b; $(c)"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert not list(folder.iterdir())


def test_a_plain_model_gets_a_variant_for_each_npu(importer, weft):
    model, source, values = convolution()
    entry = importer(weft.write("it's $(a) `model`.bin", model), "--target", "ethos-u85-256,ethos-u65-512")
    assert [variant["profile"] for variant in entry["variants"]] == ["ethos-u85-256", "ethos-u65-512"]
    assert entry["parameters"][0] == {
        "name": "input0", "role": "input", "type": "i8", "shape": ["1", "6", "7", "3"],
        "scale": float(np.float32(source.scale)), "zero_point": source.zero_point,
    }  # fmt: skip
    (expected,) = reference(model, [values])
    assert_array_equal(importer.run(values, flags=["--dump-layers", "layers"]), expected, strict=True)
    assert_array_equal(np.load(weft.folder / "layers/000_conv.npy"), expected[0], strict=True)
    report = weft("run", "model.wfb", "input0=input0.npy", "--device", "all").stdout
    assert "ethosu-sim the reference" in report


def test_a_compiled_model_needs_no_vela(importer, weft, vela):
    model, _, values = convolution()
    flags = ["--accelerator-config", "ethos-u55-32", "--cop-format", "COP2", "--output-dir", "."]
    subprocess.run([vela, weft.write("m.tflite", model), *flags], cwd=weft.folder, check=True, capture_output=True)
    no_vela = {"WEFT_VELA": "./missing"}
    assert "pip install ethos-u-vela" in importer.refuses("m.tflite", env=no_vela)
    assert importer("m_vela.tflite", "--header", "m.h", env=no_vela)["variants"][0]["profile"] == "ethos-u55-32"
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)
    assert "m_main_run" in (weft.folder / "m.h").read_text()
    assert "cut short" in importer.refuses((weft.folder / "m_vela.tflite").read_bytes()[:-200])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_import_ends_vela_and_leaves_nothing(weft, stop):
    slow_vela = weft.folder / weft.write("vela", "#!/bin/sh\necho $$ > started\nexec sleep 600\n")
    slow_vela.chmod(0o755)
    os.mkfifo(weft.folder / "started")
    (weft.folder / "tmp").mkdir()
    env = os.environ | {"WEFT_VELA": str(slow_vela), "TMPDIR": str(weft.folder / "tmp")}
    command = [weft.binary, "import", weft.write("m.tflite", convolution()[0]), "-o", "m.wfb"]
    with subprocess.Popen(command, cwd=weft.folder, env=env) as process:
        child = int((weft.folder / "started").read_text())
        process.send_signal(stop)
        assert process.wait(timeout=60) == -stop
    assert not Path(f"/proc/{child}").exists()
    assert [*(weft.folder / "tmp").iterdir(), *weft.folder.glob("*.wfb")] == []


def test_floats_are_quantised_as_tflite_does(importer):
    m = Sketch("floats", "int8")
    quantised = m.apply("QUANTIZE", [m.input(SHAPE, "float32")], m.tensor(SHAPE, "int8", 0.03125, 5))
    result = convolve(m, quantised, 4)
    model = m.finish(m.apply("DEQUANTIZE", [result], m.tensor(result.shape, "float32")))
    values = (m.random.integers(-300, 300, SHAPE) / 64).astype(np.float32)  # Half of them are ties.
    entry = importer(model)
    assert [(parameter["type"], "scale" in parameter) for parameter in entry["parameters"]] == [("f32", False)] * 2
    assert entry["variants"][0]["profile"] == "ethos-u55-128"
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)


def test_operators_that_weft_lacks_are_named(importer):
    m = Sketch("mixed", "int8")
    result = dense(m, 1, 8, 4)
    real = m.apply("DEQUANTIZE", [result], m.tensor(result.shape, "float32"))
    for operator in ("SIN", "UNIQUE", "RFFT2D"):
        real = m.apply(operator, [real], m.tensor(result.shape, "float32"))
    assert "lacks these of its operators: RFFT2D, UNIQUE\n" in importer.refuses(m.finish(real))


def test_velas_complaint_is_passed_on(importer):
    assert "unrecognized arguments: --no-such-flag" in importer.refuses(convolution()[0], "--vela=--no-such-flag")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_u85_streams_stay_inside_what_vela_declares(importer, dtype):
    """Every operator in one model. An extent that is reckoned too large is refused; one too small leaves a gap."""
    m = Sketch("all", dtype)
    outputs = [build(m) for name, types, build in cases() if dtype in types and name != "dense-long"]
    (stream,) = importer(m.finish(*outputs), "--target", "ethos-u85-1024")["variants"][0]["streams"]
    written = sum(np.prod(output.shape) * output.dtype.itemsize for output in outputs)
    assert stream["scratch_bytes"] >= written
