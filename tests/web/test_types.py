"""`weft build --header x.d.ts`."""

import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "typed"
FLAGS = ("-o", "programs.wfb", "--target", "interp", "--types", "T=u8,f32", "--header", "programs.d.ts")


def test_each_entry_and_generic_is_declared(weft):
    weft("build", FOLDER / "programs.weft", *FLAGS)
    text = (weft.folder / "programs.d.ts").read_text()
    assert '/** `u8[H, W, 4]` */\n        "src": { role: "input"; type: "u8" };' in text
    assert '"flip": Entries["flip<u8>"] | Entries["flip<f32>"];' in text


@pytest.mark.slow
def test_typescript_accepts_right_calls_and_refuses_wrong_ones(weft, root, package, absent):
    prefix = root / ".venv" / "conda" / "typescript"
    if not prefix.exists():
        absent("TypeScript is not installed")
    weft("build", FOLDER / "programs.weft", *FLAGS)
    shutil.copy(FOLDER / "use.mts", weft.folder)
    shutil.copytree(package, weft.folder / "node_modules" / "weft")
    compiler = prefix / "lib" / "node_modules" / "typescript" / "bin" / "tsc"
    words = ["node", compiler, "--strict", "--noEmit", "--target", "es2022", "--module", "nodenext", "use.mts"]
    done = subprocess.run(words, cwd=weft.folder, capture_output=True, text=True, timeout=600, check=False)
    assert (done.returncode, done.stdout) == (0, "")
