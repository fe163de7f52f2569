"""Tuples, lists, filters, ranks and arrays as arguments, against NumPy."""

import numpy as np
import pytest

from pipelines.samples import integers, main


def test_a_tuple_updates_two_stages_from_their_old_values(program):
    source = main(
        "(a: u32[N]) -> (low: u32[N], high: u32[N])",
        "(low[i], high[i]) = (a[i], a[N - 1 - i])",
        "(low[i], high[i]) = (min(low[i], high[i]), max(low[i], high[i]))",
    )
    a = integers(np.uint32, 77)
    program.gives(source, {"a": a}, low=np.minimum(a, a[::-1]), high=np.maximum(a, a[::-1]))


def test_a_list_is_held_to_its_length(program, refusal):
    source = main("(a: u8[N]) -> (dst: u8[N])", "dst[i] = [a[i], 7, a[i] + 1][i]")
    program.gives(source, {"a": np.uint8([1, 2, 3])}, dst=[1, 7, 4])
    assert "has 3 elements" in refusal(source, {"a": np.uint8([1, 2, 3, 4])})


def test_filters_guard_and_skip(program):
    source = main(
        "(a: i32[N]) -> (rises: i32[], first: i32[], marks: i32[N])",
        "rises[] = sum(a[i] - a[i - 1] for i in 0..N step 3 if i > 0 && a[i] > a[i - 1])",
        "first[] = argmin(a[i] for i in 0..N if a[i] > 0)",
        "marks[i] = 0",
        "marks[i] = a[i] for i in 1..N step 2 if a[i] < 0",
    )
    a = integers(np.int32, 301) >> 12
    steps = a[3::3] - a[2:-1:3]
    marks = np.where((np.arange(301) % 2 == 1) & (a < 0), a, 0)
    first = np.where(a > 0, a, 2**30).argmin()
    program.gives(source, {"a": a}, rises=steps[steps > 0].sum(), first=first, marks=marks)


@pytest.mark.parametrize("dtype", ["u8", "i16", "f32"])
@pytest.mark.parametrize("length", ["9", "R"])
def test_ranks_in_short_and_long_windows(program, dtype, length):
    source = main(
        f"(a: {dtype}[N], R: i32, k: i32) -> (middle: {dtype}[N - 8], kth: {dtype}[N - 8], none: {dtype}[N - 8])",
        f"middle[i] = median(a[i + j] for j in 0..{length})",
        f"kth[i] = nth(k, a[i + j] for j in 0..{length})",
        f"none[i] = nth(9, a[i + j] for j in 0..{length})",
    )
    a = integers(np.int16, 60).astype({"u8": np.uint8, "i16": np.int16, "f32": np.float32}[dtype])
    if dtype == "f32":
        a[[3, 5, 20]] = np.nan, -np.inf, -np.nan
    windows = np.sort(np.lib.stride_tricks.sliding_window_view(a, 9))
    program.gives(source, {"a": a, "R": 9, "k": 8}, middle=windows[:, 4], kth=windows[:, 8], none=np.zeros(52))


@pytest.mark.parametrize("length", [1, 2, 5])
def test_reflection_far_outside(program, length):
    source = main("(a: i32[N]) -> (dst: i32[N + 40])", "let wide = extend_reflect(a)", "dst[i] = wide[i - 20]")
    a = integers(np.int32, length)
    program.gives(source, {"a": a}, dst=np.pad(a, 20, "reflect"))


def test_a_fn_with_a_loop_reads_a_slice(program):
    source = """
    fn run_length(row: u8[W], start: i32) -> i32 {
        var end = start;
        while end < W && row[end] == row[start] { end += 1; }
        return end - start;
    }
    pipeline main(src: u8[2, W]) -> (dst: i32[W]) { dst[x] = run_length(src[1], x); }"""
    program.gives(source, {"src": np.uint8([[0] * 6, [4, 4, 4, 1, 2, 2]])}, dst=[3, 2, 1, 1, 2, 1])


def test_reads_in_a_fn_are_bounded_at_the_call(refusal):
    source = "fn next(a: i32[_], i: i32) -> i32 { return a[i + 1]; }" + main(
        "(a: i32[N]) -> (dst: i32[N])", "dst[i] = next(a, i)"
    )
    assert "'a'" in refusal(source, {"a": integers(np.int32, 4)})


