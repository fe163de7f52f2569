"""Branches that the sizes decide, and kernels' results, cost no dispatch of their own."""

import json

import numpy as np
import pytest

KERNELS = """
kernel twice(src: i32[M]) -> (dst: whole i32[M]) grid(ceil_div(M, 64)) group(64) {
    if global_id.x < M { dst[global_id.x] = 2 * src[M - 1 - global_id.x]; }
}
"""
CHOICE = """
pipeline p(src: i32[N]) -> (dst: i32[N]) {
    if N < 100 {
        dst = twice(src);
        for turn in 0..N / 20 { dst = twice(dst); }
    } else {
        dst[i] = src[i] + 1;
        if src[0] > 0 { dst = twice(dst); }
    }
}"""


def expected(src):
    if len(src) >= 100:
        return 2 * (src + 1)[::-1]
    for _ in range(1 + len(src) // 20):
        src = 2 * src[::-1]
    return src


@pytest.mark.parametrize("length", [7, 25, 45, 70, 130])
def test_each_way_gives_its_result(weft, device, length):
    src = np.arange(1, length + 1, dtype=np.int32)
    dst = weft.compute(KERNELS + CHOICE, {"src": src}, device=device, flags=["--entry", "p"])["dst"]
    np.testing.assert_array_equal(dst, expected(src))


@pytest.mark.parametrize(("length", "launches"), [(7, 1), (25, 2), (45, 3)])
def test_only_the_kernels_run(weft, length, launches):
    program = weft.write("program.weft", KERNELS + CHOICE)
    report = weft("bench", program, "--entry", "p", "--shape", f"N={length}", "--seconds", 0.001, "-v", "--json")
    assert [each["label"] for each in json.loads(report.stdout)["dispatches"]] == ["twice"] * launches


@pytest.mark.parametrize(
    "source",
    ["pipeline p() -> (dst: whole i32[]) { dst[] = 1; }", "kernel k(a: whole i32[4]) grid(1) group(1) {}"],
)
def test_only_a_kernels_output_is_whole(weft, source):
    assert "only a kernel's output can be 'whole'" in weft.refuses("check", weft.write("program.weft", source))
