"""SPIR-V and the Vulkan driver against the interpreter: with every feature, with none, and on a second driver."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from language.test_maths_errors import excesses
from pipelines.tensors import FOR_MATRIX_UNITS
from ptx.operations import PROGRAMS
from ptx.test_operations import differences

SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
WORKLOADS = sorted((Path(__file__).parents[2] / "examples" / "workloads").glob("*.weft"))
INTEGERS = {f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)}
COPY = "pipeline p(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] / 3.0; }"


@pytest.fixture
def vulkan(require_device, validate_vulkan):
    return require_device("vulkan")


@pytest.fixture(params=["full", "core", "swiftshader"])
def flavour(request, vulkan, absent, monkeypatch):
    if request.param == "core":
        monkeypatch.setenv("WEFT_VULKAN_FEATURES", "core")
    if request.param == "swiftshader":
        if not SWIFTSHADER.exists():
            absent("Chromium's SwiftShader is not installed")
        monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))
    return request.param


def assert_agrees(weft, source, inputs, outputs=("dst",), flags=()):
    wanted = weft.compute(source, inputs, outputs, device="interp", flags=flags)
    got = weft.compute(source, inputs, outputs, device="vulkan", flags=flags)
    for name in outputs:
        np.testing.assert_array_equal(got[name], wanted[name], err_msg=name)


def integers(dtype, count, seed=0):
    """Of every length in bits."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    return values >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)


def floats(count, seed=0):
    """Ties and near-ties of the narrower types, over the range of the integers, and the special values."""
    rng = np.random.default_rng(seed)
    values = np.ldexp(rng.integers(2048, 4096, count) * rng.choice([-1, 1], count), rng.integers(-24, 56, count))
    values = (values.astype(np.float32).view(np.int32) + rng.integers(-1, 2, count, np.int32)).view(np.float32)
    values[:5] = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    return values


def test_conformance(build_dir, flavour):
    command = [build_dir / "bin" / "weft_conformance_test", "--gtest_filter=*/vulkan", "--gtest_brief=1"]
    subprocess.run(command, env=os.environ | {"WEFT_REQUIRED_DEVICES": "vulkan"}, check=True, timeout=600)


def test_the_validation_layer_is_loaded(weft, vulkan):
    done = weft("devices", env={"VK_LOADER_DEBUG": "layer"})
    assert re.search(r"Insert\w* instance layer .?VK_LAYER_KHRONOS_validation", done.stderr)


@pytest.mark.parametrize("level", ["full", "core"])
@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_modules_are_valid_for_vulkan_1_1(weft, absent, path, level):
    if not shutil.which("spirv-val"):
        absent("spirv-tools is not installed")
    validate_modules(weft, path, level, "spirv-val")


def validate_modules(weft, path, level, validator):
    weft("build", path, "-o", "program.wfb", "--target", f"vulkan:{level}")
    bundle = (weft.folder / "program.wfb").read_bytes()
    # From the magic number to OpReturn, OpFunctionEnd.
    modules = re.findall(rb"(?s)\x03\x02\x23\x07\x00\x03\x01\x00.*?\xfd\x00\x01\x00\x38\x00\x01\x00", bundle)
    assert modules
    for module in modules:
        subprocess.run([validator, "--target-env", "vulkan1.1", "-"], input=module, check=True)
    return b"".join(modules)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aligned", "turned", "dense_layer", "padded_convolution"])
def test_cooperative_matrices_are_valid(weft, root, absent, name):
    validator = root / ".venv/conda/spirv/bin/spirv-val"  # The distributions' are too old.
    if not validator.exists():
        absent("a recent spirv-val is not installed")
    path = weft.write("program.weft", FOR_MATRIX_UNITS[name]().source)
    assert b"SPV_KHR_cooperative_matrix" in validate_modules(weft, path, "matrices", validator)


REREADS = """
    pipeline scatter(a: u8[H, W], step: u8[]) -> (dst: u8[H, W]) {
        let wrapped = extend_wrap(a);
        let bins = pairs(wrapped[..H, ..W]);
        dst[y, x] = u8(1);
        dst[0, clamp(i32(bins[clamp(k, 0, H - 1), 0]), 0, W - 1)] += step[] for k in 0..3;
    }
    pipeline pairs(a: u8[H, W]) -> (dst: u8[H, W]) { let e = extend_edge(a); dst[y, x] = e[y - 1, x] + e[y, x + 1]; }
    pipeline recurrence(a: inout i32[H, W]) -> (dst: i32[H, max(W - 2, 0)]) {
        let before = extend_edge(a);
        a[y, i] ^= a[y, i - 2] for i in 2..W;
        dst[y, x] = before[y, x];
    }
    exact schedule recurrence { compute a }"""


