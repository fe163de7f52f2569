"""The benchmark harness: its judge, its tables and its command. Nothing here depends on a time."""

import dataclasses
import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import against, report
from bench.acceptance import ROOT
from bench.compare import Row, repeat
from bench.field import JOBS
from bench.peers import pytorch
from bench.peers.weft import shape_flags
from bench.problem import PeerError, make_problem
from bench.worker import Outcome, Worker
from bench.workloads import CASES, GROUPS

# Larger than a sampled window, so that crops have edges of their own.
SIZES = dict.fromkeys(GROUPS["image"] + GROUPS["further"] + GROUPS["narrow"], (590, 700))
SIZES |= dict.fromkeys(["resize", "lanczos"], (600, 690, 400, 460))


def solved(name, folder):
    problem = make_problem(name, "cpu", SIZES.get(name, CASES[name].sizes[-1]), folder / name)
    results = CASES[name].expect(**problem.scalars, **{key: problem.load(key) for key in problem.shapes})
    return problem, [np.asarray(result) for result in results.values()]


def bench(*words, cwd=ROOT, **variables):
    command = [sys.executable, "-m", "bench", *words]
    return subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)


def timed(ms):
    return Outcome({"median_ms": ms, "compile_ms": 50})


def stand_in(folder, name, weft, on_bench):
    """A `weft` that is the real one but for `bench`, so that its times are the test's to choose."""
    path = folder / name
    path.write_text(f'#!/bin/sh\nif [ "$1" = bench ]; then {on_bench}; else exec {weft.binary} "$@"; fi\n')
    path.chmod(0o755)
    return path


def printing(ms):
    return f"echo '{json.dumps({'median_ms': ms, 'min_ms': ms, 'compile_ms': 1})}'"


def test_every_workload_is_in_a_group():
    assert sorted(name for names in GROUPS.values() for name in names) == sorted(CASES)


@pytest.mark.parametrize("name", [name for name in CASES if name not in JOBS])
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


def test_the_summary_holds_both_kinds_of_code_to_the_best_peer():
    def row(name, general, halide, eager):
        times = {"halide": halide, "eager": eager, "floor": 0.01, "weft": 1, "general": general}
        return Row(name, (), 0, {key: {"": timed(ms) if ms else Outcome({}, "failed")} for key, ms in times.items()})

    text = report.markdown("Here", [row("blur", 2, 8, 9), row("unsharp", 8, 7, 0.25), row("harris", None, 4, None)])
    assert "| blur | 1.00 | 2.00 | 8.00 (8.00x, 4.00x) | 9.00 (9.00x, 4.50x) | 0.0100 (1%) |" in text
    assert "| image | Exact shapes over the best peer | 2.00x | unsharp 0.25x | 1 of 3 |  |" in text
    assert "| image | Any shape over the best peer | 0.35x | unsharp 0.031x | 1 of 2 | harris |" in text
    assert "| image | Any shape over exact shapes | 0.25x | unsharp 0.12x | 1 of 2 | harris |" in text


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
    done = bench("blur", "matmul_f32", "--peers", "halide,blas,weft", "--json", "--rounds=1", cwd=tmp_path / "packed")
    blur, matmul = (row["cells"] for row in json.loads(done.stdout)["rows"])
    assert blur["halide"]["halide"]["status"] == blur["weft"]["weft"]["status"] == "absent"
    assert [outcome["status"] for outcome in matmul["blas"].values()] == ["ok"]
    assert done.returncode == 1


def test_a_warm_run_times_what_it_checked_beforehand(weft):
    words = ["matmul_f32_small", "--peers", "blas,floor,weft,general", "--rounds=2"]
    done = bench(*words, "--weft", weft.binary, "--warm", "--json")
    [row] = json.loads(done.stdout)["rows"]
    assert [outcome["figures"]["rounds"] for cell in row["cells"].values() for outcome in cell.values()] == [2] * 4


def test_only_the_column_for_any_shape_asks_for_general_code(weft, tmp_path):
    script = f'case "$*" in *--general*) {printing(4)};; *) {printing(1)};; esac'
    done = bench("matmul_f32_small", "--no-peers", "--weft", stand_in(tmp_path, "weft", weft, script))
    assert "| matmul_f32_small | 1.00 | 4.00 |" in done.stdout


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the kernel's name is one of x86's")
def test_openblas_chooses_its_own_kernel_and_the_run_names_it():
    done = bench("matmul_f32_small", "--peers=blas", "--rounds=1", "--json", OPENBLAS_CORETYPE="Nehalem")
    machine = json.loads(done.stdout)["machine"]
    assert re.search(r"openblas [0-9.]+, kernel [A-Z]", machine)
    assert "Nehalem" not in machine


