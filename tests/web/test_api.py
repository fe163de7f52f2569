"""The module's interface. The tests themselves are JavaScript, in api/."""

import gzip
import json
import re
import subprocess
import zlib
from pathlib import Path

import pytest

from web.marks import in_each_browser

FOLDER = Path(__file__).parent / "api"
KINDS = ("webgpu", "wasm")
BEYOND_FIREFOX = {
    "aBufferOutlivesItsCollectedArray": "a page cannot ask Firefox to collect garbage",
    "subgroupsTooWideForABallotAreNotUsed": "Firefox has no subgroups",
}
RUN = "async (harness, job) => (await import(harness)).run(job)"
RUN_IN_WORKER = """(script, job) => new Promise((resolve, reject) => {
    const worker = new Worker(script, { type: "module" });
    Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }).postMessage(job);
})"""


def names_in(file):
    return re.findall(r"^export async function (\w+)", (FOLDER / f"{file}.js").read_text(), re.MULTILINE)


@pytest.fixture(scope="session")
def job(build_dir, package, site, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("api") / "programs.wfb"
    words = ["build", FOLDER / "programs.weft", "-o", bundle, "--target", ",".join(KINDS)]
    subprocess.run([build_dir / "bin" / "weft", *words], check=True)
    return {"module": site(package / "weft.js"), "bundle": site(bundle)}


@in_each_browser
@pytest.mark.parametrize(
    ("kind", "file", "name"),
    [(kind, file, name) for kind in KINDS for file in ("arrays", "images") for name in names_in(file)]
    + [("webgpu", "gpu", name) for name in names_in("gpu")]
    + [("webgpu", "textures", name) for name in names_in("textures")],
)
def test_in_a_page(browser, page, site, job, kind, file, name):
    if browser == "firefox" and name in BEYOND_FIREFOX:
        pytest.skip(BEYOND_FIREFOX[name])
    assert page.evaluate(RUN, site(FOLDER / "harness.js"), job | {"kind": kind, "file": file, "name": name}) == 1


@in_each_browser
def test_in_an_isolated_page(page, site, isolated_site, job):
    page.visit(isolated_site())
    job = {name: address.replace(site(), isolated_site()) for name, address in job.items()}
    for file in ("arrays", "images"):
        ran = page.evaluate(
            RUN, isolated_site(FOLDER / "harness.js"), job | {"kind": "wasm", "threads": 3, "file": file}
        )
        assert ran == len(names_in(file))


@pytest.mark.slow
@in_each_browser
@pytest.mark.parametrize("file", ["arrays", "images"])
@pytest.mark.parametrize("kind", KINDS)
def test_in_a_worker(page, site, job, kind, file):
    ran = page.evaluate(RUN_IN_WORKER, site(FOLDER / "worker.js"), job | {"kind": kind, "file": file})
    assert ran == len(names_in(file))


@pytest.mark.parametrize("threads", [0, 2])
def test_in_node(node, package, job, threads):
    """With no kind named, and no WebGPU, the best device is wasm."""
    job = job | {"module": (package / "weft.js").as_uri(), "file": "arrays", "threads": threads}
    assert node(RUN, (FOLDER / "harness.js").as_uri(), job) == len(names_in("arrays"))


def test_collected_arrays_give_their_memory_back(node, package):
    script = """async (module, harness) => {
        const device = await (await import(module)).openDevice({ threads: 0 });
        const { collectGarbage } = await import(harness);
        const [data, { grow }] = [new Uint8Array(1 << 22), WebAssembly.Memory.prototype];
        let pages = 0;
        WebAssembly.Memory.prototype.grow = function (more) { pages += more; return grow.call(this, more); };
        for (let turn = 0; turn < 16; turn++) await device.upload(data).then(collectGarbage);
        return (pages * 65536) / data.length;
    }"""
    assert 0 < node(script, (package / "weft.js").as_uri(), (FOLDER / "harness.js").as_uri()) < 8


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("webgpu", "'p' was not built for the target wasm, only for webgpu"),
        ("wasm", "no variant of 'p' fits this call on WebAssembly:\n  variant 0 ("),
    ],
)
def test_code_that_the_device_cannot_load_is_refused_at_the_run(weft, node, package, target, message):
    source = weft.write("p.weft", "pipeline p() -> (dst: i32[1]) { dst[i] = 1; }")
    weft("build", source, "-o", "p.wfb", "--target", target)
    # As if for a later version of WebAssembly.
    bundle = bytearray((weft.folder / "p.wfb").read_bytes().replace(b"\0asm\1", b"\0asm\2"))
    bundle[12:16] = zlib.crc32(bundle[16:]).to_bytes(4, "little")
    script = """async (module, bytes) => {
        const device = await (await import(module)).openDevice();
        return (await device.load(Uint8Array.from(bytes))).run("p").catch((error) => error.message);
    }"""
    assert node(script, (package / "weft.js").as_uri(), list(bundle)).startswith(message)


def test_the_package_is_whole_and_small(package):
    manifest = json.loads((package / "package.json").read_text())
    assert re.fullmatch(r"\d+\.\d+\.\d+", manifest["version"])
    assert set(manifest["exports"].values()) <= {f"./{name}" for name in manifest["files"]}
    assert all((package / name).exists() for name in manifest["files"])
    assert len(gzip.compress((package / "weft.js").read_bytes())) < 20_000
