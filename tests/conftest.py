"""Fixtures for every pytest suite. WEFT_BUILD_DIR names the build to test (default: build)."""

import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("WEFT_BUILD_DIR", ROOT / "build")).resolve()
BINARY = BUILD / "bin" / "weft"
DEVICES = ("interp", "cpu", "cuda", "vulkan", "webgpu")


@dataclass
class Weft:
    """The `weft` command, working in a test's own folder."""

    folder: Path
    binary: Path = BINARY

    def __call__(self, *words, status=0, env=None, **options):
        """Runs it, and holds it to an exit status unless that is None."""
        done = subprocess.run(
            [self.binary, *map(str, words)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            check=False,
            **options,
        )
        assert status is None or done.returncode == status, f"exit {done.returncode}: {done.stderr}{done.stdout}"
        return done

    def refuses(self, *words, **options):
        """Expects exit status 1, and returns the message."""
        return self(*words, status=1, **options).stderr

    def write(self, name, contents):
        """Saves text, bytes or an array, and returns `name`."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, np.ndarray):
            with path.open("wb") as file:
                np.save(file, contents)
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def compute(self, source, inputs, outputs=("dst",), *, device="cpu", flags=(), env=None):
        """Runs a program, or a bundle at a path, on arrays and scalars by name, and returns its outputs by name."""
        words = [
            f"{name}={self.write(f'in_{name}.npy', value) if isinstance(value, np.ndarray) else value}"
            for name, value in inputs.items()
        ]
        words += [f"{name}=out_{name}.npy" for name in outputs]
        program = source if isinstance(source, Path) else self.write("program.weft", source)
        self("run", program, *words, "--device", device, *flags, env=env)
        return {name: np.load(self.folder / f"out_{name}.npy") for name in outputs}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's compile cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEFT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("WEFT_CACHE", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible_children():
    """A shell starts a background job with SIGINT ignored, and children would inherit that. A handler they do not."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture
def weft(tmp_path):
    assert BINARY.exists(), f"{BINARY} is not there: run make"
    return Weft(tmp_path)


@pytest.fixture(scope="session")
def absent():
    """Skips a test for want of something that `make test` installs. CI has it all, so there it fails."""

    def give_up(reason):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

    return give_up


@pytest.fixture(scope="session")
def listed_devices():
    """What `weft devices` says of each driver's first device."""
    rows = (line.split(maxsplit=1) for line in Weft(ROOT)("devices").stdout.splitlines())
    return {row[0].removesuffix(":0"): row[1] for row in rows if len(row) == 2}


@pytest.fixture(scope="session")
def require_device(listed_devices, absent):
    def require(name):
        description = listed_devices.get(name, "unavailable: this build has no such driver")
        if description.startswith("unavailable"):
            (pytest.skip if name == "cuda" else absent)(f"{name} is {description}")
        return name

    return require


@pytest.fixture
def validate_vulkan(monkeypatch):
    """Under Khronos's validation layer, which also runs spirv-val on each module. A complaint ends the process."""
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    monkeypatch.setenv("VK_LAYER_SETTINGS_PATH", str(ROOT / "tests" / "vulkan" / "layer_settings.txt"))


@pytest.fixture
def pose(monkeypatch, listed_devices, require_device):
    """Has lavapipe claim other properties: `pose(lanes=64)` sets POSE_LANES for vulkan/posing/loader.cpp."""
    if "llvmpipe" not in listed_devices[require_device("vulkan")]:
        pytest.skip("the poses start from lavapipe's properties")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests" / "vulkan" / "posing"), prepend=os.pathsep)

    def claim(**properties):
        for name, value in properties.items():
            monkeypatch.setenv(f"POSE_{name.upper()}", str(value))

    return claim


@pytest.fixture(params=DEVICES)
def device(request, require_device):
    if request.param == "vulkan":
        request.getfixturevalue("validate_vulkan")
    return require_device(request.param)
