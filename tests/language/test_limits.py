"""The limits of docs/language.md: what passes one is refused in little memory, and huge arrays work."""

import resource

import numpy as np
import pytest


def pipeline(body):
    return f"pipeline main(src: f32[N]) -> (dst: f32[N]) {{\n{body}\n}}\n"


def kernel(body, threads=1):
    return f"kernel main(dst: inout f32[N]) grid(1) group({threads}) {{\n{body}\n}}\n"


def chain(length):
    """Each stage averages two neighbours of the one before."""
    return pipeline(f"""let img = extend_edge(src);
        s[0][x] = img[x];
        const for l in 0..{length} {{ s[l + 1][x] = (s[l][x] + s[l][x + 1]) / 2.0; }}
        dst[x] = s[{length}][x];""")


DOUBLING = "fn f0(x: f32) -> f32 { return x * x; }\n" + "".join(
    f"fn f{n + 1}(x: f32) -> f32 {{ return f{n}(x) + f{n}(x + 1.0); }}\n" for n in range(60)
)
COPY = "dst[x] = src[x];"
EMPTY_TURNS = "const for i in 0..6 { const for j in 0..65536 {} }"
TOO_MUCH = {
    "past 2 MiB of source": "// A comment.\n" * 200_000,
    "nests more than 256 levels": pipeline(f"dst[x] = {'(' * 100_000}src[x]{')' * 100_000};"),
    "nests more than 4096 operations": pipeline(f"dst[x] = src[x]{' + src[x] * src[x]' * 5000};"),
    "at most 4096 stages": chain(5000),
    "unrolled at most 65536 times": kernel("const for i in 0..1000000000 { dst[0] += 1.0; }"),
    "passes 500000 steps": DOUBLING + pipeline("dst[x] = f60(src[x]);"),
    "nest at most 14 deep": pipeline(COPY + "while dst[0] < 1.0 { dst[x] += 1.0;" * 15 + "}" * 15),
    "at most 32 ranges": pipeline(f"dst[x] = sum(1.0 for {', '.join(f'i{n} in 0..N' for n in range(5000))});"),
    "at most 256 items in all": pipeline("let a0 = [1];" + "".join(f"let a{n + 1} = [a{n}, a{n}];" for n in range(60))),
    "nests more than 640 levels": pipeline("let a0 = [1];" + "".join(f"let a{n + 1} = [a{n}];" for n in range(5000))),
    "the range of a list, is unrolled": "const T: u8[1 << 30] = [0 for i in 0..1 << 30];",
    "unrolled and inlined, it passes": "const T: u8[65536, 65536] = [0 for i in 0..65536, j in 0..65536];",
    "it passes 500000 steps": pipeline(
        "let img = extend_edge(src); s[0][x] = img[x];"
        "const for l in 0..100 { s[l + 1][x] = median(s[l][x + i] for i in 0..81); }"
    ),
    "pass 8000000 steps together": "".join(f"fn f{n}() {{ {EMPTY_TURNS} }}" for n in range(1000)),
    "nest at most 2 deep": f"pipeline p(a: i32[B...]) {{ s[] = {'a[unravel(' * 40}0{', B...)]' * 40}; }}",
    "at most 65536 elements": kernel("var mine: f32[1000000000];"),
    "from 1 to 65536 threads": kernel("dst[0] = 1.0;", threads=1 << 30),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.parametrize("reason", TOO_MUCH)
def test_past_a_limit(weft, reason):
    assert reason in weft.refuses("check", weft.write("p.weft", TOO_MUCH[reason]), preexec_fn=limit_memory)


def nested_medians(depth, length):
    place = " + ".join(f"{100**n} * i{n}" for n in range(depth))
    ranges = "".join(f" for i{n} in 0..{length})" for n in range(depth))
    return pipeline(f"let img = extend_edge(src); dst[x] = {'median(' * depth}img[x + {place}]{ranges};")


LARGE = {
    "table": "const T: f32[65536] = [cos(f32(i) * PI / 32768.0) * 0.5 + 0.5 for i in 0..65536];"
    + pipeline("dst[x] = T[x & 65535];"),
    "list": pipeline("dst[x] = [src[x] * f32(i) for i in 0..256][x & 255];"),
    "loops": pipeline(COPY + "while dst[0] < 1.0 { let old = extend_edge(dst); dst[x] += old[x - 1];" * 14 + "}" * 14),
    "branches on scalars": pipeline("var n = 0;" + "if src[0] > 0.0 { n += 1;" * 200 + "}" * 200 + "dst[x] = f32(n);"),
    "search": pipeline(f"dst[x] = f32(argmin(src[x] for {', '.join(f'i{n} in 0..N' for n in range(7))}).6);"),
    "medians": nested_medians(3, 27),
}


@pytest.mark.parametrize("name", LARGE)
def test_within_the_limits(weft, name):
    source = weft.write("p.weft", LARGE[name])
    weft("build", source, "--target", "cpu:x86-64-v3", "--compact", "-o", "p.wfb", preexec_fn=limit_memory)


@pytest.mark.parametrize("role", ["program", "import", "schedule", "endless"])
def test_a_huge_file_is_not_read_whole(weft, role):
    with (weft.folder / "huge.weft").open("wb") as file:
        file.truncate(5 << 30)
    arguments = {
        "program": ["huge.weft"],
        "import": [weft.write("importer.weft", 'import "huge.weft";')],
        "schedule": [weft.write("p.weft", pipeline("dst[x] = src[x];")), "--schedule", "huge.weft"],
        "endless": ["/dev/zero"],
    }
    assert "over 64 MiB" in weft.refuses("build", *arguments[role], "-o", "p.wfb", preexec_fn=limit_memory)


def test_scratch_that_does_not_fit(weft):
    source = """pipeline main(n: i32) -> (dst: f32[]) {
        big[y, x] = f32(x + y);
        big[y, x] += big[y - 1, x] for y in 1..n;
        dst[] = sum(big[y, x] * big[x, y] for y in 0..n, x in 0..n);
    }"""
    assert "memory" in weft.refuses("run", weft.write("p.weft", source), "n=100000", "dst=-", preexec_fn=limit_memory)


HUGE = {
    "pipeline": "pipeline main(src: u8[H, W]) -> (dst: u8[H, W]) { dst[y, x] = src[H - 1 - y, x] + u8(x + y); }",
    "kernel": """kernel main(src: u8[H, W]) -> (dst: u8[H, W]) grid(ceil_div(W, 256), H) group(256) {
        dst[global_id.y, global_id.x] = src[H - 1 - global_id.y, global_id.x] + u8(global_id.x + global_id.y);
    }""",
}


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize(("kind", "flags"), [("pipeline", []), ("kernel", ["--general"])])
def test_more_than_two_to_the_31_elements(weft, device, kind, flags):
    height, width = 33_000, 65_600
    marked = (0, 1, 200, height // 2, height - 200, height - 1)
    src = np.lib.format.open_memmap(weft.folder / "src.npy", "w+", np.uint8, (height, width))  # Mostly holes.
    src[marked, :] = np.random.default_rng(0).integers(0, 256, (len(marked), width))
    src.flush()
    weft("run", weft.write("p.weft", HUGE[kind]), "src=src.npy", "dst=dst.npy", "--device", device, *flags)
    dst = np.load(weft.folder / "dst.npy", mmap_mode="r")
    (weft.folder / "dst.npy").unlink()
    for y in {*range(0, height, 97), *(height - 1 - row for row in marked)}:
        np.testing.assert_array_equal(dst[y], src[height - 1 - y] + (np.arange(width) + y).astype(np.uint8))
