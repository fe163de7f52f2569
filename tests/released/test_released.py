"""Bundles and schedules that a release stored still open, whole, and give the right values. See README.md."""

import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from released.cases import CASES, box

RELEASE = Path(__file__).parent / "c9e6ba4"
PROGRAMS = RELEASE / "programs.weft"
ENTRIES = [entry for entry in CASES if entry != "box"]
BUNDLED = [entry for entry in CASES if (RELEASE / "bundles" / f"{entry}.wfb.xz").exists()]
TARGETS = {"cpu": "cpu", "cuda": "cuda:sm_90a", "vulkan": "vulkan:full", "webgpu": "webgpu"}
# A source or a file of schedules, an entry, and whether the schedule is for its exact shape.
SCHEDULES = [
    *((name, entry, name != "any_shape") for name in ("exact_shapes", "any_shape", "by_hand") for entry in ENTRIES),
    ("tuned", "stencil", True),
    ("bare_lines", "stencil", True),
    ("scheduled", "box", True),
]
CHOOSES_NOTHING = re.compile(r"\w+\(\)|(team|run|depth)\(1\)")


def on_devices(devices, rows):
    """A software GPU takes many seconds to compile the recurrences' bundle, and the schedules for any shape."""
    return [
        pytest.param(
            *row,
            device,
            marks=[pytest.mark.slow] * (device in ("vulkan", "webgpu") and row[0] in ("recurrence", "any_shape")),
        )
        for row in rows
        for device in devices
    ]


def unpacked(weft, name):
    return weft.folder / weft.write(f"{name}.wfb", lzma.decompress((RELEASE / f"bundles/{name}.wfb.xz").read_bytes()))


def assert_computes(weft, program, entry, device, flags=(), shape=None):
    case = CASES[entry]
    inputs = case.inputs(np.random.default_rng(1), *(shape or case.shape.values()))
    got = weft.compute(program, inputs, device=device, flags=["--entry", entry, *flags])["dst"]
    want = np.asarray(case.expect(**inputs))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, rtol=0, atol=case.tolerance * np.abs(want).max())


def test_every_stored_file_is_tested():
    assert {path.name.partition(".")[0] for path in (RELEASE / "bundles").iterdir()} == {*BUNDLED, "ethosu"}
    assert {path.stem for path in (RELEASE / "schedules").iterdir()} == {name for name, *_ in SCHEDULES} - {"scheduled"}


@pytest.mark.parametrize(
    ("entry", "device"), on_devices(["interp", *TARGETS], [(entry,) for entry in BUNDLED]), indirect=["device"]
)
def test_bundle_gives_the_right_values(entry, device, weft):
    """Code for any shape has a variant for rows that are aligned and one for the rest."""
    bundle, sizes = unpacked(weft, entry), list(CASES[entry].shape.values())
    if device == "interp":
        shapes = [[min(size, 19) for size in sizes]]
    elif entry == "half_product":
        shapes = [(128, 192, 256), (64, 64, 128), (33, 35, 37)]  # The first has a variant of its own.
    else:
        shapes = [[size // 64 * 64 for size in sizes], [size // 2 | 1 for size in sizes]]
    for shape in shapes:
        assert_computes(weft, bundle, entry, device, shape=shape)


def test_bundle_computes_a_region(weft, build_dir):
    script = """if True:
        import numpy as np, weft
        src = np.load("src.npy")
        region = weft.load("box.wfb").box.region(np.s_[10:40, :50], src.shape)
        np.save("dst.npy", region(src[region.slices["src"]]))"""
    src = np.arange(70 * 90, dtype=np.int32).reshape(70, 90) % 251
    unpacked(weft, "box")
    weft.write("src.npy", src)
    environment = os.environ | {"PYTHONPATH": str(build_dir / "python")}
    subprocess.run([sys.executable, "-c", script], cwd=weft.folder, env=environment, check=True)
    np.testing.assert_array_equal(np.load(weft.folder / "dst.npy"), box(src)[10:40, :50])


def test_bundle_for_an_npu_runs(weft):
    values = np.array([-128, -1, 0, 1, 2, 127], np.int8)
    outputs = weft.compute(unpacked(weft, "ethosu"), {"input0": values}, ["output0"], device="ethosu-sim")
    np.testing.assert_array_equal(outputs["output0"], values)


def source_and_flags(name):
    if name == "scheduled":
        return RELEASE / "scheduled.weft", []
    return PROGRAMS, ["--schedule", RELEASE / "schedules" / f"{name}.schedule"]


def stored_block(name, entry, target):
    """Returns the lines of the block that an entry takes on a target."""
    source, flags = source_and_flags(name)
    text = re.sub(r"//.*", "", (flags[-1] if flags else source).read_text())
    _, *blocks = re.split(r"^(?:exact )?schedule\b", text, flags=re.M)
    for block in blocks:
        head, _, lines = block.partition("{")
        named, _, targets = head.partition("where")[0].partition(" for ")
        if named.strip() in ("", entry) and (not targets or target in targets.replace(",", " ").split()):
            return lines
    assert not blocks
    return text


def choices(lines):
    """Returns each stage's placement, and each directive, as in `compute dst tile(y 8)`."""
    found = set()
    for verb, stage, directives in re.findall(r"(compute|keep|first|inline) ([^\s;]+)((?: \w+\(.*?\))*)", lines):
        found |= {f"{verb} {stage}{each}" for each in ["", *re.findall(r" \w+\(.*?\)", directives)]}
    return found


@pytest.mark.parametrize(
    ("name", "entry", "is_exact", "target"),
    [(*row, target) for row in SCHEDULES for target in TARGETS if (row[0], target) != ("tuned", "cuda")],
)
def test_every_choice_of_a_schedule_is_carried_out(name, entry, is_exact, target, weft):
    """A line on a stage that the compiler no longer adds would be passed over in silence."""
    source, flags = source_and_flags(name)
    level = "cpu:x86-64-v3" if (name, target) == ("scheduled", "cpu") else TARGETS[target]
    shape = ["--shape", ",".join(f"{axis}={size}" for axis, size in CASES[entry].shape.items())] * is_exact
    done = weft("emit", "schedule", source, "--entry", entry, "--target", level, *shape, *flags)
    assert done.stderr == ""
    made, wanted = choices(done.stdout), choices(stored_block(name, entry, target))
    assert wanted
    for choice in wanted:
        verb, stage, *directive = choice.split(" ", 2)
        if verb == "inline":
            assert not {f"compute {stage}", f"keep {stage}"} & made
        elif directive and CHOOSES_NOTHING.fullmatch(directive[0]):
            assert not any(each.startswith(choice.partition("(")[0]) for each in made), done.stdout
        elif directive and re.search(r"\(\d+ \d", choice):  # Its axes go by number, and come back by name.
            assert re.sub(r"\w+ (\d+)", r"\1", directive[0]) in re.sub(r"\w+ (\d+)", r"\1", done.stdout)
        else:
            assert choice in made, done.stdout


@pytest.mark.parametrize(("name", "entry", "is_exact", "device"), on_devices(TARGETS, SCHEDULES), indirect=["device"])
def test_schedule_gives_the_right_values(name, entry, is_exact, device, weft):
    source, flags = source_and_flags(name)
    assert_computes(weft, source, entry, device, [*flags, *["--general"] * (not is_exact)])
