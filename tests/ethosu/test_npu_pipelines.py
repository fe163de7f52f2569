"""Weft's own pipelines on the NPU, through TOSA and Vela. Every result must equal the interpreter's."""

import re
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ethosu.containers import LEVEL
from safetensors_file import safetensors

pytest.importorskip("ethosu.vela")

H, W = 14, 19
PARAMETERS = "a: u8[H, W], b: i8[H, W], rgb: u8[H, W, 3], deep: i16[H, W]"
RANDOM = np.random.default_rng(0)
INPUTS = {
    name: RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    for name, dtype, shape in [
        ("a", "u1", (H, W)),
        ("b", "i1", (H, W)),
        ("rgb", "u1", (H, W, 3)),
        ("deep", "i2", (H, W)),
    ]
}
for values in INPUTS.values():
    values[:3, :3], values[-3:, -3:] = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
PRELUDE = """
const SOBEL: i32[3, 3] = [[1, 0, -1], [2, 0, -2], [1, 0, -1]];
const CURVE: u8[256] = [u8(i * i / 255) for i in 0..256];
const GAINS: i32[3] = [3, -7, 20];
const FILTERS: i8[5, 3, 2, 3] = load("weights.safetensors", "filters");
const BIASES: i32[5] = [100, -3000, 7, 0, 999];
"""
BORDERS = """let edge = extend_edge(a); let mirror = extend_mirror(rgb);
let wrap = extend_wrap(b); let zero = extend_with(rgb, 9);"""
BOX = "for i in -1..2, j in -1..2"
# Each output's type and shape, and its statements. `out` stands for its name.
WINDOWS = [
    ("u8[H, W]", f"out[y, x] = u8(sum(edge[y + i, x + j] {BOX}) / 9);"),
    (
        "u8[H, W]",
        "rows[y, x] = sum(edge[y, x + i] for i in -2..3); out[y, x] = u8(sum(rows[y + i, x] for i in -2..3) / 25);",
    ),
    ("i16[H, W]", f"out[y, x] = i16(sum(SOBEL[i + 1, j + 1] * i32(wrap[y + i, x + j]) {BOX}));"),
    (
        "u8[H, W, 3]",
        "out[y, x, c] = u8((u16(mirror[y, x - 2, c]) + 2 * u16(mirror[y, x, c]) + u16(mirror[y, x + 2, c]) + 2) >> 2);",
    ),
    (
        "u8[H, W]",
        "out[y, x] = u8((77 * i32(rgb[y, x, 0]) + 150 * i32(rgb[y, x, 1]) + 29 * i32(rgb[y, x, 2]) + 128) >> 8);",
    ),
    ("i32[H, W, 3]", "out[y, x, c] = sum(GAINS[c] * i32(zero[y + i, x, c]) for i in -1..2);"),
    (
        "i8[H / 2, W / 2, 5]",
        """acc[y, x, o] = BIASES[o] + sum(i32(FILTERS[o, i, j, c]) * (i32(zero[2 * y + i - 1, 2 * x + j, c]) - 9)
            for i in 0..3, j in 0..2, c in 0..3);
        out[y, x, o] = saturate(max((i64(acc[y, x, o]) * 1234567 + (1 << 30)) >> 31, 0) - 20, i8);""",
    ),
    ("u8[H / 2, W / 3]", "out[y, x] = max(a[2 * y + i, 3 * x + j] for i in 0..2, j in 0..3);"),
    ("u8[H / 2, W / 2, 3]", "out[y, x, c] = u8(sum(rgb[2 * y + i, 2 * x + j, c] for i in 0..2, j in 0..2) / 4);"),
    ("u8[H, W]", f"out[y, x] = min(edge[y + i, x + j] {BOX});"),
    ("i32[H]", "out[y] = sum(i32(deep[y, x]) for x in 0..W);"),
    ("u8[3, W, H]", "out[c, x, y] = rgb[y, W - 1 - x, c];"),
    ("i32[H, W]", "out[y, x] = i32(edge[y - 1, x - 2]) >> 4;"),
    ("i16[H, W]", "big[y, x] = i32(deep[y, x]) * i32(b[y, x]); out[y, x] = i16((big[y, max(x - 2, 0)] + 256) >> 9);"),
    (
        "i8[H, W]",
        "low[y, x] = i8(i32(deep[y, x]) * i32(b[y, x]) >> 17); out[y, x] = select(x > 1, low[y, max(x - 2, 0)], 0);",
    ),
    ("i32[H, W]", f"out[y, x] = 1000 + sum(SOBEL[i + 1, j + 1] * i32(wrap[y + i, x + j]) {BOX});"),
    ("i32[H, W]", f"out[y, x] = 2000 + sum(SOBEL[i + 1, j + 1] * i32(wrap[y + i, x + j]) {BOX});"),
    ("i8[H / 2, W - 3]", "out[y, x] = b[2 * y + 1, x + 3];"),
]
ELEMENTS = [
    ("u8[H, W]", "out[y, x] = CURVE[a[y, x]];"),
    ("u8[H, W]", "out[y, x] = u8(255.0 * pow(f32(a[y, x]) / 255.0, 0.45));"),
    ("i16[H, W]", "out[y, x] = i16(b[y, x]) * i16(b[y, x]) - 300;"),
    ("u8[H, W]", "out[y, x] = a[y, x] + u8(b[y, x]);"),
    ("u8[H, W]", "out[y, x] = absdiff(a[y, x], rgb[y, x, 1]);"),
    ("u8[H, W]", "out[y, x] = u8((i32(a[y, x]) * i32(rgb[y, x, 0]) + 127) / 255);"),
    ("i8[H, W]", "out[y, x] = saturate(i32(deep[y, x]) / 100 - i32(b[y, x]), i8);"),
    ("u16[H, W]", "out[y, x] = u16(i32(deep[y, x]) % 1000 + (i32(deep[y, x]) & 15) + x * y);"),
    ("i16[H, W]", "out[y, x] = select(i32(a[y, x]) > i32(b[y, x]) && b[y, x] != 3, deep[y, x] >> 3, -7);"),
    ("bool[H, W]", "out[y, x] = a[y, x] <= rgb[y, x, 2];"),
    ("i32[H, W, 3]", "out[y, x, c] = abs(i32(deep[y, x]) * GAINS[c] - i32(rgb[y, x, c]));"),
]


