"""Parts of outputs from parts of inputs: directly, from C, and on Dask."""

import subprocess

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import references
import weft
from case import mismatch

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(0, 1000, (61, 83), np.int32)


def stencil(border):
    extended = "extend_with(src, 5)" if border == "with" else f"extend_{border}(src)"
    return weft.compile(f"""pipeline p(src: i32[H, W]) -> (dst: i32[H, W]) {{
        let img = {extended};
        dst[y, x] = img[y - 2, x + 3] * 3 + sum(img[y + i, x - i] for i in -1..2);
    }}""").p


def compute(region, entry, arguments, **options):
    pieces = [arguments[p.name][region.slices[p.name]].copy() for p in entry.parameters if p.role == "input"]
    return region(*map(np.asarray, pieces), **options)


def random_slices(shape):
    return tuple(slice(*sorted(RANDOM.integers(0, extent + 1, 2))) for extent in shape)


PIPELINES = [case for case in references.CASES if "kernel " not in case.source]
QUICK = ("blur", "harris", "resize", "iir_blur", "equalize", "matmul_f32")


@pytest.mark.parametrize(
    "case", [pytest.param(c, id=c.name, marks=[] if c.name in QUICK else [pytest.mark.slow]) for c in PIPELINES]
)
def test_a_region_is_a_part_of_the_whole(case):
    entry = weft.compile(case.source)[case.name]
    arguments = case.inputs(RANDOM, *case.sizes[-1])
    ((output, whole),) = case.expect(**arguments).items()
    whole = np.asarray(whole)
    pieced = whole.copy()
    for where in [(), *(random_slices(whole.shape) for _ in range(12))]:
        region = entry.region(where, **arguments)
        pieced[region.slices[output]] = compute(region, entry, arguments)
        assert mismatch(case, pieced, whole) is None, region


@pytest.mark.parametrize("border", ["edge", "mirror", "wrap", "with"])
def test_borders(border):
    entry = stencil(border)
    assert entry.region(np.s_[20:30, 40:50], IMAGE).slices["src"] == np.s_[18:31, 39:53]
    corner = np.s_[0:61, 0:83] if border == "wrap" else np.s_[0:11, 69:83]
    assert entry.region(np.s_[:10, 70:], IMAGE).slices["src"] == corner
    for image in (IMAGE, IMAGE[:1, :2], IMAGE[:3, :1]):
        whole = entry(image)
        for _ in range(60):
            region = entry.region(random_slices(image.shape), image)
            assert_array_equal(compute(region, entry, {"src": image}), whole[region.slices["dst"]], strict=True)


def test_on_each_device(device):
    if device == "interp":
        with pytest.raises(weft.DeviceError, match="not built for the target interp"):
            stencil("edge").region(np.s_[:], IMAGE)(IMAGE, device=device)
        return
    entry = stencil("mirror")
    whole = entry(IMAGE)
    for where in (np.s_[:9, 60:], np.s_[20:52, 7:71]):
        assert_array_equal(compute(entry.region(where, IMAGE), entry, {"src": IMAGE}, device=device), whole[where])


def test_resampling_needs_only_its_part(workload):
    needed = workload("resize").region(np.s_[50_000:50_100, :10], (300_000, 1000, 4), 100_000, 4000).slices["src"]
    assert 149_999 <= needed[0].start <= 150_001 and 150_300 <= needed[0].stop <= 150_302
    assert needed[1:] == np.s_[0:3, 0:4]


def test_positions_from_float_parameters():
    entry = weft.compile("""pipeline warp(src: i32[H, W], a: f32, b: f32, shift: f64) -> (dst: i32[H, W]) {
        let img = extend_mirror(src);
        dst[y, x] = img[i32(round(a * f32(y) + b * f32(x))), i32(f64(abs(f32(x) / a - b * f32(y))) + shift)];
    }""").warp
    assert entry.region(np.s_[20:30, 40:50], IMAGE, 1, 0.25, -3).slices["src"] == np.s_[30:42, 29:42]
    for a, b, shift in [
        *RANDOM.normal(size=(30, 3)) * [1, 1, 50],
        (0, 1, 0),
        (np.nan, 0, 0),
        (1, 1e30, np.inf),
        (1, 0, 0),
    ]:
        whole = entry(IMAGE, a, b, shift)
        for _ in range(10):
            region = entry.region(random_slices(IMAGE.shape), IMAGE, a, b, shift)
            assert_array_equal(compute(region, entry, {"src": IMAGE}), whole[region.slices["dst"]])


