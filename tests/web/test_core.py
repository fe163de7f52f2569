"""Holds the module's reader and plan interpreter to the native runtime's answers, and its scalars to NumPy's."""

import ctypes
import itertools
import zlib
from pathlib import Path

import numpy as np
import pytest

CALL = f"async (name, ...rest) => (await import('{Path(__file__).with_name('core.js').as_uri()}'))[name](...rest)"
WORDS, STEPS, CHECKS = 2, 7, 8
I64 = 4

EVERY_RECORD = """
kernel k(src: f32[N], n: i32, acc: inout f32[N]) -> (dst: f32[N - 1]) where n > 0 grid(N) group(4) {
    shared held: f32[n];
    held[local_id.x] = src[local_id.x];
    barrier();
    dst[group_id.x] = held[0] + acc[0];
}
pipeline p(src: f32[H, W]) -> (dst: f32[H, 2]) {
    run[y, x] = src[y, 1];
    run[y, x] += run[y, x - 1] for x in 1..W;
    dst[y, x] = run[H - 1 - y, x];
}"""


class Shape(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("extents", ctypes.c_int64 * 8),
        ("value", ctypes.c_int64),
    )


@pytest.fixture(scope="module")
def native(build_dir):
    """Gives the message that the native runtime refuses a bundle with, or else a call with those scalars."""
    runtime = ctypes.CDLL(str(build_dir / "lib" / "libweft_runtime.so"))
    instance, bundle, error = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.create_string_buffer(2048)
    assert runtime.weft_instance_create(None, ctypes.byref(instance), error) == 0

    def refusal(words, scalars=()):
        size = ctypes.c_size_t(words.nbytes)
        status = runtime.weft_bundle_create(instance, words.tobytes(), size, 0, ctypes.byref(bundle), error)
        if scalars and status == 0:
            shapes = (Shape * 3)(*(Shape(type=I64, value=value) for value in scalars))
            status = runtime.weft_bundle_infer_shapes(bundle, 0, None, shapes, error)
        runtime.weft_bundle_release(bundle)
        return error.value.decode() if status else None

    yield refusal
    runtime.weft_instance_release(instance)


