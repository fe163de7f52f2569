"""On the CPU, the tiles of an update or of a step keep the stages that they read."""

import numpy as np
import pytest

ROWS = "let img = extend_edge(a); rows[y, x] = sum(img[y, x + k] * (k * k + 1) for k in -7..8); dst[y, x] = rows[y, x];"
BLUR = "sum(rows[y + k, x] * (9 - k) for k in -7..8)"
UPDATES = {
    "each_turn_everywhere": f"dst[y, x] = dst[y, x] * 3 + {BLUR.replace('y + k', 'y + k + t')} for t in 0..3;",
    "down_the_columns": f"dst[y, x] += dst[y - 1, x] + {BLUR} for y in 1..H;",
    "row_above": f"dst[y, x] += dst[y - 1, x + 1] + {BLUR} for y in 1..H, x in 0..W - 1;",
    "histogram": f"dst[0, {BLUR} & 31] += 1 for y in 0..H, x in 0..W;",
}
IMAGE = np.random.default_rng(1).integers(-5, 20, (150, 301), np.int32)


@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.parametrize("flags", [(), ("--general", "--compact")])
def test_result(bench, weft, name, flags):
    source = f"pipeline main(a: i32[H, W]) -> (dst: i32[H, W]) {{ {ROWS} {UPDATES[name]} }}"
    want = bench.run("interp", source, {"a": IMAGE}, ("dst",))["dst"]
    np.testing.assert_array_equal(bench.run("cpu", source, {"a": IMAGE}, ("dst",), flags, "keep rows")["dst"], want)
    lines = weft.write("program.schedule", "keep rows")
    assert (
        "compute rows" not in weft("emit", "schedule", weft.write("program.weft", source), "--schedule", lines).stdout
    )


def test_a_blur_added_in_place_takes_no_scratch(weft):
    source = f"pipeline main(a: i32[H, W], dst: inout i32[H, W]) {{ {ROWS.split(' dst')[0]} dst[y, x] += {BLUR}; }}"
    path = weft.write(
        "program.weft", source.replace("i32", "f32").replace("(k * k + 1)", "f32(k)").replace("(9 - k)", "f32(k)")
    )
    printed = weft("emit", "schedule", path, "--shape", "H=2000,W=3000").stdout
    assert "keep rows" in printed
    assert printed.count("compute") == 1
