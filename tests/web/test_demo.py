"""The demo and the manual's page, used as a visitor would use them and judged by their screenshots."""

import io
import re
import shlex
import shutil
import subprocess
import urllib.request

import numpy as np
import pytest
from PIL import Image

from web.browser import ISOLATING
from web.marks import in_each_browser

SETTLED = """async () => {
    const busy = () => document.body.ariaBusy || !document.getElementById("facts").textContent;
    const problem = document.getElementById("problem");
    do await new Promise((resolve) => setTimeout(resolve, 50)); while (busy() && problem.hidden);
    return problem.textContent;
}"""
DROP = """async (address) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([await (await fetch(address)).blob()], "dropped"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
UNTIL_SHOWN = """async (id, text) => {
    while (!document.getElementById(id).textContent.includes(text)) await new Promise(requestAnimationFrame);
}"""
PRESS = "(id) => document.getElementById(id).click()"
# Keeps the stream in sight, and asks for frames that an emulated GPU can keep up with.
WATCH_CAMERA = """() => {
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    const video = { width: 320, height: 240 };
    navigator.mediaDevices.getUserMedia = async () => (window.stream = await open({ video }));
}"""
UNTIL_DRAWN = """async () => {
    while (document.querySelector("canvas").width !== 100) await new Promise(requestAnimationFrame);
}"""


def text_of(page, name):
    return page.evaluate("(id) => document.getElementById(id).textContent", name)


def click(page, name):
    page.evaluate(PRESS, name)
    assert page.evaluate(SETTLED) == ""


def slide(page, name, value):
    page.evaluate("(id, value) => Object.assign(document.getElementById(id), { value }).oninput()", name, value)
    assert page.evaluate(SETTLED) == ""


def seen(page, selector="#picture"):
    """The picture's pixels on the screen."""
    box = page.evaluate("(selector) => document.querySelector(selector).getBoundingClientRect().toJSON()", selector)
    screen = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    return np.asarray(screen.crop([box[side] for side in ("left", "top", "right", "bottom")])).astype(int)


def differ(a, b):
    return np.mean(np.abs(a - b) > 3) > 0.02


@pytest.fixture
def demo(page, isolated_site, build_dir, tmp_path):
    folder = shutil.copytree(build_dir / "web-demo", tmp_path / "demo")
    Image.fromarray(np.random.default_rng(0).integers(0, 200, (8, 12, 3), np.uint8)).resize((96, 64)).save(
        folder / "photograph.png"
    )
    page.visit(isolated_site(folder / "index.html"))
    assert page.evaluate(SETTLED) == ""
    return page


@pytest.mark.slow
def test_each_filter_looks_the_same_on_both_devices(demo):
    slide(demo, "split", 0)
    names = demo.evaluate("() => [...document.getElementsByName('filters')].map(({ id }) => id)")
    pictures = {}
    for kind in ("wasm", "webgpu"):
        click(demo, kind)
        for name in names:
            click(demo, name)
            pictures[kind, name] = seen(demo)
            assert text_of(demo, "source").startswith(f"pipeline {name}(")
        assert ("swiftshader" in text_of(demo, "facts").lower()) == (kind == "webgpu")
    for name, other in zip(names, names[1:] + names[:1], strict=True):
        assert not differ(pictures["wasm", name], pictures["webgpu", name]), name
        assert differ(pictures["wasm", name], pictures["wasm", other]), name


@in_each_browser
def test_sliders_and_dropped_files(demo, isolated_site, tmp_path):
    before = seen(demo)
    slide(demo, "slider-shades", 2)
    assert differ(seen(demo), before)
    assert float(text_of(demo, "time")) > 0

    Image.new("RGB", (5120, 40), "red").save(tmp_path / "wide.jpg")
    (tmp_path / "notes.txt").write_text("no image")
    demo.evaluate(DROP, isolated_site(tmp_path / "wide.jpg"))
    demo.evaluate(UNTIL_SHOWN, "facts", "2560 \N{MULTIPLICATION SIGN} 20 pixels")
    demo.evaluate(DROP, isolated_site(tmp_path / "notes.txt"))
    demo.evaluate(UNTIL_SHOWN, "problem", "cannot read that file")


@pytest.mark.parametrize("kind", ["wasm", pytest.param("webgpu", marks=pytest.mark.slow)])
def test_the_camera_is_filtered_live_and_released(demo, kind):
    """Chromium's fake camera films a turning shape on green."""
    click(demo, kind)
    click(demo, "grade")
    slide(demo, "split", 0)
    slide(demo, "slider-saturation", 0)
    slide(demo, "slider-warmth", 0)
    photograph = seen(demo)
    demo.evaluate(WATCH_CAMERA)
    demo.evaluate(PRESS, "camera")
    demo.evaluate(UNTIL_SHOWN, "facts", "320 \N{MULTIPLICATION SIGN} 240 pixels")
    first = seen(demo)
    assert np.ptp(first[20:-20, 30:-20], axis=-1).max() <= 1, "the filter should have taken out the green"
    assert any(differ(seen(demo), first) for _ in range(100))

    demo.evaluate(PRESS, "camera")
    demo.evaluate(UNTIL_SHOWN, "facts", "96 \N{MULTIPLICATION SIGN} 64 pixels")
    assert demo.evaluate(SETTLED) == ""
    assert demo.evaluate("() => stream.active") is False
    assert not differ(seen(demo), photograph)


def test_a_refused_camera_is_explained(demo):
    demo.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject(new Error('no leave')); }")
    demo.evaluate(PRESS, "camera")
    demo.evaluate(UNTIL_SHOWN, "problem", "The camera cannot be opened: no leave")
    assert demo.evaluate("() => document.getElementById('camera').checked") is False


@in_each_browser
def test_the_manuals_first_page(weft, page, site, root, package):
    program, commands, html = re.findall(r"^```\w*\n(.*?)^```", (root / "docs" / "web.md").read_text(), re.M | re.S)[:3]
    weft.write("vignette.weft", program)
    weft(*shlex.split(re.search(r"bin/weft (.*)", commands)[1]))
    shutil.copy(package / "weft.js", weft.folder)
    Image.new("RGB", (100, 60), "white").save(weft.folder / "photo.jpg")
    page.visit(site(weft.folder / weft.write("index.html", html)))
    page.evaluate(UNTIL_DRAWN)
    picture = seen(page, "canvas")
    assert picture[30, 50].tolist() == [255] * 3
    assert np.abs(picture[30, 10] - 255 * (1 - 2 * 0.4**2)).max() < 6


def test_the_server_isolates_its_pages(root, tmp_path):
    (tmp_path / "index.html").write_text("a page")
    with subprocess.Popen([root / "scripts" / "serve-isolated", tmp_path, "0"], stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().decode().split()[-1]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=300) as answer:
                assert answer.read() == b"a page"
                assert {name: answer.headers[name] for name in ISOLATING} == ISOLATING
        finally:
            server.kill()
