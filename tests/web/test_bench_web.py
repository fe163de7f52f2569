"""`python -m bench web`."""

import re
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.usefixtures("package", "chromium_page")
def test_a_workload_is_checked_and_timed_on_one_worker_and_on_all(root, build_dir):
    words = [sys.executable, "-m", "bench", "web", "harris", "--weft", build_dir / "bin" / "weft"]
    done = subprocess.run(words, cwd=root, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^\| harris \| [\d.]+ \| [\d.]+ \| [\d.]+x \|$", done.stdout, re.MULTILINE)
