"""Updates whose loops carry dependences. Each must give the interpreter's result, in the form that is named for it."""

import json

import numpy as np
import pytest

SQUARE = "a: i32[N, N]) -> (dst: i32[N, N]"
IMAGE = "a: i32[H, W]) -> (dst: i32[H, W]"
LINE = "a: i32[N]) -> (dst: i32[N]"
COPY = "dst[y, x] = a[y, x];"

# The signature, the shape of `a`, the body, and a stage that the compiler adds on a GPU.
PROGRAMS = {
    "two_planes_in_turn": (
        IMAGE,
        (21, 37),
        """u[t, y, x] = a[y, x];
        u[(t + 1) % 2, y, x] = u[t % 2, y, x - 1] + u[t % 2, y + 1, x] - u[t % 2, y, x]
            for t in 0..5, y in 1..H - 1, x in 1..W - 1;
        dst[y, x] = u[1, y, x];""",
        "u.step",
    ),
    "a_plane_for_each_turn": (
        IMAGE,
        (21, 37),
        """u[t, y, x] = a[y, x] + t;
        u[t + 1, y, x] = u[t, y, x - 1] + u[t - 1, y + 1, x] - u[t + 2, y, x] + u[t + 1, y, x]
            for t in 0..H, y in 1..H - 1, x in 1..W - 1;
        dst[y, x] = u[H, y, x] + u[H - 1, y, x];""",
        "u.planes.step",
    ),
    "row_above": (
        IMAGE,
        (19, 70),
        COPY + "dst[y, x] += min(dst[y - 1, max(x - 1, 0)], dst[y - 1, min(x + 1, W - 1)]) for y in 1..H, x in 0..W;",
        "dst.step",
    ),
    "row_below_in_a_batch": (
        "a: i32[B, H, W]) -> (dst: i32[B, H, W]",
        (3, 9, 45),
        """dst[b, y, x] = a[b, y, x];
        dst[b, y, x] -= dst[b, y + 1, x + 1] for y in rev(0..H - 1), x in rev(0..W - 1);""",
        "dst.step",
    ),
    "columns": (IMAGE, (40, 9), COPY + "dst[y, x] += dst[y - 1, x - 1] for x in 1..W, y in 1..H;", "dst.step"),
    "shrinking_rows": (
        SQUARE,
        (40, 40),
        COPY + "dst[y, x] = dst[y - 1, x] + dst[y - 1, x + 1] for y in 1..N, x in 0..N - y;",
        "dst.step",
    ),
    "edit_distance": (
        "a: i32[P, N]) -> (dst: i32[P]",
        (2, 135),
        """d[p, i, j] = i + j;
        d[p, i, j] = min(d[p, i - 1, j] + 1, d[p, i, j - 1] + 1, d[p, i - 1, j - 1] + (a[p, i - 1] ^ a[0, N - j]) % 2)
            for i in 1..N + 1, j in 1..N + 1;
        dst[p] = d[p, N, N];""",
        "d.planes.step",
    ),
    "error_diffusion": (
        IMAGE,
        (20, 45),
        """let img = extend_with(a, 0);
        v[y, x] = img[y, x];
        v[y, x] += (v[y, x - 1] + v[y - 1, x + 1] + v[y + 1, x]) >> 1 for y in 0..H, x in 0..W;
        dst[y, x] = v[y, x];""",
        "v.planes.step",
    ),
    "wavefront_backwards": (
        IMAGE,
        (30, 19),
        COPY + "dst[y, x] += dst[y + 1, x] - dst[y, x - 1] for x in 1..W, y in rev(0..H - 1);",
        "dst.planes.step",
    ),
    "relaxation_in_place": (
        IMAGE,
        (40, 45),
        COPY
        + "dst[y, x] += dst[y - 1, x + 1] ^ dst[y, x - 1] - dst[y + 1, x] for t in 0..2, y in 1..H - 1, x in 1..W - 1;",
        "dst.step",
    ),
    "intervals": (
        SQUARE,
        (90, 90),
        COPY + "dst[i, j] += max(dst[i, k] - dst[k + 1, j] for k in i..j) for i in rev(0..N - 1), j in i + 1..N;",
        "dst.step",
    ),
    "every_other": (LINE, (301,), "dst[i] = a[i]; dst[2 * i] += dst[2 * i + 1] for i in 0..N / 2;", "dst.step"),
    "linear_scan": (
        LINE,
        (8300,),
        "dst[i] = a[i]; dst[i] -= dst[i + 1] * (a[i] | 1) for i in rev(2..N - 1);",
        "dst.linear",
    ),
    "prefixes": (IMAGE, (35, 40), "dst[y, x] = sum(a[i, j] for i in 2..y, j in 0..x + 1);", "dst.prefixes"),
    "shortest_paths": (
        SQUARE,
        (26, 26),
        COPY + "dst[i, j] = min(dst[i, j] + 1, dst[i, k] + dst[k, j]) for k in 0..N, i in 0..N, j in 0..N;",
        "dst.step#9",
    ),
    "elimination": (
        SQUARE,
        (40, 40),
        COPY + "dst[i, j] -= dst[i, k] * dst[k, j] for k in 0..N, i in k + 1..N, j in k + 1..N;",
        "dst.step",
    ),
    "factorisation": (
        SQUARE,
        (70, 70),
        COPY
        + "dst[i, j] = dst[i, j] - sum(dst[i, k] * dst[j, k] for k in 0..j) ^ dst[j, j] for i in 0..N, j in 0..i + 1;",
        "dst.step#2",
    ),
    "shells": (
        SQUARE,
        (70, 70),
        COPY
        + """dst[i, j] = dst[i, j] - sum(dst[i, k] * dst[k, j] for k in 0..min(i, j)) ^ select(j < i, dst[j, j], 1)
            for i in 0..N, j in 0..N;""",
        "dst.step#2",
    ),
    "triangular_solve": (
        "a: i32[N, N]) -> (dst: i32[N]",
        (80, 80),
        "dst[i] = a[i, i]; dst[i] -= a[i, j] * dst[j] for i in 0..N, j in 0..i;",
        "dst.step",
    ),
    "knapsack": (
        "a: i32[H, W]) -> (dst: i32[W]",
        (7, 150),
        """dst[w] = a[0, w];
        dst[w] = max(dst[w], dst[w - clamp(a[i, 1] + 5, 0, 9)] + a[i, 2]) for i in 0..H, w in rev(9..W);""",
        "dst.step#2",
    ),
    "shift": (LINE, (200,), "dst[i] = a[i]; dst[i] = dst[i + 1] + 1 for i in 0..N - 1;", "dst.step#2"),
    "product_in_a_recurrence": (
        "a: i32[N, N]) -> (dst: i32[N, N]",
        (40, 40),
        """h[t, b, j] = a[b, j];
        h[t, b, j] = sum(h[t - 1, b, k] * a[k, j] for k in 0..N) + h[t, b, j] for t in 1..3, j in 0..N;
        dst[b, j] = h[2, b, j];""",
        "h.step",
    ),
    "triangle": (
        SQUARE,
        (33, 33),
        COPY + "dst[i, j] += a[i, k] * a[j, k] for i in 0..N, j in 0..i + 1, k in 0..N;",
        "dst.masked",
    ),
    "triangle_that_reads_only_itself": (
        SQUARE,
        (20, 20),
        COPY + "dst[i, j] = dst[i, j] + a[i - j, 0] for i in 0..N, j in 0..i + 1;",
        "dst.masked",
    ),
    "last_writer_wins": (
        IMAGE,
        (20, 30),
        COPY + "dst[clamp(a[y, x], 0, H - 1), (x + y) % W] = y * 100 + x for y in 0..H, x in rev(0..W);",
        "dst.winners",
    ),
    "compaction": (
        LINE,
        (700,),
        """kept[i] = i32(a[i] > 0);
        kept[i] += kept[i - 1] for i in 1..N;
        packed[i] = -9;
        packed[clamp(select(a[i] > 0, kept[i] - 1, N), 0, N)] = a[i] for i in 0..N;
        dst[i] = packed[i];""",
        "packed.winners",
    ),
    "marks": (
        "a: i32[N]) -> (dst: u8[16]",
        (1500,),
        "dst[v] = 128; dst[a[i] & 15] |= select(i % 97 == 0, u8(1 << (i % 7)), 0) for i in 0..N;",
        "dst.bins",
    ),
    "sums_from_the_end": (LINE, (5000,), "dst[i] = a[i]; dst[i] += dst[i + 1] for i in rev(3..N - 1);", "dst.reversed"),
}