def test_slices_of_slices_at_any_place(program):
    source = "fn ends(row: i32[N]) -> i32 { return row[0] - row[N - 1]; }" + main(
        "(a: i32[H, W]) -> (dst: i32[H, W - 3])", "dst[y, x] = ends(a[y][1..][x..x + 3]) + a[.., 2..][y][x]"
    )
    a = integers(np.int32, 3, 20)
    program.gives(source, {"a": a}, dst=a[:, 1:-2] - a[:, 3:] + a[:, 2:-1])


def test_a_name_hides_the_standard_librarys(bench):
    source = 'import "std/image.weft"; fn sample_linear(x: i32) -> i32 { return x + 1; }' + main(
        "(a: i32[]) -> (dst: i32[])", "dst[] = sample_linear(a[])"
    )
    assert bench.run("interp", source, {"a": np.array(1, np.int32)}, ("dst",))["dst"] == 2


def test_a_filter_that_never_holds_updates_nothing(program):
    source = main("(n: i32) -> (dst: i32[1])", "dst[i] = 5", "dst[min(k, 0)] *= 2 for k in 0..n if k / 2 != k")
    program.gives(source, {"n": 1}, dst=[5])


def test_a_median_counts_the_terms_that_a_filter_on_indices_passes(program):
    source = main("(a: u8[N], n: i32) -> (dst: u8[])", "dst[] = median(a[k] for k in 0..N if k != n)")
    program.gives(source, {"a": np.uint8([7, 1, 9, 8]), "n": 1}, dst=np.uint8(8))


def test_a_guarded_list_in_an_update_whose_range_is_data(program):
    source = main(
        "(a: i32[N]) -> (dst: i32[N])",
        "dst[i] = 0",
        "dst[0] += select(k < N - 2, 1, [10, N, 30][clamp(k, 0, 2)]) for k in (a[0] & 7)..(a[1] & 7), j in -1..2",
    )
    program.gives(source, {"a": np.int32([0, 3, 0])}, dst=[102, 0, 0])


def test_a_narrow_sum_stays_wide_through_a_generic_fn(program):
    source = "fn larger<T>(a: T, b: T) -> T { return max(a, b); }" + main(
        "(a: u8[N]) -> (dst: u8[])", "dst[] = larger(a[0], sum(a[i] for i in 0..N)) / 3"
    )
    program.gives(source, {"a": np.uint8([200, 100, 150])}, dst=np.uint8(150))


def test_a_power_of_two_in_a_shape_is_as_exact_in_a_subscript(program):
    source = main(
        "(a: i32[N], k: i32) -> (dst: i32[3, 2])",
        "let parts = ceil_div(N, min(N, 1 << k / 2)) + i32(N * k > 4)",
        "var all: i32[3 * parts]",
        "all[i] = i",
        "dst[r, i] = all[parts * r + min(i, parts - 1)]",
    )
    program.gives(source, {"a": integers(np.int32, 9), "k": 4}, dst=[[0, 1], [4, 5], [8, 9]])


def test_a_filter_reads_the_stages_that_a_tuple_updates(program):
    source = main(
        "(a: inout i32[N], to: i32[N])",
        "(a[i], a[to[i] % N]) = (a[to[i] % N], a[i]) for i in 0..N if a[i] > 0",
    )
    program.gives(source, {"a": np.int32([5, -1, -2]), "to": np.int32([1, 2, 2])}, a=[-1, -2, 5])


def test_a_read_that_its_guard_always_rules_out(program):
    source = main(
        "(a: i32[H, W]) -> (turned: i32[W, H], dst: i32[H, (W + 1) / 2])",
        "turned[y, x] = select(y + 1 > 0, 1, a[H - 1 - x, y])",
        "let wide = extend_edge(turned, H, W)",
        "dst[y, x] = wide[y, x]",
    )
    program.gives(source, {"a": integers(np.int32, 2, 2)}, turned=np.ones((2, 2)), dst=np.ones((2, 1)))


def test_a_kernel_reads_the_sines_of_its_threads_from_a_table(weft, program):
    source = """kernel main(a: f32[N, 64]) -> (dst: f32[N, 64]) grid(N) group(64) {
        dst[group_id.x, local_id.x] = a[group_id.x, local_id.x] * sin(f32(local_id.x) / 8.0);
    }"""
    a = np.arange(192, dtype=np.float32).reshape(3, 64)
    np.testing.assert_allclose(program.run(source, {"a": a})["dst"], a * np.sin(np.arange(64) / 8), rtol=1e-6)
    assert "by_thread" in weft("emit", "ir", weft.write("p.weft", source), "--target", "cuda").stdout
