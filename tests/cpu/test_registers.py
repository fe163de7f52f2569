import re

import pytest


@pytest.mark.parametrize("name", ["harris", "nbody", "conv_layer"])
def test_aarch64_code_leaves_the_platform_register_alone(weft, root, name):
    """Android, Apple's systems and Windows may change x18 at any time."""
    listing = weft("emit", "asm", root / f"examples/workloads/{name}.weft", "--target", "cpu:aarch64").stdout
    used = set(re.findall(r"\b[xw](\d+)\b", listing))
    assert {"17", "19"} <= used, "the code must be short of registers"
    assert "18" not in used