def source_of(name):
    signature, _, body, _ = PROGRAMS[name]
    return f"pipeline main({signature}) {{ {body} }}"


def numbers(*shape):
    return np.random.default_rng(1).integers(-5, 20, shape, np.int32)


@pytest.mark.parametrize("name", PROGRAMS)
def test_result(program, name):
    program.agrees(source_of(name), {"a": numbers(*PROGRAMS[name][1])})


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("runner", ["cpu", "lowered cuda"])
def test_code_for_any_shape_at_the_smallest(bench, runner, name):
    inputs = {"a": numbers(*(10 if name == "knapsack" else 4 for _ in PROGRAMS[name][1]))}
    want = bench.run("interp", source_of(name), inputs, ("dst",))["dst"]
    np.testing.assert_array_equal(bench.run(runner, source_of(name), inputs, ("dst",), ("--general",))["dst"], want)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_form_is_found_and_its_schedule_gives_it_again(weft, name, target):
    words = ("emit", "schedule", weft.write("program.weft", source_of(name)), "--target", target)
    done = weft(*words)
    if target == "cuda":
        assert f" {PROGRAMS[name][3]}" in done.stdout
        assert done.stderr == ""
    assert weft(*words, "--schedule", weft.write("program.schedule", done.stdout)).stdout == done.stdout


