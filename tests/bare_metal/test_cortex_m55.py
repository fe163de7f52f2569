"""Code for the target cortex-m55: what it is made of, and what it computes under QEMU."""

import re
import subprocess

import numpy as np
import pytest

import edges
import references
from bare_metal.board import Refusal, run_bundle
from case import mismatch
from differential.running import Bench
from differential.test_differential import hold_against_interpreter

CASES = [case for case in references.CASES + edges.CASES if not case.devices or "cpu" in case.devices]


def build(weft, source, *flags, **options):
    return weft("build", weft.write("p.weft", source), "-o", "program.wfb", "--target", "cortex-m55", *flags, **options)


@pytest.fixture
def compute(weft, runner):
    def run(source, *flags, **arguments):
        build(weft, source, *flags)
        return run_bundle(runner, weft.folder, arguments)

    return run


@pytest.mark.parametrize(
    ("signature", "body", "instructions"),
    [
        ("(a: u8[N], b: u8[N]) -> (dst: u8[N])", "max(a[i], b[i])", [r"vmax\.u8", r"vldrb\.u8", r"vstrbt\."]),
        ("(a: f32[N], b: f32[N]) -> (dst: f32[N])", "a[i] * b[i] + b[i]", [r"vfma\.f32\tq"]),
        ("(a: u8[N]) -> (dst: i16[N])", "i16(round(f32(a[i]) * 0.7))", [r"vldrb\.u32", r"vmul\.f32\tq", r"vstrh\.32"]),
        ("(a: u8[N, 3]) -> (dst: u8[N])", "a[i, 0] ^ a[i, 2]", [r"vldrb\.u8\tq\d, \[\w+, q\d\]"]),
        ("(a: u8[N], t: f32[256]) -> (dst: f32[N])", "t[a[i]]", [r"vldrw\.u32\tq\d, \[\w+, q\d, uxtw #2\]"]),
        ("(a: i16[N, 2]) -> (dst: i16[N])", "a[i, 0] - a[i, 1]", [r"vld20\.16"]),
    ],
)
def test_selects_helium(weft, signature, body, instructions):
    source = weft.write("p.weft", f"pipeline p{signature} {{ dst[i] = {body}; }}")
    listing = weft("emit", "asm", source, "--target", "cortex-m55").stdout
    assert [wanted for wanted in instructions if not re.search(wanted, listing)] == []


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_acceptance(weft, runner, case):
    built = build(weft, case.source, *case.flags, status=None if case.refusal else 0)
    for size in case.sizes:
        arguments = case.inputs(np.random.default_rng(0), *size)
        if case.refusal:
            with pytest.raises(Refusal) as refusal:
                if built.returncode == 1:
                    raise Refusal(built.stderr)
                run_bundle(runner, weft.folder, arguments)
            assert all(word in str(refusal.value) for word in case.refusal), refusal.value
            continue
        got = run_bundle(runner, weft.folder, arguments, re.findall(r"(\w+): bf16\[", case.source)).outputs
        with np.errstate(all="ignore"):
            wanted = case.expect(**arguments)
        problems = {name: mismatch(case, got[name], np.asarray(want)) for name, want in wanted.items()}
        assert not any(problems.values()), f"{size}: {problems}"


def agrees_with_interpreter(weft, compute, source, *flags, **arguments):
    got = compute(source, *flags, **arguments).outputs
    for name, want in weft.compute(source, arguments, list(got), device="interp", flags=flags).items():
        np.testing.assert_array_equal(got[name], want, name, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["i64", "u64"])
def test_long_integers_need_no_library(weft, compute, kind):
    random = np.random.default_rng(1)
    # Of every length; and on either side of a tie between two floats, by less than a double can tell.
    ties = [(1 << top) + (odd << top - 24) + nudge for top in (40, 54, 62) for odd in (1, 3) for nudge in (-1, 0, 1)]
    words = np.append(
        random.integers(0, 2**64, 500, np.uint64) >> random.integers(0, 64, 500, np.uint64), np.uint64(ties)
    )
    a = np.append(words, -words).view(f"{kind[0]}8")
    x = np.append(
        random.normal(0, 1, a.size - 7) * 2.0 ** random.integers(-2, 67, a.size - 7),
        [np.nan, np.inf, -np.inf, 2.0**63, -(2.0**63), 2.0**64, -1],
    )
    source = f"""
pipeline p(a: {kind}[N], b: {kind}[N], x: f64[N])
    -> (whole: {kind}[5, N], single: f32[N], double: f64[N], first: {kind}[]) {{
    whole[k, i] = select(k == 0, a[i] / b[i], select(k == 1, a[i] % 1000000007, select(k == 2, {kind}(x[i]),
        select(k == 3, {kind}(f32(x[i])), (a[i] & 0xFFFFFFFF) / (b[i] & 0xFFFF)))));
    single[i] = f32(a[i]);
    double[i] = f64(a[i]);
    first[] = a[0] / 77;
}}"""
    agrees_with_interpreter(weft, compute, source, a=a, b=random.permutation(a), x=x)


