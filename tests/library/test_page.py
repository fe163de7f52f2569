"""docs/library.md is current, and its examples work."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image

from scripts.library_page.reference import PAGE, PICTURES, ROOT, current_page
from weft._library import declarations_in


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.M | re.S)


def test_the_reference_is_current():
    assert PAGE.read_text() == current_page(), "run: PYTHONPATH=build/python python -m scripts.library_page"


@pytest.mark.parametrize("library", ["image", "array"])
def test_every_declaration_is_explained_there(library):
    for declaration in declarations_in((ROOT / "std" / f"{library}.weft").read_text()):
        assert declaration.comment, declaration.name
        assert f"{declaration.name}`**" in PAGE.read_text()


def test_the_pictures_are_those_that_it_shows_and_are_small():
    files = list(PICTURES.iterdir())
    assert {file.name for file in files} == set(re.findall(r"\(library/(\w+\.png)\)", PAGE.read_text()))
    assert sum(file.stat().st_size for file in files) < 400_000


@pytest.mark.slow
def test_the_examples(weft):
    exec(examples("python")[0], {})
    photo = np.zeros((40, 60, 3), np.uint8)
    photo[10:30, 20:40] = 255
    assert weft.compute(examples("weft")[0], {"photo": photo})["dst"].any()
    Image.fromarray(photo).save(weft.folder / "photo.png")
    for command in examples("sh")[0].splitlines():
        weft(*shlex.split(command)[1:])
    assert np.asarray(Image.open(weft.folder / "edges.png")).any()
    assert "top_k" in (weft.folder / "orders.h").read_text()
