"""Programs as people write them, against a reference that runs their text and shares nothing with the checker."""

from pathlib import Path

import numpy as np
import pytest

from differential.case import DTYPES
from differential.reference import run_main, value
from differential.reference_syntax import parse

SIZES = {"N": 11, "D": 4, "T": 6, "B": 3, "H": 9, "W": 19}
TURNS = 7


def random_inputs(routine):
    random = np.random.default_rng(0)
    inputs = {}
    for name, kind in routine.inputs:
        shape = [value(extent, SIZES) for extent in kind.shape or ()]
        values = random.uniform(-1, 1, shape) * (1 if kind.element == "f32" else 100)
        inputs[name] = values.astype(DTYPES[kind.element]) if shape else TURNS
    return inputs


@pytest.mark.parametrize(("runner", "flags"), [("cpu", ()), ("lowered cuda", ("--general",))], ids=["cpu", "lowered"])
@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("algorithms/*.weft")), ids=lambda path: path.stem)
def test_an_algorithm(bench, path, runner, flags):
    source = path.read_text()
    *_, main = parse(source)[-1]
    inputs = random_inputs(main)
    outputs = [name for name, kind in main.inputs if kind.is_inout] + [name for name, _ in main.outputs]
    actual = bench.run(runner, source, inputs, outputs, flags)
    for name, expected in run_main(source, inputs, outputs).items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], expected, 0, 1e-4 * np.abs(expected).max(), err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], expected, name)
