"""Arrays that a program loads from a file, and that its bundle then holds."""

import json
import platform
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from safetensors_file import arrays_in, safetensors, whole_numbers, write_dense

MAIN = ("--entry", "main")


def result_of(weft, name, x, flags=(), **options):
    return weft.compute(weft.folder / name, {"x": x}, flags=(*MAIN, *flags), **options)["dst"]


@pytest.mark.parametrize(("rows", "outputs"), [(1, 125), (23, 96)])
def test_a_layer(weft, device, rows, outputs):
    layer, x = write_dense(weft, outputs), whole_numbers(rows)
    assert_array_equal(result_of(weft, "dense.weft", x, device=device), layer(x))


@pytest.mark.parametrize("outputs", [5, 48, 125, 320])
@pytest.mark.parametrize("level", ["cpu", *["cpu:x86-64-v3"] * (platform.machine() == "x86_64")])
def test_any_number_of_rows(weft, outputs, level):
    layer = write_dense(weft, outputs)
    weft("build", "dense.weft", *MAIN, "-o", "dense.wfb", "--target", level)
    (weft.folder / "weights.safetensors").unlink()
    for x in map(whole_numbers, (1, 7, 300)):
        assert_array_equal(result_of(weft, "dense.wfb", x), layer(x))


def test_new_weights_need_no_new_code(weft):
    for seed in (0, 1):
        layer, x = write_dense(weft, seed=seed), whole_numbers(2)
        report = weft("build", "dense.weft", *MAIN, "-o", "dense.wfb", "-v", "--depfile", "deps").stdout
        assert_array_equal(result_of(weft, "dense.wfb", x), layer(x))
    assert "0 compiled" in report
    assert "weights.safetensors" in (weft.folder / "deps").read_text()
    assert "is a source" in weft.refuses(
        "build", "dense.weft", *MAIN, "-o", "d.wfb", "--weights", "weights.safetensors"
    )


def test_all_targets_share_one_copy_in_a_file_of_its_own(weft):
    layer, x = write_dense(weft), whole_numbers(2)
    weft(
        "build",
        "dense.weft",
        *MAIN,
        "-o",
        "dense.wfb",
        "--weights",
        "own.safetensors",
        "--target",
        "cpu,cuda,webgpu,wasm",
    )
    own = (weft.folder / "own.safetensors").read_bytes()
    assert [array.shape for array in arrays_in(own).values() if array.dtype == np.float32] == [(2, 40, 64)]
    assert json.loads(weft("inspect", "dense.wfb", "--json").stdout)["weights"] == {
        "bytes": len(own),
        "file": "own.safetensors",
    }
    assert_array_equal(result_of(weft, "dense.wfb", x), layer(x))

    weft.write("own.safetensors", own[:-100] + b"\1" + own[-99:])
    assert "are damaged" in weft.refuses("inspect", "dense.wfb")
    write_dense(weft, seed=1)
    weft("build", "dense.weft", *MAIN, "-o", "other.wfb", "--weights", "own.safetensors", "--target", "wasm")
    assert "not its own" in weft.refuses("run", "dense.wfb")
    (weft.folder / "own.safetensors").unlink()
    assert "needs its weights" in weft.refuses("run", "dense.wfb")


def test_a_bundle_that_is_cut_in_its_weights_is_refused(weft):
    write_dense(weft)
    weft("build", "dense.weft", *MAIN, "-o", "dense.wfb", "--target", "wasm")
    weft.write("dense.wfb", (weft.folder / "dense.wfb").read_bytes()[:-64])
    assert "cut short" in weft.refuses("run", "dense.wfb")


def test_kernels_fns_and_updates_take_them(weft, device):
    weft.write("w.safetensors", safetensors(w=(w := np.arange(6, dtype=np.int32).reshape(2, 3))))
    source = """
        const W: i32[2, 3] = load("w.safetensors", "w");
        fn corner(a: i32[_, _]) -> i32 { return a[1, 2]; }
        kernel twice(a: i32[H, N]) -> (b: i32[H, N]) grid(H) group(3) {
            b[group_id.x, local_id.x] = 2 * a[group_id.x, local_id.x];
        }
        pipeline main(x: i32) -> (dst: i32[2, 3]) {
            let doubled = twice(W);
            dst = W;
            dst[y, i] += doubled[y, i] * x + corner(W);
        }"""
    assert_array_equal(weft.compute(source, {"x": 10}, device=device, flags=MAIN)["dst"], 21 * w + 5)


GOOD = safetensors(w=np.zeros((2, 3), np.float32))
USE = "pipeline p() -> (dst: f32[]) { dst[] = W[0, 0]; }"


@pytest.mark.parametrize(
    ("contents", "declaration", "message"),
    [
        (GOOD, 'f32[3, 2] = load("w.safetensors", "w");', "is f32[2, 3], not f32[3, 2]"),
        (GOOD, 'f32[2, 3] = load("w.safetensors", "v");', "has no array 'v'"),
        (GOOD, 'f32[2, 3] = load("none", "w");', "cannot read 'none'"),
        (GOOD, 'f32[2, 3] = load("w.safetensors");', "'load' takes a file and the name"),
        (GOOD, 'f32[2, 3] = load("w.safetensors", "w"); const C = W[0, 0];', "known only at run time"),
        (GOOD, 'f32[2, 3] = load("w.safetensors", "w"); fn f() -> f32 { return W[0, 0]; }', "pass it as an argument"),
        (GOOD[:-1], 'f32[2, 3] = load("w.safetensors", "w");', "'w' lies outside it"),
        (GOOD[:20], 'f32[2, 3] = load("w.safetensors", "w");', "header runs past its end"),
        (struct.pack("<Q", 2) + b"[]", 'f32[2, 3] = load("w.safetensors", "w");', "header is malformed"),
    ],
    ids=range(9),
)
def test_mistakes(weft, contents, declaration, message):
    weft.write("w.safetensors", contents)
    assert message in weft.refuses("check", weft.write("p.weft", f"const W: {declaration}\n{USE}"))


def test_a_written_schedule_reads_the_same_weights(weft):
    layer, x = write_dense(weft), whole_numbers(23)
    listed = weft("emit", "schedule", "dense.weft", *MAIN).stdout
    for schedule in (listed, listed.replace("depth(48)", "depth(16)")):
        assert_array_equal(result_of(weft, "dense.weft", x, ("--schedule", weft.write("s", schedule))), layer(x))