def source_of(cases):
    outputs = ", ".join(f"out{i}: {kind}" for i, (kind, _) in enumerate(cases))
    body = "\n".join(re.sub(r"\bout\b", f"out{i}", text) for i, (_, text) in enumerate(cases))
    return f"{PRELUDE}pipeline p({PARAMETERS}) -> ({outputs}) {{\n{BORDERS}\n{body}\n}}"


def build(importer, source, npu="ethos-u55-128", shape=f"H={H},W={W}"):
    """Returns each step's label, with the reasons why it is not on the NPU."""
    weft = importer.weft
    weft.write(
        "weights.safetensors", safetensors(filters=np.random.default_rng(1).integers(-128, 128, (5, 3, 2, 3), np.int8))
    )
    done = weft(
        "build", weft.write("p.weft", source), "-o", "model.wfb", "--target", f"{npu}:{LEVEL}", "--shape", shape
    )
    assert done.stderr == ""
    return [(step["label"], step.get("why_not_on_npu")) for step in importer.entries()[0]["variants"][0]["dispatches"]]


def check(weft, source, outputs, inputs=INPUTS):
    expected = weft.compute(source, inputs, outputs, device="interp")
    results = weft.compute(weft.folder / "model.wfb", inputs, outputs, device="ethosu-sim")
    for name in outputs:
        assert_array_equal(results[name], expected[name], name, strict=True)
    return expected


OTHER_NPUS = [pytest.param(npu, marks=pytest.mark.slow) for npu in ("ethos-u55-256", "ethos-u65-512", "ethos-u85-256")]


@pytest.mark.parametrize("npu", ["ethos-u55-128", *OTHER_NPUS])
@pytest.mark.parametrize("cases", [WINDOWS, ELEMENTS], ids=["windows", "elements"])
def test_all_of_it_runs_on_the_npu(importer, weft, cases, npu):
    steps = build(importer, source_of(cases), npu)
    assert [(label, why) for label, why in steps if label.startswith("cpu")] == []
    for values in check(weft, source_of(cases), [f"out{i}" for i in range(len(cases))]).values():
        assert len(np.unique(values)) > (1 if values.dtype == bool else 4)


