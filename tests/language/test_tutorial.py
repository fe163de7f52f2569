"""Follows docs/tutorial.md as a reader would: saves each listing, types each command, and compares what it prints."""

import os
import re
import subprocess


def test_every_lesson_goes_as_written(root, build_dir, tmp_path):
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    (checkout / "include").symlink_to(root / "include")
    (checkout / "build").symlink_to(build_dir)
    environment = os.environ | {"WEFT": str(checkout), "PATH": f"{build_dir / 'bin'}:{os.environ['PATH']}"}

    page = (root / "docs/tutorial.md").read_text()
    typed = 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language in ("weft", "c"):
            (tmp_path / re.match(r"// (\S+)\n", block)[1]).write_text(block)
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            done = subprocess.run(
                ["bash", "-c", f"{command} 2>&1"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=False
            )
            printed = done.stdout.decode()
            pattern = ".*".join(map(re.escape, shown.replace("...\n", "...").split("...")))
            assert re.fullmatch(pattern, printed, re.DOTALL), f"{command}\n{printed}"
            assert (done.returncode != 0) == ("error:" in shown), f"{command}\n{printed}"
            typed += 1
    assert typed == page.count("\n$ ")
