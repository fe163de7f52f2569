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
TOO_MUCH = {
    "past 2 MiB of source": "// A comment.\n" * 200_000,
    "nests more than 256 levels": pipeline(f"dst[x] = {'(' * 100_000}src[x]{')' * 100_000};"),
    "nests more than 4096 operations": pipeline(f"dst[x] = src[x]{' + src[x] * src[x]' * 5000};"),
    "at most 4096 stages": chain(5000),
    "unrolled at most 65536 times": kernel("const for i in 0..1000000000 { dst[0] += 1.0; }"),
    "passes 500000 steps": DOUBLING + pipeline("dst[x] = f60(src[x]);"),
    "at most 65536 elements": kernel("var mine: f32[1000000000];"),
    "from 1 to 65536 threads": kernel("dst[0] = 1.0;", threads=1 << 30),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.parametrize("reason", TOO_MUCH)
def test_past_a_limit(weft, reason):
    assert reason in weft.refuses("check", weft.write("p.weft", TOO_MUCH[reason]), preexec_fn=limit_memory)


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
