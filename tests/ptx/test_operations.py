"""Each operation on each type gives what the interpreter gives, bit for bit."""

import numpy as np
import pytest

from ptx.operations import PROGRAMS


def differences(program, got, expected):
    for output, rows in program.rows.items():
        for text, mine, right in zip(rows, got[output], expected[output], strict=True):
            wrong = (mine != right) & ((mine == mine) | (right == right))
            if mine.dtype.kind == "f" and not text.startswith(("min", "max")):  # These may give either zero.
                wrong |= (right == 0) & (np.signbit(mine) != np.signbit(right))
            for at in np.flatnonzero(wrong)[:1]:
                operands = [values[at] for values in program.inputs.values() if np.shape(values) == right.shape]
                yield f"{output} {text} at {at} of {operands}: {mine[at]}, expected {right[at]}"


@pytest.mark.parametrize("flags", [["--strict-float"], []], ids=["strict", "default"])
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_agrees_with_interpreter(weft, device, name, flags):
    if not flags and name.startswith(("arithmetic_f", "arithmetic_bf")):
        flags = ["--strict-float", "--general"]  # Only strict floats have one right answer.
    program = PROGRAMS[name]
    expected = weft.compute(program.source, program.inputs, program.rows, device="interp")
    got = weft.compute(program.source, program.inputs, program.rows, device=device, flags=flags)
    assert list(differences(program, got, expected)) == []
