"""A condition on indices and sizes narrows the reads and the index ranges under it."""

import numpy as np
import pytest

REFLECT = """fn reflect(i: i32, n: i32) -> i32 {
    if i < 0 {
        return -i;
    }
    if i >= n {
        return 2 * n - 2 - i;
    }
    return i;
}
"""
VALUES = [
    "select(x == 0, a[y, 0], a[y, x] - a[y, x - 1])",
    "select(x == 0 || x == W - 1 || y != 1, 0, a[y - 1, x - 1] + a[y, x + 1])",
    "sum(select(x + i >= 0 && x + i < W, a[y, x + i], 0) for i in -2..3)",
    "sum(select(y + i < 0 || y + i >= H, 0, twice[y + i, x]) for i in -W..W)",
    "sum(select(j <= x, a[y, x - j], 0) for j in 0..W)",
    "select(2 * x + 1 < W, a[y, 2 * x + 1], -1)",
    "select(x >= 3, a[y, (x - 3) / 2], select(x < 2, TAPS[x], 9))",
    "select(H > 100, a[100, x], 5)",
    "select(inner[y, x], a[y - 1, x + 1], 0)",
    "i32(x == 0 || a[y, x - 1] > a[y, x])",
    "select(a[y, x] >= 0 && a[y, x] < W, a[y, a[y, x]], -1)",
    "a[reflect(y - 2, H), reflect(x + 2, W)]",
    "a[y, mirrored[x]]",
    "a[y, select(x + 1 < W, x + 1, 0)]",
]


def source_of(value):
    return f"""{REFLECT} const TAPS: i32[2] = [3, 4];
    pipeline main(a: i32[H, W]) -> (dst: i32[H, W]) {{
        twice[y, x] = 2 * a[y, x];
        inner[y, x] = y > 0 && x < W - 1;
        mirrored[x] = reflect(x - 1, W);
        dst[y, x] = {value};
    }}"""


def numbers(*shape):
    return np.random.default_rng(0).integers(-20, 90, shape, np.int32)


@pytest.mark.parametrize("value", VALUES)
def test_guarded_values(program, value):
    program.agrees(source_of(value), {"a": numbers(5, 67)})


def test_the_interpreter_takes_the_chosen_arm(bench):
    a = numbers(2, 9)
    result = bench.run("interp", source_of(VALUES[0]), {"a": a}, ("dst",))["dst"]
    np.testing.assert_array_equal(result, np.diff(a, prepend=0))


@pytest.mark.parametrize("lengths", [(3, 40, 2), (0, 5, 0), (1, 0, 70)])
def test_three_arrays_are_joined(program, lengths):
    source = """pipeline main(a: i32[A], b: i32[B], c: i32[C]) -> (dst: i32[A + B + C]) {
        dst[i] = select(i < A, a[i], select(i < A + B, b[i - A], c[i - A - B]));
    }"""
    arrays = dict(zip("abc", map(numbers, lengths), strict=True))
    program.gives(source, arrays, dst=np.concatenate(list(arrays.values())))


def test_an_update_guards_its_own_reads(program):
    source = """pipeline main(a: i32[H, W]) -> (dst: i32[H, W]) {
        dst[y, x] = a[y, x];
        dst[y, x] += select(x > 0, dst[y, x - 1], 0) for x in 0..W;
    }"""
    a = numbers(3, 50)
    program.gives(source, {"a": a}, dst=a.cumsum(1))


@pytest.mark.parametrize(
    "value",
    [
        "select(x > 0, a[y, x - 2], 0)",
        "select(x != 1, a[y, x - 1], 0)",
        "select(x > 0 || y > 0, a[y, x - 1], 0)",
        "select(a[y, x] > 0, a[y, x + 1], 0)",
        "a[y, reflect(x + 9, W)]",
    ],
)
def test_a_weak_guard_is_refused(refusal, value):
    assert "'a' is read outside its shape" in refusal(source_of(value), {"a": numbers(3, 7)})
