"""std/image.weft on what photographs lack, and against references that are more exact than OpenCV."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data, metrics

import weft
from library.pictures import GPUS, crop, exact, on


def spiral(side):
    """One line, three pixels wide, from the corner to the centre."""
    image = np.zeros((side, side), np.uint8)
    low, high, points = 4, side - 5, [(4, 4)]
    while high - low > 16:
        points += [(high, low), (high, high), (low, high), (low, low + 8)]
        low, high = low + 8, high - 8
    return cv2.polylines(image, [np.array(points)], False, 1, 3)


@on("cpu", *GPUS)
def test_canny_follows_a_long_weak_chain(device):
    image = spiral(150) * 30
    image[:8, :8] *= 8
    expected = cv2.Canny(image, 60, 400)
    assert expected[60:90, 60:90].any()
    np.testing.assert_array_equal(weft.image.canny(image, 60, 400, device=device), expected)
    assert not weft.image.canny(np.minimum(image, 30), 60, 400, device=device).any()


def test_canny_takes_any_type_and_either_order():
    image = data.coins()
    expected = cv2.Canny(image, 50.5, 140)
    np.testing.assert_array_equal(weft.image.canny(image, 140, 50.5), expected)
    np.testing.assert_array_equal(weft.image.canny(image.astype(np.uint16) * 256, 50.5 * 256, 140 * 256), expected)


@on("cpu", *GPUS)
def test_components_of_hard_masks(device):
    rng = np.random.default_rng(0)
    board = np.indices((150, 150)).sum(0) % 2
    stripes = np.indices((150, 150))[1] % 2 == 0
    for mask in [
        spiral(150),
        board,
        stripes,
        0 * board,
        0 * board + 1,
        *(rng.random((150, 150)) < p for p in (0.1, 0.41, 0.7)),
    ]:
        labels, count = weft.image.connected_components(mask.astype(bool), device=device)
        expected, groups = ndimage.label(mask, np.ones((3, 3)))
        np.testing.assert_array_equal(labels, expected)
        assert count == groups + 1


@on("cpu", *GPUS)
def test_distances_to_far_zeros(device):
    ones = np.ones((203, 150), np.uint8)
    assert np.isinf(weft.image.distance_transform(ones, device=device)).all()
    for mask in [
        cv2.circle(ones.copy(), (75, 100), 70, 0),
        cv2.line(ones.copy(), (0, 202), (60, 150), 0),
        cv2.line(ones.copy(), (149, 0), (149, 0), 0),
    ]:
        got = weft.image.distance_transform(mask, device=device)
        np.testing.assert_allclose(got, ndimage.distance_transform_edt(mask), rtol=1e-6)


def test_lab_against_scikit_image():
    levels = np.linspace(0, 1, 24, dtype=np.float32)
    colours = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(24, -1, 3)
    lab = weft.image.rgb_to_lab(colours)
    # Its white differs in the fourth digit.
    np.testing.assert_allclose(lab, color.rgb2lab(colours), atol=0.02)
    np.testing.assert_allclose(weft.image.lab_to_rgb(lab), colours, atol=2e-4)


def test_srgb_beyond_white():
    light = np.geomspace(1e-5, 1e3, 600, dtype=np.float32).reshape(3, -1)
    encoded = np.where(light > 0.0031308, 1.055 * light.astype(float) ** (1 / 2.4) - 0.055, 12.92 * light)
    np.testing.assert_allclose(weft.image.linear_to_srgb(light), encoded, rtol=1e-5)
    np.testing.assert_allclose(weft.image.srgb_to_linear(encoded.astype(np.float32)), light, rtol=1e-5)


def test_ssim_against_scikit_image():
    """It leaves the border out of its mean, but not out of its map."""
    first, second = (np.pad(image, 6) for image in (crop(90, 120, "gray"), crop(90, 120)[..., 2]))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "full": True}
    expected = metrics.structural_similarity(first, second, **options)[1].mean()
    assert weft.image.ssim(first, second) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(("pattern", "row", "column"), [("GRBG", 0, 1), ("GBRG", 1, 0), ("BGGR", 1, 1)])
def test_other_mosaics(pattern, row, column):
    mosaic = crop(31, 70, "gray")
    expected = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{pattern}2RGB"))
    np.testing.assert_array_equal(weft.image.bayer_to_rgb(mosaic, row, column), expected)


@pytest.mark.parametrize("radius", [0, 1, 3, 4, 5])
def test_sigma_follows_from_the_radius(radius):
    image = crop(20, 40, "gray").astype(np.float32)
    expected = cv2.GaussianBlur(image, (2 * radius + 1,) * 2, 0)
    np.testing.assert_allclose(exact("gaussian_blur", image, radius, 0), expected, atol=1e-3)


@pytest.mark.parametrize("radius", [0, 3, 4])
def test_median_on_either_side_of_the_networks(radius):
    image = crop(20, 70, "gray")
    expected = ndimage.median_filter(image, 2 * radius + 1, mode="nearest")
    np.testing.assert_array_equal(exact("median_blur", image, radius), expected)


def test_flat_images():
    flat = np.full((40, 50), 93, np.uint8)
    np.testing.assert_array_equal(weft.image.equalize_histogram(flat), flat)
    assert weft.image.threshold_otsu(flat)[1] == cv2.threshold(flat, 0, 255, cv2.THRESH_OTSU)[0]
    assert not weft.image.match_template(flat, crop(9, 7, "gray")).any()
    assert weft.image.hough_lines(0 * flat, 0, 5)[1] == 0


def test_points_that_are_nowhere_are_black():
    places = np.array([[np.nan, np.inf, -np.inf, 3e9, -3e9, -1, 4] * 5], np.float32)
    assert not weft.image.remap(np.full((4, 4), 200, np.uint8), places, np.ones_like(places)).any()


def test_a_matrix_of_doubles():
    image, matrix = crop(40, 70), cv2.getRotationMatrix2D((30, 20), 25, 0.9)
    expected = cv2.warpAffine(image, matrix, (50, 60)).astype(int)
    np.testing.assert_allclose(weft.image.warp_affine(image, matrix, 60, 50), expected, atol=1)


@pytest.mark.parametrize("side", [1, 2, 3, 6])
def test_a_window_that_is_reflected_many_times(side):
    image = np.random.default_rng(side).random((side, side + 1), np.float32)
    expected = ndimage.uniform_filter(image, 11, mode="mirror")
    np.testing.assert_allclose(exact("box_blur", image, 5), expected, rtol=1e-5)


@on("cpu", *GPUS)
def test_hough_finds_drawn_lines(device):
    edges = np.zeros((90, 130), np.uint8)
    for start, end in [((0, 20), (129, 20)), ((100, 0), (100, 89)), ((5, 85), (75, 15)), ((10, 30), (60, 80))]:
        cv2.line(edges, start, end, 255)
    lines, found = weft.image.hough_lines(edges, 45, 10, device=device)
    expected = cv2.HoughLinesWithAccumulator(edges, 1, np.pi / 180, 45).reshape(-1, 3)
    assert found == len(expected) == 8
    np.testing.assert_allclose(lines, np.pad(expected, [(0, 2), (0, 0)]), atol=1e-6)
    assert (weft.image.hough_votes(edges, device=device).sum(1) == np.count_nonzero(edges)).all()
