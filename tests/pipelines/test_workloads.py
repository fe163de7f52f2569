"""The example pipelines, with the schedules that they really get, under the interpreter's checks of every access."""

import math

import numpy as np
import pytest

import references
from bench.workloads import FURTHER
from case import mismatch

MOST_ELEMENTS = 20_000


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["lowered cpu", "lowered cuda"])
@pytest.mark.parametrize(
    "case",
    [case for case in (*references.CASES, *FURTHER.values()) if "pipeline " in case.source],
    ids=lambda case: case.name,
)
def test_lowered_workload(bench, case, runner):
    size = max((size for size in case.sizes if math.prod(size) <= MOST_ELEMENTS), key=math.prod, default=case.sizes[0])
    inputs = case.inputs(np.random.default_rng(0), *size)
    wanted = case.expect(**inputs)
    for name, result in bench.run(runner, case.source, inputs, wanted, ("--general", *case.flags)).items():
        assert mismatch(case, result, np.asarray(wanted[name])) is None
