"""Schedule blocks and files: what they fix, where they apply, and what is refused."""

import re

import numpy as np
import pytest

from control.programs import BLUR, IMAGE, SCAN, TOTAL, blurred, scanned

CPU = "cpu:x86-64-v3"


def emit(weft, source, *flags, target=CPU, what="schedule"):
    return weft("emit", what, weft.write("p.weft", source), "--target", target, *flags).stdout


def given(weft, text):
    return "--schedule", weft.write("s.txt", text)


@pytest.mark.parametrize("target", [CPU, "cuda"])
def test_a_printed_schedule_gives_the_same_code(weft, root, target):
    paths = sorted((root / "examples" / "workloads").glob("*.weft"))
    assert paths
    for path in paths:
        printed = weft("emit", "schedule", path, "--target", target).stdout
        followed = weft("emit", "ir", path, "--target", target, *given(weft, printed))
        assert not followed.stderr, path
        assert followed.stdout == weft("emit", "ir", path, "--target", target).stdout, path


@pytest.mark.parametrize(
    ("result", "side", "lines", "streams"),
    [("f32", 4096, "", True), ("f32", 256, "", False), ("u8", 4096, "", False), ("f32", 4096, "vector(x 8)", False)],
)
def test_only_whole_cache_lines_of_a_large_result_are_streamed(weft, result, side, lines, streams):
    source = f"""
        pipeline p(src: f64[H, W]) -> (dst: {result}[H, W]) {{ dst[y, x] = {result}(src[y, x] * 0.5); }}
        schedule p {{ compute dst {lines} }}"""
    assert ("store.streaming" in emit(weft, source, "--shape", f"H={side},W={side}", what="ir")) == streams


def test_a_printed_schedule_can_be_pasted_and_edited(weft):
    printed = emit(weft, BLUR, "--shape", "H=600,W=64..4096")
    assert printed.startswith("exact schedule blur for cpu where H == 600, W >= 64, W <= 4096 {\n")
    edited = re.sub(r"tile\([^)]*\)", "tile(y 48)", printed, count=1)
    assert edited != printed
    assert emit(weft, BLUR + edited, "--shape", "H=600,W=128").splitlines()[1:] == edited.splitlines()[1:]


@pytest.mark.parametrize(
    ("lines", "present", "absent"),
    [
        ("compute rows", r"compute rows tile.* vector\(x", "keep rows"),
        ("inline rows inline wide", r"compute dst .*vector\(x", "rows|wide"),
        ("keep wide", r"keep wide vector\(x", "compute wide"),
        ("compute dst { keep rows vector(x 4); inline wide; }", r"keep rows vector\(x 4\)", "wide"),
        ("compute dst tile(y 7, x 50)", r"compute dst tile\(y 7, x 50\) .*vector\(x", "none"),
        ("compute dst block(y 3, x 2) { keep rows }", r"compute dst .*block\(y 3, x 2\)", "none"),
        ("compute dst slide() vector() { keep rows }", r"keep rows vector", r"compute dst.*(slide|vector)"),
        ("keep rows block(y 16)", r"slide\(y 16\)", "compute rows"),
        ("compute dst vector(y 4)", r"vector\(y 4\)", r"slide\(y"),
        ("compute dst slide(y 2) { keep rows; keep wide }", r"slide\(y 2\)", "compute rows"),
    ],
)
def test_a_partial_schedule_fixes_what_it_says_on_the_cpu(weft, lines, present, absent):
    source = f"{BLUR}schedule blur for cpu {{ {lines} }}"
    printed = emit(weft, source)
    assert re.search(present, printed)
    assert not re.search(absent, printed)
    np.testing.assert_array_equal(weft.compute(source, {"src": IMAGE})["dst"], blurred(IMAGE))


@pytest.mark.parametrize(
    ("lines", "present"),
    [
        ("compute dst threads(64) { keep rows }", r"threads\(64\).*\n *(keep wide.*\n *)?keep rows"),
        ("compute dst tile(y 6, x 20)", r"tile\(y 6, x 20\)"),
        ("compute dst block(y 3) { keep wide block(x 2) }", r"block\(y 3\) {\n *keep wide block\(x 2\)"),
        ("compute wide compute rows", r"compute wide .*\n *compute rows"),
    ],
)
def test_a_partial_schedule_fixes_what_it_says_on_a_gpu(weft, require_device, lines, present):
    source = f"{BLUR}schedule blur for cuda, vulkan, webgpu {{ {lines} }}"
    assert re.search(present, emit(weft, source, target="cuda"))
    result = weft.compute(source, {"src": IMAGE}, device=require_device("vulkan"))
    np.testing.assert_array_equal(result["dst"], blurred(IMAGE))


