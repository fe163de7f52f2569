"""The firmware example, held against NumPy and TFLite's reference kernels."""

import json
import subprocess

import numpy as np
import pytest

from bare_metal.board import emulate
from tflite_model import reference

pytestmark = pytest.mark.slow

LABELS = ("disc", "square", "diamond", "triangle")


def expected_line(folder, index):
    name = f"frame{index}.rgb565"
    pixels = np.fromfile(folder / name, "<u2").astype(int).reshape(48, 5, 64, 5)
    luma = (630 * (pixels // 2048) + 608 * (pixels // 32 % 64) + 240 * (pixels % 32)) // 256
    # A step of the input is one level of brightness, and a mean of 25 levels is never half-way between two.
    image = (np.round(luma.mean((1, 3))) - 128).astype(np.int8)
    (logits,) = reference((folder / "model.tflite").read_bytes(), [image.reshape(1, 48, 64, 1)])[0]
    odds = np.exp(logits * (12 / 127))
    label = LABELS[logits.argmax()]
    assert label == LABELS[index % 4], "the model mistakes the shape that was drawn"
    return f"{name}: {label}, {round(100 * odds.max() / odds.sum())}%; logits {' '.join(map(str, logits))}"


def test_classifies_frames_with_no_heap(firmware, weft):
    folder = firmware("firmware") / "example"
    [variant] = json.loads(weft("inspect", folder / "model.wfb", "--json").stdout)["entries"][0]["variants"]
    steps = [dispatch["label"].split()[0] for dispatch in variant["dispatches"]]
    assert (steps[:3], steps[-3:]) == (["copy-in", "npu", "cpu"], ["cpu", "npu", "copy-out"])
    done = emulate(folder / "firmware", folder)
    assert done.returncode == 0, done.stderr
    assert done.stderr.splitlines()[:-1] == [expected_line(folder, index) for index in range(8)]

    command = ["arm-none-eabi-nm", "--format=just-symbols", folder / "firmware"]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "stages_bundle" in symbols
    assert not [name for name in symbols if any(word in name for word in ("malloc", "sbrk", "_Unwind", "__cxa"))]
