"""The interpreter as a debugger, and as the meaning of graphs that are hard to evaluate on demand."""

import numpy as np
import pytest

from case import Case, run

SRC = np.arange(8, dtype=np.int32)


def kernel(body, grid="1", group="8"):
    return f"kernel p(src: i32[N]) -> (dst: i32[N]) grid({grid}) group({group}) {{\n{body}\n}}"


def pipeline(body):
    return f"pipeline p(src: i32[N]) -> (dst: i32[N]) {{\n{body}\n}}"


def stops(name, source, *words):
    return Case(name, source, lambda rng: {"src": SRC}, refusal=words)


def gives(name, source, expect, src=SRC):
    return Case(name, source, lambda rng: {"src": src}, lambda src: {"dst": np.asarray(expect(src), np.int32)})


# fmt: off
CASES = [
    stops("load_out_of_bounds", kernel("dst[local_id.x] = src[local_id.x + 1];"),
          ":2:", "index 8", "axis 0 of 'src'", "extent is 8", "thread 7 of group 0"),
    stops("second_axis_out_of_bounds", kernel("shared t: i32[4, 2];\nt[local_id.y, local_id.x] = 1;", group="3, 2"),
          ":3:", "index 2", "axis 1 of 't'", "thread (2, 0)"),
    stops("unwritten_shared",
          kernel("shared t: i32[9];\nt[local_id.x] = 1; barrier();\ndst[local_id.x] = t[local_id.x + 1];"),
          ":4:", "element 8 of shared array 't'", "unwritten", "thread 7"),
    stops("shared_is_new_in_each_group",
          kernel("shared t: i32[1];\nif group_id.x == 0 { t[0] = 1; }\ndst[group_id.x] = t[0];", "2", "1"),
          ":4:", "unwritten", "group 1"),
    stops("missing_barrier_is_a_race",
          kernel("shared t: i32[8];\nt[local_id.x] = 1;\ndst[local_id.x] = t[7 - local_id.x];"),
          "race", "program.weft:3:", "program.weft:4:", "thread 3", "thread 4"),
    stops("groups_race_despite_a_barrier",
          kernel("if group_id.x == 0 { dst[0] = 1; }\nbarrier();\nif group_id.x == 1 { dst[1] = dst[0]; }", "2", "1"),
          "race", ":2:", ":4:", "group 0 writes", "group 1 reads"),
    stops("atomic_races_with_a_load", kernel("atomic_add(dst[0], 1);\nif local_id.x == 7 { dst[1] = dst[0]; }"),
          "race", "atomically updates", ":2:", ":3:"),
    stops("subgroups_order_nothing",
          kernel("let seen = subgroup_sum(dst[0]);\nif local_id.x == 0 { dst[0] = seen; }"), "race", ":2:", ":3:"),
    gives("a_barrier_orders_global_memory",
          kernel("dst[local_id.x] = src[local_id.x];\nbarrier();\nlet other = dst[7 - local_id.x];\nbarrier();\n"
                 "dst[local_id.x] = other;"), lambda src: src[::-1]),
    gives("a_thousand_stages",
          pipeline("s[0][i] = src[i];\nconst for k in 0..1000 { s[k + 1][i] = max(s[k][i], s[k][N - 1 - i]) + 1; }\n"
                   "dst[i] = s[1000][i];"),
          lambda src: np.maximum(src, src[::-1]) + 1000),
    gives("a_thousand_updates", pipeline("dst[i] = src[i];\nconst for k in 0..1000 { dst[i] += k; }"),
          lambda src: src + 499500),
    gives("an_update_sees_its_own_writes_in_a_reduction",
          pipeline("dst[i] = src[i];\ndst[i] = sum(dst[j] for j in 0..2) for i in 0..N;"),
          lambda src: [1, 2] + [3] * 6),
    gives("a_nested_reduction_is_not_repeated",
          pipeline("spread[] = sum(max(src[j] for j in 0..N) - src[k] for k in 0..N);\ndst[i] = spread[];"),
          lambda src: np.full(src.size, (src.max() - src).sum()), np.arange(400_000, dtype=np.int32) % 7),
    gives("argmax_of_the_lowest_values",
          pipeline("dst[i] = argmax(u8(src[j] / 100) for j in 2..i);"), lambda src: [-1] * 3 + [2] * 5),
    gives("any_subscript_wraps",
          pipeline("let ring = extend_wrap(src, N - 1);\ndst[i] = ring[u64(-src[i])];"),
          lambda src: [-int(value) % 2**64 % 7 for value in src]),
]
# fmt: on


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(weft, case):
    assert run(case, (), str(weft.binary), "interp", 0) is None


def test_print_goes_thread_by_thread(weft):
    source = kernel('print("thread {} has {}", local_id.x, f32(src[local_id.x]) / 2.0);', group="2")
    done = weft(
        "run", weft.write("p.weft", source), f"src={weft.write('src.npy', SRC)}", "dst=dst.npy", "--device", "interp"
    )
    assert done.stdout.splitlines()[:2] == ["thread 0 has 0.0", "thread 1 has 0.5"]