@pytest.mark.parametrize(
    ("lines", "present"),
    [("compute dst", r"compute dst .*\n *compute dst#2"), ("compute dst#2 tile(x 16) { first dst }", "first dst")],
)
def test_definitions_are_numbered(weft, lines, present):
    source = f"{SCAN}schedule scan {{ {lines} }}"
    assert re.search(present, emit(weft, source))
    np.testing.assert_array_equal(weft.compute(source, {"src": IMAGE})["dst"], scanned(IMAGE))


def test_an_exact_schedule_does_nothing_that_it_does_not_say(weft):
    assert emit(weft, BLUR + "exact schedule { compute dst }").splitlines()[1:] == ["    compute dst", "}"]


def test_the_first_block_that_fits_is_taken_and_a_file_comes_before_the_source(weft):
    heads = ["blur for cpu:aarch64", "blur for cpu where H >= 100, W < 50", "blur for cpu", ""]
    source = BLUR + "".join(f"schedule {head} {{ compute dst tile(y {n}) }}\n" for n, head in enumerate(heads, 1))

    def taken(*flags, **options):
        return int(re.search(r"compute dst tile\(y (\d+)", emit(weft, source, *flags, **options))[1])

    assert taken(target="cpu:aarch64") == 1
    assert taken("--shape", "H=100..200,W=49") == 2
    assert taken("--shape", "H=99..200,W=49") == taken("--shape", "H=100,W=50") == taken() == 3
    assert taken("--shape", "W=64", target="cuda") == 4
    assert taken(*given(weft, "compute dst tile(y 5)")) == 5
    assert taken(*given(weft, "schedule blur for cuda { compute dst tile(y 5) }")) == 3


def test_a_file_that_fits_nothing_is_noted(weft):
    flags = given(weft, "schedule blur where H == 8 { compute rows }")
    weft.write("p.weft", BLUR)
    assert "'s.txt' has no schedule for" in weft("emit", "schedule", "p.weft", "--shape", "H=9", *flags).stderr
    assert not weft("build", "p.weft", "-o", "p.wfb", "--target", "cuda:sm_80", "--shape", "H=8", *flags).stderr


def test_a_line_on_a_stage_that_the_compiler_adds_only_to_other_shapes_is_passed_over(weft):
    printed = emit(weft, TOTAL, "--shape", "N=50000000")
    assert "dst.parts" in printed
    assert "dst.parts" not in emit(weft, TOTAL, "--shape", "N=100")
    values = np.arange(100, dtype=np.uint32)
    assert weft.compute(TOTAL + printed.replace("where N == 50000000", ""), {"src": values})["dst"] == values.sum()


def test_families_calls_and_the_words_of_schedules_can_be_named(weft):
    source = """pipeline inner(src: i32[N]) -> (dst: i32[N]) { keep[i] = src[i] + 1; dst[i] = keep[i] * 2; }
    pipeline schedule(src: i32[N]) -> (exact: i32[N]) {
        let once = inner(src);
        let again = inner(once);
        level[0][i] = again[i];
        const for l in 0..2 { level[l + 1][i] = level[l][i] + 1; }
        exact[i] = level[2][i];
    }
    schedule schedule { compute inner#2.keep compute level[1] { keep inner#2.dst } }"""
    printed = emit(weft, source, "--entry", "schedule")
    assert re.search(r"compute inner#2\.keep .*compute level\[1\] .*keep inner#2\.dst", printed, re.DOTALL)


def test_the_cache_sees_both_kinds_of_schedule(weft):
    def built(block, *flags):
        weft("build", weft.write("p.weft", BLUR + block), "-o", "p.wfb", "--target", "cuda:sm_80", *flags)
        return (weft.folder / "p.wfb").read_bytes()

    bundles = [built(f"schedule blur {{ compute dst threads({n}) }}") for n in (32, 64)]
    assert bundles[0] != bundles[1]
    assert [built("", *given(weft, f"compute dst threads({n})")) for n in (32, 64)] == bundles


