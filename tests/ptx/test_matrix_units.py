"""Products on tensor cores: the code that is chosen, and its results on a GPU and on the simulator."""

import re

import pytest

from language.tiles import SAMPLES as TILES
from pipelines.tensors import FOR_HOPPER, FOR_MATRIX_UNITS, PRODUCTS, SCANS, attention, matmul


@pytest.fixture(params=["gpu", "simulated_sm_90", pytest.param("simulated_sm_80", marks=pytest.mark.slow)])
def cuda(request, require_device, simulate):
    return require_device("cuda") if request.param == "gpu" else simulate(request.param[-2])


@pytest.fixture(params=["gpu", "simulated_sm_90"])
def hopper(request, require_device, listed_devices, simulate):
    if request.param != "gpu":
        return simulate("9")
    if "sm_90a" not in listed_devices[require_device("cuda")]:
        pytest.skip("the GPU is not a Hopper")
    return "cuda"


def check(weft, sample, device, *flags):
    sample.check(weft.compute(sample.source, sample.inputs, device=device, flags=flags)["dst"])


@pytest.mark.parametrize("flag", ["", pytest.param("--general", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FOR_MATRIX_UNITS)
def test_result(weft, cuda, name, flag):
    check(weft, FOR_MATRIX_UNITS[name](), cuda, *flag.split())


@pytest.mark.parametrize("flag", ["", pytest.param("--general", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FOR_HOPPER)
def test_wide_floats(weft, hopper, name, flag):
    check(weft, FOR_HOPPER[name](), hopper, *flag.split())


@pytest.mark.parametrize("name", FOR_HOPPER)
def test_wide_floats_reach_the_units_unless_they_are_strict(weft, name):
    sample = FOR_HOPPER[name]()
    rows, columns = sample.expected.shape
    shape = f"M={rows},N={columns},K={sample.inputs['a'].size // rows}"
    words = "emit", "ptx", weft.write("program.weft", sample.source), "--target", "cuda:sm_90a", "--shape", shape
    assert "mma" in weft(*words).stdout
    assert "mma" not in weft(*words, "--strict-float").stdout


@pytest.mark.parametrize("tile", ["tile(i 128, j 128) threads(256)", "tile(i 128, j 64) threads(256)"])
@pytest.mark.parametrize("name", ["singles", "extremes"])
def test_thirds_in_shifts(weft, hopper, name, tile):
    check(weft, FOR_HOPPER[name](), hopper, "--schedule", weft.write("schedule.txt", f"compute dst {tile}"))


@pytest.mark.parametrize("name", FOR_MATRIX_UNITS)
def test_earlier_level_on_a_gpu(weft, require_device, name):
    sample = FOR_MATRIX_UNITS[name]()
    device = require_device("cuda")
    weft("build", weft.write("program.weft", sample.source), "-o", "program.wfb", "--target", "cuda:sm_80")
    sample.check(weft.compute(weft.folder / "program.wfb", sample.inputs, device=device)["dst"])


@pytest.mark.parametrize("tile", ["tile(i 128, j 256) threads(256)", "tile(i 128, j 64) threads(128)", "threads(64)"])
def test_written_tile(weft, cuda, tile):
    check(weft, FOR_MATRIX_UNITS["aligned"](), cuda, "--schedule", weft.write("schedule.txt", f"compute dst {tile}"))


@pytest.mark.parametrize(("m", "k", "n"), [(650, 328, 264), (520, 64, 8), (520, 1096, 8)])
def test_persistent_tiles(weft, hopper, m, k, n):
    """The simulator's four multiprocessors take these in turns: of several steps, of too few, and of two blocks."""
    schedule = weft.write("schedule.txt", "compute dst tile(i 128, j 256) threads(256)")
    check(weft, matmul("f16", m, k, n), hopper, "--general", "--schedule", schedule)


@pytest.mark.parametrize(("m", "k", "n"), [(4100, 328, 2312), (2176, 2120, 4096)])
@pytest.mark.parametrize("flag", ["", "--general"])
def test_more_tiles_than_a_gpu_holds(weft, require_device, m, k, n, flag):
    check(weft, matmul("f16", m, k, n), require_device("cuda"), *flag.split())


@pytest.mark.parametrize("size", [40, 72])
def test_a_run_time_head_size(weft, hopper, size):
    check(weft, attention(d=size, head="D", mask="j <= i"), hopper, "--general")


def test_a_run_time_head_size_stays_fused_and_on_the_units(weft):
    weft("build", weft.write("p.weft", attention(head="D").source), "-o", "p.wfb", "--target", "cuda:sm_90a")
    variants = weft("inspect", "p.wfb").stdout.split("  variant ")[1:3]
    for variant, limit in zip(variants, ("D=0..64", "D=0..128"), strict=True):
        needs = variant.split("needs")[1].splitlines()[0]
        assert limit in variant and "sm_90a" in needs and variant.count("dispatch") == 1 and "scratch" not in variant


@pytest.mark.parametrize("name", ["dense", "causal_attention"])
def test_tiles_of_a_kernel(weft, cuda, assemble, name):
    assert "mma.sync" in assemble(TILES[name]().source)[0]
    check(weft, TILES[name](), cuda)


def test_scan_in_one_pass(weft, cuda):
    check(weft, SCANS["part_of_long_rows"](), cuda)


@pytest.mark.parametrize(("level", "instruction"), [("sm_90a", "wgmma.mma_async"), ("sm_80", "mma.sync")])
@pytest.mark.parametrize(("workload", "shape"), [("matmul_f16", "M=4096,K=4096,N=4096"), ("attention", "B=32,S=4096")])
def test_units_are_fed_by_copies(assemble, root, workload, shape, level, instruction):
    source = (root / "examples" / "workloads" / f"{workload}.weft").read_text()
    text, report = assemble(source, "--shape", shape, "--target", f"cuda:{level}", level=3)
    assert instruction in text
    assert ("cp.async.bulk.tensor" if level == "sm_90a" else "cp.async.cg") in text
    assert "ld.global" not in text
    assert "serialized" not in report
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}


def test_only_its_users_need_the_latest_level(weft):
    def levels(sample):
        weft("build", weft.write("program.weft", sample.source), "-o", "program.wfb", "--target", "cuda")
        return set(re.findall(r"sm_\w+", weft("inspect", "program.wfb").stdout))

    assert levels(PRODUCTS["shortest_paths"]()) == {"sm_70", "sm_80"}
    assert "sm_90a" in levels(matmul("f16"))
