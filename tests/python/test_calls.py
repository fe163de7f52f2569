"""Calling entries on the host's arrays."""

import array
import base64
import copy
import pickle
import re
import subprocess
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft

SOURCE = """
pipeline scale(src: f32[H, W], gain: f32) -> (dst: f32[H, W]) { dst[y, x] = src[y, x] * gain; }
pipeline split(src: i32[N], by: i32) -> (high: i32[N], low: i32[N]) { high[i] = src[i] / by; low[i] = src[i] % by; }
pipeline halve(src: bf16[N]) -> (dst: bf16[N]) { dst[i] = src[i] * 0.5; }
pipeline echo(flag: bool, big: u64, small: i8) -> (dst: u64[]) { dst[] = select(flag, big, u64(small)); }
pipeline save(device: i32, out: i32[N]) -> (dst: i32[N]) { dst[i] = out[i] + device; }
kernel bump(cells: inout i32[N]) grid(N) group(1) { cells[group_id.x] += 1; }
kernel first(n: i32) -> (dst: i32[n]) grid(1) group(1) { dst[0] = 7; print("n is {}", n); }
"""
IMAGE = np.arange(48, dtype=np.float32).reshape(6, 8)


@pytest.fixture(scope="module")
def program():
    return weft.compile(SOURCE)


def test_the_best_device_is_one_that_the_bundle_has_code_for(program, require_device):
    assert_array_equal(program.scale(IMAGE, 2, device="best"), IMAGE * 2)
    for target in ("cpu", require_device("vulkan")):
        shipped = weft.load(bytes(weft.compile(SOURCE.splitlines()[1], targets=target)))
        assert_array_equal(shipped.scale(IMAGE, 3, device="best"), IMAGE * 3)


def test_arguments_by_position_and_by_name(program):
    for result in (program.scale(IMAGE, 2), program.scale(gain=np.float32(2), src=IMAGE), program["scale"](IMAGE, 2.0)):
        assert type(result) is np.ndarray
        assert_array_equal(result, IMAGE * 2, strict=True)
    assert_array_equal(program.split(np.int32([7, 9]), np.int64(4)), [[1, 2], [3, 1]])
    assert program.echo(np.True_, 2**64 - 1, 0) == 2**64 - 1
    assert program.echo(False, 0, 5).shape == ()


def test_each_call_is_its_own(program):
    results = [(program.scale(IMAGE[:rows], gain), IMAGE[:rows] * gain) for rows in (6, 0, 2, 6) for gain in (1, 3)]
    for got, want in results:
        assert_array_equal(got, want, strict=True)


def test_the_programs_names_come_first(program):
    assert_array_equal(program["save"](device=1, out=np.int32([4])), [5])
    assert callable(program.save) and not isinstance(program.save, weft.Entry)


