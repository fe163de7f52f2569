"""Run-time loops and branches among a pipeline's statements, against the same steps in NumPy."""

import json

import numpy as np
import pytest

from pipelines.samples import integers

STENCIL = """
pipeline main(src: u32[H, W], steps: i32) -> (dst: u32[H, W]) {
    dst[y, x] = src[y, x];
    for t in RANGE {
        let old = extend_edge(dst);
        dst[y, x] = old[y - 1, x] + 3 * old[y, x + 1] + (old[y + 1, x - 1] ^ u32(t));
    }
}"""
RANGES = {
    "0..steps": range,
    "rev(2..steps)": lambda steps: reversed(range(2, steps)),
    "1..steps step 3": lambda steps: range(1, steps, 3),
}


@pytest.mark.parametrize(("text", "steps"), [*(("0..steps", n) for n in (-1, 3, 8, 13)), *((r, 17) for r in RANGES)])
def test_a_stencil_takes_any_number_of_turns(program, text, steps):
    src = expected = integers(np.uint32, 19, 45)
    for t in RANGES[text](steps):
        old = np.pad(expected, 1, "edge")
        expected = old[:-2, 1:-1] + 3 * old[1:-1, 2:] + (old[2:, :-2] ^ np.uint32(t))
    program.gives(STENCIL.replace("RANGE", text), {"src": src, "steps": steps}, dst=expected)


@pytest.mark.parametrize("turns", [0, 1, 6])
def test_arrays_trade_places(program, turns):
    source = """
    pipeline main(a: inout u32[N], b: inout u32[N], turns: i32) {
        for t in 0..turns {
            let before = a;
            a[i] = b[N - 1 - i];
            b[i] += before[i];
        }
    }"""
    a, b = given = integers(np.uint32, 2, 70)
    for _ in range(turns):
        a, b = b[::-1], a + b
    program.gives(source, {"a": given[0], "b": given[1], "turns": turns}, a=a, b=b)


def test_a_loop_ends_on_its_data(program):
    source = """
    pipeline main(src: i32[N]) -> (dst: i32[N], turns: i32[]) {
        dst[i] = src[i];
        var count = 0;
        while any(dst[i] > 1 for i in 0..N) {
            dst[i] = select(dst[i] == 1, 1, select(dst[i] % 2 == 0, dst[i] / 2, 3 * dst[i] + 1));
            count += 1;
        }
        turns[] = count;
    }"""
    program.gives(source, {"src": np.arange(1, 30, dtype=np.int32)}, dst=np.ones(29, np.int32), turns=np.int32(111))


@pytest.mark.parametrize("limit", [0, 900, 10**9])
def test_nested_loops_break_and_branch(program, limit):
    source = """
    pipeline main(src: i32[N], limit: i32) -> (dst: i32[N], log: i32[5]) {
        dst[i] = src[i];
        log[k] = -1;
        for outer in 0..5 {
            var made = 0;
            for inner in 0..outer + 2 {
                if max(dst[i] for i in 0..N) > limit { break; }
                if (inner + dst[0]) % 2 == 0 { dst[i] += i + outer; } else { dst[i] *= 2; }
                made += 1;
            }
            log[outer] = made;
        }
    }"""
    src = np.arange(37, dtype=np.int32) % 7
    dst, log = src.copy(), []
    for outer in range(5):
        log.append(0)
        for inner in range(outer + 2):
            if dst.max() > limit:
                break
            dst = dst + np.arange(37) + outer if (inner + dst[0]) % 2 == 0 else dst * 2
            log[-1] += 1
    program.gives(source, {"src": src, "limit": limit}, dst=dst, log=log)


