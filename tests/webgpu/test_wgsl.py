"""Programs for what WGSL lacks or forbids, run through wgpu-native and compiled by Chromium, which is stricter."""

import json
import os
import queue
import re
import shlex
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import edges
import references
from case import Case, run
from references import bits, f32, normal

SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")


def ints(rng):
    return {"src": bits(rng, np.int32, 64) % 50}


def kernel(body, group=64):
    return f"kernel p(src: i32[N]) -> (dst: i32[N]) grid(1) group({group}) {{\nlet me = local_id.x;\n{body}\n}}"


def every_half():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    return halves[~(np.abs(halves) < 2.0**-14)]  # A device may flush subnormals.


TABLE = [(7 * i * i) % 101 - 50 for i in range(300)]

# fmt: off
CASES = [
    Case("barriers_under_values_from_shared_memory", kernel("""
        shared turns: i32[1];
        shared ring: i32[64];
        if me == 0 { turns[0] = src[0] % 5 + 2; }
        var held = src[me];
        barrier();
        for turn in 0..turns[0] {
            ring[me] = held; barrier(); held = ring[(me + 1) % 64]; barrier();
        }
        while turns[0] > 0 {
            barrier();
            if me == 0 { turns[0] -= 1; }
            barrier();
            if turns[0] == 1 { ring[me] = held; barrier(); held = ring[63 - me]; }
        }
        dst[me] = held;"""), ints, lambda src: {"dst": np.roll(src, -(src[0] % 5 + 2))[::-1]}),
    Case("a_barrier_orders_global_memory", kernel("""
        dst[me] = src[me]; barrier();
        let other = dst[63 - me]; barrier();
        dst[me] = other;"""), ints, lambda src: {"dst": src[::-1]}),
    Case("constants_that_wgsl_refuses", """
pipeline p(src: f32[N], n: i32) -> (dst: f32[5, N], words: i32[N]) {
    dst[k, i] = select(k == 0, -inf, select(k == 1, nan, select(k == 2, min(src[i], inf),
        select(k == 3, max(src[i], -3.4028234e38), exp(select(i < n, -inf, 0.0))))));
    words[i] = (i + n << 2) + i / 0 + (i << 40) + (n | -2147483648) + i32(bool(dst[1, i]));
}""", lambda r: {"src": normal(r, 9), "n": 4}, lambda src, n: {
        "dst": np.stack([np.full(9, -np.inf), np.full(9, np.nan), src, src, np.arange(9) >= n]).astype(f32),
        "words": ((np.arange(9) + n) * 4 + n - 2**31 + 1).astype(np.int32)}),
    Case("every_half", "pipeline p(src: f16[N]) -> (wide: f32[N], back: f16[N]) { wide[i] = f32(src[i]); "
         "back[i] = f16(wide[N - 1 - i]); }", lambda r: {"src": every_half()},
         lambda src: {"wide": src.astype(f32), "back": src[::-1]}),
    Case("wide_scalars_and_a_large_table",
         f"const T: i64[300] = {TABLE};\n"
         "pipeline p(src: u8[N], small: i8, big: i64, on: bool) -> (dst: i64[N]) {\n"
         "    dst[i] = select(on, T[src[i]] * big + i64(small), 0);\n}",
         lambda r: {"src": bits(r, np.uint8, 99), "small": -3, "big": 2**40 + 1, "on": "true"},
         lambda src, small, big, on: {"dst": np.array(TABLE)[src] * big + small}),
    Case("folded_grid_of_three_axes", """
kernel p(n: i32) -> (dst: i32[3, 2, n]) grid(n, 2, 3) group(1) {
    atomic_add(dst[group_id.z, group_id.y, group_id.x], group_id.x + 2 * group_id.y + 3 * group_id.z + grid_size.x);
}""", lambda r: {"n": 65537},
         lambda n: {"dst": np.fromfunction(lambda z, y, x: x + 2 * y + 3 * z + n, (3, 2, n), dtype=np.int32)}),
    Case("subgroups_in_a_group_of_three_axes", """
kernel p(src: i32[N]) -> (dst: i32[3]) grid(1) group(1, 2, 80) {
    let me = local_id.z * 2 + local_id.y;
    let mine = src[me % N];
    let total = subgroup_sum(mine);
    let last = subgroup_shuffle(subgroup_prefix_sum(mine) + mine, subgroup_size - 1);
    let odd = i32(popcount(subgroup_ballot(mine % 2 == 1)));
    if subgroup_lane == 0 { atomic_add(dst[0], total); atomic_add(dst[1], last); atomic_add(dst[2], odd); }
}""", ints,
         lambda src: {"dst": (np.resize(src, 160) % [[50], [50], [2]]).sum(1, np.int32)}),
    Case("two_shared_arrays_sized_by_arguments", """
kernel p(src: u8[N]) -> (dst: i64[N]) grid(1) group(16) {
    shared bytes: u8[N];
    shared wide: i64[N];
    for i in local_id.x..N step 16 { bytes[i] = src[i]; wide[i] = i64(src[i]) << 33; }
    barrier();
    for i in local_id.x..N step 16 { dst[i] = wide[N - 1 - i] + i64(bytes[N - 1 - i]); }
}""", lambda r, n: {"src": bits(r, np.uint8, n)}, lambda src: {"dst": src[::-1].astype(np.int64) * (2**33 + 1)},
         [(0,), (1,), (333,)]),
]

