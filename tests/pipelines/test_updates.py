"""Updates, `inout` arrays and calls of kernels, against NumPy."""

import numpy as np
import pytest

from pipelines.samples import integers, main


@pytest.mark.parametrize("length", [0, 1, 3001])
def test_scans(program, length):
    source = main(
        "(a: i32[N], data: inout i32[N]) -> (back: i32[N])",
        "data[i] += data[i - 1] for i in 1..N",
        "back[i] = a[i]",
        "back[i] = max(back[i], back[i + 1]) for i in rev(0..N - 1)",
    )
    a = integers(np.int32, length)
    program.gives(source, {"a": a, "data": a}, data=a.cumsum(dtype=np.int32), back=np.maximum.accumulate(a[::-1])[::-1])


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_scan_reads_its_input_without_copying_it_first(weft, root, target):
    program = root / "examples/workloads/prefix_sum.weft"
    kernels = weft("emit", "ir", program, "--target", target, "--shape", "N=9000000").stdout.split("\nkernel ")
    assert "@src" in kernels[-1]


LOOPS_APART = {
    "interior": "dst[y, x] = a[y - 1, x] + a[y, x + 1] for y in 1..H - 1, x in 1..W - 1",
    "moved": "dst[y + 2, x - R] ^= a[y, x] for x in rev(R..W), y in 0..H - 2",
    "around_a_recurrence": "dst[y, x] += dst[y - 1, x] * 3 for y in 1..H, x in R..W",
    "around_a_sum": "dst[y, x] += a[y, k] * a[0, x] for k in 0..W, y in 0..H, x in 0..W",
    "triangle": "dst[y, x] = dst[y, x] * 5 + 1 for y in 1..H, x in 0..min(y, W)",
    "read_later": "s[y, x] = a[y, x]; s[y, x] *= 7 for y in 1..H, x in R..W; dst[y, x] += s[H - 1 - y, x]",
}


def with_loops(name):
    return main("(a: u32[H, W], dst: inout u32[H, W], R: i32)", LOOPS_APART[name])


@pytest.mark.parametrize(("shape", "reach"), [((37, 70), 3), ((2, 20), 20)], ids=["large", "empty"])
@pytest.mark.parametrize("name", LOOPS_APART)
def test_loops_whose_steps_never_meet(program, name, shape, reach):
    a = integers(np.uint32, *shape)
    program.agrees(with_loops(name), {"a": a, "dst": a[::-1] + 1, "R": reach})


@pytest.mark.parametrize("name", LOOPS_APART)
def test_loops_whose_steps_never_meet_are_shared_among_threads(weft, name):
    schedule = weft("emit", "schedule", weft.write("program.weft", with_loops(name)), "--target", "cuda").stdout
    assert "threads(1)" not in schedule


@pytest.mark.parametrize(("first", "end"), [(2**31 - 1, 5), (2**31 - 4, 2**31 - 1), (5, -(2**31))])
def test_ranges_at_the_ends_of_i32(program, first, end):
    source = main(
        "(dst: inout u32[3], first: i32, end: i32)",
        "dst[0] = dst[0] * 3 + u32(k) for k in rev(first..end)",
        "total[] = sum(u32(k) for k in first..end)",
        "dst[1] = total[]",
    )
    program.agrees(source, {"dst": integers(np.uint32, 3), "first": first, "end": end})


def test_histogram_in_place(program):
    a, counts = integers(np.uint8, 40_000), integers(np.uint32, 250)
    source = main("(counts: inout u32[250], a: u8[N])", "counts[a[i] % 250] += 1 for i in 0..N")
    program.gives(source, {"counts": counts, "a": a}, counts=counts + np.bincount(a % 250).astype(np.uint32))


def test_scatter_of_nothing(program):
    source = main(
        "(a: u8[N]) -> (dst: u32[256])", "none[i] = u32(0)", "dst[v] = 1", "dst[a[i]] += none[i] for i in 0..N"
    )
    program.gives(source, {"a": integers(np.uint8, 3000)}, dst=np.ones(256))


