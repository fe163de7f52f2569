"""The runtime for macOS, which can be built and linked here but not run."""

import importlib.util
import re
import shutil
from pathlib import Path

import pytest

from native_tools import STRICT, build, install_runtime, run, runtime_functions

pytestmark = pytest.mark.slow

TOOLCHAIN = """
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_C_COMPILER {folder}/cc)
set(CMAKE_CXX_COMPILER {folder}/c++)
set(CMAKE_AR {llvm}/llvm-ar CACHE FILEPATH "")
set(CMAKE_RANLIB {llvm}/llvm-ranlib CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL {llvm}/llvm-install-name-tool CACHE FILEPATH "")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
"""
APPLICATION = """
cmake_minimum_required(VERSION 3.22)
project(Application LANGUAGES C)
find_package(Weft REQUIRED)
add_executable(app main.c)
weft_add_bundle(app brighten.weft LINKED)
target_link_libraries(app PRIVATE Weft::runtime_static)
"""


@pytest.fixture
def llvm(root):
    return Path(f"/usr/lib/llvm-{run(root / 'scripts/llvm-version').strip()}/bin")


def write_toolchain(folder, zig, llvm, architecture):
    """It names no processor, so `weft_add_bundle` has to find that out."""
    folder.mkdir(exist_ok=True)
    # Nothing may need the C++ library, which Zig would spend a minute on at the first link, as on its sanitizer's.
    for driver, more in (("cc", ""), ("c++", "-c")):
        flags = f"-target {architecture}-macos.11.0 -fno-sanitize=undefined -O1 {more}"
        (folder / driver).write_text(f'#!/bin/sh\nexec "{zig}" {driver} {flags} "$@"\n')
        (folder / driver).chmod(0o755)
    (folder / "toolchain.cmake").write_text(TOOLCHAIN.format(folder=folder, llvm=llvm))
    return folder / "toolchain.cmake"


@pytest.mark.parametrize(("architecture", "processor"), [("aarch64", "ARM64"), ("x86_64", "X86_64")])
def test_builds_and_links(root, build_dir, weft, tmp_path, monkeypatch, absent, llvm, architecture, processor):
    package = importlib.util.find_spec("ziglang") or absent("this needs the ziglang package")
    for variable in ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"):
        monkeypatch.setenv(variable, str(build_dir / "zig-cache"))
    zig, prefix = Path(package.origin).with_name("zig"), tmp_path / "package"
    toolchain = write_toolchain(build_dir / f"macos-{architecture}-tools", zig, llvm, architecture)
    install_runtime(root, build_dir / f"macos-{architecture}", prefix, toolchain)

    library = prefix / "lib/libweft_runtime.1.dylib"
    exported = run(llvm / "llvm-nm", "--extern-only", "--defined-only", "--just-symbol-name", library).split()
    assert sorted(name[1:] for name in exported if not name.startswith("__")) == runtime_functions(build_dir)
    assert re.findall(r"/(lib\w+)", run(llvm / "llvm-objdump", "--macho", "--dylibs-used", library))[-2:] == [
        "libweft_runtime",
        "libSystem",
    ]
    assert all(name in library.read_bytes() for name in (b"libMoltenVK.dylib", b"libwgpu_native.dylib"))
    sizes = re.findall(r"Section __\w+: (\d+)", run(llvm / "llvm-size", "-m", library))
    assert 0 < sum(map(int, sizes)) < 200_000

    source = shutil.copytree(root / "examples/host_arrays", tmp_path / "application")
    (source / "CMakeLists.txt").write_text(APPLICATION)
    found = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWEFT_EXECUTABLE={weft.binary}"]
    build(source, source / "build", "--toolchain", toolchain, *found, f"-DCMAKE_C_FLAGS={' '.join(STRICT)}")
    app = source / "build/app"
    assert re.search(rf"{processor} .* EXECUTE", run(llvm / "llvm-objdump", "--macho", "--private-header", app))
    place = re.search(r"(\w+) \(__TEXT,__text\) .*_brighten_bundle", run(llvm / "llvm-nm", "-m", app))
    assert int(place[1], 16) % 64 == 0


def test_waiting_without_a_futex(root, tmp_path):
    """Apple's way of waiting is plain POSIX, so it can run here."""
    sources = [root / "tests/platforms/parking.cpp", root / "src/runtime/platform/parking.cpp"]
    flags = ["-std=c++20", "-O1", "-pthread", "-fsanitize=thread", f"-I{root}/src", f"-I{root}/include"]
    run("c++", *flags, *sources, "-o", tmp_path / "parking")
    assert run(tmp_path / "parking") == "8000\n"
