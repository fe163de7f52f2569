"""The benchmark harness: its judge, its tables and its command. Nothing here depends on a time."""

import dataclasses
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import report
from bench.compare import Row, rematch
from bench.peers.weft import shape_flags
from bench.problem import PeerError, make_problem
from bench.worker import Outcome, Worker
from bench.workloads import CASES, GROUPS, ROOT

# Larger than a sampled window, so that crops have edges of their own.
SIZES = dict.fromkeys(GROUPS["image"] + GROUPS["further"] + GROUPS["narrow"], (590, 700))
SIZES |= dict.fromkeys(["resize", "lanczos"], (600, 690, 400, 460))


def solved(name, folder):
    problem = make_problem(name, "cpu", SIZES.get(name, CASES[name].sizes[-1]), folder / name)
    results = CASES[name].expect(**problem.scalars, **{key: problem.load(key) for key in problem.shapes})
    return problem, [np.asarray(result) for result in results.values()]


def bench(*words, cwd=ROOT):
    return subprocess.run([sys.executable, "-m", "bench", *words], cwd=cwd, capture_output=True, text=True, check=False)


def test_every_workload_is_in_a_group():
    assert sorted(name for names in GROUPS.values() for name in names) == sorted(CASES)


@pytest.mark.parametrize("name", CASES)
def test_samples_accept_the_whole_reference_and_refuse_zeros(name, tmp_path):
    problem, results = solved(name, tmp_path)
    for number, result in enumerate(results):
        with pytest.raises(PeerError, match="a sample"):
            problem.check(np.zeros_like(result), number)
        problem.check(result, number)


def test_an_error_between_the_samples_is_found_by_the_first_result(tmp_path):
    problem, [result] = solved("blur", tmp_path)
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


def test_the_chart_draws_wins_to_the_right_and_losses_to_the_left(tmp_path):
    def row(name, halide_ms):
        cells = {"halide": {"a": Outcome({"median_ms": halide_ms})}, "weft": {"cpu": Outcome({"median_ms": 1})}}
        return Row(name, (), 0, cells)

    (tmp_path / "run.json").write_text(report.as_json("A & B", [row("blur", 4), row("harris", 0.5)]))
    assert bench("chart", tmp_path / "run.json", "-o", tmp_path / "chart.svg").returncode == 0
    svg = ElementTree.parse(tmp_path / "chart.svg")
    win, loss, _ = ({key: float(bar.get(key)) for key in ("x", "width")} for bar in svg.findall("{*}rect"))
    assert loss["x"] + loss["width"] == pytest.approx(win["x"], abs=0.2)
    assert win["width"] == pytest.approx(2 * loss["width"], abs=0.2)
    assert {"A & B", "4.00x", "0.50x", "1.41x"} <= {text.text for text in svg.findall("{*}text")}


def test_a_packed_folder_runs_alone_and_missing_peers_do_not_stop_it(tmp_path):
    assert bench("pack", tmp_path / "packed", "--cache", tmp_path / "none").returncode == 0
    done = bench("blur", "matmul_f32", "--peers", "halide,blas,weft", "--json", cwd=tmp_path / "packed")
    blur, matmul = (row["cells"] for row in json.loads(done.stdout)["rows"])
    assert blur["halide"]["halide"]["status"] == blur["weft"]["weft"]["status"] == "absent"
    assert [outcome["status"] for outcome in matmul["blas"].values()] == ["ok"]
    assert done.returncode == 1


def test_a_warm_run_times_what_it_checked_beforehand(weft):
    done = bench("matmul_f32_small", "--peers", "blas,floor,weft", "--weft", weft.binary, "--warm", "--json")
    [row] = json.loads(done.stdout)["rows"]
    assert [outcome["status"] for cell in row["cells"].values() for outcome in cell.values()] == ["ok"] * 3


def test_a_failed_rehearsal_stands_unless_crowding_may_be_its_cause(tmp_path):
    asked = []

    class Scripted(Worker):
        def ask(self, _problem, variant, is_timed):
            asked.append(variant)
            reason = {"wrong": "wrong result", "large": "out of memory"}.get(variant)
            return Outcome({}, "failed", reason) if reason and not is_timed else Outcome()

    problem, _ = solved("total", tmp_path)
    worker, variants = Scripted("", None, 1), ["good", "wrong", "large"]
    worker.rehearse([(problem, variant) for variant in variants])
    assert asked == [*variants, "good"]  # Its process had ended.
    assert [worker.measure(problem, variant).status for variant in variants] == ["ok", "failed", "ok"]


@pytest.mark.parametrize(
    "words", [["blurr"], ["--device", "tpu"], ["--peers", "tvm"], ["pack", "bench"], ["chart", "-o", "x", "Makefile"]]
)
def test_wrong_usage_is_named(words):
    done = bench(*words)
    assert done.returncode == 2
    assert words[-1] in done.stderr


def test_a_rematch_is_for_weft_and_its_fastest_peer_and_hides_no_failure():
    class Scripted:
        def __init__(self, *times):
            self.times = list(times)

        def measure(self, _problem, _variant):
            return Outcome({"median_ms": time}) if (time := self.times.pop(0)) else Outcome({}, "failed")

    times = {"halide": {"slow": 9, "fast": 5}, "floor": {"floor": 1}, "weft": {"cpu": 4}}
    cells = {column: {name: Outcome({"median_ms": ms}) for name, ms in cell.items()} for column, cell in times.items()}
    rematch(None, cells, {"halide_aot": Scripted(6, 3, 7), "weft": Scripted(2, 8, None)})
    assert [outcome.figures["median_ms"] for outcome in cells["halide"].values()] == [9, 3]
    assert cells["weft"]["cpu"].status == "failed"
