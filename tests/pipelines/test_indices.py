"""Bounds inference accepts the indices that stay inside, and refuses the others before the run."""

import numpy as np
import pytest

from pipelines.samples import integers, main

A = integers(np.int32, 64)
LOOKUP = "(a: i32[N], R: i32) -> (dst: i32[N])"

INSIDE = {
    "bits": ["x ^ 4", "x ^ R", "x | 5", "x & ~R", "x ^ (x >> 1)", "(2 * x & ~3) / 2", "(x >> R) << R", "~(-x - 1)"],
    "cancelling": [
        "x - x / 2",
        "x - x / 8 * 8",
        "x - x / R * R",
        "x - min(x, R)",
        "x / 8 * 8 + 7 - x % 8",
        "x - x % 2",
    ],
    "choices": ["abs(x - 1)", "select(x > 0, x - 1, 0)", "select(x + 3 >= N, 2 * N - 5 - x, x + 3)", "(x + 1) % N"],
    "data": [
        *("u8(a[x]) / 4", "u16(a[x]) >> 10", "a[x] & (N - 1)", "a[x] % N", "u32(a[x]) % u32(N)", "popcount(a[x])"),
        *(
            "min(u32(a[x]), u32(N - 1))",
            "clamp(a[x], x, N - 1)",
            "clamp(i32(u8(a[x])) / i32(u8(a[0])), 0, N - 1)",
            "min(abs(i32(i8(a[x]))), N - 1)",
        ),
    ],
    "wide": ["clamp(i64(a[x]), 0, i64(N - 1))", "u64(a[x]) % u64(N)", "i64(x) * 2 / 2", "u64(x) / 2"],
    "hashes": [
        *("u32(x) * 2654435761 % u32(N)", "u32(a[x]) * 2654435761 >> 26", "x * x * 40503 * 40503 % N"),
        *("u64(x) * 11400714819323198485 >> 58", "(i64(x) * i64(x) * 636413622384679300 >> 60) + 8"),
    ],
    "floats": [
        *("i32(f32(x) * 0.5)", "i32(floor(f32(x) / 2.0))", "i32(clamp(f32(a[x] >> 24), 0.0, f32(N - 1)) + 0.5)"),
        *("i32(clamp(f32(a[x] >> 25) / 32.0, 0.0, 1.0) * f32(N - 1))", "i32(clamp(f16(a[x] >> 24), 0.0, 63.0))"),
    ],
    "reductions": [
        *("argmax(a[k] for k in 0..x + 1)", "max(clamp(a[k], 0, N - 1) for k in 0..3)", "min(a[k] % N for k in 0..N)"),
        "sum(i32(a[k] < a[x]) for k in 1..N)",
    ],
}

OUTSIDE = [
    *("x + 1", "x - R", "x ^ 64", "x | R * 32", "x - x / 2 - 1", "abs(x - 64)", "select(x > 0, x - 2, 0)", "u8(a[x])"),
    *("a[x] % (N + 1)", "a[x] & N", "clamp(a[x], 0, N)", "i32(clamp(f32(a[x]), 0.0, f32(N)))", "i32(f32(x) * 1.02)"),
    *("argmin(a[k] for k in 0..x)", "sum(i32(a[k] < a[x]) for k in 0..N)", "u64(x) * 11400714819323198485 >> 57"),
]


@pytest.mark.parametrize("kind", INSIDE)
def test_indices_inside(program, kind):
    terms = " + ".join(f"a[{index}] * {2 * number + 1}" for number, index in enumerate(INSIDE[kind]))
    program.agrees(main(LOOKUP, f"dst[x] = {terms}"), {"a": A, "R": 2})


@pytest.mark.parametrize("index", OUTSIDE)
def test_index_outside(refusal, index):
    assert "'a' is read outside its shape: axis 0" in refusal(main(LOOKUP, f"dst[x] = a[{index}]"), {"a": A, "R": 2})


