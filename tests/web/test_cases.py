"""The acceptance cases, and those for what WGSL lacks, in a browser."""

import base64
import dataclasses
import re

import numpy as np
import pytest

import edges
import growth
import numerics
import references
from case import Case, mismatch
from webgpu import programs

KINDS = ("webgpu", "wasm")
ACCEPTANCE = [
    case for case in references.CASES + edges.CASES + growth.CASES if not case.devices or "cpu" in case.devices
]
# One has too much data to send to a page.
NUMERICS = [case for case in numerics.CASES if case.name != "long_sum_keeps_its_digits"]
CALL = "async (name, ...rest) => (await import('/tests/cases.js'))[name](...rest)"


def encoded(value):
    if not isinstance(value, np.ndarray):
        return {"true": True, "false": False}.get(value, value)
    packed = value.astype(value.dtype.newbyteorder("<")).tobytes()
    name = "bool" if value.dtype == bool else f"{value.dtype.kind}{8 * value.itemsize}"
    return {"type": name, "shape": value.shape, "base64": base64.b64encode(packed).decode()}


def decoded(array):
    dtype = bool if array["type"] == "bool" else f"{array['type'][0]}{int(array['type'][1:]) // 8}"
    return np.frombuffer(base64.b64decode(array["base64"]), dtype).reshape(array["shape"])


def check(weft, page, site, case, kind):
    source = weft.write("program.weft", case.source)
    flags = [flag for flag in case.flags if flag != "--general"]
    flags += ["--types", "T=u8,f32"] * case.name.startswith("generic_")
    built = weft("build", source, "-o", "program.wfb", "--target", kind, *flags, status=None if case.refusal else 0)
    calls = [case.inputs(np.random.default_rng(0), *size) for size in case.sizes]
    if built.returncode == 0:
        sent = [{name: encoded(value) for name, value in call.items()} for call in calls]
        results = page.evaluate(CALL, "runCalls", kind, site(weft.folder / "program.wfb"), sent)
    else:
        results = [built.stderr] * len(calls)

    for size, call, result in zip(case.sizes, calls, results, strict=True):
        assert isinstance(result, str) == bool(case.refusal), f"{list(size)}: {str(result)[:2000]}"
        assert all(word in result for word in case.refusal), result
        with np.errstate(all="ignore"):
            wanted = case.expect(**call) if case.expect else {}
        for name, want in wanted.items():
            assert mismatch(case, decoded(result[name]), np.asarray(want)) is None, f"{name} at {list(size)}"

    if kind == "webgpu" and not case.refusal:
        # Also the modules that these calls did not choose.
        texts = (weft.folder / "program.wfb").read_bytes().split(b"\0")
        modules = [text.decode() for text in texts if re.search(rb"@compute\b", text)]
        assert modules
        assert page.evaluate(CALL, "complaintsAbout", modules) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", ACCEPTANCE, ids=lambda case: case.name)
def test_acceptance(weft, page, isolated_site, case, kind):
    page.visit(isolated_site())
    check(weft, page, isolated_site, case, kind)


@pytest.mark.slow
@pytest.mark.parametrize("case", NUMERICS, ids=lambda case: case.name)
def test_the_float_rules_hold_with_relaxed_simd(weft, page, isolated_site, case):
    page.visit(isolated_site())
    check(weft, page, isolated_site, case, "wasm")


@pytest.mark.slow
@pytest.mark.parametrize("browser", ["firefox"])
@pytest.mark.parametrize("case", [case for case in ACCEPTANCE if case in references.CASES], ids=lambda case: case.name)
def test_the_workloads_on_another_engine(weft, page, isolated_site, case):
    page.visit(isolated_site())
    check(weft, page, isolated_site, dataclasses.replace(case, flags=(*case.flags, "--compact")), "wasm")


@pytest.mark.parametrize("case", programs.CASES + programs.REFUSALS, ids=lambda case: case.name)
def test_what_wgsl_lacks(weft, page, site, case):
    check(weft, page, site, case, "webgpu")


def test_masks_of_many_lanes_on_wasm(weft, page, site):
    source = """pipeline p(a: u8[H, W]) -> (some: bool[H], every: bool[H], most: u8[H], total: u32[H]) {
        some[y] = any(a[y, x] > 250 for x in 0..W);
        every[y] = all(a[y, x] > 4 for x in 0..W);
        most[y] = max(a[y, x] for x in 0..W);
        total[y] = sum(u32(a[y, x]) for x in 0..W);
    }"""
    case = Case(
        "rows",
        source,
        lambda random, *size: {"a": random.integers(0, 256, size, np.uint8)},
        lambda a: {"some": (a > 250).any(1), "every": (a > 4).all(1), "most": a.max(1), "total": a.sum(1, np.uint32)},
        [(40, width) for width in (5, 17, 33, 50, 67, 127)],
    )
    check(weft, page, site, case, "wasm")


def test_a_faulty_module_is_noticed(page):
    assert page.evaluate(CALL, "complaintsAbout", ["fn f(a: u32) -> u32 { return a + a << 1; }"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_backward_pass(weft, page, site, kind):
    source = """pipeline soften(src: f32[W]) -> (dst: f32[W]) {
        let img = extend_edge(src);
        dst[x] = img[x - 1] * img[x + 1];
    }"""

    def inputs(rng):
        return {"src": np.float32([1, 2, 3]), "dst": np.float32([2, 3, 6]), "d_dst": np.float32([1, 10, 100])}

    backward = weft("emit", "gradient", weft.write("forward.weft", source)).stdout
    case = Case("soften", backward, inputs, lambda **given: {"d_src": np.float32([32, 301, 210])}, [()])
    check(weft, page, site, case, kind)
