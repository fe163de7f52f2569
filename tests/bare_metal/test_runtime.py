"""The runtime as it is built for a Cortex-M55."""

import re
import subprocess

import pytest

from bare_metal.board import Refusal, run_bundle

pytestmark = pytest.mark.slow

SIZE_LIMIT = 28_000
# What a typed header calls, and what firmware calls around it to run on arrays of its own.
RUNNING = """arena_create instance_create device_open bundle_create program_create invocation_create buffer_wrap
    view_create invocation_set_view invocation_set_scalar invocation_run"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def link(firmware, tmp_path):
    """Links these functions with nothing else, and returns the bytes of each section and the symbols left wanting."""
    library = firmware("weft_runtime_static") / "example/weft/lib/libweft_runtime.a"

    def linked(functions):
        program = tmp_path / "alone"
        flags = ["-mcpu=cortex-m55", "-mfloat-abi=hard", "-nostdlib", f"-Wl,--gc-sections,-e,{functions[0]}"]
        flags += ["-Wl,--unresolved-symbols=ignore-all,-q", *(f"-Wl,--require-defined={name}" for name in functions)]
        output_of("arm-none-eabi-gcc", *flags, library, "-o", program)
        sizes = map(int, output_of("arm-none-eabi-size", program).splitlines()[1].split()[:3])
        wanted = output_of("arm-none-eabi-nm", "--undefined-only", "--format=just-symbols", program).split()
        return dict(zip(("flash", "data", "bss"), sizes, strict=True)), set(wanted)

    return linked


def test_is_small(link):
    sizes, _ = link([f"weft_{name}" for name in RUNNING.split()])
    assert 0 < sizes["flash"] < SIZE_LIMIT


def test_has_every_function_and_needs_no_heap_exceptions_or_globals(link, root):
    text = "".join((root / "include/weft" / name).read_text() for name in ("weft.h", "weft_driver.h", "bare_metal.h"))
    functions = set(re.findall(r"^WEFT_API [^(]*?(weft_\w+)\(", text, re.M)) - {"weft_get_proc_address"}
    sizes, wanted = link(sorted(functions))
    assert sizes["data"] == sizes["bss"] == 0
    assert "memcpy" in wanted
    strings = {"memcpy", "memmove", "memset", "strcmp", "strlen", "strncmp"}
    assert wanted <= strings | {"__aeabi_ldivmod", "__aeabi_uldivmod"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data, "was not built for the target cortex-m55"), (lambda data: data[:-1] + b"?", "checksum")],
)
def test_refuses_a_bundle(weft, runner, damage, message):
    weft("build", weft.write("p.weft", "pipeline p() -> (dst: u8[3]) { dst[i] = u8(i); }"), "-o", "cpu.wfb")
    weft.write("program.wfb", damage((weft.folder / "cpu.wfb").read_bytes()))
    with pytest.raises(Refusal, match=message):
        run_bundle(runner, weft.folder, {})