def test_a_condition_on_floats_narrows_no_read(refusal):
    message = refusal(main(LOOKUP, "dst[x] = select(f32(x) > 0.5, a[x - 1], 0)"), {"a": A, "R": 2})
    assert "from -1 to" in message


@pytest.mark.parametrize("index", ["a[x]", "u32(a[x])", "i32(f32(a[x]))", "max(a[x], 0)"])
def test_index_with_no_range(refusal, index):
    assert "clamp it" in refusal(main(LOOKUP, "s[x] = x", f"dst[x] = s[{index}]"), {"a": A, "R": 2})


@pytest.mark.parametrize("value", ["s[x + R]", "s[x * R / R]", "sum(a[0] for k in R + x..R)", "sum(k for k in -9..R)"])
def test_overflow_is_refused(refusal, value):
    assert "overflows i32" in refusal(main(LOOKUP, "s[x] = x", f"dst[x] = {value}"), {"a": A, "R": 2**31 - 9})


def test_update_outside(refusal):
    source = main(LOOKUP, "dst[x] = 0", "dst[i + R] += a[i] for i in 0..N")
    assert "'dst' is updated outside its shape" in refusal(source, {"a": A, "R": 1})


def test_range_passes_through_stages(program):
    stages = (
        "near[x] = a[x] % N",
        "let edged = extend_with(near, N, 0)",
        "far[x] = edged[x + 1]",
        "dst[x] = a[far[x]]",
    )
    program.gives(main(LOOKUP, *stages), {"a": A, "R": 0}, dst=A[np.append(A[1:] % 64, 0)])


def test_index_computed_by_stages(program):
    stages = (
        "back[x] = 1 - x",
        "twice[x] = 2 * back[1 - x]",
        "same[x] = x - 1",
        "dst[x] = sum(a[i64(twice[x / 2] + k)] for k in 0..2) + sum(a[same[x] + 1] for k in 0..R)",
    )
    program.gives(main(LOOKUP, *stages), {"a": A, "R": 0}, dst=(A[::2] + A[1::2]).repeat(2))


def test_seed_above_i64(program):
    source = main(
        "(a: i32[N], seed: u64) -> (dst: i32[N])", "s[x] = x", "s[x] += s[x]", "s[0] = 5", "dst[x] = s[seed % 10]"
    )
    program.gives(source, {"a": A, "seed": 2**63}, dst=np.full(64, 16))


def test_stage_near_the_end_of_i32(program):
    source = main(LOOKUP, "s[x] = x * 3", "dst[x] = s[x + R] + s[x - R]")
    program.gives(source, {"a": A, "R": 2**31 - 70}, dst=np.arange(64) * 6)


def test_range_with_no_read_wraps(program):
    program.agrees(main(LOOKUP, "dst[x] = sum(k for k in R..R + x)"), {"a": A, "R": 2**31 - 30})


@pytest.mark.parametrize("shape", [(5, 7), (5, 0)])
def test_flattening(program, shape):
    a = integers(np.int32, *shape)
    source = main("(a: i32[H, W]) -> (dst: i32[H * W])", "dst[i] = a[i / W, i % W] + a[i / W, i - i / W * W]")
    program.gives(source, {"a": a}, dst=2 * a.ravel())


def test_a_wrapped_position_is_bounded_by_its_narrower_type(program):
    stages = (
        "t[y, x] = y + x",
        "t[y, i] += t[y, i - 1] for i in rev(1..N)",
        "s[x] = u64(x)",
        "dst[x] = sum(t[k, x] for k in 0..(i32(u8(s[x - 3])) >> 5))",
    )
    program.agrees(main(LOOKUP, *stages), {"a": A, "R": 0})


def test_a_table_with_an_entry_for_each_16_bit_value(program):
    table = integers(np.int32, 65536)
    a = np.array([0, 1, 1023, 1024, 40000, 65531, 65532, 65535], np.uint16)
    source = f"const TABLE: i32[65536] = {table.tolist()};"
    source += main("(a: u16[N]) -> (dst: i32[N])", "dst[x] = TABLE[i32(a[x])]")
    program.gives(source, {"a": a}, dst=table[a])
