"""The cost model, the candidates that it prices, and what the search makes of them."""

import re

import pytest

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
