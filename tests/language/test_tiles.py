"""Tiles in kernels, on every device. tests/ptx runs the same samples on simulated matrix units."""

import pytest

from language.tiles import SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_result(weft, device, name):
    sample = SAMPLES[name]()
    sample.check(weft.compute(sample.source, sample.inputs, device=device)["dst"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("let t = tile_of(1, 4, 8) + tile_of(1, 8, 8);", "a tile of 8 x 8 does not match one of 4 x 8"),
        ("var t = tile_rows(4); t = tile_of(1, 4, 8);", "this tile of 4 x 8 does not fit one of 4 x 1"),
        ("var s = 0; s = tile_rows(4);", "this is a tile of 4 x 1, not a scalar"),
        ("let t = tile_rows(4); if t > 0 { return; }", "'t' is a tile, not a scalar"),
        ("let t = tile_rows(4); t = t;", "cannot assign to 't'"),
        ("let t = tile_of(1, 0, 8);", "from 1 to 1024, not 0"),
        ("let t = tile_of(1, 1024, 1024);", "the limit is 256"),
        ("let t = tile_load(a, 2, 2);", "starts from an element of an array"),
        ("let t = tile_load(dst[0], 2, 2);", "too few axes"),
        ("tile_store(a[0, 0], tile_of(1.0, 2, 2));", "'a' is read-only"),
        ("tile_store(dst[0], f32(tile_columns(2)));", "must be i32"),
        ("let t = tile_multiply_add(tile_rows(4), tile_rows(4), 0);", "4 x 1 cannot multiply one of 4 x 1"),
        ("let t = tile_multiply_add(tile_rows(4), tile_columns(4), 0.0);", "products of i32 cannot be added to f32"),
        ("let t = tile_sum(tile_rows(4), 2);", "the axes 0 and 1"),
        ("let t = atomic_add(dst[0], tile_rows(4));", "cannot run for each element"),
        ("if local_id.x > 3 { let t = tile_sum(tile_rows(4), 0); }", "may not all reach"),
        ("tile_sum(tile_rows(4), 0);", "has no effect"),
    ],
)
def test_refusal(weft, body, message):
    source = f"kernel k(a: f32[M, N]) -> (dst: i32[N]) grid(1) group(32) {{ {body} }}"
    assert message in weft.refuses("check", weft.write("program.weft", source))


def test_needs_whole_warps_in_a_kernel(weft):
    kernel = "kernel k() -> (dst: i32[4]) grid(1) group(20) { tile_store(dst[0], tile_columns(4)); }"
    assert "a multiple of 32 threads, not 20" in weft.refuses("check", weft.write("a.weft", kernel))
    pipeline = "pipeline p() -> (dst: i32[4]) { dst[i] = tile_columns(4); }"
    assert "only in the body of a kernel" in weft.refuses("check", weft.write("b.weft", pipeline))