def test_refusals(workload):
    blur = workload("blur")
    with pytest.raises(weft.ArgumentError, match="slices with no step"):
        blur.region(np.s_[::2], (9, 9))
    with pytest.raises(weft.ArgumentError, match="axis 0 of 'src' has extent 9"):
        blur.region(np.s_[:2], (9, 9))(np.zeros((9, 9), np.uint16))
    with pytest.raises(weft.CompileError, match="kernels and inout"):
        workload("histogram").region((), (9,))
    with pytest.raises(weft.BundleError, match="--regions"):
        weft.load(bytes(weft.compile("pipeline p(n: i32) -> (dst: i32[n]) { dst[i] = i; }"))).p.region((), 4)


def test_from_c(root, build_dir, tmp_path):
    folder = root / "examples" / "region"
    build = ["build", folder / "shrink.weft", "--regions", "-o", "shrink.wfb", "--header", "shrink.h"]
    subprocess.run([build_dir / "bin/weft", *build], cwd=tmp_path, check=True)
    flags = ["-std=c99", "-Wall", "-Werror", "-I.", f"-I{root}/include", build_dir / "lib/libweft_runtime.a"]
    subprocess.run(["cc", folder / "main.c", *flags, "-pthread", "-ldl"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout
    assert printed == "dst[500..504] needs src[999..1008]: 3000 3006 3012 3018\n"


def computed(array):
    return array.compute(scheduler="synchronous")


@pytest.mark.parametrize("border", ["mirror", "wrap"])
def test_dask_borders(border):
    entry = stencil(border)
    chunked = da.from_array(IMAGE, ((1, 1, 30, 29), 20))
    result = weft.dask.apply(entry, chunked)
    assert result.chunks == chunked.chunks
    assert_array_equal(result.compute(), entry(IMAGE), strict=True)
    twice = weft.dask.apply(entry, src=result, chunks=(25, -1), device="best" if border == "wrap" else None)
    assert twice.chunksize == (25, 83)
    assert_array_equal(computed(twice), entry(entry(IMAGE)))


def test_dask_resamples(workload):
    resize = workload("resize")
    image = RANDOM.integers(0, 256, (90, 70, 4), np.uint8)
    for size in [(31, 200), (0, 5)]:
        result = weft.dask.apply(resize, da.from_array(image, (32, 32, 2)), *size)
        assert_array_equal(computed(result), resize(image, *size), strict=True)


def test_dask_reads_only_what_a_chunk_needs(workload):
    class Watched:
        shape, ndim, dtype, chunks = (100, 100), 2, np.dtype("u2"), (10, 10)

        def __getitem__(self, where):
            self.read.append(where)
            return np.ones(self.shape, self.dtype)[where]

    source = Watched()
    source.read = read = []
    result = weft.dask.apply(workload("blur"), source)
    read.clear()
    assert computed(result.blocks[3, 3]).sum() == 100
    assert sorted((y.start, x.start) for y, x in read) == [(30, 30), (30, 40), (40, 30), (40, 40)]


def test_dask_says_when_an_axis_is_needed_whole(workload):
    softmax = workload("softmax")
    rows = RANDOM.random((40, 50), np.float32)
    chunked = da.from_array(rows, 20)
    with pytest.raises(weft.ArgumentError, match=r"whole of axis 1 of 'src'.*3 chunks.*rechunk\(\{1: -1\}\)"):
        weft.dask.apply(softmax, chunked)
    for result in (
        weft.dask.apply(softmax, chunked.rechunk({1: -1})),
        weft.dask.apply(softmax, chunked, allow_whole_axes=True),
    ):
        assert_allclose(computed(result), softmax(rows), rtol=1e-5)
    with pytest.raises(weft.ArgumentError, match="'src' must be f32, but float64"):
        weft.dask.apply(softmax, chunked.astype("f8"))


def test_dask_with_several_arrays():
    entry = weft.compile("""pipeline p(a: i32[H, W], k: i32, b: i32[W])
        -> (s: i32[H, W], t: i32[W, H / 2], d: i32[H, W]) {
        s[y, x] = a[y, x] + b[x];
        d[y, x] = s[y, x] * k;
        t[x, y] = a[2 * y, x];
    }""").p
    results = weft.dask.apply(entry, da.from_array(IMAGE, (20, 30)), 3, IMAGE[0], chunks={"t": 16})
    for got, want in zip(da.compute(*results), entry(IMAGE, 3, IMAGE[0]), strict=True):
        assert_array_equal(got, want, strict=True)
    assert results[0].name != weft.dask.apply(entry, da.from_array(IMAGE, (20, 30)), 4, IMAGE[0])[0].name


@pytest.mark.parametrize("declares_mask", [True, False])
def test_dask_refuses_masked_chunks(declares_mask):
    shift = weft.compile("pipeline shift(src: f32[N]) -> (dst: f32[N - 1]) { dst[i] = src[i + 1]; }").shift
    meta = (np.ma if declares_mask else np).empty(0, np.float32)
    source = da.arange(9, chunks=3, dtype=np.float32).map_blocks(np.ma.masked_equal, 4, meta=meta)
    with pytest.raises(weft.ArgumentError, match="'src' has masked elements"):
        weft.dask.apply(shift, source, chunks=4).compute()


STEPS = """pipeline p(src: i32[H, W], steps: i32) -> (dst: i32[H, W]) {
    dst[y, x] = src[y, x];
    var other: i32[H, W];
    for t in 0..steps { let old = BORDER; BODY }
}"""
BODIES = {
    "one_array": "dst[y, x] = old[y - 1, x + 2] * 3 + old[y + 1, x] + t;",
    "two_updates": """other[y, x] += old[y, x - 2]; let next = extend_edge(other);
        dst[y, x] ^= sum(next[y + i, x] for i in -1..2) + src[y, x];""",
}


def stepping(border, body):
    return weft.compile(STEPS.replace("BORDER", border).replace("BODY", body)).p


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("border", ["extend_edge(dst)", "extend_reflect(dst)", "extend_with(dst, 5)"])
def test_the_turns_of_a_loop_bound_the_halo(border, body):
    entry = stepping(border, BODIES[body])
    assert entry.region(np.s_[20:30, 40:50], IMAGE, 6).slices["src"] == np.s_[14:36, 28:62]
    for image, steps in [(IMAGE, 0), (IMAGE, 3), (IMAGE, 9), (IMAGE[:2, :3], 5)]:
        whole = entry(image, steps)
        for _ in range(20):
            region = entry.region(random_slices(image.shape), image, steps)
            assert_array_equal(compute(region, entry, {"src": image}), whole[region.slices["dst"]], strict=True)


def test_a_loop_that_reads_along_rows_needs_them_whole():
    entry = stepping("extend_edge(dst)", "dst[y, x] = old[y - 1, x] + max(old[y, i] for i in 0..W);")
    region = entry.region(np.s_[20:30, 40:50], IMAGE, 2)
    assert region.slices["src"] == np.s_[18:32, 0:83]
    assert_array_equal(compute(region, entry, {"src": IMAGE}), entry(IMAGE, 2)[20:30, 40:50])


def test_a_loop_on_dask():
    entry = stepping("extend_mirror(dst)", BODIES["one_array"])
    assert_array_equal(weft.dask.apply(entry, da.from_array(IMAGE, (20, 30)), 5).compute(), entry(IMAGE, 5))


@pytest.mark.parametrize(
    ("border", "body"),
    [
        ("extend_wrap(dst)", "dst[y, x] = old[y - 1, x - 1];"),
        ("dst", "dst[y, x] += max(old[i, j] for i in 0..H, j in 0..W);"),
        ("dst", "if old[0, 0] > 9 { break; } dst[y, x] += 1;"),
    ],
)
def test_other_loops_are_refused(border, body):
    with pytest.raises(weft.CompileError, match="any loop but a counted one around stencils"):
        stepping(border, body).region(np.s_[:5], IMAGE, 2)
