"""Generic entries through the command."""

import json

import numpy as np
import pytest
from PIL import Image

FLIP = "pipeline flip<T>(src: T[H, W, C...]) -> (dst: T[H, W, C...]) { dst[y, x, c...] = src[y, W - 1 - x, c...]; }\n"
ROWS = """
kernel totals<T>(src: T[B..., N]) -> (dst: T[B...]) grid(count(B...)) group(1) {
    for i in 0..N { dst[unravel(group_id.x, B...)] += src[unravel(group_id.x, B...), i]; }
}
pipeline main<T>(src: T[B..., N]) -> (dst: T[B...], all: T[], places: i32[B...]) {
    dst = totals(src);
    all[] = select(is_float(T), highest(T), sum(dst[b...] for b... in 0..B...));
    places[b...] = ravel(b..., B...);
}"""


def ramp(dtype, *shape):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def entries_of(weft, bundle):
    return [entry["name"] for entry in json.loads(weft("inspect", bundle, "--json").stdout)["entries"]]


@pytest.mark.parametrize("src", [ramp(np.uint8, 3, 5), ramp(np.float32, 3, 5, 2), ramp(np.int16, 2, 3, 4, 5)])
def test_a_run_takes_types_and_axes_from_its_files(weft, device, src):
    dst = weft.compute(FLIP, {"src": src}, device=device)["dst"]
    assert dst.dtype == src.dtype
    np.testing.assert_array_equal(dst, src[:, ::-1])


@pytest.mark.parametrize("shape", [(7,), (3, 7), (2, 3, 4, 7)])
def test_a_pack_is_counted_and_unravelled(weft, shape):
    src = ramp(np.int32, *shape)
    got = weft.compute(ROWS, {"src": src}, ("dst", "all", "places"), flags=("--entry", "main"))
    np.testing.assert_array_equal(got["dst"], src.sum(-1))
    assert got["all"] == src.sum()
    np.testing.assert_array_equal(got["places"].ravel(), np.arange(src.size // 7))


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
@pytest.mark.parametrize("flags", [(), ("--types", "T=f32")])
def test_an_image_keeps_its_channels(weft, shape, flags):
    Image.fromarray(ramp(np.uint8, *shape)).save(weft.folder / "in.png")
    weft("run", weft.write("p.weft", FLIP), "src=in.png", "dst=out.png", *flags)
    np.testing.assert_array_equal(Image.open(weft.folder / "out.png"), ramp(np.uint8, *shape)[:, ::-1])


def test_a_bundle_has_an_entry_for_each_choice_and_a_run_picks_one(weft):
    weft("build", weft.write("p.weft", FLIP), "-o", "p.wfb", "--types", "T=u8,f32", "--header", "p.h")
    assert entries_of(weft, "p.wfb") == ["flip<u8,0>", "flip<u8,1>", "flip<f32,0>", "flip<f32,1>"]
    assert "p_flip_f32_1" in (weft.folder / "p.h").read_text()
    src = ramp(np.float32, 3, 5)
    np.testing.assert_array_equal(weft.compute(weft.folder / "p.wfb", {"src": src})["dst"], src[:, ::-1])
    assert "flip<f32,1>" in weft.refuses("run", "p.wfb", f"src={weft.write('i.npy', ramp(np.int8, 2, 2))}", "dst=-")
    weft("build", "p.weft", "-o", "p.wfb", "--entry", "flip<i8,2>,flip<u8,0>")
    assert entries_of(weft, "p.wfb") == ["flip<i8,2>", "flip<u8,0>"]


def test_a_build_needs_no_types_for_a_generic_that_is_only_called(weft):
    source = FLIP + "pipeline main(src: u8[H, W]) -> (dst: u8[H, W]) { dst = flip(src); }"
    weft("build", weft.write("p.weft", source), "-o", "p.wfb")
    assert entries_of(weft, "p.wfb") == ["main"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("build", "-o", "p.wfb"), "--types T=u8,f32"),
        (("bench", "--shape", "H=4,W=4"), "--types T=u8,f32"),
        (("build", "-o", "p.wfb", "--types", "U=u8"), "'U', which is no type parameter"),
        (("build", "-o", "p.wfb", "--types", "T=float"), "'float' is no type"),
        (("build", "-o", "p.wfb", "--types", "T=u8,C=7"), "at most 8 axes"),
        (("bench", "--shape", "H=4,W=4", "--types", "T=u8,f32"), "one type for each parameter"),
    ],
)
def test_refusals(weft, words, message):
    assert message in weft.refuses(words[0], weft.write("p.weft", FLIP), *words[1:])


def test_a_mistake_names_its_instance_unless_every_one_has_it(weft):
    file = weft.write("p.weft", "pipeline p<T>(a: T[N]) -> (dst: T[N]) { dst[i] = sqrt(a[i]); }")
    weft("check", file)
    assert "in 'p<u8>'" in weft.refuses("check", file, "--types", "T=f32,u8")
    assert "'b'" in weft.refuses("check", weft.write("p.weft", "pipeline p<T>(a: T[N]) -> (d: T[N]) { d[i] = b[i]; }"))
