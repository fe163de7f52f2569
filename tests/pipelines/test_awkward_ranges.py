"""Valid programs whose ranges step, move with a loop, or are empty. Their bounds are easily taken too wide."""

import numpy as np
import pytest

from differential.reference import run_main
from pipelines.samples import integers

HEAD = """
fn before(row: i32[_], i: i32) -> i32 {{ if i > 0 {{ return row[i - 1]; }} return 7; }}
fn corner(grid: i32[M, _], i: i32) -> i32 {{ if i < 0 || i >= M {{ return 5; }} return grid[i, 0]; }}
pipeline main(a: i32[H, W], R: i32) -> (dst: i32[W]) {{ dst[x] = a[0, x]; {} }}"""
BODIES = {
    "steps_from_a_turn": """for t in -1..2 {
        for k in clamp(t, 0, W)..W step 2 { dst[x] += a[0, k]; dst[W - 1 - k] += t; } }""",
    "steps_of_an_update": "for t in 0..4 { dst[k] += t for k in clamp(t, 0, W)..W step 3; }",
    "steps_of_a_search": """for t in rev(0..4) {
        dst[x] += argmax(a[i, j] for i in clamp(t, 0, H)..H step 2, j in 1..W).1; }""",
    "run_time_steps_to_a_moving_end": "dst[x] += [1, 2, 3][2 - k] for i in 2..H + 5, k in 0..i % 4 step R;",
    "loops_that_data_bound": """for t in 0..a[0, 0] % 7 + 6 {
        for k in rev(clamp(t, 0, W)..W) { dst[x] += a[0, W - 1 - k]; } }""",
    "a_guard_on_such_a_turn": "for t in a[0, 0] % 3..a[0, 1] % 4 + 5 { dst[x] += corner(a, t); }",
    "a_guard_that_fails_in_some_turns": """s[x] = a[0, x] * 3;
        for t in rev(0..7) { u[x] = select(2 * x + t >= W - 2, 1, s[x]); dst[x] += u[x]; }""",
    "a_guard_that_never_holds": "dst[x] += before(a[0][W / 2..], clamp(R - R, 0, W - W / 2 - 1));",
    "a_filter_on_unsigned_data": """s[y, x] = sum(u8(a[0, x]) for k in 0..R);
        dst[0] += 1 for k in 0..2 if u32(1) < u32(s[0, k]), j in 0..2;""",
    "a_guard_in_a_loop_that_never_runs": """for t in 0..H { for u in 2..2 { for k in 0..(t + R) % 5 {
        dst[x] += sum(a[k % H, W - 1 - x] for i in 0..H step 2, j in 0..H if k + R <= R); } } }""",
    "a_window_beside_a_moving_range": """let e = extend_reflect(a);
        s[y, x] = sum(e[y, x + k] for k in 1..W - 1, j in 0..y % 4);
        dst[x] += sum(s[y, x] for y in 0..H);""",
    "a_median_under_a_filter_on_its_own_stage": """
        dst[k] += i32(median(u8(a[i % H, k]) for i in 0..3 if (i + k) % 3 != 0)) for k in 0..W if dst[0] & 2 == 0;""",
    "a_rank_among_few_terms": "dst[x] += nth(x / 2, a[k % H, x] for k in 0..x % 5 step 2);",
    "a_rank_through_a_border": """let e = extend_edge(a);
        dst[x] += i32(median(i16(e[0, k * 2]) for j in 0..x % 5 step 3, k in -1..2 step R if x + 1 < k));""",
    "two_names_for_one_array": """var copy = dst;
        (copy[k], dst[W - 1 - k]) = (dst[k] + 1, copy[k] * 3) for k in 0..W;
        dst[x] += 5 * copy[x];""",
}


@pytest.mark.parametrize("flags", [(), ("--general", "--compact")], ids=["exact", "general"])
@pytest.mark.parametrize("name", BODIES)
def test_result(bench, name, flags):
    call = HEAD.format(BODIES[name]), {"a": integers(np.int32, 3, 2) >> 8, "R": 2}, ["dst"]
    np.testing.assert_array_equal(bench.run("cpu", *call, flags)["dst"], run_main(*call)["dst"])
