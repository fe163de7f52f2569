"""compiler.h, called as a foreign language would call it."""

import ctypes
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_void_p

import pytest

SOURCE = b"pipeline p(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] * 3.25; }"
SHAPES_ONLY, NO_CACHE = 4, 8


class Desc(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("source", c_char_p),
        ("source_bytes", c_size_t),
        ("path", c_char_p),
        ("entry", c_char_p),
        ("device", c_void_p),
        ("targets", c_char_p),
        ("schedule", c_char_p),
        ("shapes", ctypes.POINTER(c_char_p)),
        ("shape_count", c_size_t),
    )


class Info(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("compiled_entries", c_uint32), ("bytes", c_void_p), ("byte_count", c_size_t))


@pytest.fixture(scope="module")
def library(build_dir):
    return build_dir / "lib" / "libweft_compiler.so"


def compile_with(library, **fields):
    """The bundle and how many entries were compiled, or else the message."""
    api, compilation, error = ctypes.CDLL(str(library)), c_void_p(1), ctypes.create_string_buffer(2048)
    desc = Desc(**{"size": ctypes.sizeof(Desc), "source": SOURCE} | fields)
    if api.weft_compile(byref(desc), byref(compilation), error) != 0:
        assert compilation.value is None
        return error.value.decode()
    info = Info(size=ctypes.sizeof(Info))
    api.weft_compilation_retain(compilation)
    api.weft_compilation_release(compilation)
    api.weft_compilation_get_info(compilation, byref(info))
    bundle = ctypes.string_at(info.bytes, info.byte_count)
    api.weft_compilation_release(compilation)
    return bundle, info.compiled_entries


def test_it_exports_its_header_and_nothing_else(library, root):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    declared = re.findall(r"WEFT_API .*?(\w+)\(", (root / "include" / "weft" / "compiler.h").read_text())
    assert sorted(line.split()[-1] for line in symbols.splitlines()) == sorted(declared)


def test_it_shares_the_cache_and_the_bytes_of_the_command(weft, library):
    weft("build", weft.write("p.weft", SOURCE), "-o", "p.wfb", "--target", "cpu,cuda", "--shape", "N=8..64")
    fields = {"path": b"p.weft", "targets": b"cpu,cuda", "shapes": (c_char_p * 1)(b"N=8..64"), "shape_count": 1}
    built = (weft.folder / "p.wfb").read_bytes()
    assert compile_with(library, **fields) == (built, 0)
    assert compile_with(library, **fields, flags=NO_CACHE) == (built, 1)


def test_threads_compile_at_once(library):
    with ThreadPoolExecutor(8) as pool:
        results = set(pool.map(lambda _: compile_with(library, flags=NO_CACHE), range(8)))
    assert [compiled for _, compiled in results] == [1]


def test_an_older_caller_and_a_counted_source(library):
    fields = {"source": SOURCE + b" not this", "source_bytes": len(SOURCE), "targets": b"nor this"}
    assert compile_with(library, size=Desc.path.offset, **fields)[0] == compile_with(library)[0]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"source": SOURCE.replace(b"* 3.25", b"* i")}, "<source>:1:"),
        ({"source": ("pipeline p() -> (dst: f32[]) { dst[] = x; } // " + "é" * 3000).encode()}, "<source>:1:"),
        ({"source": None}, "'source'"),
        ({"size": 0}, "'size'"),
        ({"flags": 1 << 20}, "flag"),
        ({"flags": SHAPES_ONLY}, "at least one shape"),
        ({"shape_count": 1}, "'shapes' is NULL"),
        ({"entry": b"q"}, "no entry 'q'"),
        ({"targets": b"abacus"}, "no target 'abacus'"),
    ],
)
def test_refusals(library, fields, reason):
    assert reason in compile_with(library, **fields)


class Shape(ctypes.Structure):
    _fields_ = (("type", c_uint32), ("rank", c_uint32), ("extents", ctypes.c_int64 * 8), ("value", ctypes.c_int64))


def test_a_specialiser_compiles_for_the_first_sizes_and_then_for_ranges(weft, library):
    api, specialiser, error = ctypes.CDLL(str(library)), c_void_p(), ctypes.create_string_buffer(2048)
    desc = Desc(size=ctypes.sizeof(Desc), source=SOURCE, targets=b"cpu:x86-64-v2", flags=NO_CACHE)
    assert api.weft_specialiser_create(byref(desc), byref(specialiser), error) == 0

    def get(length, rank=1):
        compilation, shapes = c_void_p(), (Shape * 2)(Shape(rank=rank, extents=(length,)))
        api.weft_specialiser_get(specialiser, shapes, byref(compilation), error)
        return compilation.value

    def variant(compilation):
        info = Info(size=ctypes.sizeof(Info))
        api.weft_compilation_get_info(c_void_p(compilation), byref(info))
        return weft("inspect", weft.write("p.wfb", ctypes.string_at(info.bytes, info.byte_count))).stdout

    first = [get(length) for length in range(200, 230)]
    assert len(set(first)) == 5
    assert [get(length) for length in range(200, 230)] == first
    assert "N=200" in variant(first[0])
    assert "N=128.." in variant(first[-1])
    assert get(5, rank=0) is None
    assert error.value == b"the shapes give no integer for 'N'"
    api.weft_specialiser_release(specialiser)
