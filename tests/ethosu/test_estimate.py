"""Vela's estimate of the NPU's cycles, which `weft bench` gives."""

import csv
import json

import pytest

pytest.importorskip("ai_edge_litert")

from ethosu.containers import stream
from ethosu_sim.operators import Sketch, network

BENCH = ("bench", "model.wfb", "--device", "ethosu-sim", "--seconds", "0.01")


def model(name):
    m = Sketch("estimate", "int8")
    x = network(m)
    y = m.apply("SOFTMAX", [x], m.tensor(x.shape, x.dtype, 1 / 256, -128), "Softmax", beta=1.0)
    for tensor in m.graph.tensors:
        tensor.name = name
    return m.finish(y)


def test_each_layer_has_the_cycles_that_vela_reports(importer, weft):
    vela = pytest.importorskip("ethosu.vela.vela")
    source = weft.folder / weft.write("plain.tflite", model("t"))
    vela.main(
        [
            str(source),
            "--accelerator-config",
            "ethos-u85-256",
            "--verbose-performance",
            "--output-dir",
            str(weft.folder),
        ]
    )
    rows = list(csv.DictReader((weft.folder / "plain_per-layer.csv").read_text().splitlines()))
    cycles = [int(row["Op Cycles"]) for row in rows if row["Op Cycles"] != "0"]
    (summary,) = csv.DictReader(next(weft.folder.glob("plain_summary*")).read_text().splitlines())

    (described,) = importer(model('a",1,2\n]]>,3'), "--target", "ethos-u85-256")["variants"][0]["streams"]
    assert described["compile_specs"] == {}
    estimate = json.loads(weft(*BENCH, "--json").stdout)["estimate"]
    labels = [
        "Conv2D [40, 24, 40]",
        "DepthwiseConv2D [40, 24, 40]",
        "Conv2D [40, 24, 24]",
        "Conv2D [19, 11, 5]",
        "Softmax [19, 11, 5]",
    ]
    assert [layer["label"] for layer in estimate["layers"]] == labels
    assert [layer["cycles"] for layer in estimate["layers"]] == [*cycles[:4], sum(cycles[4:])]
    assert estimate["cycles"] == int(summary["cycles_total"])
    assert estimate["ms"] == pytest.approx(1000 * float(summary["inference_time"]))

    text = weft(*BENCH).stdout
    assert f"estimate {estimate['cycles']} cycles" in text
    assert f"Vela's estimate for {summary['system_config']}, {summary['memory_mode']}; not a measurement" in text
    assert f" {cycles[1]}  {labels[1]}\n" in text


def test_a_model_that_was_compiled_elsewhere_has_none(importer, weft):
    importer(stream())
    assert "estimate none" in weft(*BENCH).stdout
    assert json.loads(weft(*BENCH, "--json").stdout)["estimate"] is None


def test_names_that_velas_report_cannot_hold_cost_only_the_estimate(importer, weft):
    importer(model(b"\xff\xfe"))
    assert "estimate none" in weft(*BENCH).stdout
