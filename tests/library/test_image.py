"""std/image.weft against OpenCV. The calls and their tolerances are those of bench/library/image_cases.py."""

import numpy as np
import pytest

import weft
from bench.library.image_cases import CASES, floats
from library.pictures import GPUS, built_in, crop, exact, on

AWKWARD = [(1, 1), (1, 37), (35, 1), (2, 3), (7, 5), (33, 67)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name.replace(" ", "_") for case in cases])


@pytest.fixture(scope="module")
def any_shape():
    return built_in(specialise=False)


def noise(height, width, kind):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3)[: 3 if kind == "rgb" else 2], np.uint8)


def hold_to_opencv(case, picture, device, library=None):
    arguments = case.arguments(picture)
    if library:
        case.check(library[case.function](*arguments.values(), device=device), arguments)
    else:
        case.check(exact(case.function, *arguments.values(), device=device), arguments)


def test_every_function_has_a_case():
    # `hough_lines` is made from the votes.
    assert set(weft.image.__all__) - {case.function for case in CASES} == {"hough_votes"}


@each(CASES)
@on("cpu", *GPUS)
def test_photograph(case, device):
    hold_to_opencv(case, crop(*(201, 333) if device in ("cpu", "cuda") else (71, 133), case.pictures[0]), device)


@each(CASES)
@on("interp", "cpu", "cuda", slow=("cpu", "cuda"))
def test_awkward_sizes(case, device, any_shape):
    for size in AWKWARD[:-1] if device == "interp" else AWKWARD:
        if min(size) >= case.least_side:
            hold_to_opencv(case, noise(*size, case.pictures[-1]), device, any_shape)


@each(CASES)
@on("cpu", "cuda", slow=("cpu", "cuda"))
def test_smaller_than_any_window(case, device):
    hold_to_opencv(case, noise(case.least_side + 1, 3, case.pictures[-1]), device)


@each([case for case in CASES if case.fraction is not None])
@on("cpu", "cuda", slow=("cpu", "cuda"))
def test_floats(case, device):
    hold_to_opencv(case, floats(crop(67, 131, case.pictures[-1])), device)


WORDS = ["rgb_to_gray", "bayer_to_rgb", "resize_linear by 0.6", "pyr_down", "box_blur 7", "median_blur 1", "erode"]


@each([case for case in CASES if case.name in WORDS])
def test_sixteen_bits(case):
    picture = crop(37, 70, case.pictures[0]).astype(np.uint16) * 257
    arguments = case.arguments(picture)
    # OpenCV's weights for grey have 15 bits.
    limit = 2 if case.name == "rgb_to_gray" else case.levels
    got, wanted = exact(case.function, *arguments.values()), case.opencv(None, *arguments.values())
    assert got.dtype == np.uint16
    np.testing.assert_allclose(got, wanted.astype(float), rtol=0, atol=limit)