def test_pytorch_is_no_peer_for_f16_on_the_cpu(tmp_path):
    for name in ("attention", "dense", "matmul_f16_thin"):
        assert pytorch.variants(solved(name, tmp_path)[0], None) == []
    for name in ("attention_f32", "dense_f32"):
        assert "f16" not in CASES[name].source
        assert solved(name, tmp_path)[0].program in pytorch.SAYABLE


def test_a_failed_rehearsal_stands_unless_crowding_may_be_its_cause(tmp_path):
    asked = []

    class Scripted(Worker):
        def ask(self, _problem, variant, is_timed):
            asked.append(variant)
            reason = {"wrong": "wrong result", "large": "out of memory"}.get(variant)
            return Outcome({}, "failed", reason) if reason and not is_timed else Outcome()

    problem, _ = solved("total", tmp_path)
    worker, variants = Scripted("", None), ["good", "wrong", "large"]
    worker.rehearse([(problem, variant) for variant in variants])
    assert asked == [*variants, "good"]  # Its process had ended.
    assert [worker.measure(problem, variant).status for variant in variants] == ["ok", "failed", "ok"]


@pytest.mark.parametrize(
    "words",
    [
        ["blurr"],
        ["--device", "tpu"],
        ["--peers", "tvm"],
        ["pack", "bench"],
        ["chart", "-o", "x", "Makefile"],
        ["--rounds", "0"],
        ["--device", "cuda", "dense_f32"],
        ["--device", "wasm", "vision"],
        ["--weft", "sh", "--against", "Makefile"],
        ["check", "--weft", "Makefile"],
    ],
)
def test_wrong_usage_is_named(words):
    done = bench(*words)
    assert done.returncode == 2
    assert words[-1] in done.stderr


def test_contenders_and_the_floor_take_turns_and_keep_their_medians():
    turns = []
    later = {"fast": [6, 3], "close": [7, 9], "floor": [3, 2], "cpu": [None]}

    class Scripted:
        def measure(self, _problem, variant):
            turns.append(variant)
            return timed(ms) if (ms := later[variant].pop(0)) else Outcome({}, "failed")

    times = {"halide": {"slow": 9, "fast": 5, "close": 6}, "eager": {"far": 50}, "floor": {"floor": 1}}
    cells = {column: {name: timed(ms) for name, ms in cell.items()} for column, cell in times.items()}
    cells["weft"] = {"cpu": timed(4)}
    repeat(None, cells, dict.fromkeys(["halide_aot", "floor", "weft"], Scripted()), rounds=3)
    assert turns == ["cpu", "floor", "close", "fast", "fast", "close", "floor"]
    assert [outcome.figures["median_ms"] for outcome in cells["halide"].values()] == [9, 5, 7]
    assert cells["floor"]["floor"].figures["median_ms"] == 2
    assert cells["weft"]["cpu"].status == "failed"


def test_two_builds_take_turns_and_noise_earns_further_rounds_but_no_verdict():
    turns = []

    def match(name, own_times):
        def timer(side, times):
            def measure():
                turns.append((name, side))
                return dict.fromkeys(["median_ms", "min_ms"], next(times))

            return measure

        return against.Match(name, [timer("own", iter(own_times)), timer("other", iter([10] * 8))])

    matches = [match("same", [10, 10]), match("noisy", [20, 20, 10, 10, 10]), match("slower", [11] * 8)]
    matches.append(match("uneven", [10, *[11] * 7]))
    against.play(matches, rounds=2)
    assert [side for name, side in turns if name == "same"] == ["own", "other", "other", "own"]
    assert [(len(each.rounds), each.verdict()) for each in matches] == [(2, ""), (5, ""), (8, "lost"), (8, "unsure")]


def test_a_loss_to_another_build_or_a_failure_of_either_fails_the_run(weft, tmp_path):
    scripts = {"fast": printing(1), "slow": printing(2), "broken": "echo it broke >&2; exit 1"}
    fast, slow, broken = (stand_in(tmp_path, name, weft, script) for name, script in scripts.items())
    for own, other, status, words in (
        (fast, slow, 0, "| 1.00 | 2.00 | 2.000x | 2.000x | 1 |  |"),
        (slow, fast, 1, "| 0.500x | 0.500x | 4 | lost |"),
        (fast, broken, 1, "it broke"),
    ):
        done = bench("matmul_f32_small", "--weft", own, "--against", other, "--rounds=1")
        assert (done.returncode, words in done.stdout) == (status, True), done.stdout + done.stderr