def test_a_blur_is_one_convolution(importer):
    blur = "o[y, x] = i8(sum(a[y + i, x + j] for i in 0..3, j in 0..3) / 9);"
    build(importer, f"pipeline p(a: i8[H, W]) -> (o: i8[H - 2, W - 2]) {{ {blur} }}")
    [stream] = importer.entries()[0]["variants"][0]["streams"]
    assert [line.split()[1] for line in stream["disassembly"] if "dma" not in line] == ["depthwise"]


MIXED = """
pipeline p(a: u8[H, W], gain: f32, total: inout i32[1]) -> (soft: u8[H, W], dst: f32[H, W], counts: u32[256]) {
    let edge = extend_edge(a);
    bright[y, x] = u8(f32(edge[y, x]) * gain);
    soft[y, x] = u8(sum(bright[y + i, x + j] for i in -1..2, j in -1..2) / 9);
    counts[v] = u32(0);
    counts[soft[y, x]] += 1 for y in 0..H, x in 0..W;
    ranked[y, x] = u8(min(counts[soft[y, x]], 255));
    peak[y, x] = max(ranked[y, max(x - i, 0)] for i in 0..3);
    dst[y, x] = f32(peak[y, x]) / f32(soft[y, x] | 1);
    total[0] += i32(peak[0, 0]);
}
"""


def test_the_cpu_takes_the_rest_and_says_why(importer, weft):
    steps = build(importer, MIXED)
    assert [label for label, _ in steps if label.startswith("npu")] == ["npu soft", "npu peak"]
    reasons = dict(line.split(": ", 1) for _, why in steps for line in why or [])
    assert reasons.keys() == {"bright", "counts", "ranked", "dst", "total"}
    assert (reasons["dst"], reasons["total"]) == ("it computes in floats", "it is an update")
    assert not [label for label, _ in steps if label.startswith("copy-in")], "the CPU writes where the NPU reads"
    inputs = {"a": INPUTS["a"], "gain": 0.8, "total": np.int32([5])}
    assert check(weft, MIXED, ["soft", "dst", "counts", "total"], inputs)["total"] > 5

    weft("explain", "p.weft", "--device", "ethosu-sim", "--shape", f"H={H},W={W}", "-o", "page.html")
    rows = re.findall(
        r"<code>(\w+)</code></td><td>p.weft:(\d+)[^<]*</td><td>(\w+)</td><td>([^<]*)",
        (weft.folder / "page.html").read_text(),
    )
    assert {("soft", "5", "NPU", ""), ("dst", "10", "CPU", "it computes in floats")} <= set(rows)


def test_a_variant_serves_only_its_sizes(weft):
    source = weft.write("p.weft", "pipeline p(a: i8[N], k: i32) -> (o: i8[N]) { o[i] = saturate(i32(a[i]) * k, i8); }")
    flags = ["build", source, "-o", "p.wfb", "--target", "ethos-u55-128,interp"]
    assert "fix the sizes with --shape" in weft.refuses(*flags)
    assert "pip install ethos-u-vela" in weft.refuses(*flags, "--shape", "N=4,k=3", env={"WEFT_VELA": "./missing"})
    weft(*flags, "--shape", "N=4,k=3")
    words = [f"a={weft.write('a.npy', np.int8([1, -2, 50, -50]))}", "o=o.npy"]
    assert "ethosu-sim identical" in weft("run", "p.wfb", *words, "k=3", "--device", "all").stdout
    assert "it is for k = 3, not 2" in weft.refuses("run", "p.wfb", *words, "k=2", "--device", "ethosu-sim")
    weft("run", source, *words, "k=2", "--device", "ethosu-sim")
    assert np.load(weft.folder / "o.npy").tolist() == [2, -4, 100, -100]


def test_loops_stay_on_the_cpu(importer, weft):
    source = """pipeline p(a: u8[H, W]) -> (dst: u8[H, W]) {
        dst[y, x] = a[y, x];
        while any(dst[y, x] > 9 for y in 0..H, x in 0..W) { dst[y, x] = dst[y, x] / 2; }
    }"""
    assert build(importer, source)[0][1][0] == "dst: the pipeline has a loop, a branch or a kernel"
    assert check(weft, source, ["dst"], {"a": INPUTS["a"]})["dst"].max() == 7


