"""The programs in examples/images, against NumPy on every device."""

import pytest

from bench.workloads import FURTHER
from case import run


def test_every_program_has_a_reference(root):
    assert sorted(FURTHER) == sorted(path.stem for path in (root / "examples" / "images").glob("*.weft"))


@pytest.mark.parametrize("name", FURTHER)
def test_program_matches_its_reference(name, device, weft):
    for size in FURTHER[name].sizes:
        assert run(FURTHER[name], size, str(weft.binary), device, seed=1) is None, size
