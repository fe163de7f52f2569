"""Reductions and updates whose filters pick few of their steps."""

import numpy as np
import pytest

from pipelines.samples import integers
from pipelines.tensors import normal

HEAD = "pipeline main(l: i32[N], v: i32[N], f: f32[N], K: i32) -> (dst: i32[K, 3]) {{ {} }}"
# Whether terms are scattered, and the value. Keys run beyond both ends of the bins.
KEYED = {
    "counts": (True, "sum(i32(l[i] == c) for i in 0..N) + j"),
    "columns": (True, "sum(v[i] * j for i in 0..N if c == l[i] && v[i] > 0)"),
    "two_keys": (True, "sum(v[i] * i32(l[i] == c && v[i] % 5 == j) for i in 0..N)"),
    "extremes": (True, "min(i for i in 0..N if l[i] == c) ^ max(i for i in 0..N if l[i] == c)"),
    "shifted_and_turned": (True, "sum(v[i] for i in 0..N if l[i] == c + 3) - max(v[i] for i in 0..N if l[i] == 9 - c)"),
    "keys_of_any_size": (True, "sum(1 for i in 0..N if select(i % 3 == 0, v[i] * 77777, l[i]) == c + 1)"),
    "unsigned_keys": (True, "sum(v[i] for i in 0..N if u32(l[i]) == u32(c))"),
    "wide_keys": (True, "sum(v[i] for i in 0..N if i64(l[i]) + (i64(i % 2) << 32) == i64(c))"),
    "keys_that_wrap": (False, "sum(v[i] for i in 0..N if u8(l[i]) == u8(c * 9))"),
    "terms_that_need_the_bin": (False, "sum(v[i] ^ c for i in 0..N if l[i] == c)"),
    "one_step": (False, "sum(v[i] + j for i in 2..N if i == l[c] * 30)"),
    "one_step_of_none": (False, "max(v[i] for i in K..0 if i == l[c])"),
    "diagonals": (False, "sum(v[i] * l[k] for i in 0..50, k in 0..N if k - i == c - 20)"),
    "one_float": (False, "i32(min(select(i % 7 == 0, nan, f[i]) for i in 0..N if c + j == i) == inf)"),
}


def inputs_of(count):
    keys = integers(np.int32, count) % 53 - 5
    return {"l": keys, "v": integers(np.int32, count)[::-1] >> 12, "f": normal(np.float32, count), "K": 41}


@pytest.mark.parametrize("name", KEYED)
def test_keyed_reductions(program, name):
    program.agrees(HEAD.format(f"dst[c, j] = {KEYED[name][1]};"), inputs_of(1100))


@pytest.mark.parametrize("name", KEYED)
def test_terms_are_scattered_where_they_can_be(weft, name):
    scatters, value = KEYED[name]
    graph = weft("emit", "graph", weft.write("p.weft", HEAD.format(f"dst[c, j] = {value};")), "--shape", "N=1100,K=41")
    assert (".bins" in graph.stdout) == scatters


def test_sums_of_floats_keep_their_precision_and_a_gpu_its_order(weft):
    source = "pipeline main(l: i32[N], f: f32[N]) -> (dst: f32[40]) { dst[c] = sum(f[i] for i in 0..N if l[i] == c); }"
    count = 1 << 22
    given = {"l": (np.arange(count, dtype=np.int32) % 64 == 0) * np.int32(39), "f": np.full(count, 0.1, np.float32)}
    expected = np.bincount(given["l"], given["f"].astype(np.float64))
    np.testing.assert_allclose(weft.compute(source, given, device="cpu")["dst"], expected, rtol=1e-6)
    path = weft.write("p.weft", source)
    assert "dst.bins" in weft("emit", "graph", path).stdout
    assert "dst.bins" not in weft("emit", "graph", path, "--target", "cuda").stdout


def test_a_minimum_and_a_maximum_under_one_filter(program):
    source = HEAD.format("dst[c, j] = min(i for i in 0..N if l[i] > c) ^ max(i for i in 0..N if l[i] > c);")
    program.agrees(source, inputs_of(70))


SWEEPS = [
    "= dst[y - 1, x] + dst[y, x + 1] * 3 for y in 1..H, x in 0..W - 1 if (x + y + t) % 2 == 0",
    "+= dst[y + 1, x] ^ dst[y, x - 1] for y in 0..H - 1, x in rev(1..W) if (x + y) & 1 != t & 1",
    "-= dst[y - 1, x] + dst[y, x - 3] for y in 1..H, x in 3..W if (2 * y - x) % 3 == 1",
    "= dst[y, x - 4] + t for y in 0..H, x in 4..W if (x + t) % 4 == 3",
]


@pytest.mark.parametrize("sweep", SWEEPS)
def test_filters_on_a_remainder(program, sweep):
    source = f"""pipeline main(a: i32[H, W]) -> (dst: i32[H, W]) {{
        dst[y, x] = a[y, x];
        for t in 0..3 {{ dst[y, x] {sweep}; }}
    }}"""
    program.agrees(source, {"a": integers(np.int32, 9, 70)})
