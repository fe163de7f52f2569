"""`weft build`, `inspect`, `bench`, `check` and `emit`."""

import json
import re
import subprocess

import numpy as np
import pytest

CROP = """pipeline crop(src: f32[H, W], gain: f32, margin: i32) -> (dst: f32[H, W - margin]) where margin >= 0 {
    dst[y, x] = src[y, x + margin] * gain;
}
"""


@pytest.fixture(autouse=True)
def program(weft):
    weft.write("p.weft", CROP)


def inspected(weft, *flags):
    weft("build", "p.weft", "-o", "p.wfb", *flags)
    return json.loads(weft("inspect", "p.wfb", "--json").stdout)


def benched(weft, program, *words):
    return json.loads(weft("bench", program, *words, "--json", "--seconds", "0.01").stdout)


def test_inspect_shows_the_family_and_every_variant(weft):
    bundle = inspected(weft, "--target", "cpu,cuda", "--target", "webgpu")
    (entry,) = bundle["entries"]
    assert (entry["name"], entry["dimensions"]) == ("crop", ["H", "W"])
    assert entry["parameters"][-1] == {"name": "dst", "role": "output", "type": "f32", "shape": ["H", "W - margin"]}
    assert {variant["target"] for variant in entry["variants"]} == {"cpu", "cuda", "webgpu"}
    assert all(variant["modules"] and variant["dispatches"] for variant in entry["variants"])
    text = weft("inspect", "p.wfb").stdout
    assert all(word in text for word in (bundle["fingerprint"], "dst: f32[H, W - margin]", "variant cuda", "grid("))


def test_the_same_input_gives_the_same_bytes(weft):
    for name in ("a.wfb", "b.wfb"):
        weft("build", "p.weft", "-o", name, "--target", "cpu,cuda,vulkan,webgpu", env={"WEFT_CACHE": "0"})
    assert (weft.folder / "a.wfb").read_bytes() == (weft.folder / "b.wfb").read_bytes()


def test_each_shape_adds_a_variant_and_keeps_the_general_one(weft):
    weft("build", "p.weft", "-o", "p.wfb", "--shape", "H=4,W=8", "--shape", "W=64..128")
    chosen = [benched(weft, "p.wfb", "--shape", f"H=4,W={width},margin=1")["variant"] for width in (8, 128, 129)]
    assert "H=4, W=8" in chosen[0]
    assert "W=64..128" in chosen[1]
    assert "W=" not in chosen[2]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("build", "p.weft", "-o", "x.wfb", "--target", "cpu,abacus"), "no target 'abacus'"),
        (("build", "p.weft", "-o", "x.wfb", "--shape", "h=3"), "there are: H, W, margin"),
        (("build", "p.weft", "-o", "x.wfb", "--shape", "H=-3"), "0..2147483647"),
        (("build", "p.weft", "-o", "./p.weft"), "is a source of this build"),
        (("build", "p.weft", "-o", "x.wfb", "--header", "no/x.h"), "no/x.h"),
        (("build", "p.wfb", "-o", "x.wfb"), "is a bundle"),
        (("inspect", "p.weft"), "weft build"),
        (("inspect", "cut.wfb"), "cannot load 'cut.wfb'"),
        (("run", "cut.wfb"), "cannot load 'cut.wfb'"),
        (("run", "p.wfb", "--strict-float"), "compiled already"),
        (("bench", "p.wfb", "--shape", "H=1,W=1,margin=0", "--device", "interp"), "interp"),
        (("bench", "p.weft", "--shape", "H=4,W=8,margin=1", "--trace", "p.weft"), "is a source of this run"),
        (("bench", "p.wfb", "--shape", "H=4,W=8,margin=1", "--trace", "./p.wfb"), "is a source of this run"),
        (("bench", "p.weft", "--shape", "H=4,margin=1"), "W has no value"),
        (("bench", "p.weft", "--shape", "H=4,W=8"), "margin has no value"),
        (("bench", "p.weft", "margin=-1", "--shape", "H=4,W=8"), "margin >= 0"),
        (("emit", "ptx", "p.weft", "--target", "cpu"), "the target cuda"),
    ],
)
def test_refusals(weft, words, reason):
    weft("build", "p.weft", "-o", "p.wfb")
    weft.write("cut.wfb", (weft.folder / "p.wfb").read_bytes()[:-9])
    assert reason in weft.refuses(*words)
    assert not (weft.folder / "x.wfb").exists()
    assert (weft.folder / "p.weft").read_text() == CROP


@pytest.mark.parametrize(("command", "flag"), [("bench", "--trace"), ("explain", "-o"), ("tune", "-o")])
def test_a_report_does_not_replace_the_schedule_file(weft, command, flag):
    schedule = weft("emit", "schedule", "p.weft").stdout
    weft.write("p.schedule", schedule)
    words = (command, "p.weft", "--shape", "H=4,W=8,margin=1", "--schedule", "p.schedule", flag, "./p.schedule")
    assert "is a source of this run" in weft.refuses(*words)
    assert (weft.folder / "p.schedule").read_text() == schedule


