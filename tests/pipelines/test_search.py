"""The cost model, the candidates that it prices, and what the search makes of them."""

import re

import numpy as np
import pytest

from pipelines.samples import integers

TARGET = ("--target", "cpu:x86-64-v4")
BLUR = """pipeline main(a: f32[H, W]) -> (dst: f32[H, W]) {
    let e = extend_edge(a);
    rows[y, x] = sum(exp(e[y, x + i]) for i in -2..3);
    dst[y, x] = sum(rows[y + i, x] for i in -2..3);
}"""


def emit(weft, what, source, shape, schedule=None):
    following = ("--schedule", weft.write("given.schedule", schedule)) if schedule else ()
    return weft("emit", what, weft.write("program.weft", source), "--shape", shape, *TARGET, *following).stdout


def price(weft, source, shape, schedule=None):
    return sum(map(float, re.findall(r"and (\S+) ms shared", emit(weft, "price", source, shape, schedule))))


@pytest.mark.parametrize(
    "worse",
    ["inline rows; compute dst block()", "compute rows", "compute dst slide() vector(y 16)", "compute dst vector(x 2)"],
)
def test_a_plainly_worse_schedule_costs_more(weft, worse):
    assert price(weft, BLUR, "H=1000,W=2000", worse) > 1.1 * price(weft, BLUR, "H=1000,W=2000")


def test_every_candidate_is_a_schedule_of_its_own(weft):
    listed = re.findall(r"// (.*)\n((?:.+\n)+)", emit(weft, "candidates", BLUR, "H=1000,W=2000"))
    assert {"compute rows", "inline rows in dst"} <= {change for change, _ in listed}
    assert len({schedule for _, schedule in listed}) == len(listed) > 8
    for _, schedule in listed:
        assert emit(weft, "schedule", BLUR, "H=1000,W=2000", schedule) == schedule


def test_a_team_divides_its_terms_evenly(weft, root):
    source = (root / "bench/field/others/programs/decimate.weft").read_text()
    assert 96 % int(re.search(r"team\((\d+)", emit(weft, "schedule", source, "N=100000,K=96"))[1]) == 0


def test_planes_that_one_tile_can_hold_are_not_stored(weft, root):
    source = (root / "bench/field/others/programs/lattice_boltzmann.weft").read_text()
    assert emit(weft, "schedule", source, "H=512,W=1024").count("compute") == 1


def test_a_length_that_data_give_is_not_taken_for_short(weft, root):
    source = (root / "bench/field/networks/programs/attention_decode.weft.in").read_text().replace("$T", "f32")
    assert "keep score" in emit(weft, "schedule", source, "B=1,G=8,S=4096")


def test_a_large_group_is_no_team_for_short_sums(weft, root):
    source = (root / "bench/field/networks/programs/attention_decode.weft.in").read_text().replace("$T", "f16")
    words = ("emit", "schedule", weft.write("program.weft", source), "--shape", "B=8,G=8,S=8192", "--target", "cuda")
    assert "compute score" in weft(*words).stdout


def on_cuda(weft, what, path, shape, *flags):
    return weft("emit", what, path, "--shape", shape, "--target", "cuda", *flags).stdout


def test_a_warp_samples_neighbouring_pixels(weft, root):
    schedule = on_cuda(weft, "schedule", root / "bench/field/vision/programs/warp_affine.weft", "H=2160,W=3840")
    assert not re.search(r"block\(.*x \d", schedule)


def test_few_long_sums_go_to_teams(weft, root):
    assert "team(" in on_cuda(weft, "schedule", root / "bench/field/science/programs/nbody_pipeline.weft", "N=32768")


def test_the_search_stores_no_matrix_of_pairs(weft, root):
    schedule = on_cuda(weft, "schedule", root / "bench/field/science/programs/nbody_pipeline.weft", "N=32768")
    assert schedule.count("compute") == 1


def test_members_take_turns_in_shared_memory(weft, root, bench):
    path = root / "bench/field/science/programs/fft_1024.weft"
    assert on_cuda(weft, "schedule", path, "B=16384").count("keep") > 2 * on_cuda(weft, "ir", path, "B=16384").count(
        "shared"
    )
    source = """pipeline main(a: i32[B, 256]) -> (dst: i32[B, 256]) {
        v[0][b, i] = a[b, i];
        const for s in 0..8 { v[s + 1][b, i] = v[s][b, i] * 3 + v[s][b, (i ^ (1 << s)) & 255] - v[s / 2][b, 255 - i]; }
        dst[b, i] = v[8][b, i];
    }"""
    inputs = {"a": integers(np.int32, 9, 256)}
    schedule = "compute dst tile(b 2) {" + " ".join(f"keep v[{s}]" for s in range(1, 8)) + "}"
    np.testing.assert_array_equal(
        bench.run("lowered cuda", source, inputs, ["dst"], schedule=schedule)["dst"],
        bench.run("interp", source, inputs, ["dst"])["dst"],
    )


def test_private_bins_are_no_votes(weft, root):
    source = (root / "bench/field/others/programs/group_by.weft").read_text()
    assert "vector(part" not in emit(weft, "schedule", source, "N=4000000")


def test_channels_are_turned_into_planes_in_squares(weft):
    source = "pipeline main(a: f32[N, H, W, C]) -> (dst: f32[N, C, H, W]) { dst[n, c, y, x] = a[n, y, x, c]; }"
    assert "block(c 16)" in emit(weft, "schedule", source, "N=4,H=56,W=56,C=256")


def test_no_tile_repeats_the_sums_of_whole_columns(weft):
    source = """pipeline main(a: f32[N, M]) -> (dst: f32[N, M]) {
        mean[j] = sum(a[i, j] for i in 0..N) / f32(N);
        spread[j] = sqrt(sum((a[i, j] - mean[j]) * (a[i, j] - mean[j]) for i in 0..N));
        dst[i, j] = (a[i, j] - mean[j]) / spread[j];
    }"""
    assert "compute spread" in emit(weft, "schedule", source, "N=1000,M=512")


def test_the_rows_of_a_matrix_norm_are_shared_out(weft):
    source = "pipeline main(a: i32[N, M]) -> (dst: i32[]) { dst[] = max(sum(a[i, j] for j in 0..M) for i in 0..N); }"
    assert "compute dst.invariant tile(" in emit(weft, "schedule", source, "N=600,M=500")
    a = integers(np.int32, 600, 500)
    assert weft.compute(source, {"a": a})["dst"] == a.sum(axis=1, dtype=np.int32).max()


def test_a_loop_keeps_only_the_old_column_that_it_needs(weft):
    source = """pipeline main(a: i32[N, N]) -> (dst: i32[N, N]) {
        dst[i, j] = a[i, j];
        for k in 0..N { let old = dst; dst[i, j] -= old[i, k] * old[k, j] for j in k + 1..N; }
    }"""
    assert re.findall(r"pure dst.old\S*: i32\[(.*)\]", emit(weft, "graph", source, "N=40"))[0] == "0..40"
    a = integers(np.int32, 40, 40)
    got = weft.compute(source, {"a": a})["dst"]
    for k in range(40):
        a[:, k + 1 :] -= np.outer(a[:, k], a[k, k + 1 :])
    np.testing.assert_array_equal(got, a)
