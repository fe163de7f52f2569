"""Updates whose reductions grow with a loop. The final terms of many turns are reduced at once, where they may be."""

import numpy as np
import pytest

LU = "dst[y, x] -= sum(dst[y, k] * dst[k, x] for k in 0..min(y, x)) ^ select({}, 1) for y in 0..N, x in 0..{};"
AHEAD = {
    "doolittle": LU.format("x < y, dst[x, x]", "N"),
    "crout": LU.format("y < x, dst[y, y]", "N"),
    "tall": LU.format("x < y, dst[x, x]", "N - 5"),
    "from_the_corner": """dst[y, x] -= sum(dst[y, k] * dst[k, x] for k in max(y, x) + 1..N)
        for y in rev(0..N), x in rev(0..N);""",
    "many_right_sides": "dst[y, x] -= sum(a[y, k] * dst[k, x] for k in 3..y) for y in 0..N;",
    "backwards": "dst[y, x] -= min(a[y, k] + dst[k, x] for k in y + 1..N) for y in rev(1..N);",
    "transposed": "dst[0, x] -= sum(a[k, x] * dst[0, k] for k in x + 1..N) for x in rev(0..N);",
    "intervals": "dst[y, x] += max(dst[y, k] - dst[k + 1, x] for k in y..x) for y in rev(0..N), x in y + 1..N;",
}
NOT_AHEAD = {
    "terms_that_change_later": "dst[y, x] -= sum(a[y, k] * dst[k + 1, x] for k in 0..y) for y in 0..N;",
    "a_box_that_would_read_outside": """dst[y, x] -= sum(a[x - y, k] * dst[k, x] for k in 0..y)
        for y in 0..N, x in y..N;""",
}


def source_of(name):
    return f"pipeline main(a: i32[N, N]) -> (dst: i32[N, N]) {{ dst[y, x] = a[y, x]; {(AHEAD | NOT_AHEAD)[name]} }}"


@pytest.mark.parametrize("name", AHEAD | NOT_AHEAD)
@pytest.mark.parametrize(("size", "flags"), [(97, ()), (65, ("--general",)), (6, ("--general",))])
def test_result(bench, name, size, flags):
    inputs = {"a": np.random.default_rng(1).integers(-5, 20, (size, size), np.int32)}
    want = bench.run("interp", source_of(name), inputs, ("dst",))["dst"]
    np.testing.assert_array_equal(bench.run("cpu", source_of(name), inputs, ("dst",), flags)["dst"], want)


@pytest.mark.parametrize("name", AHEAD | NOT_AHEAD)
def test_form_is_found_and_its_schedule_gives_it_again(weft, name):
    words = ("emit", "schedule", weft.write("program.weft", source_of(name)), "--target", "cpu:x86-64-v3")
    printed = weft(*words).stdout
    assert ("dst.ahead" in printed) == (name in AHEAD)
    assert weft(*words, "--schedule", weft.write("program.schedule", printed)).stdout == printed


def test_strict_floats_keep_their_order(weft):
    path = weft.write("program.weft", source_of("many_right_sides").replace("i32", "f32"))
    assert "dst.ahead" in weft("emit", "schedule", path).stdout
    assert "dst.ahead" not in weft("emit", "schedule", path, "--strict-float").stdout


@pytest.mark.parametrize("name", AHEAD)
@pytest.mark.parametrize("runner", ["cuda", "vulkan", "lowered cuda"])
def test_result_on_a_gpu(bench, require_device, runner, name):
    if not runner.startswith("lowered"):
        require_device(runner)
    inputs = {"a": np.random.default_rng(1).integers(-5, 20, (75, 75), np.int32)}
    want = bench.run("interp", source_of(name), inputs, ("dst",))["dst"]
    np.testing.assert_array_equal(bench.run(runner, source_of(name), inputs, ("dst",))["dst"], want)
