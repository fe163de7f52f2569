"""Bundles with weights, in the browser."""

import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

from onnx_model import Graph
from safetensors_file import whole_numbers, write_dense
from web.marks import in_each_browser

RUN = """async (kind, bundle, own, x) => {
    const { openDevice } = await import("/build/web/weft.js");
    const bytes = async (address) => address && (await fetch(address)).arrayBuffer();
    const device = await openDevice({ kind });
    try {
        const program = await device.load(await bytes(bundle), { weights: await bytes(own) });
        const { dst } = await program.run("main", { x: { data: Float32Array.from(x), shape: [x.length / 40, 40] } });
        return [...(await dst.read())];
    } catch (error) {
        return error.message;
    } finally {
        device.destroy();
    }
}"""
RUN_BY_ADDRESS = RUN.replace("await bytes(bundle)", "bundle")
CLASSIFY = """async (kind, address) => {
    while (!document.body.ondrop) await new Promise(requestAnimationFrame);
    document.querySelector("select").value = kind;
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([await (await fetch(address)).blob()], "dropped"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    const status = document.querySelector("span");
    while (status.textContent === "Working\N{HORIZONTAL ELLIPSIS}") await new Promise(requestAnimationFrame);
    return document.querySelector("li")?.textContent ?? status.textContent;
}"""


@in_each_browser
@pytest.mark.parametrize("kind", ["webgpu", "wasm"])
def test_inside_the_bundle_and_beside_it(weft, page, site, kind):
    layer, x = write_dense(weft), whole_numbers(9)
    flags = ("--entry", "main", "--target", kind, "--compact")
    weft("build", "dense.weft", "-o", "whole.wfb", *flags)
    weft("build", "dense.weft", "-o", "code.wfb", "--weights", "own.safetensors", *flags)

    def run(bundle, own=None):
        return page.evaluate(RUN, kind, site(weft.folder / bundle), own and site(weft.folder / own), x.ravel().tolist())

    assert run("whole.wfb") == run("code.wfb", "own.safetensors") == layer(x).ravel().tolist()
    beside = page.evaluate(RUN_BY_ADDRESS, kind, site(weft.folder / "code.wfb") + "?v=a/b", None, x.ravel().tolist())
    assert beside == layer(x).ravel().tolist()
    assert "needs its weights, 'own.safetensors'" in run("code.wfb")
    assert "not its own" in run("code.wfb", "weights.safetensors")


@pytest.mark.slow
def test_the_classifier_example(weft, page, site, root, package):
    """Its network is small, and names the strongest colour in the middle of the photograph."""
    shutil.copytree(root / "examples" / "classify", weft.folder, dirs_exist_ok=True)
    g = Graph()
    filters = np.eye(16, 3, dtype=np.float32)[..., None, None] * np.full((4, 4), 0.5, np.float32)
    colours = g.GlobalAveragePool(g.Conv(g.input("images", [1, 3, 224, 224]), filters, strides=[4, 4]))
    weft.write(
        "model.onnx",
        g.finish(logits=g.MatMul(g.Flatten(colours), np.eye(16, 1000, dtype=np.float32))).SerializeToString(),
    )
    weft.write("labels.txt", "red\ngreen\nblue" + "\nnone" * 997)
    for line in (root / "examples/classify/README.md").read_text().splitlines():
        if "bin/weft " in line:
            weft(*shlex.split(line)[1:])
    shutil.copy(package / "weft.js", weft.folder)

    page.visit(site(weft.folder / "index.html"))
    for kind, colour in (("webgpu", "blue"), ("wasm", "red")):
        photo = Image.new("RGB", (900, 300), "lime")
        photo.paste(colour, (300, 0, 600, 300))
        photo.save(weft.folder / f"{colour}.png")
        assert page.evaluate(CLASSIFY, kind, site(weft.folder / f"{colour}.png")) == f"{colour}, 100.0%"
