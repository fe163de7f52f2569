"""Generic entries through Python."""

import pickle

import numpy as np
import pytest

import weft

SHIFT = "pipeline shift<T>(src: T[B..., N], by: T) -> (dst: T[B..., N]) { dst[b..., i] = src[b..., i] + by; }"


def test_each_call_gets_the_instance_for_its_arrays():
    shift = weft.compile(SHIFT).shift
    for src in 2 * [np.uint8([1, 2]), np.float32([[1, 2]]), np.zeros((2, 1, 3), np.int64)]:
        dst = shift(src, 3)
        assert dst.dtype == src.dtype
        np.testing.assert_array_equal(dst, src + 3)
    assert shift.instance(by=1, src=np.uint8([[1]])).name == "shift<u8,1>"
    with pytest.raises(TypeError, match="src"):
        shift(by=1)


def test_a_saved_program_holds_the_types_that_were_named():
    with pytest.raises(weft.CompileError, match="types"):
        bytes(weft.compile(SHIFT))
    loaded = pickle.loads(pickle.dumps(weft.compile(SHIFT, types="T=u8,f32", targets="cpu")))
    np.testing.assert_array_equal(loaded.shift(np.float32([[1]]), 0.5), [[1.5]])
    with pytest.raises(weft.ArgumentError, match="no instance of 'shift' takes 'src' as i16"):
        loaded.shift(np.int16([1]), 1)


def test_an_instance_is_pickled_alone():
    entry = weft.compile(SHIFT, targets="cpu").shift.instance(np.int16([1]), 1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(entry))(np.int16([4]), 1), [5])
