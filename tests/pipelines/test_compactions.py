"""Scatters that pack the steps which pass a filter. The CPU runs them in parts."""

import numpy as np
import pytest

HEAD = "pipeline main(src: i32[N], least: i32, room: i32) -> (dst: {}, count: i32[]) where room > 0 {{ {} }}"
INCLUSIVE = "kept[i] = i32(src[i] > least); kept[i] += kept[i - 1] for i in 1..N; count[] = kept[N - 1];"
PARTED = {
    "filter": (
        "i32[N]",
        INCLUSIVE + "dst[i] = -1; dst[clamp(kept[i] - 1, 0, N - 1)] = src[i] for i in 0..N if src[i] > least;",
    ),
    "spare_element": (
        "u8[N]",
        INCLUSIVE
        + """packed[i] = u8(i);
        packed[clamp(select(src[i] > least, kept[i] - 1, N), 0, N)] = u8(src[i]) for i in 0..N;
        dst[i] = packed[i];""",
    ),
    "little_room": (
        "i64[room]",
        INCLUSIVE + "dst[i] = -1; dst[clamp(kept[i] - 3, 0, room - 1)] = i64(i) for i in 0..N if src[i] > least;",
    ),
    "exclusive_with_flags": (
        "i32[N + 5]",
        """flag[i] = select(src[i] > least, 1, 0);
        place[i] = 5;
        place[i] = place[i - 1] + flag[i - 1] for i in 1..N + 1;
        dst[i] = 0;
        dst[clamp(place[i], 0, N + 4)] = i for i in 0..N if flag[i] == 1;
        count[] = place[N] + place[0] * place[N / 2];""",
    ),
    "prefix_sums_and_channels": (
        "i32[N, 3]",
        """place[i] = sum(i32(src[k] > least) for k in 0..i);
        dst[i, c] = 0;
        dst[clamp(place[i], 0, N - 1), c] = src[i] * (c + 2) for i in 0..N if src[i] > least;
        count[] = sum(place[i] for i in 0..N);""",
    ),
}
IN_ORDER = {
    "another_filter": (
        "i32[N]",
        INCLUSIVE + "dst[i] = -1; dst[clamp(kept[i] - 1, 0, N - 1)] = src[i] for i in 0..N if src[i] >= least;",
    ),
    "a_spare_that_is_read": (
        "i32[N + 1]",
        INCLUSIVE + "dst[i] = -1; dst[clamp(select(src[i] > least, kept[i] - 1, N), 0, N)] = src[i] for i in 0..N;",
    ),
    "every_other_place": (
        "i32[2 * N]",
        INCLUSIVE + "dst[i] = -1; dst[clamp(2 * kept[i], 0, 2 * N - 1)] = src[i] for i in 0..N if src[i] > least;",
    ),
}
OUTPUTS = ("dst", "count")


def source_of(name):
    return HEAD.format(*(PARTED | IN_ORDER)[name])


@pytest.mark.parametrize("name", PARTED | IN_ORDER)
@pytest.mark.parametrize(
    ("runner", "flags", "size", "least"),
    [
        ("cpu", (), 33001, 500),
        ("cpu x86-64-v2", (), 16384, 995),
        ("cpu", ("--general",), 17003, -1),
        ("cpu", ("--general",), 5, 1000),
        ("lowered cpu", (), 16411, 300),
    ],
)
def test_result(bench, name, runner, flags, size, least):
    inputs = {"src": np.random.default_rng(2).integers(0, 1000, size, np.int32), "least": least, "room": 9000}
    if name == "prefix_sums_and_channels":  # The interpreter would take quadratic time.
        passes = inputs["src"] > least
        want = {"dst": np.zeros((size, 3), np.int32), "count": (passes.cumsum() - passes).sum()}
        want["dst"][: passes.sum()] = inputs["src"][passes, None] * [2, 3, 4]
    else:
        want = bench.run("interp", source_of(name), inputs, OUTPUTS)
    np.testing.assert_equal(bench.run(runner, source_of(name), inputs, OUTPUTS, flags), want)


@pytest.mark.parametrize("name", PARTED | IN_ORDER)
def test_form_is_found_and_its_schedule_gives_it_again(weft, name):
    words = ("emit", "schedule", weft.write("program.weft", source_of(name)), "--target", "cpu:x86-64-v3")
    printed = weft(*words).stdout
    assert (".passed" in printed) == (name in PARTED)
    assert weft(*words, "--schedule", weft.write("program.schedule", printed)).stdout == printed


def test_the_running_count_is_not_stored_for_its_last_element(weft):
    assert "kept#2" not in weft("emit", "schedule", weft.write("program.weft", source_of("filter"))).stdout