@pytest.mark.parametrize(
    ("entry", "inputs", "output"),
    [
        ("scatter", {"a": np.uint8([[9]]), "step": np.array(5, np.uint8)}, "dst"),
        ("recurrence", {"a": np.int32([[1, 2, 4, 8, 16, 32]])}, "a"),
    ],
)
def test_a_thread_reads_back_what_it_stored(weft, vulkan, entry, inputs, output):
    """Only NVIDIA's driver is known to need the decoration."""
    assert "Coherent" in weft("emit", "spirv", weft.write("p.weft", REREADS), "--entry", entry).stdout
    assert_agrees(weft, REREADS, inputs, {output, "dst"}, ["--general", "--entry", entry])


@pytest.mark.parametrize("columns", [208, 203])
def test_cooperative_totals_are_fetched_before_they_are_stored(weft, root, columns):
    """Only the device knows which thread holds which, and no software driver has them."""
    program = root / "examples/workloads/matmul_f16.weft"
    listing = weft("emit", "ir", program, "--target", "vulkan:matrices", "--shape", f"M=200,K=208,N={columns}").stdout
    assert "multiply_tiles" in listing
    assert "store_tile" in listing


def test_one_bundle_serves_large_groups_and_small(weft, root, flavour):
    program = root / "examples/workloads/equalize.weft"
    for level, threads in (("full", 512), ("core", 128)):
        assert f"team({threads}) run(16)" in weft("emit", "schedule", program, "--target", f"vulkan:{level}").stdout
    assert bool(re.search(r"(?m)^vulkan(:0)? .*large-groups", weft("devices").stdout)) == (flavour == "full")
    weft("build", program, "-o", "program.wfb", "--target", "vulkan,interp")
    assert_agrees(weft, weft.folder / "program.wfb", {"src": integers(INTEGERS["u8"], 96 * 80).reshape(96, 80)})


@pytest.mark.parametrize("name", ["u8", "u32"])
def test_one_bundle_serves_long_chunks_and_short(weft, flavour, name):
    source = f"pipeline p(dst: inout {name}[H, W]) {{ dst[y, x] ^= dst[y, x - 2] for x in 2..W; }}"
    weft("build", weft.write("p.weft", source), "-o", "program.wfb", "--target", "vulkan,interp")
    assert "large-groups" in weft("inspect", "program.wfb").stdout
    assert_agrees(weft, weft.folder / "program.wfb", {"dst": integers(INTEGERS[name], 4 * 301).reshape(4, 301)})


def test_needs_are_what_was_used(weft):
    def needs(source):
        weft("build", weft.write("p.weft", source), "-o", "p.wfb", "--target", "vulkan:full")
        return weft("inspect", "p.wfb").stdout

    assert not re.search(r"needs.*i64", needs(COPY))
    assert re.search(r"needs.*i64", needs("pipeline p(src: i64[N]) -> (dst: i64[N]) { dst[i] = src[i] * 3; }"))


def test_neighbouring_bytes_move_as_vectors_of_words(weft):
    source = weft.write("p.weft", "pipeline p(src: u8[N]) -> (dst: u8[N]) { dst[i] = src[i] + 1; }")
    text = weft("emit", "spirv", source, "--shape", "N=16777216", "--target", "vulkan:core").stdout
    assert re.search(r"OpLoad %v[24]uint", text)
    assert "OpAtomic" not in text


@pytest.mark.parametrize("source_type", ["i8", "u16", "i32", "u32", "i64", "u64", "f32"])
def test_casts(weft, flavour, source_type):
    types = [*INTEGERS, "bool", "f16", "bf16", "f32"]
    outputs = ", ".join(f"to_{name}: {name}[N]" for name in types)
    body = " ".join(f"to_{name}[i] = {name}(src[i]);" for name in types)
    source = f"pipeline p(src: {source_type}[N]) -> ({outputs}) {{ {body} }}"
    values = floats(1001) if source_type == "f32" else integers(INTEGERS[source_type], 1001)
    assert_agrees(weft, source, {"src": values}, [f"to_{name}" for name in types])