@pytest.mark.parametrize("plane", ["clamp(y, 0, 2)", "2 * y - y"])
def test_a_subscript_that_simplifies_to_a_free_variable(program, plane):
    source = main("(a: i32[2, W]) -> (dst: i32[3, 2, W])", "dst[z, y, x] = 1", f"dst[{plane}, y, x] ^= a[y, x]")
    a = integers(np.int32, 2, 9)
    program.gives(source, {"a": a}, dst=1 ^ np.eye(3, 2, dtype=np.int32)[..., None] * a)


def test_last_write_wins(program):
    a = integers(np.uint8, 3, 700)
    source = main("(a: u8[H, W]) -> (dst: i16[H, 256])", "dst[y, v] = -1", "dst[y, a[y, x]] = i16(x) for x in 0..W")
    expected = np.full((3, 256), -1)
    for (y, x), value in np.ndenumerate(a):
        expected[y, value] = x
    program.gives(source, {"a": a}, dst=expected)


def test_reads_between_updates(program):
    source = main(
        "(a: i32[N]) -> (dst: i32[N], seen: i32[N])",
        "dst[x] = a[x]",
        "early[x] = dst[N - 1 - x]",
        "dst[i] += dst[i - 1] for i in 1..N",
        "let middle = dst",
        "dst[0] = 7",
        "dst[x] *= 2",
        "seen[x] = early[x] + middle[x] + dst[x]",
    )
    a = integers(np.int32, 90)
    middle = a.cumsum(dtype=np.int32)
    dst = np.append(np.int32(7), middle[1:]) * np.int32(2)
    program.gives(source, {"a": a}, dst=dst, seen=a[::-1] + middle + dst)


def test_inout_arrays_trade_contents(program):
    source = main(
        "(a: inout u8[N], b: inout u8[N], idle: inout u8[N])", "let old = a", "a[x] = b[N - 1 - x]", "b[x] = old[x / 2]"
    )
    a, b = integers(np.uint8, 2, 133)
    program.gives(source, {"a": a, "b": b, "idle": a}, a=b[::-1], b=a.repeat(2)[:133], idle=a)


def test_ranges_that_depend_on_each_other(program):
    source = main(
        "(m: inout i32[N, N])",
        "m[i, j] -= m[i, k] * m[k, j] for k in 0..N, i in k + 1..N, j in k + 1..N",
        "m[i, i] = 1",
    )
    m = integers(np.int32, 9, 9)
    expected = m.copy()
    for k in range(9):
        expected[k + 1 :, k + 1 :] -= np.outer(expected[k + 1 :, k], expected[k, k + 1 :])
    np.fill_diagonal(expected, 1)
    program.gives(source, {"m": m}, m=expected)


def test_kernels_as_stages(program):
    kernels = """
        kernel reverse(src: i32[N]) -> (dst: i32[N]) grid(ceil_div(N, 32)) group(32) {
            if global_id.x < N - 1 { dst[global_id.x] = src[N - 1 - global_id.x]; }
        }
        kernel scale(data: inout i32[N], gain: i32) grid(ceil_div(N, 32)) group(32) {
            if global_id.x < N { data[global_id.x] *= gain; }
        }
    """
    source = kernels + main(
        "(a: i32[N]) -> (dst: i32[N])",
        "s[x] = x",
        "shifted[x] = s[x - 3]",
        "scale(s[..N], a[0])",
        "let flipped = reverse(s[..N])",
        "dst[x] = flipped[x] + shifted[x] + a[x]",
    )
    a, x = integers(np.int32, 50), np.arange(50, dtype=np.int32)
    program.gives(source, {"a": a}, dst=np.append((x * a[0])[:0:-1], np.int32(0)) + (x - 3) + a)