@pytest.mark.parametrize("gain", [0.5, -1.0, 2.0])
def test_linear_scan_of_floats(program, gain):
    """A gain of 2 overflows a part's product, while the state stays 0 until near the end."""
    source = (
        "pipeline main(a: f32[N], g: f32) -> (dst: f32[N]) { dst[i] = a[i]; dst[i] += g * dst[i - 1] for i in 1..N; }"
    )
    a = numbers(8300).astype(np.float32)
    a[: -20 if gain > 1 else 0] = 0
    want = program.bench.run("interp", source, {"a": a, "g": gain}, ("dst",))["dst"]
    np.testing.assert_allclose(program.run(source, {"a": a, "g": gain})["dst"], want, rtol=1e-6, atol=1e-5)


def test_wavefronts_on_the_cpu(bench):
    inputs = {"a": numbers(150, 301)}
    got, want = (
        bench.run(runner, source_of("error_diffusion"), inputs, ("dst",))["dst"] for runner in ("cpu", "interp")
    )
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("device", ["cpu", "vulkan", "webgpu", "cuda"], indirect=True)
@pytest.mark.parametrize("turns", [0, 2047, 4100])
def test_more_turns_than_one_batch_holds(weft, device, turns):
    source = """pipeline main(a: i32[N], turns: i32) -> (dst: i32[N]) {
        u[t, i] = a[i];
        u[(t + 1) % 2, i] = u[t % 2, (i + 1) % N] + t for t in 0..turns, i in 0..N;
        dst[i] = u[turns % 2, i];
    }"""
    a = numbers(100)
    flags = ["--schedule", weft.write("program.schedule", "compute u.step tile(i 64)")]
    got = weft.compute(source, {"a": a, "turns": turns}, device=device, flags=flags)["dst"]
    np.testing.assert_array_equal(got, np.roll(a, -turns) + turns * (turns - 1) // 2)


def test_memory_does_not_grow_with_the_turns(weft):
    path = weft.write("program.weft", source_of("a_plane_for_each_turn"))
    assert json.loads(weft("bench", path, "--shape", "H=200,W=100", "--json", "--seconds", 0.01).stdout)[
        "scratch_bytes"
    ] < 4 * (4 * 200 * 128)


def test_serial_work_is_named_with_its_dependence(weft):
    source = f"pipeline main({LINE}) {{ dst[i] = a[i]; dst[i] = dst[i - 1] / 3 + a[i] for i in 1..N; }}"
    note = weft("emit", "schedule", weft.write("program.weft", source)).stderr
    assert "note: 'dst#2' runs on one thread: each step reads dst[i - 1], which another may write" in note


def test_a_schedule_for_the_update_keeps_it(weft):
    lines = weft.write("program.schedule", "compute dst#2 run(4)")
    made = weft("emit", "schedule", weft.write("program.weft", source_of("row_above")), "--schedule", lines).stdout
    assert "compute dst#2 run(4)" in made
    assert ".step" not in made
