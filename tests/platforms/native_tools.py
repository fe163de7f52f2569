"""Runs compilers, CMake and the programs that they make."""

import os
import shutil
import subprocess

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def run(*words, status=0, env=None, **options):
    """Returns all that it printed."""
    done = subprocess.run(
        [str(word) for word in words],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=1200,
        check=False,
        **options,
    )
    assert done.returncode == status, f"exit {done.returncode}: {done.stdout[-8000:]}"
    return done.stdout


def build(source, folder, *flags):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", *flags)
    run("cmake", "--build", folder)


def install_runtime(root, folder, prefix, toolchain):
    """As a user would, with nothing but a toolchain file, though more strictly. A cold ccache would only slow it."""
    build(root, folder, "--toolchain", toolchain, "-DWEFT_CCACHE=OFF", f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}")
    run("cmake", "--install", folder, "--prefix", prefix)


def build_examples(root, folder, prefix, toolchain, weft, *flags):
    """Builds a copy of them, outside the checkout, and returns the build's folder."""
    source = shutil.copytree(root / "examples", folder / "examples")
    found = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWEFT_EXECUTABLE={weft.binary}"]
    strict = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    build(source, source / "build", "--toolchain", toolchain, *found, *strict, *flags)
    return source / "build"


def runtime_functions(build_dir):
    """Those that the Linux library exports, which tests/runtime/test_abi.py holds to the headers."""
    library = build_dir / "lib/libweft_runtime.so"
    return sorted(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())
