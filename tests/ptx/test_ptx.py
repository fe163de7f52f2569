"""What can be checked of the CUDA target without a GPU: that ptxas takes its code, and which instructions it has."""

import re

import pytest

import edges
import references
from ptx.operations import PROGRAMS

CASES = [case for case in references.CASES + edges.CASES if not case.refusal and "cuda" in (case.devices or ["cuda"])]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_acceptance_case_assembles(assemble, case):
    assert "Compiling entry function" in assemble(case.source, *case.flags)[1]


@pytest.mark.parametrize(
    "flags", [["--target", "cuda:sm_80"], ["--target", "cuda:sm_70", "--strict-float"]], ids=["sm_80", "sm_70"]
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_operation_assembles(assemble, name, flags):
    assert "Compiling entry function" in assemble(PROGRAMS[name].source, *flags)[1]


@pytest.mark.parametrize(
    ("workload", "shape", "present", "missing"),
    [
        ("blur", "H=2048,W=2048", [r"ld\.global\.nc\.v4", r"st\.global(\.cs)?\.v[24]"], [r"\bdiv\..*, 3;"]),
        ("softmax", "R=1024,C=4096", [r"ld\.global\.nc\.v4\.f32", r"ex2\.approx"], []),
        ("stencil_chain", "H=64,W=256", [r"dp2a"], []),
        ("nbody", "N=4096", [r"ld\.shared\.v4\.f32", r"st\.shared\.v4\.f32", r"rsqrt\.approx"], [r"ld\.shared\.f32"]),
        ("histogram", "N=1000000", [r"red\.shared\.add", r"\+256\]"], [r"\batom\."]),
    ],
)
def test_intended_instructions_are_chosen(assemble, root, workload, shape, present, missing):
    source = (root / "examples" / "workloads" / f"{workload}.weft").read_text()
    text, report = assemble(source, "--shape", shape, level=3)
    assert [pattern for pattern in present if not re.search(pattern, text)] == []
    assert [pattern for pattern in missing if re.search(pattern, text)] == []
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}


def test_strict_floats_are_never_fused_or_approximated(assemble):
    source = "pipeline f(a: f32[N]) -> (dst: f32[N]) { dst[i] = sqrt(a[i] * a[i] + 1.0) / a[i]; }"
    text, _ = assemble(source, "--strict-float")
    assert set(re.findall(r"\b(?:add|mul|fma|div|sqrt)[.\w]*\.f32", text)) == {
        f"{name}.rn.f32" for name in ("add", "mul", "div", "sqrt")
    }


def test_oversized_group_is_refused(weft):
    source = "kernel deep() -> (dst: i32[128]) grid(1) group(1, 1, 128) { dst[local_id.z] = 1; }"
    assert "64 along z" in weft.refuses("emit", "ptx", weft.write("deep.weft", source))
