"""libweft_ethosu, as a C program meets it."""

import re
import subprocess

from ethosu.containers import stream

PROGRAM = r"""
#include <stdio.h>
#include <weft/weft_ethosu.h>
#include "copy.h"

#define TRY(call) if ((call) != WEFT_OK) return puts(error.message), 1

static void begin(void* context, weft_ethosu_phase phase) { printf("%s%u ", (char*)context, (unsigned)phase); }

int main(void) {
    weft_ethosu_native native = {.size = sizeof native, .context = "phase", .begin = begin};
    weft_device_desc desc = {.size = sizeof desc, .name = "ethosu-sim", .native = &native};
    const int64_t extents[] = {6};
    char text[] = "hello", copied[6];
    weft_instance* instance; weft_device* device; weft_bundle* bundle; weft_program* program;
    weft_invocation* invocation;
    copy_arguments arguments;
    weft_error error;
    TRY(weft_instance_create(NULL, &instance, &error));
    TRY(weft_device_open(instance, &desc, &device, &error));
    TRY(copy_load(instance, &bundle, &error));
    TRY(weft_program_create(device, bundle, NULL, &program, &error));
    TRY(copy_create(program, &invocation, &error));
    TRY(weft_view_allocate(device, WEFT_I8, 1, extents, &arguments.input0, &error));
    TRY(weft_view_allocate(device, WEFT_I8, 1, extents, &arguments.output0, &error));
    TRY(weft_view_write(arguments.input0, text, sizeof text, &error));
    TRY(copy_run(invocation, &arguments, NULL, &error));
    TRY(weft_view_read(arguments.output0, copied, sizeof copied, &error));
    weft_device_destroy(device);
    return puts(copied) < 0;
}
"""


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_the_runtime_finds_it_by_itself(importer, weft, root, build_dir):
    importer(stream((6,)), "--entry", "copy", "--header", "copy.h")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{root}/include", f"-Wl,-rpath,{build_dir}/lib"]
    output_of("cc", weft.write("main.c", PROGRAM), *flags, build_dir / "lib/libweft_runtime.so", cwd=weft.folder)
    assert output_of(weft.folder / "a.out") == "phase0 phase1 phase2 hello\n"


def test_it_exports_its_header_and_needs_only_the_runtime(root, build_dir):
    library = build_dir / "lib/libweft_ethosu.so"
    declared = re.findall(r"^WEFT_API .*?(weft_\w+)\(", (root / "include/weft/weft_ethosu.h").read_text(), re.M)
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert set(exported) == set(declared) - {"weft_ethosu_cortex_m_driver"}
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "--dynamic", library))
    assert set(needed) == {"libweft_runtime", "libc"}


def test_source_runs_on_the_simulator_which_alone_dumps_layers(weft):
    source = weft.write("one.weft", "pipeline one() -> (dst: i8[1]) { dst[i] = 1; }")
    assert weft("run", source, "dst=-", "--device", "ethosu-sim").stdout.split() == ["dst:", "i8[1]", "1"]
    assert "needs --device ethosu-sim" in weft.refuses("run", source, "dst=-", "--dump-layers", "layers")


def test_it_links_with_a_core_driver_that_has_only_the_calls_of_version_1(build_dir):
    wanted = output_of("nm", "--undefined-only", build_dir / "lib/libweft_ethosu.a")
    assert {*re.findall(r"(\w) ethosu_(\w+)", wanted)} == {
        *(("U", name) for name in ("reserve_driver", "release_driver", "get_hw_info", "invoke_v3")),
        ("w", "reserve_driver_ex"),
    }
