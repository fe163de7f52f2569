"""Pure stages, borders and reductions, against NumPy."""

import numpy as np
import pytest

from pipelines.samples import integers, main

BORDERS = {"edge": "edge", "mirror": "symmetric", "wrap": "wrap", "with": "constant"}


def padded(array, border, reach):
    return np.pad(array, reach, BORDERS[border], **({"constant_values": 9} if border == "with" else {}))


def box_sum(array, reach):
    side = 2 * reach + 1
    return np.lib.stride_tricks.sliding_window_view(array, (side, side)).sum((2, 3), array.dtype)


@pytest.mark.parametrize("shape", [(1, 2), (37, 150)])
def test_borders(program, shape):
    """On an input, and then on a cut stage with a radius that only the run knows."""
    a = integers(np.uint16, *shape)
    statements = []
    for border in BORDERS:
        outside = ", 9" * (border == "with")
        statements += [
            f"let img_{border} = extend_{border}(a{outside})",
            f"soft_{border}[y, x] = sum(img_{border}[y + j, x + i] for j in -1..2, i in -1..2)",
            f"let cut_{border} = extend_{border}(soft_{border}, H, W{outside})",
            f"{border}[y, x] = sum(cut_{border}[y + j, x + i] for j in -R..R + 1, i in -R..R + 1)",
        ]
    outputs = ", ".join(f"{border}: u16[H, W]" for border in BORDERS)
    expected = {border: box_sum(padded(box_sum(padded(a, border, 1), 1), border, 3), 3) for border in BORDERS}
    program.gives(main(f"(a: u16[H, W], R: i32) -> ({outputs})", *statements), {"a": a, "R": 3}, **expected)


def test_extended_array_takes_any_index(program):
    a, at = integers(np.int32, 7), integers(np.int64, 50)
    statements = (
        "let w = extend_wrap(a)",
        "let e = extend_edge(a)",
        "dst[x] = w[at[x]] ^ e[u64(at[x])] ^ e[i32(at[x])]",
    )
    expected = a[at % 7] ^ a[6] ^ a[np.clip(at.astype(np.int32), 0, 6)]
    program.gives(main("(a: i32[N], at: i64[M]) -> (dst: i32[M])", *statements), {"a": a, "at": at}, dst=expected)


def test_empty_arrays_and_ranges(program):
    source = main(
        "(a: i8[H, W]) -> (dst: i8[H, 4], none: i8[H, W], total: i8[])",
        "let img = extend_with(a, 9)",
        "lowest[y] = min(a[y, k] for k in 0..W)",
        "first[y] = i8(argmax(a[y, k] for k in 0..W))",
        "dst[y, c] = select(c == 0, lowest[y], select(c == 1, first[y], img[y, c] + product(a[y, k] for k in 0..W)))",
        "none[y, x] = a[y, x]",
        "total[] = sum(a[y, x] for y in 0..H, x in 0..W)",
    )
    a = np.zeros((3, 0), np.int8)
    program.gives(source, {"a": a}, dst=[[127, -1, 10, 10]] * 3, none=a, total=0)


def test_empty_array_has_no_edge(refusal):
    source = main("(a: u8[N]) -> (dst: u8[4])", "let img = extend_edge(a)", "dst[x] = img[x]")
    assert "has 0 elements" in refusal(source, {"a": np.zeros(0, np.uint8)})


def test_outputs_read_by_other_stages(program):
    """`ramp` is also read outside its shape, where its definition still holds."""
    source = main(
        "(a: i32[N]) -> (ramp: i32[N], mixed: i32[N], halves: i32[N / 2])",
        "ramp[x] = 3 * x",
        "mixed[x] = a[x] + ramp[x - 5]",
        "halves[x] = mixed[2 * x] - mixed[2 * x + 1]",
    )
    a, x = integers(np.int32, 101), np.arange(101, dtype=np.int32)
    mixed = a + 3 * (x - 5)
    program.gives(source, {"a": a}, ramp=3 * x, mixed=mixed, halves=mixed[:100:2] - mixed[1::2])


def test_moving_ranges(program):
    source = main(
        "(a: i32[N], starts: i32[M], R: i32) -> (before: i32[N], window: i32[N], rows: i32[M - 1], least: i32[N])",
        "before[x] = sum(a[k] * a[x - k] for k in 0..x + 1)",
        "window[x] = sum(a[x + k] for k in -min(x, R)..min(N - x, R))",
        "rows[i] = sum(a[k] for k in clamp(starts[i], 0, N)..clamp(starts[i + 1], 0, N))",
        "least[x] = argmin(a[k] & 3 for k in x..N)",
    )
    a, starts = integers(np.int32, 70), np.array([-4, 3, 3, 40, 20, 99], np.int32)
    ends = np.clip(starts, 0, 70)
    program.gives(
        source,
        {"a": a, "starts": starts, "R": 3},
        before=np.convolve(a, a)[:70],
        window=[a[max(x - 3, 0) : x + 3].sum(dtype=np.int32) for x in range(70)],
        rows=[a[ends[i] : ends[i + 1]].sum(dtype=np.int32) for i in range(5)],
        least=[x + np.argmin(a[x:] & 3) for x in range(70)],
    )