def test_bench(weft, device):
    figures = benched(weft, "p.weft", "--shape", "H=64,W=96,margin=2", "--device", device)
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["max_ms"]
    assert figures["compile_ms"] > 0
    assert (figures["device"], figures["shape"]) == (device, {"H": 64, "W": 96, "margin": 2})
    assert figures["argument_bytes"] == 4 * 64 * (96 + 94)


@pytest.mark.parametrize("limit", ["R=3", "R=1..4"])
def test_a_scalar_in_shape_is_compiled_in_as_build_does(weft, limit):
    source = "pipeline p(a: f32[N], R: i32) -> (dst: f32[N]) { dst[i] = sum(a[i] * f32(k) for k in 0..R); }"
    words = (weft.write("p.weft", source), "--shape", f"N=64,{limit}")
    weft("build", *words, "-o", "p.wfb")
    shipped = benched(weft, "p.wfb", "R=3", "--shape", "N=64")["variant"]
    assert "R" in shipped
    assert benched(weft, *words, "R=3")["variant"].partition(",")[2] == shipped.partition(",")[2]  # after the level
    assert "R" not in benched(weft, "p.weft", "R=3", "--shape", "N=64")["variant"]
    weft("tune", *words, "R=3", "--seconds", "0", "-o", "best.txt")
    assert (weft.folder / "best.txt").read_text().endswith(weft("emit", "schedule", *words).stdout)
    weft("explain", *words, "R=3", "--seconds", "0", "-o", "page.html")
    assert re.search(r"where N == 64, R (== 3|&gt;= 1)", (weft.folder / "page.html").read_text())


def test_bench_completes_the_inputs_given(weft):
    weft.write(
        "p.weft",
        "pipeline p(a: f32[N], b: f32[M, N], k: f32) -> (dst: f32[M])"
        " { dst[m] = k * sum(a[n] * b[m, n] for n in 0..N); }",
    )
    weft.write("a.npy", np.ones(5, np.float32))
    assert benched(weft, "p.weft", "a=a.npy", "--shape", "M=3")["shape"] == {"N": 5, "M": 3}
    done = weft("bench", "p.weft", "a=a.npy", "--shape", "M=3", "--seconds", "0", "-v")
    assert "assuming k=0.5" in done.stderr
    assert all(word in done.stdout for word in ("median", "grid("))


def test_trace_has_an_event_for_each_dispatch(weft):
    figures = benched(weft, "p.weft", "--shape", "H=64,W=96,margin=2", "--trace", "trace.json")
    events = [
        event for event in json.loads((weft.folder / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert len(events) == figures["dispatch_count"] > 0
    assert all("dst" in event["name"] and event["dur"] > 0 for event in events)


def test_check_writes_nothing(weft):
    assert weft("check", "p.weft").stdout == ""
    weft("check", weft.write("library.weft", "fn twice(x: f32) -> f32 { return x + x; }"))
    weft.write("wide.weft", CROP.replace("f32", "f64"))
    weft("check", "wide.weft")
    assert "f64" in weft.refuses("check", "wide.weft", "--target", "webgpu")


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("schedule", "dst"),
        ("ir", "store"),
        ("asm", "mul"),
        ("ptx", ".entry"),
        ("spirv", "OpEntryPoint"),
        ("wgsl", "@compute"),
    ],
)
def test_emit(weft, form, mark):
    assert mark in weft("emit", form, "p.weft", "--shape", "H=64,W=96").stdout


@pytest.mark.parametrize("compiler", [("cc", "-xc", "-std=c99"), ("c++", "-xc++", "-std=gnu++17")], ids=["c", "c++"])
def test_the_typed_header_compiles_whatever_the_names(weft, root, compiler):
    weft.write(
        "p.weft",
        "pipeline int(float: f32[struct], float_: bool, class: u8, weft_view: f16, linux: i64, NULL: u8[2])"
        " -> (error: f32[struct]) { error[i] = float[i]; }\n"
        "kernel load() grid(1) group(1) {}",
    )
    weft("build", "p.weft", "-o", "p.wfb", "--header", "3d filters.h")
    command = [*compiler, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{root}/include", "-"]
    use = '#include "3d filters.h"\nint size(n3d_filters_int_arguments* a) { return a->class_ + (a->float_ != 0); }\n'
    subprocess.run(command, input=use, text=True, cwd=weft.folder, check=True)


def test_needs_only_the_libraries_of_a_bare_machine(weft, build_dir):
    if "WEFT_STATIC_png16:FILEPATH=/" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("this system has no static libraries")
    needed = re.findall(r"NEEDED +([\w+]+)", subprocess.check_output(["objdump", "-p", weft.binary], text=True))
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libstdc++", "libgcc_s", "ld"}
