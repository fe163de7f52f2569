"""Every acceptance case through the Python API."""

import ml_dtypes
import numpy as np
import pytest

import edges
import references
import weft
from case import mismatch


def run(case, arguments, device):
    program = weft.compile(
        case.source, path="program.weft", **{flag[2:].replace("-", "_"): True for flag in case.flags}
    )
    (entry,) = (program[name] for name in program)
    given = {}
    for name, role, kind, _ in entry.parameters:
        if name in arguments:
            is_array = role != "scalar"
            given[name] = arguments[name].astype(ml_dtypes.bfloat16) if kind == "bf16" and is_array else arguments[name]
    results = entry(**given, device=device)
    outputs = [parameter.name for parameter in entry.parameters if parameter.role == "output"]
    given.update(zip(outputs, [results] if len(outputs) == 1 else results or (), strict=True))
    return {name: np.float32(v) if getattr(v, "dtype", None) == ml_dtypes.bfloat16 else v for name, v in given.items()}


@pytest.mark.parametrize(
    ("where", "case"),
    [
        pytest.param(where, case, id=f"{where}-{case.name}")
        for where in ("cpu", "cuda", "interp")
        for case in references.CASES + edges.CASES
        if where in (case.devices or ("cpu", "cuda")) and (where != "interp" or "cpu" not in case.devices)
    ],
)
def test_case(case, where, require_device):
    require_device(where)
    for size in case.sizes:
        arguments = case.inputs(np.random.default_rng(0), *size)
        if case.refusal:
            with pytest.raises((weft.Error, TypeError)) as refusal:
                run(case, arguments, where)
            assert all(word in str(refusal.value) for word in case.refusal), refusal.value
            continue
        with np.errstate(all="ignore"):
            wanted = case.expect(**arguments)
        results = run(case, arguments, where)
        for name, want in wanted.items():
            assert mismatch(case, results[name], np.asarray(want)) is None, (name, size)