def test_a_turn_reads_the_rows_of_earlier_ones(program):
    source = """
    pipeline main(cost: u32[H, W]) -> (dst: u32[H, W]) where H > 0 {
        dst[y, x] = cost[y, x] >> 8;
        for t in 1..H {
            let above = extend_with(dst, 0xFFFFFFFF);
            dst[t, x] += min(above[t - 1, x + i] for i in -1..2);
        }
    }"""
    cost = integers(np.uint32, 11, 70)
    dst = cost >> 8
    for t in range(1, 11):
        above = np.pad(dst[t - 1], 1, constant_values=0xFFFFFFFF)
        dst[t] += np.minimum(above[:-2], np.minimum(above[1:-1], above[2:]))
    program.gives(source, {"cost": cost}, dst=dst)


def test_a_loop_calls_pipelines_and_kernels(program):
    source = """
    pipeline turn(src: i32[N]) -> (dst: i32[N]) { dst[i] = src[(i + 1) % N]; }
    kernel bump(data: inout i32[N], by: i32) grid(ceil_div(N, 32)) group(32) {
        if global_id.x < N { data[global_id.x] += by * global_id.x; }
    }
    pipeline main(src: i32[N], turns: i32) -> (dst: i32[N]) {
        dst[i] = src[i];
        for t in 0..turns {
            dst = turn(dst);
            bump(dst, t);
        }
    }"""
    src = dst = integers(np.int32, 50)
    for t in range(5):
        dst = np.roll(dst, -1) + t * np.arange(50, dtype=np.int32)
    program.gives(source, {"src": src, "turns": 5}, dst=dst)


def test_a_read_that_some_turn_takes_outside_is_refused(refusal):
    source = (
        "pipeline main(src: i32[N], turns: i32) -> (dst: i32[]) { dst[] = 0; for t in 0..turns { dst[] += src[t]; } }"
    )
    assert "'src'" in refusal(source, {"src": integers(np.int32, 4), "turns": 5})


def test_memory_does_not_grow_with_the_turns(weft):
    file = weft.write("p.weft", STENCIL.replace("RANGE", "0..steps"))

    def scratch(steps):
        words = ("--shape", "H=64,W=64", f"steps={steps}", "--general", "--seconds", 0, "--json")
        return json.loads(weft("bench", file, *words).stdout)["scratch_bytes"]

    assert scratch(20) == scratch(2000) <= 3 * 64 * 64 * 4 + 4096


def test_every_part_of_an_unrolled_loop_reads_one_table(program):
    source = """
    const STEPS: i32[3] = [1, 10, 100];
    pipeline main(turns: i32) -> (dst: i32[3]) {
        dst[i] = 0;
        for t in 0..turns { dst[i] += STEPS[i]; }
        dst[i] -= STEPS[2 - i];
    }"""
    program.gives(source, {"turns": 6}, dst=[-94, 50, 599])


def test_a_variable_stays_within_bounds_that_clamp_or_wrap_around(program):
    source = """
    pipeline main(a: i32[N], skip: i32) -> (dst: i32[N]) {
        dst[i] = 0;
        for t in clamp(skip - 2, 0, N)..N { dst[i] += a[t]; }
        for t in rev(0..(skip + skip) % 5) { dst[t] += 1; }
    }"""
    program.gives(source, {"a": np.int32([1, 2, 3, 4]), "skip": -1}, dst=[11, 11, 11, 10])


def test_a_guard_that_some_turns_never_pass_refuses_nothing(program):
    source = """
    pipeline main(a: i32[N]) -> (dst: i32[N]) {
        dst[i] = 0;
        for t in 0..N { dst[t] += a[clamp(k + t, 0, N - 1)] for k in 0..4 step 2 if t > 2 * k; }
    }"""
    program.gives(source, {"a": np.int32([1, 2, 3, 4, 5, 6])}, dst=[0, 2, 3, 4, 5, 12])


def test_a_condition_on_an_outer_turn_guards_a_read(program):
    source = """
    pipeline main(a: i32[N]) -> (dst: i32[N]) {
        dst[i] = 0;
        for t in 0..N {
            while dst[t] < 2 { dst[t] += select(t > 0, a[t - 1], 7); }
            for u in t..N { dst[i] += select(i == u, a[u], 0); }
        }
    }"""
    program.gives(source, {"a": np.int32([1, 1, 3, 4])}, dst=[8, 3, 9, 16])