# The caret belongs just after the '^'.
ROWS = (
    "pipeline rows(src: i32[H, W]) -> (dst: i32[H, W]) { dst[y, x] = 1; dst[y, x] += dst[y, x - 1] for x in 1..W; }\n"
)
REFUSED = [
    (BLUR, "schedule ^blurr { }", "did you mean 'blur'?"),
    (BLUR, "schedule blur for ^cdua { }", "did you mean 'cuda'?"),
    (BLUR, "schedule blur where ^Q == 3 { }", "no dimension or integer scalar 'Q'"),
    (BLUR, "schedule blur where H ^% 2 == 0 { }", "compares a size with a number"),
    (BLUR, "^schedule blur where H > 3, H < 4 { }", "no value of H"),
    (BLUR, "schedule blur { } ^schedule blur for cpu { }", "never used"),
    (BLUR, "schedule blur ^{ compute dst", "never closed"),
    (BLUR, "schedule blur { ^comptue dst }", "did you mean 'compute'?"),
    (BLUR, "schedule blur { compute ^row }", "did you mean 'rows'?"),
    (BLUR, "schedule blur { compute ^src }", "not a stage with a definition"),
    (BLUR, "schedule blur { compute dst ^tiel(y 2) }", "did you mean 'tile'?"),
    (BLUR, "schedule blur { compute dst tile(^z 2) }", "it has y, x"),
    (BLUR, "schedule blur { compute dst tile(y ^= 2) }", "tile(y 32, x 64)"),
    (BLUR, "schedule blur { compute dst ^tile(8, 8) }", "axes, each with a size"),
    (BLUR, "schedule blur { compute dst tile(y ^0) }", "from 1 to"),
    (BLUR, "schedule blur { compute dst vector(x ^6) }", "power of two"),
    (BLUR, "schedule blur { compute dst ^block(y 32, x 32) }", "at most 256"),
    (BLUR, "schedule blur { compute ^dst tile(y 6) block(y 4) }", "whole number of blocks"),
    (BLUR, "schedule blur { compute ^dst slide(x 1) vector(x 8) }", "along the sliding axis"),
    (BLUR, "schedule blur { keep rows ^tile(y 2) }", "for a whole group"),
    (BLUR, "schedule blur { inline rows ^vector(x 2) }", "no loops of its own"),
    (BLUR, "schedule blur { inline ^dst }", "it is a result"),
    (BLUR, "schedule blur { compute rows; keep ^rows }", "another line stores it whole"),
    (BLUR, "schedule blur { compute rows; compute ^rows }", "already"),
    (BLUR, "schedule blur { compute rows; compute dst { keep ^wide } }", "'dst' never reads 'wide'"),
    (BLUR, "exact schedule blur { compute rows; compute dst { keep ^wide } }", "'dst' never reads 'wide'"),
    (BLUR, "schedule blur for cuda { compute dst ^vector(x 4) }", "not a choice on a GPU"),
    (BLUR, "schedule blur for cuda { compute dst threads(^2048) }", "from 1 to 1024"),
    (BLUR, "schedule blur for vulkan { compute ^dst tile(y 256, x 256) { keep rows } }", "shared memory"),
    (BLUR, "schedule blur for cuda { compute ^dst team(2) threads(1) }", "must agree"),
    (ROWS, "exact schedule rows { compute ^dst#2 team(8) block(y 3) }", "only a scalar update on the CPU takes blocks"),
    (SCAN, "schedule scan for cuda { compute dst#2 { keep ^twice } }", "on a GPU of any update, keep no stages"),
    (SCAN, "schedule scan { compute dst#2 tile(^y 2) }", "no free axis 'y'"),
    (SCAN, "schedule scan { compute dst#2 { first ^twice } }", "just before the group's update"),
    (SCAN, "schedule scan for cpu { compute ^dst#2 team(16) }", "a team takes only a running sum along the last axis"),
]


@pytest.mark.parametrize(("source", "marked", "reason"), REFUSED, ids=[case[1] for case in REFUSED])
def test_refusals_point_at_the_fault(weft, source, marked, reason):
    block = marked.replace("^", "")
    column = marked.index("^") + 1
    in_source = weft.refuses("check", weft.write("p.weft", source + block))
    assert in_source.startswith(f"p.weft:{len(source.splitlines()) + 1}:{column}: error: ")
    assert reason in in_source
    in_file = weft.refuses("check", weft.write("p.weft", source), *given(weft, block))
    assert in_file.startswith(f"s.txt:1:{column}: error: ")
    assert f"\n  {block}\n  {' ' * (column - 1)}^" in in_file


@pytest.mark.parametrize("exact", ["exact", ""])
def test_code_that_would_explode_is_refused(weft, exact):
    source = """pipeline tree(src: f32[N]) -> (dst: f32[N]) {
        let values = extend_wrap(src);
        s[0][i] = values[i];
        const for l in 0..24 { s[l + 1][i] = s[l][2 * i] * s[l][2 * i + 1] + 1.0; }
        dst[i] = s[24][i % 2];
    }"""
    lines = " ".join(f"inline s[{level}]" for level in range(25))
    message = weft.refuses("check", weft.write("p.weft", f"{source} {exact} schedule tree {{ {lines} }}"))
    assert "too large to compile" in message