def misaligned(values):
    records = np.zeros(values.shape, [("pad", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "transposed": np.asfortranarray,
    "every_other": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "misaligned": misaligned,
    "big_endian": lambda a: a.astype(">f4"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout(program, layout):
    out = layout(np.zeros_like(IMAGE))
    assert program.scale(layout(IMAGE), 2, out=out) is out
    assert_array_equal(out, IMAGE * 2)


def test_read_only_arrays(program):
    row = np.broadcast_to(IMAGE[1], IMAGE.shape)
    assert_array_equal(program.scale(row, 2), row * 2)
    frozen = IMAGE.copy()
    frozen.flags.writeable = False
    with pytest.raises(weft.ArgumentError, match="cannot write 'dst': it is read-only"):
        program.scale(IMAGE, 2, out=frozen)


def test_copies_nothing(program):
    big = np.ones((1024, 2048), np.float32)
    program.scale(IMAGE, 1)
    tracemalloc.start()
    program.scale(big[:512, 8:], 3, out=big[512:, 8:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 and big[-1, -1] == 3 and big[-1, 7] == 1


def test_outputs(program):
    low = np.zeros(2, np.int32)
    assert program.split(np.int32([7, 9]), 4, out=(None, low))[1] is low
    assert program.split(np.int32([6, 8]), 4, low=low)[1].tolist() == [2, 0]
    image = IMAGE.copy()
    program.scale(image[::-1], 2, out=image)
    assert_array_equal(image, IMAGE[::-1] * 2)
    assert program.bump(low) is None and low.tolist() == [3, 1]


def test_a_large_output_starts_on_a_cache_line(program):
    result = program.scale(np.ones((600, 500), np.float32), 3)
    assert result.ctypes.data % 64 == 0 and result.flags.c_contiguous and result.flags.writeable
    assert_array_equal(result, np.full((600, 500), 3, np.float32), strict=True)


def test_a_kernels_outputs_start_at_zero(program, capsys):
    for made in (program, pickle.loads(pickle.dumps(program))):
        np.full(50, -1, np.int32)  # Which NumPy then hands out again.
        assert made.first(50).tolist() == [7] + [0] * 49
    assert program.first(2, out=np.int32([1, 1])).tolist() == [7, 1]
    assert capsys.readouterr().out.splitlines()[-1] == "n is 2"


def test_buffers_and_dlpack(program):
    cells = array.array("i", [1, 2])
    program.bump(cells)
    program.bump(memoryview(cells)[1:])
    assert cells.tolist() == [2, 4]
    cells.append(0)  # Which a buffer that is still exported refuses.

    class Other:
        def __init__(self, values):
            self.__dlpack_device__ = values.__dlpack_device__
            self.values = values

        def __dlpack__(self, **options):
            return self.values.__dlpack__(**options)

    assert_array_equal(np.from_dlpack(program.scale(Other(IMAGE.T), 2)), IMAGE.T * 2)
    with pytest.raises(weft.ArgumentError, match="read-only"):
        program.bump(Other(np.broadcast_to(np.int32(1), (1,))))


@pytest.mark.parametrize("knows_copy", [True, False])
def test_a_producers_copy_is_read_but_not_written(program, knows_copy):
    class Copying:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, stream, max_version, **options):
            if options and not knows_copy:
                raise TypeError("unexpected keyword")
            if options.get("copy") is False:
                raise BufferError("it can only be copied")
            return IMAGE.__dlpack__(max_version=max_version, copy=True)

    assert_array_equal(np.from_dlpack(program.scale(Copying(), 2)), IMAGE * 2)
    with pytest.raises(weft.ArgumentError, match=r"'dst'.* cop"):
        program.scale(IMAGE, 2, out=Copying())


def test_masked_arrays(program):
    masked = np.ma.masked_greater(IMAGE, 40)
    for name, arguments in [("src", {"src": masked}), ("dst", {"out": masked}), ("gain", {"gain": np.ma.masked})]:
        with pytest.raises(weft.ArgumentError, match=f"'{name}' has masked elements"):
            program.scale(**{"src": IMAGE, "gain": 2} | arguments)
    assert_array_equal(masked.data, IMAGE)
    assert_array_equal(program.scale(masked[:2], 2), IMAGE[:2] * 2)


def test_an_output_whose_elements_coincide_is_refused(program):
    for row in (np.zeros(8, "<f4"), np.zeros(8, ">f4")):
        with pytest.raises(weft.ArgumentError, match="'dst'"):
            program.scale(IMAGE, 2, out=np.lib.stride_tricks.as_strided(row, (6, 8), (0, 4)))
        assert not row.any()


def test_bf16(program):
    values = np.array([1, 3, -5], ml_dtypes.bfloat16)
    assert_array_equal(program.halve(values[::-1]), values[::-1] / ml_dtypes.bfloat16(2), strict=True)


def test_device(program, device):
    cells = np.int32([1, 9, 2])
    program.bump(cells[::2], device=device)
    assert cells.tolist() == [2, 9, 3]
    assert_array_equal(program.scale(IMAGE.T, 2, device=device), IMAGE.T * 2, strict=True)


def test_lists_devices():
    assert {"cpu", "interp"} <= weft.devices().keys()


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        (weft.ArgumentError, r"'src' must be f32\[H, W\], but f64\[6, 8\]", lambda p: p.scale(np.float64(IMAGE), 1)),
        (weft.ArgumentError, "'src' must be an array, but list", lambda p: p.scale([[1.0]], 1)),
        (weft.ArgumentError, "complex64, which Weft lacks", lambda p: p.scale(np.complex64(IMAGE), 1)),
        (weft.ArgumentError, "more than 8 axes", lambda p: p.scale(np.zeros((1,) * 9, np.float32), 1)),
        (weft.ArgumentError, "axis 0 of 'dst' has extent 2", lambda p: p.scale(IMAGE, 1, out=IMAGE[:2].copy())),
        (weft.ArgumentError, "'gain' must be f32, but '1'", lambda p: p.scale(IMAGE, "1")),
        (weft.ArgumentError, "'small' must be i8, but 1.5", lambda p: p.echo(True, 1, 1.5)),
        (weft.ArgumentError, "cannot hold 128", lambda p: p.echo(True, 1, 128)),
        (weft.ArgumentError, "'big' must be u64", lambda p: p.echo(True, 2**64, 1)),
        (weft.DeviceError, "tpu", lambda p: p.scale(IMAGE, 1, device="tpu")),
        (TypeError, "missing 'gain'", lambda p: p.scale(IMAGE)),
        (TypeError, "pass outputs as 'out'", lambda p: p.scale(IMAGE, 1, IMAGE)),
        (TypeError, "multiple values for 'src'", lambda p: p.scale(IMAGE, 1, src=IMAGE)),
        (TypeError, "no parameter 'gian'", lambda p: p.scale(IMAGE, gian=1)),
        (TypeError, "2 outputs, but 'out' holds 1", lambda p: p.split(np.int32([1]), 1, out=np.int32([1]))),
        (AttributeError, "no entry 'blur'; it has: scale, split", lambda p: p.blur),
        (weft.BundleError, "checksum", lambda p: weft.load(bytes(p)[:-1] + b"?")),
        (MemoryError, None, lambda p: p.scale(np.broadcast_to(np.float32(0), (2**24, 2**24)), 1)),
    ],
)
def test_refusals(program, kind, message, call):
    with pytest.raises(kind, match=message):
        call(program)
    assert_array_equal(program.scale(IMAGE, 2), IMAGE * 2)


def test_a_compile_error_is_the_compilers_message(tmp_path, build_dir):
    path = tmp_path / "bad.weft"
    path.write_text("pipeline p(src: f32[N]) -> (dst: f32[N]) {\n    dst[i] = scr[i];\n}\n")
    with pytest.raises(weft.CompileError) as error:
        weft.load(path)
    printed = subprocess.run(
        [build_dir / "bin/weft", "check", path], capture_output=True, text=True, check=False
    ).stderr
    assert f"{path}:2:14:" in printed and str(pickle.loads(pickle.dumps(error.value))) == printed.rstrip()
    with pytest.raises(weft.CompileError, match="no dimension"):
        weft.compile(SOURCE, shapes={"Q": 1})


def test_saves_what_the_command_builds(tmp_path, build_dir):
    (tmp_path / "gain.weft").write_text("const GAIN = 3;")
    source = tmp_path / "two.weft"
    source.write_text(
        'import "gain.weft";\npipeline a(src: i32[N]) -> (dst: i32[N]) { dst[i] = src[i] * GAIN; }\n'
        "pipeline b(src: i32[M]) -> (dst: i32[M]) { dst[i] = src[i] + GAIN; }"
    )
    program = weft.load(source, targets="cuda,interp", shapes={"N": 2}, regions=True)
    assert program.b(np.int32([1])) == 4
    program.save(tmp_path / "saved.wfb")
    flags = ["--target", "cuda,interp", "--shape", "N=2", "--regions"]
    subprocess.run([build_dir / "bin/weft", "build", source, "-o", tmp_path / "built.wfb", *flags], check=True)
    assert (tmp_path / "saved.wfb").read_bytes() == (tmp_path / "built.wfb").read_bytes()
    loaded = weft.load(tmp_path / "saved.wfb")
    assert list(loaded) == ["a", "b"] and loaded.a(np.int32([1, 2]), device="interp").tolist() == [3, 6]
    with pytest.raises(weft.DeviceError, match="not built for the target cpu"):
        loaded.a(np.int32([1]))


def test_pickles_as_a_bundle(program, run_python, tmp_path):
    data = pickle.dumps((program, program.scale))
    assert b"\x89WFB" in data and b"pipeline scale" not in data
    (tmp_path / "pickled").write_bytes(data)
    script = """
import pickle, numpy as np
program, scale = pickle.load(open("pickled", "rb"))
print(program.scale(scale(np.float32([[1]]), 2), 3))
"""
    assert run_python("-c", script, WEFT_CACHE_DIR=str(tmp_path / "cache")) == "[[6.]]\n"
    assert not (tmp_path / "cache").exists()
    assert copy.deepcopy(program.scale)(IMAGE, 1)[1, 1] == 9


def test_describes_itself(program):
    assert str(program.scale) == "scale(src: f32[H, W], gain: f32) -> (dst: f32[H, W])"
    assert program.bump.parameters == (weft.Parameter("cells", "inout", "i32", ("N",)),)
    assert program.split.output_shapes((5,), by=2) == {"high": (5,), "low": (5,)}


def test_shows_its_stage_graph(root, program):
    page = weft.load(root / "examples/workloads/blur.weft")._repr_html_()
    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', page)[1]))
    assert [text.text for text in picture.iter("{http://www.w3.org/2000/svg}text")] == ["src", "rows", "dst"]
    assert program._repr_html_().count("<img") == len(list(program))
    assert "scale(src" in weft.load(bytes(program))._repr_html_()


def test_threads_share_an_entry(program):
    def work(gain):
        return all(np.array_equal(program.scale(IMAGE[: i % 7], gain), IMAGE[: i % 7] * gain) for i in range(500))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_releases_the_gil():
    """The kernel ends only once another thread, in Python, has seen it start."""
    waiting = weft.compile("""
kernel wait(flags: inout i32[2]) grid(1) group(1) {
    atomic_exchange(flags[0], 1);
    for turn in 0..2000000000 { if atomic_add(flags[1], 0) != 0 { atomic_exchange(flags[0], 2); break; } }
}""")
    flags = np.zeros(2, np.int32)
    runner = threading.Thread(target=waiting.wait, args=(flags,))
    runner.start()
    while flags[0] == 0 and runner.is_alive():
        time.sleep(0.001)
    flags[1] = 1
    runner.join()
    assert flags[0] == 2


def test_a_forked_child(run_python, require_device, root):
    require_device("vulkan")
    script = f"""
import os, sys, threading, numpy as np, weft
blur = weft.load({str(root / "examples/workloads/blur.weft")!r}).blur
image = np.full((600, 600), 9, np.uint16)
blur(image[:8], device="vulkan")
def keep_busy():
    while True:
        blur(image)
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(3):
    if os.fork() == 0:
        assert (blur(image) == 9).all()
        try:
            blur(image, device="vulkan")
        except weft.DeviceError as error:
            print(error, flush=True)
        del blur
        os._exit(0)
    assert os.wait()[1] == 0
assert (blur(image[:8], device="vulkan") == 9).all()
os._exit(0)
"""
    assert run_python("-c", script).count("a forked child cannot use 'vulkan'") == 3
