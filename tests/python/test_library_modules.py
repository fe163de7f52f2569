"""weft.image and weft.array as Python modules. tests/library checks their results."""

import inspect
import pickle

import numpy as np
import pytest

import weft
from weft._library import _by_length


def test_they_are_imported_on_first_use(run_python):
    script = "import sys, weft; print('weft.array' in sys.modules, 'array' in dir(weft), 'sort' in dir(weft.array))"
    assert run_python("-c", script).split() == ["False", "True", "True"]


def test_a_function_describes_itself():
    function = weft.array.top_k
    assert str(inspect.signature(function)) == "(src, k, *, out=None, device=None)"
    assert function.__doc__.startswith("top_k<T>(src: T[B..., N], k: i32) ->")
    assert "Ties go to the lower place" in function.__doc__
    assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(AttributeError, match="sort_keys"):
        _ = weft.array.sort_keys


@pytest.mark.slow
def test_it_answers_in_the_callers_library(torch):
    assert torch.equal(weft.array.running_sum(torch.tensor([1, 2, 3])), torch.tensor([1, 3, 6]))


def test_it_takes_arrays_by_position_or_name():
    assert weft.array.running_sum(np.int64([1, 2, 3])).tolist() == [1, 3, 6]
    out = np.empty(2, np.int64)
    weft.array.running_sum(src=memoryview(np.int64([4, 5])), out=out)
    assert out.tolist() == [4, 9]
    with pytest.raises(TypeError, match="src"):
        weft.array.running_sum()


def test_each_length_of_a_transform_has_an_entry_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choose = _by_length(weft.load("std/array.weft").running_sum, -1)
    first, again, other = (choose([np.zeros(shape)], {}) for shape in [(2, 8), (5, 8), (2, 9)])
    assert first is again
    assert first is not other
    assert other(np.ones((2, 9)))[1, -1] == 9


def test_a_file_on_disk_hides_the_built_in_one_from_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "sort" in weft.load("std/array.weft")
    (tmp_path / "std").mkdir()
    (tmp_path / "std" / "array.weft").write_text("pipeline mine() -> (dst: i32[]) { dst[] = 1; }")
    assert list(weft.load("std/array.weft")) == ["mine"]
    with pytest.raises(FileNotFoundError):
        weft.load("std/absent.weft")
