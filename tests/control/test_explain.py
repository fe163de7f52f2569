"""`weft explain`: what the page says, and that it is all in one file."""

import itertools
import re
from html.parser import HTMLParser

import pytest

from control.programs import BLUR, KERNEL


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self.words, self.row = [], {}, "", None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "tr":
            self.row = self.rows.setdefault(dict(attrs).get("id"), [])
        elif tag == "td":
            self.row.append("")

    def handle_endtag(self, tag):
        if tag == "tr":
            self.row = None

    def handle_data(self, data):
        self.words += data
        if self.row:
            self.row[-1] += data.replace("\xa0", " ")

    def stage(self, name):
        return next(row for key, row in self.rows.items() if key and key[0] == "s" and row[0] == name)


def explain(weft, path, shape, *flags):
    weft("explain", path, "--shape", shape, "--seconds", "0", "-o", "page.html", *flags)
    return Page((weft.folder / "page.html").read_text())


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_it_shows_places_bounds_memory_and_floors(weft, require_device, name):
    block = "schedule blur { compute wide; compute dst tile(y 8, x 32) { keep rows } }"
    weft.write("p.weft", BLUR + block)
    page = explain(weft, "p.weft", "H=100,W=200", "--device", require_device(name))
    assert page.stage("src")[2:] == ["given", "40 kB argument"]
    assert page.stage("wide")[1:] == ["u32[y -1..101, x -1..201]", "stored by 1", "82.4 kB scratch"]
    assert page.stage("rows")[2] == "kept in 2"
    assert re.search(r"(ring|tile) \d+ \S \d+", page.stage("rows")[3])
    for row in page.rows["d0"], page.rows["d1"]:
        assert re.fullmatch(r"[\d.e+-]+ [mu]s[\d.]+ \S floor", row[2])
        assert re.fullmatch(r"[\d.e+-]+ [mu]s", row[5])
        assert row[6].startswith("122 kB")  # 100 x 200 x 2 on one side, and 102 x 202 x 4 on the other.
    assert page.rows["d0"][7] == "20.6 k"  # One multiplication for each element.
    assert "compute dst tile(y 8, x 32)" in page.words


def test_the_general_variant_has_symbolic_bounds_and_this_calls_sizes(weft):
    page = explain(weft, weft.write("p.weft", BLUR + "schedule blur { inline rows }"), "H=100,W=200", "--general")
    assert page.stage("rows")[1:3] == ["u32[y -1..H + 1, x 0..W]", "inlined in 1"]
    assert page.stage("dst")[3] == "40 kB argument"


@pytest.mark.parametrize(("source", "shape", "said"), [(KERNEL, "N=100", "not counted"), (BLUR, "H=0,W=0", "blur")])
def test_kernels_and_empty_arrays(weft, source, shape, said):
    page = explain(weft, weft.write("p.weft", source), shape)
    assert said in page.words
    assert not re.search(r"\b(nan|inf)\b", (weft.folder / "page.html").read_text())


def test_names_stay_text_and_nothing_is_loaded(weft):
    path = """<img src=x>"'&amp;.weft"""
    page = explain(weft, weft.write(path, BLUR.replace("rows", "größe")), "H=8,W=8")
    assert path in page.words
    assert page.stage("größe")
    assert any(attributes.get("title") == f"{path}:4:5" for _, attributes in page.tags)
    ids = {"#" + attributes["id"] for _, attributes in page.tags if "id" in attributes}
    for tag, attributes in page.tags:
        assert tag not in {"img", "script", "link"}
        assert "href" not in attributes or attributes["href"] in ids


def test_the_boxes_of_a_large_graph_do_not_overlap(weft):
    source = """pipeline mesh(src: f32[N]) -> (dst: f32[N]) {
        const for k in 0..5 { s[k][i] = src[i] * f32(k); }
        const for k in 5..40 { s[k][i] = s[k - 5][i] + s[k * 7 % (k - 2)][i]; }
        dst[i] = s[35][i] + s[36][i] + s[37][i] + s[38][i] + s[39][i];
    }"""
    page = explain(weft, weft.write("p.weft", source), "N=8")
    boxes = sorted(tuple(float(box[key]) for key in ("y", "x", "width")) for tag, box in page.tags if tag == "rect")
    assert len(boxes) == 42
    assert all(a[0] != b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(boxes))
