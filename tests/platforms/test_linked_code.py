"""CPU code in an object file, for systems that map none at run time; and what other systems ask of that code."""

import re

import pytest

from native_tools import STRICT, run

SQUARES = "pipeline squares(first: i32, n: i32) -> (dst: f32[n]) { dst[i] = f32((i + first) * (i + first)) * 0.5; }"
# Its calls of mmap and mprotect stand in for the runtime's.
WITHOUT_MAPPING = r"""
#define _DEFAULT_SOURCE
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include "squares.h"

void* __real_mmap(void*, size_t, int, int, int, long);
void* __wrap_mmap(void* at, size_t bytes, int rights, int flags, int file, long offset) {
    errno = EPERM;
    return rights & PROT_EXEC ? MAP_FAILED : __real_mmap(at, bytes, rights, flags, file, offset);
}
int __wrap_mprotect(void) { return -1; }

int main(void) {
    float values[100];
    const squares_arrays arrays = {.n = 100, .first = -2, .dst = values};
    weft_invocation* squares;
    weft_error error;
    if (squares_open("cpu", &squares, &error) || squares_call(squares, &arrays, &error)) return !puts(error.message);
    return !printf("%g %g %g", values[0], values[2], values[99]);
}
"""


def output_without_mapping(weft, root, build_dir, *objects):
    files = [weft.write("main.c", WITHOUT_MAPPING), *objects, build_dir / "lib/libweft_runtime.a"]
    linking = ["-Wl,--wrap=mmap,--wrap=mprotect,--fatal-warnings", "-pthread", "-ldl"]
    run("cc", "-std=c99", *STRICT, f"-I{root}/include", *files, *linking, "-o", "app", cwd=weft.folder)
    return run(weft.folder / "app")


def test_runs_where_no_code_may_be_mapped(weft, root, build_dir):
    weft("build", weft.write("squares.weft", SQUARES), "-o", "squares.wfb", "--header", "squares.h")
    assert "link the bundle in, from `weft build --object`" in output_without_mapping(weft, root, build_dir)
    weft("build", "squares.weft", "-o", "squares.o", "--header", "squares.h")
    assert output_without_mapping(weft, root, build_dir, "squares.o") == "2 0 4704.5"
    assert re.search(r"GNU_STACK.* RW ", run("readelf", "-lW", weft.folder / "app"))


@pytest.mark.parametrize(
    ("words", "start"),
    [
        (["-o", "p.o", "--target", "cpu:aarch64"], b"\x7fELF\2\1\1" + bytes(9) + b"\1\0\xb7\0"),
        (["-o", "p.obj", "--target", "cpu:x86-64-v2"], b"\x64\x86\1\0"),
        (["-o", "p", "--object", "mach-o:ios", "--target", "cpu:aarch64"], b"\xcf\xfa\xed\xfe\x0c\0\0\1"),
        (["-o", "p.o", "--object", "mach-o", "--target", "cpu:aarch64,cpu:x86-64-v2"], b"\xca\xfe\xba\xbe\0\0\0\2"),
    ],
    ids=["elf", "coff", "mach-o", "universal"],
)
def test_each_format_holds_the_bundle(weft, words, start):
    weft("build", weft.write("p.weft", SQUARES), *words)
    weft("build", "p.weft", "-o", "p.wfb", *words[-2:])
    made = (weft.folder / words[1]).read_bytes()
    assert made.startswith(start)
    assert (weft.folder / "p.wfb").read_bytes() in made


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--object", "pe"], "choose from elf, coff, mach-o"),
        (["--target", "cuda"], "add cpu"),
        (["--target", "cpu:aarch64,cpu:x86-64"], "only a Mach-O object"),
        (["--target", "cortex-m55", "--object", "coff"], "must be elf"),
    ],
)
def test_refuses_an_object(weft, words, message):
    assert message in weft.refuses("build", weft.write("p.weft", SQUARES), "-o", "p.o", *words)
    assert not (weft.folder / "p.o").exists()


def test_x86_code_keeps_the_rules_of_a_windows_stack(weft, root):
    """No step passes over a guard page, and nothing lies below the top."""
    code = weft("emit", "asm", root / "tests/platforms/windows/deep.weft", "--target", "cpu:x86-64-v2").stdout
    assert max(map(int, re.findall(r"(\d+)\(%rsp\)", code))) > 2 * 4096, "its frame must be large"
    assert max(map(int, re.findall(r"subq\s+\$(\d+), %rsp", code))) <= 4096
    small = weft("emit", "asm", root / "examples/workloads/harris.weft", "--target", "cpu:x86-64-v2").stdout
    assert "(%rsp)" in small
    assert not re.search(r"-\d+\(%rsp\)", small)
