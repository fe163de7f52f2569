"""A bundle's code for any shape, at sizes on both sides of each class's guard."""

import json

import numpy as np
import pytest

from pipelines.samples import integers, main

PRODUCT = main("(a: f32[M, K], b: f32[N, K]) -> (dst: f32[M, N])", "dst[i, j] = sum(a[i, k] * b[j, k] for k in 0..K)")
SIZES = [
    (1, 300, 70),
    (5, 200, 67),
    (16, 256, 64),
    (17, 33, 16),
    (9, 2048, 20),
    (3, 2047, 5),
    (20, 9001, 33),
    (0, 4096, 3),
]


def small(*shape):
    return (integers(np.int8, *shape) >> 4).astype(np.float32)


@pytest.mark.parametrize("runner", ["cpu", "cuda", "vulkan", "lowered cuda"])
def test_products(bench, require_device, runner):
    if not runner.startswith("lowered"):
        require_device(runner)
    for m, k, n in SIZES:
        a, b = small(m, k), small(n, k)
        np.testing.assert_array_equal(
            bench.run(runner, PRODUCT, {"a": a, "b": b}, ["dst"], ["--general"])["dst"], a @ b.T
        )


@pytest.mark.parametrize("shape", [(3, 1), (2048, 4), (5003, 7), (20000, 64)])
def test_column_sums(program, shape):
    a = small(*shape)
    program.gives(
        main("(a: f32[R, C]) -> (dst: f32[C])", "dst[c] = sum(a[r, c] for r in 0..R)"), {"a": a}, dst=a.sum(0)
    )


@pytest.mark.parametrize("width", [2, 16, 18, 21])
def test_rows_that_are_whole_vectors_and_others(program, width):
    source = main("(a: u16[H, W]) -> (dst: u16[H, W - 2])", "dst[y, x] = a[y, x] ^ a[y, x + 2]")
    a = integers(np.uint16, 5, width)
    program.gives(source, {"a": a}, dst=a[:, :-2] ^ a[:, 2:])


def variant_for(weft, source, shape, *flags):
    words = ("--shape", shape, "--general", "--seconds", 0, "--json", *flags)
    return json.loads(weft("bench", weft.write("p.weft", source), *words).stdout)


def test_few_channels_get_a_variant_unless_the_code_is_compact(weft):
    source = main("(a: u8[H, W, C]) -> (dst: u8[H, W - 1, C])", "dst[y, x, c] = max(a[y, x, c], a[y, x + 1, c])")
    assert "C=3" in variant_for(weft, source, "H=9,W=99,C=3")["variant"]
    assert "C=" not in variant_for(weft, source, "H=9,W=99,C=3", "--compact")["variant"]


def test_distances_under_an_argmin_are_not_all_held(weft):
    term = "sum((a[i, k] - b[j, k]) * (a[i, k] - b[j, k]) for k in 0..D)"
    source = main("(a: f32[M, D], b: f32[N, D]) -> (dst: i32[M])", f"dst[i] = argmin({term} for j in 0..N)")
    assert variant_for(weft, source, "M=8000,N=4000,D=4")["scratch_bytes"] < 8000 * 4000 * 4 / 3


def test_no_class_is_made_for_sizes_below_a_required_multiple(weft, root, tmp_path):
    source = (root / "bench/field/networks/programs/encoder_layer.weft.in").read_text().replace("$T", "f32")
    weft("build", weft.write("p.weft", source), "-o", tmp_path / "p.wfb", "--target", "cpu")
    variants = weft("inspect", tmp_path / "p.wfb").stdout.split("  variant ")[1:]
    assert variants and all("hidden" in variant for variant in variants), "a layer is worked out again for each use"
