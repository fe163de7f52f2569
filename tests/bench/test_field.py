"""The field's jobs. Those of `vision` and `networks` need OpenCV and PyTorch for their references."""

import json
import subprocess
import sys

import pytest

from bench.field import JOBS, SUITES
from case import run


def bench(root, *words):
    command = [sys.executable, "-m", "bench", *words]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)
def test_every_program_is_some_job_and_is_accepted(suite, root, weft):
    sources = {job.case.source for job in suite.jobs.values()}
    for path in (root / "bench" / "field" / suite.name / "programs").iterdir():
        assert {suite.program(path.name.partition(".")[0], element) for element in ("f32", "f16")} & sources, path
    for source in sources:
        weft("check", weft.write("job.weft", source))


def test_a_wrong_result_fails_the_check_and_is_not_timed(root, weft, tmp_path):
    """The stand-in turns the program's sums into maxima."""
    wrong = tmp_path / "wrong"
    wrong.write_text(f'#!/bin/sh\nsed -i s/sum/max/ "$2"\nexec {weft.binary} "$@"\n')
    wrong.chmod(0o755)
    assert bench(root, "check", "syrk", "--general", "--weft", weft.binary).stdout == "cpu: 1 passed, 0 failed\n"
    checked = bench(root, "check", "syrk", "--weft", wrong)
    assert (checked.returncode, checked.stdout[:9]) == (1, "FAIL syrk")
    timed = bench(root, "syrk", "--peers=weft", "--weft", wrong)
    assert timed.returncode == 1
    assert "Weft, failed on syrk: at the test size: dst has" in timed.stdout


def test_a_job_is_timed_beside_each_of_its_libraries(root, weft):
    done = bench(root, "syrk", "--rounds=1", "--json", "--weft", weft.binary)
    [row] = json.loads(done.stdout)["rows"]
    timed = {(column, name) for column, cell in row["cells"].items() for name in cell if cell[name]["figures"]}
    assert timed == {("libraries", "scipy"), ("libraries", "numpy"), ("weft", "cpu"), ("general", "cpu, any shape")}


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_job_matches_its_reference(name, weft):
    case = JOBS[name].case
    for size in case.sizes:
        assert run(case, size, str(weft.binary), "cpu", seed=1) is None, size
