"""What the tests of std/image.weft share."""

import contextlib
from pathlib import Path

import pytest
from skimage import data

import weft
from bench.library.image_cases import gray

PHOTOGRAPH = data.astronaut()
GPUS = ("cuda", "vulkan", "webgpu")


def on(*devices, slow=GPUS):
    listed = [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in devices]
    return pytest.mark.parametrize("device", listed, indirect=True)


def crop(height, width, kind="rgb"):
    part = PHOTOGRAPH[70 : 70 + height, 150 : 150 + width].copy()
    return part if kind == "rgb" else gray(part)


def built_in(**options):
    """A fresh copy. In the project's own folder the file there would come first, and take seconds to check."""
    with contextlib.chdir(Path(__file__).parent):
        return weft.load("std/image.weft", **options)


def exact(function, *arguments, device="cpu"):
    """Compiles for these sizes, however many others the function has seen."""
    return built_in()[function](*arguments, device=device)
