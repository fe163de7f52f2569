"""Weft as applications take it: installed, through CMake and pkg-config, and through FetchContent."""

import os
import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.slow

STRICT = "-Wall -Wextra -Wpedantic -Werror"


def shell(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_and_test(source, build, *flags):
    shell("cmake", "-S", source, "-B", build, *flags)
    shell("cmake", "--build", build, "--parallel", os.cpu_count())
    return shell("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error")


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """An installation that has since been moved, to a path with a space in it."""
    folder = tmp_path_factory.mktemp("installed")
    shell("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def examples(root, tmp_path):
    return shutil.copytree(root / "examples", tmp_path / "my examples")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_find_package(prefix, examples, tmp_path, generator):
    build = tmp_path / "build"
    report = build_and_test(
        examples, build, "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={STRICT}"
    )
    assert all(
        re.search(rf"{name} \.+ +Passed", report)
        for name in ("smooth", "jit_cpu", "jit_interp", "brighten_c", "brighten_cpp")
    )
    assert re.findall(r"NEEDED +(lib\w+)", shell("objdump", "-p", build / "c" / "smooth")) == ["libc"]

    program = examples / "c" / "smooth.weft"
    (examples / "c" / "scale.weft").write_text("const SCALE = 2.0;")
    program.write_text('import "scale.weft";\n' + program.read_text().replace("/ 4.0", "/ SCALE"))
    shell("cmake", "--build", build, "--target", "smooth")
    assert shell(build / "c" / "smooth") == "0 4 16 28 32 28 16 4\n"
    (examples / "c" / "scale.weft").write_text("const SCALE = 8.0;")
    shell("cmake", "--build", build, "--target", "smooth")
    assert shell(build / "c" / "smooth") == "0 1 4 7 8 7 4 1\n", "a changed import must rebuild the bundle"


def test_pkg_config(prefix, examples):
    libraries = next(prefix.rglob("pkgconfig")).parent
    environment = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    shell(prefix / "bin" / "weft", "build", "c/smooth.weft", "-o", "smooth.wfb", "--header", "smooth.h", cwd=examples)
    for folder, package, expected in [
        ("c", "weft", "0 2 8 14 16 14 8 2\n"),
        ("jit", "weft-compiler", "0 1 2 3 4 5 6 7\n"),
    ]:
        flags = shell("pkg-config", "--cflags", "--libs", package, env=environment).strip()
        shell("sh", "-c", f"cc -std=c99 {STRICT} -I. {folder}/main.c -o program {flags}", cwd=examples)
        assert shell(examples / "program", env=environment) == expected


def test_the_runtime_builds_alone(root, prefix, examples, tmp_path):
    without = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "fmt", "PNG", "CLI11", "GTest")]
    build, alone = tmp_path / "runtime", tmp_path / "alone"
    shell("cmake", "-S", root, "-B", build, "-G", "Ninja", "-DWEFT_RUNTIME_ONLY=ON", "-DWEFT_TESTS=OFF", *without)
    shell("cmake", "--build", build)
    shell("cmake", "--install", build, "--prefix", alone)
    assert not (alone / "bin").exists()
    flags = [f"-DCMAKE_PREFIX_PATH={alone}", f"-DWEFT_EXECUTABLE={prefix}/bin/weft"]
    assert re.search(r"smooth \.+ +Passed", build_and_test(examples, tmp_path / "build", *flags))


def test_fetch_content(root, examples, tmp_path, monkeypatch):
    commit = shell("git", "rev-parse", "HEAD", cwd=root).strip()
    flags = ["-G", "Ninja", f"-DWEFT_GIT_URL=file://{root}", f"-DWEFT_GIT_TAG={commit}"]
    shell("cmake", "-S", examples, "-B", tmp_path / "fetch", *flags)
    # Built at the depth of Weft's own build, what was fetched finds its objects in ccache.
    fetched = tmp_path / "fetch" / "_deps" / "weft-src"
    monkeypatch.setenv("CCACHE_BASEDIR", str(fetched))
    report = build_and_test(examples, fetched / "build", *flags, f"-DFETCHCONTENT_SOURCE_DIR_WEFT={fetched}")
    assert re.search(r"smooth \.+ +Passed", report)
    assert not list((fetched / "build").rglob("*_test")), "Weft's own tests are no part of an application's build"