@pytest.mark.slow
def test_conversions_beside_a_power_of_two(weft, compute):
    source = """pipeline p(a: i32[N], x: f32[N]) -> (scaled: f32[N], fixed: i32[N]) {
    scaled[i] = f32(a[i] >> 3) / 8.0;
    fixed[i] = i32(x[i] * 8.0) >> 3;
}"""
    values = np.arange(-300, 300, 7)
    agrees_with_interpreter(weft, compute, source, a=np.int32(values), x=np.float32(values / 4))


@pytest.mark.slow
def test_strict_floats_keep_subnormals(weft, compute):
    a = np.float32([1e-40, -3e-39, 2e-38, 1, 3e-45, np.nan, 1e-20, -0.0, 7])
    source = """
pipeline p(a: f32[N]) -> (dst: f32[N], low: f32[N]) { dst[i] = a[i] * 0.5 + a[i] * a[i]; low[i] = floor(a[i]); }"""
    agrees_with_interpreter(weft, compute, source, "--strict-float", a=a)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["u8", "i16", "f32", "f64"])
def test_strided_accesses(weft, compute, kind):
    reads = " + ".join(
        f"a[{index}]" for index in ("2 * i", "3 * i + 1", "17 * i", "17 * N - i - 1", "17 * N - 5 * i - 1")
    )
    source = f"""
kernel k(n: u8[N], a: {kind}[17 * N]) -> (dst: {kind}[N], thirds: {kind}[3 * N], back: {kind}[N])
    grid(ceil_div(N, 16)) group(16) {{
    let i = global_id.x;
    if i < N {{
        dst[i] = {reads} + a[n[i]];
        if n[i] > 100 {{ thirds[3 * i] = a[i]; back[N - 1 - i] = a[i]; }}
    }}
}}
"""
    random = np.random.default_rng(2)
    arguments = {
        "n": random.integers(0, 256, 53, np.uint8),
        "a": random.integers(0, 200, 17 * 53).astype(f"{kind[0]}{int(kind[1:]) // 8}"),
    }
    agrees_with_interpreter(weft, compute, source, **arguments)
    source = f"""
pipeline p(n: u8[N], a: {kind}[17 * N])
    -> (dst: {kind}[N], pairs: {kind}[N, 2], pixels: {kind}[N, 3], quads: {kind}[N, 4]) {{
    dst[i] = {reads};
    pairs[i, c] = a[2 * i + 1 - c];
    pixels[i, c] = a[3 * i + 2 - c];
    quads[i, c] = {kind}(u32(a[4 * i + 3 - c]) * 77777 % 100);
}}"""
    agrees_with_interpreter(weft, compute, source, **arguments)


@pytest.mark.slow
@pytest.mark.usefixtures("runner")
def test_random_programs(build_dir, tmp_path):
    hold_against_interpreter(Bench(build_dir, tmp_path), ("cortex-m55",), range(6000, 6060))


@pytest.mark.slow
def test_print(compute):
    values = np.float32([0, -0.0, 1, 0.1, -2.5, 100, 1234567, 9.9999999, 0.00012, 3e-5, 1.5e20, np.inf, np.nan])
    source = (
        'kernel k(a: f32[N]) -> (dst: u8[1]) grid(N) group(1) { print("{}: {}", -i64(group_id.x), a[group_id.x]); }'
    )
    wanted = [f"{-index}: " + re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.7g}") for index, value in enumerate(values)]
    assert compute(source, a=values).printed.splitlines() == wanted


@pytest.mark.slow
@pytest.mark.parametrize("convention", ["hard", "softfp"])
def test_object_file_links_and_disassembles(weft, root, firmware, convention):
    firmware("runner")  # For the tools.
    weft("build", root / "examples/workloads/blur.weft", "-o", "blur.o", "--header", "blur.h", "--target", "cortex-m55")
    weft.write(
        "use.cpp", '#include "blur.h"\nextern "C" int start() { return blur_load(nullptr, nullptr, nullptr); }\n'
    )
    weft.write("stub.c", "int weft_bundle_create(void) { return 0; }\n")
    flags = [
        "-mcpu=cortex-m55",
        f"-mfloat-abi={convention}",
        "-fno-exceptions",
        "-nostdlib",
        "-Wl,-e,start,--fatal-warnings",
    ]
    subprocess.run(
        ["arm-none-eabi-gcc", *flags, f"-I{root}/include", "use.cpp", "stub.c", "blur.o"], cwd=weft.folder, check=True
    )
    listing = subprocess.check_output(
        ["arm-none-eabi-objdump", "-d", "-marmv8.1-m.main", "a.out"], cwd=weft.folder, text=True
    )
    assert re.search(r"<blur\w*>:.*\tvstrh\.\d+\tq\d", listing, re.S)


@pytest.mark.slow
def test_a_quantised_model_is_exact(weft, runner):
    operators, oracle = pytest.importorskip("ethosu_sim.operators"), pytest.importorskip("tflite_model")
    m = operators.Sketch("network", "int8")
    result = operators.network(m)
    model, image = m.finish(result), m.values(m.inputs[0].shape)
    weft("import", weft.write("model.tflite", model), "-o", "program.wfb", "--target", "cortex-m55")
    outputs = run_bundle(runner, weft.folder, {"t0": image}).outputs
    np.testing.assert_array_equal(outputs[f"t{result.index}"], oracle.reference(model, [image])[0], strict=True)
