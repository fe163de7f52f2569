"""Loops whose turns a GPU takes inside one kernel."""

import re

import numpy as np
import pytest

from pipelines.samples import integers

HEAD = "pipeline main(a: i32[H, W], turns: i32) -> (dst: i32[H, W]) {{ dst[y, x] = a[y, x]; {} }}"
BODIES = {
    "stencil": """for t in 0..turns {
        let old = extend_edge(dst);
        dst[y, x] = old[y - 1, x] + 3 * old[y, x + 1] + (old[y + 1, x - 1] ^ t);
    }""",
    "rows": """for t in 0..turns {
        let old = extend_edge(dst);
        dst[y, x] = old[y, x - 1] + 3 * old[y, x + 1] + a[y, x] * t;
    }""",
    "columns": """for t in rev(0..H - 1) {
        let old = dst;
        dst[y, x] = old[y, x] * 3 - old[y + 1, x] for y in 0..t + 1;
    }""",
    "totals_of_rows": """for t in 0..turns {
        total[y] = sum(dst[y, k] * (k + t) for k in 0..W);
        dst[y, x] += total[y] >> 3;
    }""",
    "ends_on_its_data": """var count = 0;
    while count < turns + (dst[0, 0] & 1) {
        let old = dst;
        dst[y, x] = old[H - 1 - y, x] + old[y, W - 1 - x] * 5 + count;
        count += 1;
    }""",
    "branches": """for t in 0..turns {
        if dst[1, 1] % 3 == 0 { dst[y, x] += y + t; } else { let old = dst; dst[y, x] = old[H - 1 - y, x] + 1; }
        if t > 5 && dst[0, 2] % 64 == 7 { break; }
        for u in 0..t % 4 { let old = dst; dst[y, x] = old[y, W - 1 - x] * 3 + u; }
    }""",
    "holds_an_update": """for t in 0..turns % 5 {
        dst[y, x] += dst[y - 1, max(x - 1, 0)] * t for y in 1..H, x in 0..W;
        dst[y, x] ^= a[H - 1 - y, x];
    }""",
    "buffered_steps": "dst[y, x] = dst[y, x] * 3 + dst[y, x + 1] for t in 0..turns, x in 0..W - 1;",
}
GPUS = ("cuda", "vulkan", "webgpu", "lowered cuda", "lowered vulkan")
SHAPE = (9, 140)


def run_on(bench, require_device, runner, source, inputs, schedule=""):
    if not runner.startswith("lowered"):
        require_device(runner)
    want = bench.run("interp", source, inputs, ("dst",))["dst"]
    np.testing.assert_array_equal(bench.run(runner, source, inputs, ("dst",), schedule=schedule)["dst"], want)


@pytest.mark.parametrize("runner", GPUS)
@pytest.mark.parametrize("name", BODIES)
def test_result(bench, require_device, runner, name):
    run_on(bench, require_device, runner, HEAD.format(BODIES[name]), {"a": integers(np.int32, *SHAPE), "turns": 13})


@pytest.mark.parametrize("runner", GPUS[:3])
@pytest.mark.parametrize("name", ["stencil", "rows", "ends_on_its_data", "buffered_steps"])
@pytest.mark.parametrize("turns", [0, 4099])
def test_turns_span_several_launches_or_none(bench, require_device, runner, name, turns):
    run_on(bench, require_device, runner, HEAD.format(BODIES[name]), {"a": integers(np.int32, 3, 20), "turns": turns})


@pytest.mark.parametrize("target", ["cuda", "webgpu"])
@pytest.mark.parametrize("name", BODIES)
def test_a_kernel_takes_the_turns_and_its_schedule_gives_it_again(weft, target, name):
    path = weft.write("program.weft", HEAD.format(BODIES[name]))
    words = (path, "--target", target, "--shape", "H={},W={}".format(*SHAPE))
    code = weft("emit", "ir", *words).stdout
    loops = [kernel for kernel in code.split("kernel ") if "barrier" in kernel]
    assert any(" shared " in kernel for kernel in loops)
    assert all(kernel.count("barrier") >= 3 for kernel in loops)
    schedule = weft.write("program.schedule", weft("emit", "schedule", *words).stdout)
    assert weft("emit", "ir", *words, "--schedule", schedule).stdout == code


FLOOD = """pipeline main(open: bool[H, W]) -> (dst: i32[]) {
    var wet: bool[H, W];
    wet[y, x] = y == 0 && open[y, x];
    var count = 0;
    while true {
        let old = extend_with(wet, false);
        fresh[y, x] = open[y, x] && !old[y, x] && (old[y - 1, x] || old[y + 1, x] || old[y, x - 1] || old[y, x + 1]);
        if !any(fresh[y, x] for y in 0..H, x in 0..W) { break; }
        wet[y, x] |= fresh[y, x];
        count += 1;
    }
    dst[] = count;
}"""


@pytest.mark.parametrize("runner", GPUS)
@pytest.mark.parametrize("shape", [(40, 67), (23, 37), (9, 130)])
def test_warps_that_leave_a_loop_in_two_parts(bench, require_device, runner, shape):
    run_on(bench, require_device, runner, FLOOD, {"open": np.random.default_rng(0).random(shape) < 0.7})


def test_a_shader_gives_all_threads_as_many_trips(weft):
    """NVIDIA's driver lost the results of the warp that these 2,680 points part."""
    code = weft("emit", "wgsl", weft.write("program.weft", FLOOD), "--shape", "H=40,W=67").stdout
    assert set(re.findall(r"for \(var \w+ = (\w+); \w+ < 2680i", code)) == {"0i"}


@pytest.mark.parametrize("runner", ["cuda", "vulkan", "lowered cuda"])
def test_many_short_wavefronts_share_their_threads(bench, require_device, runner):
    source = """pipeline main(a: u8[P, N], b: u8[P, M]) -> (dst: i32[P]) {
        d[p, i, j] = i + j;
        d[p, i, j] = min(d[p, i - 1, j] + 1, d[p, i, j - 1] + 1, d[p, i - 1, j - 1] + i32(a[p, i - 1] != b[p, j - 1]))
            for i in 1..N + 1, j in 1..M + 1;
        dst[p] = d[p, N, M];
    }"""
    lines, length = (11, 9) if runner.startswith("lowered") else (8201, 20)
    inputs = {"a": integers(np.uint8, lines, length) & 3, "b": integers(np.uint8, lines, length + 3) >> 6}
    schedule = "compute d.planes.step tile(p 4) threads(32) block(p 4)" if lines < 100 else ""
    run_on(bench, require_device, runner, source, inputs, schedule)


def test_large_or_unknown_turns_keep_their_launches(weft):
    path = weft.write("program.weft", HEAD.format(BODIES["stencil"]))
    for shape in (("--shape", "H=2000,W=2000"), ()):
        lines = weft("emit", "schedule", path, "--target", "cuda", *shape).stdout.splitlines()
        assert all("tile(" in line for line in lines if "compute" in line)


@pytest.mark.parametrize("runner", GPUS)
@pytest.mark.parametrize("directives", ["tile(y 5) team(4) threads(64)", "team(64) threads(128)"])
def test_a_group_may_have_several_teams(bench, require_device, runner, directives):
    source = """pipeline main(a: i32[H, W]) -> (dst: i32[H]) {
        dst[y] = sum(a[y, k] for k in 0..W) + argmax(a[y, k] for k in 0..W);
    }"""
    schedule = f"schedule main {{ compute dst {directives} }}"
    run_on(bench, require_device, runner, source, {"a": integers(np.int32, 23, 75)}, schedule)