# Subgroups have another size here than in the interpreter, and f64 cannot be strict.
@pytest.mark.parametrize("name", [name for name in PROGRAMS if not name.startswith(("subgroups", "arithmetic_f64"))])
def test_every_operation(weft, vulkan, name):
    program = PROGRAMS[name]
    flags = ["--strict-float"] if name.startswith(("arithmetic_f", "arithmetic_bf")) else []
    expected = weft.compute(program.source, program.inputs, program.rows, device="interp")
    got = weft.compute(program.source, program.inputs, program.rows, device=vulkan, flags=flags)
    assert list(differences(program, got, expected)) == []


def test_every_normal_f16_decodes(weft, flavour):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    halves = halves[~(np.abs(halves) < 2.0**-14)]
    assert_agrees(weft, "pipeline p(src: f16[N]) -> (dst: f32[N]) { dst[i] = f32(src[i]); }", {"src": halves})


@pytest.mark.parametrize("name", ["i16", "u16", "i32"])
def test_a_rounding_to_f16_survives_being_widened_again(weft, flavour, name):
    source = f"""pipeline p(a: {name}[N]) -> (dst: i32[N], real: f32[N]) {{
        dst[i] = i32(f16(a[i])); real[i] = f32(f16(f32(a[i]) * 0.5)); }}"""
    assert_agrees(weft, source, {"a": np.arange(0, 32000, 7).astype(INTEGERS[name])}, ("dst", "real"))


def test_the_bits_of_a_byte_are_counted_without_a_sign(weft, flavour):
    """Only NVIDIA's driver is known to get it wrong."""
    source = "pipeline p(a: u8[N]) -> (dst: i64[N]) { dst[i] = i64(a[i]) / i64(popcount(u32(a[i])) - 1); }"
    assert_agrees(weft, source, {"a": np.uint8([236, 20, 128, 100, 1])})


def test_loops_carry_bools_as_words(weft, flavour):
    """NVIDIA's driver crashes otherwise."""
    source = "pipeline p(dst: inout bool[H, W]) { dst[y, x] = dst[y, x - 2] != dst[y, x] for x in 2..W; }"
    listing = weft("emit", "spirv", weft.write("p.weft", source)).stdout
    assert "OpPhi %uint" in listing
    assert not re.search(r"OpPhi %bool.*\n(.*OpPhi.*\n)*.*OpLoopMerge", listing)
    assert_agrees(weft, source, {"dst": integers(INTEGERS["u8"], 4 * 301).reshape(4, 301) > 9}, flags=["--general"])


@pytest.mark.parametrize("name", ["i64", "u64"])
def test_wide_arithmetic(weft, flavour, name):
    results = ["a[i] * b[i]", "a[i] / b[i]", "a[i] % b[i]", "ceil_div(a[i], b[i])", "popcount(a[i])", "a[i] >> b[i]"]
    body = " ".join(f"dst[{row}, i] = {name}({text});" for row, text in enumerate(results))
    source = f"""kernel p(a: {name}[N], b: {name}[N]) -> (dst: {name}[6, N]) grid(ceil_div(N, 64)) group(64) {{
        let i = global_id.x; if i < N {{ {body} }} }}"""
    assert_agrees(weft, source, {"a": integers(INTEGERS[name], 999), "b": integers(INTEGERS[name], 999, 1)})


def test_long_tables_of_every_type(weft, flavour):
    entries = {name: integers(dtype, 40).tolist() for name, dtype in INTEGERS.items()}
    entries |= {name: [k / 4 - 3 for k in range(40)] for name in ("f16", "bf16", "f32")}
    entries["bool"] = "[" + ", ".join("true" if k % 3 else "false" for k in range(40)) + "]"
    tables = "".join(f"const OF_{name}: {name}[40] = {values};" for name, values in entries.items())
    outputs = ", ".join(f"to_{name}: {name}[N]" for name in entries)
    body = " ".join(f"to_{name}[i] = OF_{name}[src[i] % 40];" for name in entries)
    source = f"{tables} pipeline p(src: i32[N]) -> ({outputs}) {{ {body} }}"
    assert_agrees(weft, source, {"src": integers(INTEGERS["i32"], 999)}, [f"to_{name}" for name in entries])


