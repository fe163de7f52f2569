"""Runs bundles on an emulated Cortex-M55, through firmware/runner.c."""

import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
SHAPE = struct.Struct("<II8q8s")  # weft_shape


class Refusal(Exception):
    """The runtime's message."""


@dataclass
class Run:
    outputs: dict
    printed: str
    instructions: int
    stack_bytes: int
    arena_bytes: int


def emulate(program, folder):
    """Each instruction takes a nanosecond of the board's time."""
    command = ["qemu-system-arm", "-M", "mps3-an547", "-nographic", "-monitor", "none", "-serial", "none"]
    command += ["-icount", "shift=0", "-semihosting-config", "enable=on,target=native", "-kernel", program]
    command += ["-nic", "none"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    done.stderr = done.stderr.removeprefix("qemu-system-arm: warning: nic lan9118.0 has no peer\n")
    return done


def write_argument(path, value, is_bf16):
    if isinstance(value, np.ndarray):
        value = value.astype(value.dtype.newbyteorder("<"))
        name, extents, scalar = value.dtype.name, value.shape, b""
        if is_bf16:
            bits = value.view(np.uint32)
            name, value = "bfloat16", ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
        path.with_suffix(".data").write_bytes(value.tobytes())
    else:
        value = np.array(value, np.float64 if isinstance(value, float | np.floating) else None)
        value = value if value.itemsize == 8 else value.astype(np.int64)
        name, extents, scalar = value.dtype.name, (), value.tobytes()
    padded = (*extents, *[0] * 8)[:8]
    path.with_suffix(".shape").write_bytes(SHAPE.pack(TYPES.index(name), len(extents), *padded, scalar))


def read_result(path):
    kind, rank, *extents, _ = SHAPE.unpack(path.with_suffix(".shape").read_bytes())
    if TYPES[kind] == "bfloat16":
        return (np.fromfile(path, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(extents[:rank])
    return np.fromfile(path, TYPES[kind]).reshape(extents[:rank])


def run_bundle(runner: Path, folder: Path, arguments, bf16=()):
    """Runs folder/program.wfb. The arrays named in `bf16` are given as `float32`."""
    for name, value in arguments.items():
        write_argument(folder / name, value, name in bf16)
    for stale in folder.glob("*.result"):
        stale.unlink()
    done = emulate(runner, folder)
    if done.returncode == 1:
        raise Refusal(done.stderr)
    assert done.returncode == 0, done.stderr
    outputs = {path.stem: read_result(path) for path in folder.glob("*.result")}
    return Run(outputs, done.stderr, *struct.unpack("<3Q", (folder / "figures").read_bytes()))
