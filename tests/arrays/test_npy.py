"""`.npy` files as NumPy writes them, and as they get damaged."""

import io

import numpy as np
import pytest

TYPES = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8"}
TYPES |= {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}


def copy_program(element, rank):
    shape, index = ", ".join(f"D{k}" for k in range(rank)), ", ".join(f"i{k}" for k in range(rank))
    return f"pipeline copy(src: {element}[{shape}]) -> (dst: {element}[{shape}]) {{ dst[{index}] = src[{index}]; }}"


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def words(weft, contents, element, rank):
    program, source = weft.write("p.weft", copy_program(element, rank)), weft.write("in.npy", contents)
    return "run", program, f"src={source}", "dst=out.npy", "--device", "interp"


def through(weft, contents, element, rank):
    weft(*words(weft, contents, element, rank))
    return np.load(weft.folder / "out.npy")


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("layout", ["<C", ">C", "<F", ">F"])
def test_every_type_and_order(weft, element, layout):
    values = (np.arange(30).reshape(2, 3, 5) * 1237 % 7 * 19).astype(TYPES[element])
    stored = values.astype(layout[0] + TYPES[element], order=layout[1])
    np.testing.assert_array_equal(through(weft, npy(stored), element, 3), values, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0, 2), (2,) * 8])
def test_every_version_and_rank(weft, version, shape):
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    np.testing.assert_array_equal(through(weft, npy(values, version), "f32", len(shape)), values, strict=True)


def test_headers_from_other_writers(weft):
    contents = with_header('{"shape":(2L,1L),"fortran_order":False,"descr":"=u2"}', b"\1\0\2\1")
    assert through(weft, contents, "u16", 2).tolist() == [[1], [258]]


def test_any_nonzero_byte_is_true(weft):
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert through(weft, npy(flags), "bool", 1).view(np.uint8).tolist() == [0, 1, 1, 1]


def test_bf16_travels_as_float32_and_rounds_to_even(weft):
    values = np.array([1.5, 1 + 2**-8, 1 + 3 * 2**-8, -np.inf, np.nan], np.float32)
    expected = np.array([1.5, 1, 1 + 2**-6, -np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(through(weft, npy(values), "bf16", 1), expected, strict=True)


def archive():
    file = io.BytesIO()
    np.savez(file, a=np.zeros(3))
    return file.getvalue()


GOOD = npy(np.zeros(4, np.float32))
REFUSED = {
    "f64[4], but the parameter is f32[D0]\nhelp: save it with .astype('float32')": npy(np.zeros(4)),
    "f32[2, 2], but the parameter is f32[D0]": npy(np.zeros((2, 2), np.float32)),
    "16 bytes, but 15 follow": GOOD[:-1],
    f"16 bytes, but {16 + len(GOOD)} follow": GOOD + GOOD,
    "ends inside": GOOD[:40],
    "version 9": GOOD[:6] + b"\x09" + GOOD[7:],
    "damaged": with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"),
    "no memory": with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**62}, 4)}}"),
    "complex": npy(np.zeros(2, np.complex64)),
    "Python objects": npy(np.array([None])),
    "named fields": npy(np.zeros(2, [("a", "f4")])),
    "text": npy(np.array(["a"])),
    ".npz": archive(),
    "empty": b"",
    "unknown format": b"1,2,3\n",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals_name_the_parameter_the_file_and_the_reason(weft, reason):
    message = weft.refuses(*words(weft, REFUSED[reason], "f32", 1))
    assert all(word in message for word in ("src", "in.npy", reason)), message
    assert not (weft.folder / "out.npy").exists()