def test_long_reductions(program):
    source = main(
        "(a: i32[H, W]) -> (total: i32[], columns: i32[W], rows: i32[H])",
        "total[] = sum(a[y, x] for y in 0..H, x in 0..W)",
        "columns[x] = max(a[y, x] for y in 0..H)",
        "rows[y] = min(a[y, x] for x in 0..W) + total[]",
    )
    a = integers(np.int32, 67, 1031)
    total = a.sum(dtype=np.int32)
    program.gives(source, {"a": a}, total=total, columns=a.max(0), rows=a.min(1) + total)


def test_interleaved_channels(program):
    source = main(
        "(a: u8[H, W, 3]) -> (dst: u8[H, W, 3], planes: u8[3, H, W])",
        "let img = extend_edge(a)",
        "dst[y, x, c] = img[y, x - 1, c] + img[y + 1, x + 1, c]",
        "planes[c, y, x] = dst[y, x, 2 - c]",
    )
    a = integers(np.uint8, 9, 131, 3)
    wide = np.pad(a, ((1, 1), (1, 1), (0, 0)), "edge")
    dst = wide[1:-1, :-2] + wide[2:, 2:]
    program.gives(source, {"a": a}, dst=dst, planes=dst[..., ::-1].transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("low", "high", "taps"), [(0, 3, (0, 1)), (0, 8, (0, 1)), (3, 7, (-1, 0, 1)), (1, 6, (-1, 0, 1, 2, 4))]
)
def test_data_choose_neighbouring_planes(program, low, high, taps):
    terms = (f"{3**k} * planes[level[y, x] + {tap}, y, x]" for k, tap in enumerate(taps))
    source = main(
        "(planes: i32[12, H, W], a: i8[H, W]) -> (dst: i32[H, W])",
        f"level[y, x] = clamp(i32(a[y, x]) / 12, {low}, {high})",
        "dst[y, x] = " + " + ".join(terms),
    )
    planes, a = integers(np.int32, 12, 19, 75), integers(np.int8, 19, 75)
    level = np.clip(a // 12, low, high)[None]
    dst = sum(3**k * np.take_along_axis(planes, level + tap, 0)[0] for k, tap in enumerate(taps))
    program.gives(source, {"planes": planes, "a": a}, dst=dst)


def test_phases_and_resampling(program):
    source = main(
        "(raw: u16[H, W]) -> (dst: u16[H, W])",
        "let img = extend_mirror(raw)",
        "green[y, x] = select((y + x) % 2 == 1, img[y, x], img[y, x - 1] / 2 + img[y + 1, x] / 2)",
        "down[y, x] = sum(green[2 * y + j, 2 * x + i] for j in -1..2, i in -1..2)",
        "let small = extend_edge(down, (H + 1) / 2, (W + 1) / 2)",
        "dst[y, x] = small[y / 2, x / 2] + small[y / 2 - 1 + 2 * (y % 2), x / 2 - 1 + 2 * (x % 2)] + img[y ^ 1, x | 1]",
    )
    program.agrees(source, {"raw": integers(np.uint16, 45, 203)})


def test_rank_8(program):
    source = main(
        "(a: i16[2, 1, 2, 1, 3, 1, 2, N]) -> (dst: i16[N, 2, 1, 3, 1, 2, 1, 2])",
        "s[b, c, d, e, f, g, h, i] = a[b, c, d, e, f, g, h, i]",
        "s[b, c, d, e, f, g, h, i] += s[b, c, d, e, f, g, h, i - 1] for i in 1..N",
        "dst[i, h, g, f, e, d, c, b] = s[b, c, d, e, f, g, h, i]",
    )
    a = integers(np.int16, 2, 1, 2, 1, 3, 1, 2, 9)
    program.gives(source, {"a": a}, dst=a.cumsum(-1, np.int16).T)


def test_strict_floats_keep_their_order(program):
    if program.runner == "webgpu":
        pytest.skip("WebGPU cannot promise strict floats")
    source = main(
        "(a: f32[H, W]) -> (rows: f32[H], running: f32[H, W])",
        "rows[y] = sum(a[y, x] for x in 0..W)",
        "running[y, x] = a[y, x]",
        "running[y, x] += running[y, x - 1] for x in 1..W",
    )
    a = integers(np.int32, 2, 3001).astype(np.float32)
    running = a.cumsum(1, np.float32)
    program.gives(source, {"a": a}, ["--strict-float"], rows=running[:, -1], running=running)


@pytest.mark.parametrize("bits", [21, 32])
@pytest.mark.parametrize("divisor", [1, 3, 41, 121, 65535, 2**21 - 1])
def test_division_by_an_argument_is_exact_beside_each_multiple(bench, bits, divisor):
    source = main("(a: u32[N], d: u32) -> (dst: u32[N])", f"dst[x] = (a[x] >> {32 - bits}) / (d & 2097151)")
    multiples = np.linspace(0, (2**bits - 1) // divisor, 20000).astype(np.int64) * divisor
    n = np.clip(multiples[:, None] + [-1, 0, 1], 0, 2**bits - 1).ravel()
    dst = bench.run("cpu", source, {"a": (n << 32 - bits).astype(np.uint32), "d": divisor}, ["dst"])["dst"]
    np.testing.assert_array_equal(dst, n // divisor)


def test_a_widened_value_against_a_constant(program):
    source = main("(a: i32[N]) -> (dst: i32[N])", "dst[x] = select(i64(1) < i64(a[x]), a[x], 1)")
    a = integers(np.int32, 40)
    program.gives(source, {"a": a}, dst=np.maximum(a, 1))
