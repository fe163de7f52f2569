"""The benchmark harness: its judge, its tables and its command. Nothing here depends on a time."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

from bench import report, samples
from bench.compare import Row
from bench.peers.weft import shape_flags
from bench.problem import PeerError, make_problem
from bench.worker import Outcome
from bench.workloads import CASES, GROUPS, ROOT

# Larger than a sampled window, so that crops have edges of their own.
SIZES = {"resize": (600, 690, 400, 460)} | dict.fromkeys([*GROUPS["image"][:-1], *GROUPS["narrow"]], (590, 700))


def solved(name, folder):
    problem = make_problem(name, "cpu", SIZES.get(name, CASES[name].sizes[-1]), folder / name)
    return problem, samples.reference(name, problem.scalars | {key: problem.load(key) for key in problem.shapes})[1]


def bench(*words, cwd=ROOT):
    return subprocess.run([sys.executable, "-m", "bench", *words], cwd=cwd, capture_output=True, text=True, check=False)


def test_every_workload_is_in_a_group():
    assert sorted(name for names in GROUPS.values() for name in names) == sorted(CASES)


@pytest.mark.parametrize("name", CASES)
def test_samples_accept_the_whole_reference_and_refuse_zeros(name, tmp_path):
    problem, result = solved(name, tmp_path)
    with pytest.raises(PeerError, match="a sample"):
        problem.check(np.zeros_like(result))
    problem.check(result)


def test_an_error_between_the_samples_is_found_by_the_first_result(tmp_path):
    problem, result = solved("blur", tmp_path)
    problem.check(result)
    result[0, -1] ^= 1
    with pytest.raises(PeerError, match="first checked result"):
        problem.check(result)


def test_only_dimensions_are_fixed(tmp_path):
    problem, _ = solved("matvec_i4", tmp_path)
    assert shape_flags(problem) == ["--shape", "K=1056,N=67"]
    assert shape_flags(dataclasses.replace(problem, shapes={})) == []


def test_the_best_schedule_counts_and_failures_show():
    def timed(ms):
        return Outcome({"median_ms": ms, "compile_ms": 50})

    broken = Outcome({}, "failed", "it broke")
    rows = [
        Row("blur", (), 0, {"halide": {"a": timed(9), "b": timed(8), "c": broken}, "weft": {"cpu": timed(1)}}),
        Row("unsharp", (), 0, {"halide": {"a": timed(1)}, "weft": {"cpu": timed(2)}}),
        Row("harris", (), 0, {"halide": {"a": timed(1)}, "weft": {"cpu": broken}}),
    ]
    text = report.markdown("Here", rows)
    assert "| blur | 1.00 | 8.00 (8.00x) | b | 50.0 |" in text
    assert "| harris | failed | 1.00 | a |  |" in text
    assert "| Geometric mean |  | **2.00x** (2 of 3) |" in text
    assert "- Halide, failed on blur (c): it broke" in text


def test_a_packed_folder_runs_alone_and_missing_peers_do_not_stop_it(tmp_path):
    assert bench("pack", tmp_path / "packed", "--cache", tmp_path / "none").returncode == 0
    done = bench("blur", "matmul_f32", "--peers", "halide,blas,weft", "--json", cwd=tmp_path / "packed")
    blur, matmul = (row["cells"] for row in json.loads(done.stdout)["rows"])
    assert blur["halide"]["halide"]["status"] == blur["weft"]["weft"]["status"] == "absent"
    assert [outcome["status"] for outcome in matmul["blas"].values()] == ["ok"]
    assert done.returncode == 1


@pytest.mark.parametrize("words", [["blurr"], ["--device", "tpu"], ["--peers", "tvm"], ["pack", "bench"]])
def test_wrong_usage_is_named(words):
    done = bench(*words)
    assert done.returncode == 2
    assert words[-1] in done.stderr
