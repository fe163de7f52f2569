"""The programs in examples/images and examples/tensors, against NumPy on every device."""

import pytest

from bench.workloads import CASES, GROUPS, TENSORS, program_of
from case import run


@pytest.mark.parametrize(("group", "folder"), [("further", "images"), ("tensors", "tensors")])
def test_every_program_has_a_reference(root, group, folder):
    assert sorted({*map(program_of, GROUPS[group])}) == sorted(
        path.stem for path in (root / "examples" / folder).glob("*.weft")
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name == "lanczos")) for name in [*GROUPS["further"], *TENSORS]],
)
def test_program_matches_its_reference(name, device, weft):
    for size in CASES[name].sizes:
        assert run(CASES[name], size, str(weft.binary), device, seed=1) is None, size