@pytest.mark.parametrize("count", [21, 22, 30])
def test_tables_beside_as_many_arrays_as_can_be_bound(weft, vulkan, count):
    inputs = {f"a{k}": integers(INTEGERS["u8"], 64, k) for k in range(count)}
    signature = ", ".join(f"{name}: u8[64]" for name in inputs)
    total = " + ".join(f"{name}[local_id.x]" for name in inputs)
    source = f"""const TABLE: i16[256] = {integers(INTEGERS["i16"], 256).tolist()};
        kernel p({signature}) -> (dst: i16[64]) grid(1) group(64) {{ dst[local_id.x] = TABLE[i32({total})]; }}"""
    assert_agrees(weft, source, inputs)


def test_scalars_of_every_type_and_more_than_push_constants_hold(weft, flavour):
    scalars = {
        "i8": -3,
        "u64": 2**40 + 1024 * 512,
        "bool": "true",
        "f16": 1.5,
        "i64": -(2**33),
        "u16": 65535,
        "f32": 2.5,
    }
    given = {f"{name}_{k}": (name, value) for k in range(5) for name, value in scalars.items()}
    signature = ", ".join(f"{name}: {kind}" for name, (kind, _) in given.items())
    body = " ".join(f"dst[{at}] = f32({name});" for at, name in enumerate(given))
    source = f"kernel p({signature}) -> (dst: f32[{len(given)}]) grid(1) group(1) {{ {body} }}"
    assert_agrees(weft, source, {name: value for name, (_, value) in given.items()})


def test_more_arrays_than_bindings(weft, flavour):
    names = [f"a{k}" for k in range(40)]
    source = f"""kernel p({", ".join(f"{name}: u8[N]" for name in names)}) -> (dst: u8[N]) grid(1) group(128) {{
        let i = local_id.x; dst[i] = {" + ".join(f"{name}[N - 1 - i]" for name in names)}; }}"""
    inputs = {name: integers(INTEGERS["u8"], 128, seed) for seed, name in enumerate(names)}
    assert_agrees(weft, source, inputs)


def test_subgroups_take_a_group_in_order(weft, flavour):
    source = """kernel p(src: i64[4, 6]) -> (dst: i64[7, 4, 6]) grid(1) group(6, 4) {
        let x = local_id.x; let y = local_id.y; let v = src[y, x];
        dst[0, y, x] = i64(subgroup_size);
        dst[1, y, x] = i64(subgroup_lane);
        dst[2, y, x] = subgroup_sum(v);
        dst[3, y, x] = subgroup_min(v);
        dst[4, y, x] = subgroup_prefix_sum(v);
        dst[5, y, x] = subgroup_shuffle(v, subgroup_size);
        dst[6, y, x] = i64(subgroup_ballot(v > 0));
    }"""
    values = integers(INTEGERS["i64"], 24)
    got = weft.compute(source, {"src": values.reshape(4, 6)}, device="vulkan")["dst"].reshape(7, 24)
    size = int(got[0, 0])
    for start in range(0, 24, size):
        v = values[start : start + size]
        lanes = np.arange(len(v))
        rows = [size, lanes, v.sum(), v.min(), v.cumsum() - v, v[0], ((v > 0) << lanes).sum()]
        np.testing.assert_array_equal(got[:, start : start + size], np.broadcast_arrays(*rows))


def test_shared_arrays_of_any_type_and_size_with_atomics(weft, flavour):
    source = """kernel p(a: u8[N], b: i64[N]) -> (dst: i64[N], sums: f32[2]) grid(1) group(32) {
        shared bytes: u8[N]; shared wide: i64[N]; shared total: f32[1]; shared most: f32[1];
        if local_id.x == 0 { total[0] = 0.0; most[0] = -inf; }
        barrier();
        for i in local_id.x..N step 32 {
            bytes[i] = a[i]; wide[i] = b[i];
            atomic_add(total[0], f32(a[i])); atomic_max(most[0], -f32(a[i]) - 1.0);
        }
        barrier();
        for i in local_id.x..N step 32 { dst[i] = wide[N - 1 - i] + i64(bytes[N - 1 - i]); }
        if local_id.x == 0 { sums[0] = total[0]; sums[1] = most[0]; }
    }"""
    inputs = {"a": integers(INTEGERS["u8"], 333), "b": integers(INTEGERS["i64"], 333)}
    assert_agrees(weft, source, inputs, ("dst", "sums"))


