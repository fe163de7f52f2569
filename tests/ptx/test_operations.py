"""Runs the CUDA target's code, on a GPU if there is one and always on the simulator beside this file."""

import numpy as np
import pytest

import edges
import references
from case import run
from ptx.operations import PROGRAMS

CASES = [case for case in references.CASES + edges.CASES if "cuda" in (case.devices or ["cuda"])]


@pytest.fixture(params=["gpu", "simulated_sm_80", pytest.param("simulated_sm_70", marks=pytest.mark.slow)])
def cuda(request, require_device, simulate):
    return require_device("cuda") if request.param == "gpu" else simulate(request.param[-2])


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
def test_agrees_with_interpreter(weft, cuda, name, flags):
    if not flags and name.startswith(("arithmetic_f", "arithmetic_bf")):
        flags = ["--strict-float", "--general"]  # Only strict floats have one right answer.
    program = PROGRAMS[name]
    expected = weft.compute(program.source, program.inputs, program.rows, device="interp")
    got = weft.compute(program.source, program.inputs, program.rows, device=cuda, flags=flags)
    assert list(differences(program, got, expected)) == []


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=case.name, marks=[pytest.mark.slow] * (case in references.CASES)) for case in CASES]
)
def test_acceptance_case_on_simulator(weft, simulate, case):
    """The workloads take minutes here."""
    device = simulate("8")
    assert [(size, problem) for size in case.sizes if (problem := run(case, size, str(weft.binary), device, 0))] == []