def built(weft, source):
    """Its path, its words, and the word at which each kind of section starts and ends."""
    weft("build", weft.write("p.weft", source), "-o", "p.wfb", "--target", "webgpu")
    words = np.fromfile(weft.folder / "p.wfb", np.uint32)
    table = words[14 : 14 + 6 * words[5]].reshape(-1, 6).tolist()
    spans = {kind: (offset // 4, (offset + count * size) // 4) for kind, _, offset, count, size, _ in table}
    return str(weft.folder / "p.wfb"), words, spans


def mutant(words, changes):
    """Mends the checksum, unless that is what changes. Gives the words, and all the changes."""
    words = words.copy()
    words[list(changes)] = list(changes.values())
    words[3] = changes.get(3, zlib.crc32(words[4:]))
    return words, [*changes.items(), (3, int(words[3]))]


def test_the_readers_agree_on_damaged_bundles(weft, node, native):
    path, words, spans = built(weft, EVERY_RECORD)
    text = {index for kind in (0, 1) for index in range(spans[kind][0], spans[kind][1] - 1)}
    rng = np.random.default_rng(0)
    mutants = [
        mutant(words, {index: value % 2**32})
        for index, word in enumerate(words.tolist())
        if index not in text and not spans[STEPS][0] + 60 < index < spans[STEPS][1] - 60
        for value in (word + 1, int(rng.choice([0, 2, 3, 4, word - 1, 2**31 + 9, -1])))
    ]
    wanted = [native(changed) for changed, _ in mutants]
    got = node(CALL, "read", path, [changes for _, changes in mutants])
    assert got == wanted
    assert len(set(wanted)) > 25


LOOPS = """pipeline p(a: i32[N], turns: i32) -> (dst: i32[N]) {
    u[t, i] = a[i];
    u[(t + 1) % 2, i] = u[t % 2, (i + 1) % N] + t for t in 0..turns, i in 0..N;
    u[(t + 1) % 2, i] = u[t % 2, i] + u[t % 2, N - 1 - i] for t in turns..turns + 1, i in 0..N;
    dst[i] = u[(turns + 1) % 2, i];
}
schedule p { compute u.step tile(i 64); compute u.step#2 tile(i 64) }"""
REPEAT = 21


def test_the_readers_agree_on_damaged_loops(weft, node, native):
    path, words, spans = built(weft, LOOPS)
    repeats = [start for start in range(*spans[STEPS], 6) if words[start] == REPEAT]
    changes = [{start + field: value} for start in repeats[:2] for field in (1, 2, 3) for value in (0, 1, 3, 2**32 - 1)]
    mutants = [mutant(words, change) for change in [*changes, {spans[STEPS][0] + 6: REPEAT}]]
    wanted = [native(changed) for changed, _ in mutants]
    assert node(CALL, "read", path, [changes for _, changes in mutants]) == wanted
    assert None in wanted
    assert sum("repeats dispatches" in (message or "") for message in wanted) > 6
    assert "in each of" in weft("inspect", "p.wfb").stdout


@pytest.mark.parametrize("turns", [0, 3, 4100])
def test_loops_of_the_plan(weft, node, package, turns):
    weft("build", weft.write("p.weft", LOOPS), "-o", "p.wfb", "--target", "wasm")
    script = """async (module, path, turns) => {
        const { openDevice } = await import(module);
        const { readFile } = await import("node:fs/promises");
        const program = await (await openDevice({ kind: "wasm" })).load(await readFile(path));
        const a = { data: Int32Array.from({ length: 100 }, (_, i) => i * i), shape: [100] };
        return Array.from(await (await program.run("p", { a, turns })).dst.read());
    }"""
    rolled = np.roll(np.arange(100) ** 2, -turns) + turns * (turns - 1) // 2
    got = node(script, (package / "weft.js").as_uri(), str(weft.folder / "p.wfb"), turns)
    assert got == (rolled + rolled[::-1]).tolist()


def test_every_plan_operation_agrees(weft, node, native):
    path, words, spans = built(weft, "pipeline p(a: i64, b: i64) -> (dst: u8[1]) where a + b == 0 { dst[i] = 0; }")
    steps = words[slice(*spans[STEPS])].reshape(-1, 6).tolist()
    add = next(index for index, step in enumerate(steps) if step[0] == 5)
    zero = next(index for index, step in enumerate(steps) if step[0] == step[4] == 0)
    # The check now always fails, and its message shows the result of what was the sum.
    check = spans[CHECKS][0]
    shows_sum = {check: zero, spans[WORDS][0] + int(words[check + 2]): add}
    mutants = [mutant(words, shows_sum | {spans[STEPS][0] + 6 * add: op}) for op in range(5, 21)]
    corners = [0, 1, -1, 2, 7, -7, 63, 64, 2**32, 2**62, 2**63 - 1, -(2**63)]
    pairs = list(itertools.product(corners, repeat=2))

    wanted = [native(changed, pair) for pair in pairs for changed, _ in mutants]
    got = node(CALL, "refusals", path, [changes for _, changes in mutants], [list(map(str, pair)) for pair in pairs])
    assert got == wanted
    assert any("-49" in message for message in wanted)


@pytest.mark.parametrize(("name", "dtype", "bits"), [("f16", np.float16, np.uint16), ("f32", np.float32, np.uint32)])
def test_float_scalars_round_to_nearest_even(node, name, dtype, bits):
    info = np.finfo(dtype)
    patterns = np.random.default_rng(0).integers(0, info.max.view(bits), 500).astype(bits)
    patterns = np.append(patterns, np.arange(4, dtype=bits))
    ties = (patterns.view(dtype).astype(float) + (patterns + 1).view(dtype).astype(float)) / 2
    values = np.concatenate(
        [ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), [0, -0.0, 65520, 1e300, np.inf, np.nan]]
    )
    texts = [repr(value).replace("inf", "Infinity") for value in values.tolist()]
    with np.errstate(over="ignore"):
        assert node(CALL, "narrow", name, texts) == values.astype(dtype).view(bits).tolist()