def random_value(random, depth, stages):
    """An `i32` expression at [y, x]."""

    def read(dy=0, dx=0):
        name = random.choice(["edge", "wrap", "zero", "mirror", "wide", *stages])
        channel = f", {random.randrange(3)}" if name in ("zero", "mirror") else ""
        return lambda i, j: f"i32({name}[y + {dy} + {i}, x + {dx} + {j}{channel}])"

    def inner():
        return random_value(random, depth - 1, stages)

    def number():
        return random.choice([1, 2, 3, 6, 7, 10, 16, 100, 255, 256, 1000])

    if depth == 0:
        return read(random.randint(-1, 1), random.randint(-2, 2))(0, 0)
    window = f"for i in 0..{random.randint(1, 3)}, j in -1..{random.randint(0, 2)}"
    forms = [
        lambda: f"({inner()} {random.choice('+-*')} {inner()})",
        lambda: f"({inner()} {random.choice('+-*/%')} {number()})",
        lambda: f"({inner()} {random.choice(['>>', '<<'])} {random.randint(1, 6)})",
        lambda: f"({number()} - {inner()})",
        lambda: f"{random.choice(['min', 'max'])}({inner()}, {random.choice([inner, number])()})",
        lambda: f"abs({inner()})",
        lambda: f"i32({random.choice(['u8', 'i8', 'i16'])}({inner()}))",
        lambda: f"i32(saturate({inner()}, {random.choice(['u8', 'i8', 'i16'])}))",
        lambda: f"select({inner()} {random.choice(['<', '>=', '=='])} {inner()}, {inner()}, {number()})",
        lambda: f"sum((i * {random.randint(-9, 9)} + j + 2) * {read()('i', 'j')} {window})",
        lambda: f"{random.choice(['min', 'max'])}({read()('i', 'j')} {window})",
    ]
    return random.choice(forms)()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(12), 49, 71, 73, 280])  # The last four met faults of Vela's.
def test_random_pipelines(importer, weft, seed):
    random, cases, stages = Random(seed), [], []
    for number in range(6):
        kind = random.choice(["u8", "i8", "u16", "i16", "i32"])
        value = random_value(random, random.randint(1, 3), stages)
        stored = f"saturate({value}, {kind})" if random.random() < 0.7 else f"{kind}({value})"
        first = "let wide = extend_reflect(deep);" if number == 0 else ""
        cases.append((f"{kind}[H, W]", f"{first} s{number}[y, x] = {stored}; out[y, x] = s{number}[y, x];"))
        stages.append(f"s{number}")
    steps = build(importer, source_of(cases), ("ethos-u55-128", "ethos-u85-512", "ethos-u65-256")[seed % 3])
    assert any(label.startswith("npu") for label, _ in steps)
    check(weft, source_of(cases), [f"out{i}" for i in range(len(cases))])


def test_a_stream_that_gives_wrong_results_is_left_to_the_cpu(weft, build_dir):
    """This Vela always compiles the first graph that it was given."""
    first, vela = weft.folder / "first.tosa", weft.folder / "stale-vela"
    vela.write_text(f'#!/bin/sh\ncp -n "$1" "{first}"\ncp "{first}" "$1"\nexec "{build_dir}/bin/vela" "$@"\n')
    vela.chmod(0o755)
    values = np.arange(40, dtype=np.int8)
    for step, is_wrong in ((1, False), (2, True)):
        path = weft.write("add.weft", f"pipeline add(a: i8[40]) -> (dst: i8[40]) {{ dst[i] = a[i] / 3 + {step}; }}")
        done = weft("build", path, "-o", "add.wfb", "--target", "ethos-u55-128", env={"WEFT_VELA": str(vela)})
        assert ("wrong results in a trial" in done.stderr) == is_wrong
        np.save(weft.folder / "a.npy", values)
        weft("run", "add.wfb", "a=a.npy", "dst=dst.npy", "--device", "ethosu-sim")
        assert_array_equal(np.load(weft.folder / "dst.npy"), values // 3 + step)
