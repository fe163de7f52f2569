"""The wasm device's workers, and its relaxed SIMD. Most of the tests are JavaScript, in threads.js."""

import re
import subprocess
from pathlib import Path

import pytest

from web.marks import in_each_browser

FOLDER = Path(__file__).parent
NAMES = re.findall(r"^export async function (\w+)", (FOLDER / "threads.js").read_text(), re.MULTILINE)
RUN = """async (name, script, module, bundle, stored) => {
    await (await import(script))[name]({ weft: await import(module), bundle, stored });
    return name;
}"""
COMPUTE = """async (bundle, args) => {
    const device = await (await import("/build/web/weft.js")).openDevice("wasm");
    for (const name in args) args[name] = Float32Array.from(args[name]);
    const { dst } = await (await device.load(bundle)).run("p", args);
    const result = [...(await dst.read())];
    device.destroy();
    return [device.threads, result];
}"""
MULTIPLY_ADD = "pipeline p(a: f32[N], c: f32[N]) -> (dst: f32[N]) { dst[i] = a[i] * a[i] + c[i]; }"
# The square's last term, 2^-26, survives only if the product is not rounded.
FACTOR, ADDEND = 1 + 2**-13, -(1 + 2**-12)


@pytest.fixture(scope="session")
def files(build_dir, package, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("threads") / "threads.wfb"
    words = ["build", FOLDER / "threads.weft", "-o", bundle, "--target", "wasm", "--compact"]
    subprocess.run([build_dir / "bin" / "weft", *words], check=True, timeout=600)
    return [FOLDER / "threads.js", package / "weft.js", bundle, FOLDER / "stored" / "tally.wfb"]


@in_each_browser
@pytest.mark.parametrize("name", NAMES)
def test_in_an_isolated_page(page, isolated_site, files, name):
    page.visit(isolated_site())
    assert page.evaluate(RUN, name, *map(isolated_site, files)) == name


@in_each_browser
def test_a_page_that_is_not_isolated_is_not_blocked(page, site, files):
    assert page.evaluate(RUN, "anEndlessKernelLeavesThePageFree", *map(site, files))


@pytest.mark.parametrize("name", ["groupsRunAtTheSameTime", "thereIsAThreadForEachCore"])
def test_in_node(node, site, files, name):
    assert node(RUN, name, *(path.as_uri() for path in files[:2]), *map(site, files[2:])) == name


def test_node_ends_with_a_device_open(node, site, files):
    script = """async (module, bundle) => {
        const device = (globalThis.kept = await (await import(module)).openDevice({ threads: 2 }));
        const { arrived } = await (await device.load(bundle)).run("meet", { groups: 2 });
        return [...(await arrived.read())];
    }"""
    assert node(script, files[1].as_uri(), site(files[2])) == [2]


def test_a_collected_device_ends_its_workers(page):
    script = """async () => {
        const { collectGarbage } = await import("/tests/api/harness.js");
        const { terminate } = Worker.prototype;
        let ended = 0;
        Worker.prototype.terminate = function () { ended++; terminate.call(this); };
        await (await import("/build/web/weft.js")).openDevice("wasm").then(() => {});
        for (let turn = 0; turn < 50 && !ended; turn++) await collectGarbage();
        return ended;
    }"""
    assert page.evaluate(script) == 1


@in_each_browser
def test_a_page_that_forbids_workers_computes_by_itself(weft, page, site_with):
    site = site_with({"Content-Security-Policy": "worker-src 'none'"})
    weft("build", weft.write("p.weft", MULTIPLY_ADD), "-o", "p.wfb", "--target", "wasm", "--compact")
    page.visit(site())
    assert page.evaluate(COMPUTE, site(weft.folder / "p.wfb"), {"a": [3], "c": [4]}) == [0, [13]]
    page.complaints[:] = [complaint for complaint in page.complaints if "worker-src" not in str(complaint)]


@in_each_browser
@pytest.mark.parametrize(("flags", "wanted"), [([], 2**-26), (["--strict-float"], 0)])
def test_products_fuse_alike_everywhere_unless_floats_are_strict(weft, page, site, flags, wanted):
    if wanted and not re.search(r"\b(fma|asimd)\b", Path("/proc/cpuinfo").read_text()):
        pytest.skip("this processor cannot fuse")
    weft("build", weft.write("p.weft", MULTIPLY_ADD), "-o", "p.wfb", "--target", "wasm", *flags)
    for length in (1, 3, 37):
        args = {"a": [FACTOR] * length, "c": [ADDEND] * length}
        assert page.evaluate(COMPUTE, site(weft.folder / "p.wfb"), args)[1] == [wanted] * length


def test_an_engine_without_relaxed_simd_takes_the_plain_module(weft, page, site):
    weft("build", weft.write("p.weft", MULTIPLY_ADD), "-o", "p.wfb", "--target", "wasm", "--compact")
    page.evaluate("""() => {
        const { compile } = WebAssembly;
        const spoil = (byte, i, all) => (all[i - 2] === 0xfd && all[i - 1] === 0x85 && byte === 2 ? 0x7f : byte);
        WebAssembly.compile = (bytes) => compile(bytes.map(spoil));
    }""")
    assert page.evaluate(COMPUTE, site(weft.folder / "p.wfb"), {"a": [FACTOR, 3], "c": [ADDEND, 4]})[1] == [0, 13]


@pytest.mark.parametrize(
    ("value", "modules"), [("min(max(t, 0.0), b[i])", 2), ("exp(t)", 2), ("select(t < b[i], t, b[i])", 1)]
)
def test_no_other_relaxed_instruction_is_used(weft, value, modules):
    """They differ from the plain ones only on some processors. LLVM 22 takes one for that select."""
    source = f"""pipeline p(a: f32[N], b: f32[N]) -> (dst: f32[N]) {{
        dst[i] = {{ let t = a[i] * a[i] + b[i]; {value} }};
    }}"""
    weft("build", weft.write("p.weft", source), "-o", "p.wfb", "--target", "wasm", "--compact")
    bundle = (weft.folder / "p.wfb").read_bytes()
    assert bundle.count(b"\0asm") >= modules
    assert set(re.findall(rb"\xfd[\x80-\x93]\x02", bundle)) <= {b"\xfd\x85\x02"}