@pytest.mark.parametrize("flavour", ["core", "swiftshader"], indirect=True)
def test_maths_errors_are_within_their_bounds(weft, flavour):
    assert not excesses(weft, "vulkan", np.float32, count=50_000), flavour


def test_infinities_make_masks(weft, flavour):
    source = "pipeline p(src: f32[N]) -> (dst: f32[N]) { dst[i] = exp(min(src[i] + 1.0, max(src[i], -inf))); }"
    assert_agrees(weft, source, {"src": np.array([-np.inf, np.inf, -1000, 1000, 0], np.float32)})


def test_strict_floats_are_exact_or_refused(weft, flavour):
    source = """pipeline p(a: f32[N], b: f32[N]) -> (dst: f32[N], root: f32[N], least: f32[N]) {
        dst[i] = a[i] / b[i] + a[i] * b[i]; root[i] = sqrt(a[i]); least[i] = min(a[i], b[i]); }"""
    a, b = np.random.default_rng(0).integers(0, 2**32, (2, 20000), np.uint32).view(np.float32)
    arguments = (source, {"a": a, "b": b}, ("dst", "root", "least"))
    if flavour == "full":
        assert_agrees(weft, *arguments, flags=["--strict-float"])
        return
    with pytest.raises(AssertionError, match=r"exit 1.*strict floats need"):
        weft.compute(*arguments, device="vulkan", flags=["--strict-float"])


def test_f64_works_or_is_refused(weft, flavour):
    source = "pipeline p(src: f64[N], gain: f64) -> (dst: f64[N]) { dst[i] = floor(src[i]) * gain; }"
    inputs = {"src": np.linspace(-1e15, 1e15, 77), "gain": 1 + 2**-40}
    if flavour == "full":
        assert_agrees(weft, source, inputs)
        return
    with pytest.raises(AssertionError, match=r"exit 1.*shaderFloat64"):
        weft.compute(source, inputs, device="vulkan")


def test_a_bundle_with_f64_leaves_out_the_core_level(weft):
    source = weft.write("p.weft", "pipeline p(src: f64[N]) -> (dst: f64[N]) { dst[i] = src[i] * 3.0; }")
    weft("build", source, "-o", "p.wfb", "--target", "vulkan")
    assert re.search(r"needs.*f64", weft("inspect", "p.wfb").stdout)
    assert "shaderFloat64" in weft.refuses("build", source, "-o", "p.wfb", "--target", "vulkan:core")


def test_copies_longer_than_the_staging_buffer(weft, vulkan):
    values = integers(INTEGERS["u32"], 2_500_001)
    got = weft.compute("pipeline p(src: u32[N]) -> (dst: u32[N]) { dst[i] = ~src[i]; }", {"src": values}, device=vulkan)
    np.testing.assert_array_equal(got["dst"], ~values)


def test_a_loop_is_never_cut_short_in_silence(weft, vulkan, listed_devices):
    source = """kernel p(n: i32) -> (dst: u32[1]) grid(1) group(1) {
        var x = u32(1); for i in 0..n { x = x * 3 + 1; } dst[0] = x; }"""
    assert_agrees(weft, source, {"n": 65000})
    if "llvmpipe" not in listed_devices["vulkan"]:
        assert_agrees(weft, source, {"n": 70000})
        return
    assert "65535 loop iterations" in weft.refuses("run", "program.weft", "n=70000", "dst=long.npy", "--device", vulkan)
    assert not (weft.folder / "long.npy").exists()


def test_limits_are_refused_with_both_numbers(weft, vulkan):
    source = """kernel p(n: i32) -> (dst: f32[1]) grid(1) group(1) {
        shared all: f32[n]; all[n - 1] = 1.0; barrier(); dst[0] = all[n - 1]; }"""
    message = weft.refuses("run", weft.write("p.weft", source), "n=1000000", "dst=o.npy", "--device", vulkan)
    assert re.search(r"4000000\D+\d{5}", message), message
    assert "no Vulkan device 99" in weft.refuses("run", "p.weft", "n=1", "dst=o.npy", "--device", "vulkan:99")


def test_no_driver_is_said_plainly(weft, vulkan):
    done = weft("devices", env=dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(weft.folder / "none.json")))
    assert "the Vulkan loader found no driver" in done.stdout
