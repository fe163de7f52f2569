"""Holds the C interface and the bundle format against change, and the library against its promises."""

import ctypes
import hashlib
import re
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
INCLUDE = HERE.parents[1] / "include"
SIZE_LIMIT = 200_000


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def header_text():
    text = "".join((INCLUDE / "weft" / name).read_text() for name in ("weft.h", "weft_driver.h", "weft_ethosu.h"))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def declared_functions():
    found = re.findall(r"^WEFT_API ([^(]*?(weft_\w+)\([^;]*?\))\s*(?:;|WEFT_PRINTF)", header_text(), re.M)
    return {name: " ".join(prototype.split()) for prototype, name in found}


def fields_of(body):
    for declaration in filter(None, (" ".join(part.split()) for part in body.split(";"))):
        if pointer := re.search(r"\(\*(\w+)\)", declaration):
            yield pointer[1], declaration
        else:
            yield from ((name, declaration) for name in re.findall(r"(\w+)(?:\[\w+\])?(?:,|$)", declaration))


def describe_abi(folder):
    """A line for each function, constant, struct and field, from a strict C99 program."""
    prints = [
        f'printf("{name} = %llu\\n", (unsigned long long){name});'
        for name in re.findall(r"^#define (WEFT_\w+) +(?:\d|\(|UINT)", header_text(), re.M)
    ]
    for name, body in re.findall(r"(?:struct|union) (weft_\w+) \{(.*?)\}", header_text(), re.S):
        prints.append(f'printf("{name}: %zu bytes\\n", sizeof({name}));')
        prints += [
            f'printf("{name}.{field} at %zu: {declaration}\\n", offsetof({name}, {field}));'
            for field, declaration in fields_of(body)
        ]
    source, program = folder / "abi.c", folder / "abi"
    source.write_text(f"#include <stdio.h>\n#include <weft/weft_ethosu.h>\nint main(void) {{ {''.join(prints)} }}\n")
    output_of("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{INCLUDE}", source, "-o", program)
    return [*declared_functions().values(), *output_of(program).splitlines()]


@pytest.fixture
def library(build_dir):
    return build_dir / "lib" / "libweft_runtime.so"


def test_abi_is_as_recorded(tmp_path):
    """abi.txt may gain lines, and a struct that starts with `size` may grow. Nothing else in it may change."""
    lines = describe_abi(tmp_path)
    (tmp_path / "abi.txt").write_text("\n".join([*lines, ""]))
    assert lines == (HERE / "abi.txt").read_text().splitlines(), f"the new one is {tmp_path / 'abi.txt'}"


def test_exports_the_headers_functions_and_no_more(library):
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert sorted(exported) == sorted(name for name in declared_functions() if not name.startswith("weft_ethosu_"))
    runtime = ctypes.CDLL(library)
    runtime.weft_get_proc_address.restype = ctypes.c_void_p
    for name in exported:
        assert runtime.weft_get_proc_address(name.encode()) == ctypes.cast(runtime[name], ctypes.c_void_p).value, name


def test_needs_only_the_c_library(library):
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "--dynamic", library)))
    assert needed - {"libdl", "libpthread"} == {"libc"}  # Those two are apart from it before glibc 2.34.


def test_is_small(library):
    code_and_constants = int(output_of("size", library).splitlines()[1].split()[0])
    assert code_and_constants < SIZE_LIMIT


def test_core_is_freestanding(build_dir):
    folder = build_dir / "src" / "runtime" / "CMakeFiles" / "weft_runtime_objects.dir"
    objects = [*folder.glob("core/*.o"), *folder.glob("*/bundle/reader.cpp.o")]

    def symbols(which):
        return set(output_of("nm", which, "--demangle", "--format=just-symbols", *objects).splitlines())

    wanted = {name for name in symbols("--undefined-only") - symbols("--defined-only") if not name.startswith("_")}
    platform = {name for name in wanted if re.search("::platform::|list_builtin_drivers|weft_get_nanoseconds", name)}
    assert len(platform) == 6
    assert wanted - platform <= {"memcpy", "memset", "strcmp", "strlen", "strncmp"}


def test_stored_bundle_is_as_the_manual_says():
    data = (HERE / "stored.wfb").read_bytes()
    magic, version, checksum, size, _, fingerprint = struct.unpack_from("<8s4I32s", data)
    assert (magic, version, size) == (b"\x89WFB\r\n\x1a\n", 1, len(data))
    assert checksum == zlib.crc32(data[16:])
    assert fingerprint == hashlib.sha256(data[56:]).digest()


def test_stored_bundle_still_runs(weft, device):
    """It was built once from stored.weft, and is never built again."""
    source = np.arange(70 * 33, dtype=np.uint8).reshape(70, 33) % 50
    words = ["run", HERE / "stored.wfb", f"src={weft.write('src.npy', source)}", "gain=3", "--device", device]
    weft(*words, "dst=dst.npy", "--entry", "frequency")
    np.testing.assert_array_equal(np.load(weft.folder / "dst.npy"), np.bincount(source.ravel())[source] * 3)
    weft(*words, "dst=dst.npy", "--entry", "mirror_rows")
    np.testing.assert_array_equal(np.load(weft.folder / "dst.npy"), source[:, ::-1].astype(np.int32) * 3)


def test_cuda_copy_kernel_assembles(root, tmp_path, absent):
    ptxas = shutil.which("ptxas") or shutil.which("ptxas", path=Path(sys.executable).parent) or absent("no ptxas")
    header = (root / "src/runtime/drivers/cuda/strided_copy.h").read_text()
    (tmp_path / "copy.ptx").write_text(re.search(r'R"\((.*)\)"', header, re.S)[1])
    output_of(ptxas, "-arch", "sm_90", tmp_path / "copy.ptx", "-o", tmp_path / "copy.cubin")
    assert b"weft_strided_copy" in (tmp_path / "copy.cubin").read_bytes()