REFUSALS = [
    Case("f64", "pipeline p(src: f32[N]) -> (dst: f32[N]) {\n    dst[i] = f32(sqrt(f64(src[i])));\n}",
         lambda r: {"src": normal(r, 4)}, refusal=("f64", "f32")),
    Case("f64_in_a_kernel", kernel("dst[me] = i32(f64(src[me]) / 3.0);"), ints, refusal=(":3:", "f64")),
    Case("strict_float", "pipeline p(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] / 3.0; }",
         lambda r: {"src": normal(r, 4)}, refusal=("--strict-float",), flags=("--strict-float",)),
    Case("too_much_shared_memory", "kernel p(n: i32) -> (dst: i32[1]) grid(1) group(1) { "
         "shared t: i32[n]; t[n - 1] = n; barrier(); dst[0] = t[n / 2]; }",
         lambda r: {"n": 1 << 20}, refusal=("4194304", "shared")),
    Case("too_many_groups", "kernel p(n: i32) -> (dst: i32[1]) grid(n, n) group(1) { atomic_add(dst[0], 1); }",
         lambda r: {"n": 1 << 20}, refusal=("groups", "limit")),
]
# fmt: on


@pytest.mark.parametrize("driver", ["default", "swiftshader"])
@pytest.mark.parametrize("case", CASES + REFUSALS, ids=lambda case: case.name)
def test_case(weft, require_device, absent, monkeypatch, case, driver):
    if driver == "swiftshader":
        if not SWIFTSHADER.exists():
            absent("Chromium's SwiftShader is not installed")
        monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))
    for size in case.sizes:
        assert run(case, size, str(weft.binary), require_device("webgpu"), 0) is None


@pytest.mark.parametrize(("library", "reason"), [("/no/such/library.so", "cannot load"), ("libm.so.6", "webgpu.h")])
def test_a_wrong_library_is_refused(weft, require_device, library, reason):
    program = weft.write("p.weft", "pipeline p(n: i32) -> (dst: i32[n]) { dst[i] = i; }")
    words = ["run", program, "n=1", "dst=dst.npy", "--device", require_device("webgpu")]
    assert reason in weft.refuses(*words, env={"WEFT_WEBGPU_LIBRARY": library})


@pytest.mark.parametrize("name", ["log", "sin", "cos", "tanh"])
def test_formulas_survive_the_shader_compiler(weft, require_device, name):
    """Mesa merges the parts of a split constant if it can see them."""
    x = np.exp(np.random.default_rng(0).uniform(-10, 15, 1 << 16)).astype(f32)
    source = f"pipeline p(x: f32[N]) -> (dst: f32[N]) {{ dst[i] = {name}(x[i]); }}"
    got = weft.compute(source, {"x": x}, device=require_device("webgpu"))["dst"]
    exact = getattr(np, name)(x.astype(np.float64))
    assert np.max(np.abs(got - exact) / np.spacing(np.abs(exact).astype(f32))) <= 4


def test_a_long_loop_is_finished_or_refused(weft, require_device):
    """lavapipe cuts loops short."""
    source = "kernel p(n: i32) -> (dst: u32[]) grid(1) group(1) { for i in 0..n { dst[] = dst[] * 3 + 1; } }"
    words = ["run", weft.write("p.weft", source), "n=70000", "dst=dst.npy", "--device", require_device("webgpu")]
    done = weft(*words, status=None)
    if done.returncode == 0:
        assert np.load(weft.folder / "dst.npy") == (3**70000 - 1) // 2 % 2**32
    else:
        assert "65535 loop iterations" in done.stderr


PAGE = """<script type="module">
const problems = {};
try {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({requiredFeatures: ["subgroups"]});
    for (const [name, code] of Object.entries(MODULES)) {
        const {messages} = await device.createShaderModule({code}).getCompilationInfo();
        if (messages.length > 0) problems[name] = `line ${messages[0].lineNum}: ${messages[0].message}`;
    }
} catch (error) {
    problems.page = String(error);
}
await fetch("/", {method: "POST", body: JSON.stringify(problems)});
</script>"""

CHROMIUM_FLAGS = """--headless --enable-unsafe-webgpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"""


def complaints_of_chromium(modules, folder):
    """Returns the first error or warning for each module that has one."""
    answers = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(PAGE.replace("MODULES", json.dumps(modules)).encode())

        def do_POST(self):
            answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["chromium", *shlex.split(CHROMIUM_FLAGS), f"--user-data-dir={folder / 'profile'}"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        with subprocess.Popen([*command, f"http://127.0.0.1:{server.server_port}"], start_new_session=True) as browser:
            try:
                return answers.get(timeout=200)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()


def test_chromium_accepts_every_module(weft, absent):
    if not shutil.which("chromium"):
        absent("Chromium is not installed")
    # Proves that the page reports what it finds.
    modules = {"control": "fn f(a: u32) -> u32 { return a + a << 1; }"}
    for case in references.CASES + edges.CASES + CASES:
        if not case.refusal:
            listing = weft("emit", "wgsl", weft.write("p.weft", case.source)).stdout
            texts = re.split(r"^// Module .*\n", listing, flags=re.MULTILINE)[1:]
            assert texts, case.name
            modules |= {f"{case.name} {number}": text for number, text in enumerate(texts)}
    complaints = complaints_of_chromium(modules, weft.folder)
    assert complaints.pop("control", None), complaints
    assert complaints == {}
