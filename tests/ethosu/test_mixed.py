"""Entries of a .tflite that have steps on the NPU and on the CPU, against TFLite's reference kernels."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("ai_edge_litert")

from flatbuffers import flexbuffers

from ethosu.containers import LEVEL
from ethosu_sim.cpu_operators import lstm, moved, svdf
from ethosu_sim.operators import Sketch, convolve, squash
from tflite_model import reference, references

HOST = ("--target", f"ethos-u55-128:{LEVEL}")


def enlarged(m, x):
    """By a factor that the NPU lacks."""
    size = [3 * x.shape[1], 3 * x.shape[2]]
    return m.apply("RESIZE_BILINEAR", [x, m.constant(size)], m.like(x, (1, *size, x.shape[3])), "ResizeBilinear")


def sandwich(m):
    """The first layer's result waits in the arena while the CPU works."""
    early = convolve(m, m.source((1, 4, 5, 3)), 8)
    late = convolve(m, enlarged(m, early), 8, stride=3)
    return m.apply("ADD", [early, late], m.result(late.shape, 8), "Add")


def steps_of(variant):
    return [dispatch["label"].split()[0] for dispatch in variant["dispatches"]]


def check_runs(importer, weft, m, model, turns=3):
    """The state's files carry it from each run to the next."""
    states = [item for item in importer.entries()[0]["parameters"] if item["role"] == "inout"]
    words = []
    for state in states:
        zeros = np.zeros([int(n) for n in state["shape"]], {"i8": np.int8, "i16": np.int16}[state["type"]])
        words.append(f"{state['name']}={weft.write(state['name'] + '.npy', zeros)}")
    values = m.values(m.inputs[0].shape)
    expected = [outputs[0] for outputs in references(model, [[values]] * turns)]
    assert (expected[0] != expected[1]).any(), "the state shows in no result"
    results = [importer.run(values, flags=words) for _ in range(turns)]
    assert_array_equal(importer.run(values), results[0], "a state that is not given starts afresh")
    return np.stack(results), np.stack(expected)


def test_the_cpu_works_in_the_npus_scratch(importer, weft):
    m = Sketch("sandwich", "int8")
    model, values = m.finish(sandwich(m)), m.values(m.inputs[0].shape)
    done = weft("import", importer.file(model), "-o", "model.wfb")
    assert done.stderr == "note: beside ethos-u55-128, the CPU runs RESIZE_BILINEAR\n"
    host, board = importer.entries()[0]["variants"]
    assert board["profile"] == "ethos-u55-128, cortex-m55"
    for variant in (host, board):
        steps = steps_of(variant)
        assert (steps[:2], set(steps[2:-2]), steps[-2:]) == (["copy-in", "npu"], {"cpu"}, ["npu", "copy-out"])
        assert len(variant["scratch_bytes"]) == 1
    assert "because   RESIZE_BILINEAR: Vela says: " in weft("inspect", "model.wfb").stdout
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("npu", ["ethos-u55-32", "ethos-u65-512", "ethos-u85-256"])
def test_other_npus_and_every_level_of_cpu(importer, npu):
    m = Sketch("sandwich", "int16")
    model, values = m.finish(sandwich(m)), m.values(m.inputs[0].shape)
    entry = importer(model, "--target", f"{npu}:cpu", "--vela=--ignore-ops=RESIZE_BILINEAR")
    assert all("cpu" in steps_of(variant) for variant in entry["variants"])
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)


def test_a_result_that_would_overwrite_its_parts_input_lies_apart(importer):
    """Vela plans for one operator at a time, and so reuses memory that a fused run of them still reads."""
    m = Sketch("fused", "int8")
    x = convolve(m, m.source((1, 12, 12, 3)), 16)
    for _ in range(2):
        x = m.apply("REVERSE_V2", [x, m.constant([1])], m.like(x, x.shape))
        x = m.apply("TRANSPOSE", [x, m.constant([0, 2, 1, 3])], m.like(x, x.shape))
    model, values = m.finish(convolve(m, x, 4)), m.values(m.inputs[0].shape)
    importer(model, *HOST, "--vela=--ignore-ops", "--vela=REVERSE_V2,TRANSPOSE")
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)


def test_two_streams_write_one_concatenation(importer):
    m = Sketch("joined", "int8")
    x = m.source((1, 4, 5, 3))
    first = convolve(m, x, 8)
    second = m.apply(
        "MAX_POOL_2D",
        [enlarged(m, first)],
        m.like(first, first.shape),
        "Pool2D",
        padding=1,
        strideW=3,
        strideH=3,
        filterWidth=3,
        filterHeight=3,
    )
    joined = m.apply("CONCATENATION", [first, second], m.like(first, (1, 4, 5, 16)), "Concatenation", axis=3)
    model, values = m.finish(joined), m.values(x.shape)
    importer(model, *HOST)
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)


def test_any_tensor_may_be_an_output_any_number_of_times(importer):
    m = Sketch("outputs", "int8")
    x = m.source((1, 4, 5, 3))
    first = convolve(m, x, 8)
    large = enlarged(m, first)
    real = m.apply("DEQUANTIZE", [convolve(m, large, 2)], m.tensor((1, 12, 15, 2), "float32"))
    floored = m.apply("FLOOR", [real], m.tensor(real.shape, "float32"))
    model, values = m.finish(large, x, floored, first, large), m.values(x.shape)
    importer(model, *HOST)
    for result, expected in zip(importer.run(values, outputs=5), reference(model, [values]), strict=True):
        assert_array_equal(result, expected, strict=True)


def recurrent(m):
    x = convolve(m, m.source((1, 6, 1, 5)), 9, kernel=1)
    x = lstm(m, m.apply("RESHAPE", [x, m.constant([1, 6, 9])], m.like(x, (1, 6, 9))), 10)
    x = m.apply("RESHAPE", [x, m.constant([1, 60])], m.like(x, (1, 60)))
    return svdf(m, x, 12, 1)


def test_states_pass_from_run_to_run(importer, weft):
    m = Sketch("recurrent", "int8")
    model = m.finish(recurrent(m))
    entry = importer(model, *HOST)
    assert [item["name"] for item in entry["parameters"]] == ["input0", "state0", "state1", "state2", "output0"]
    assert "16-bit tanh and sigmoid are undocumented" in weft("inspect", "model.wfb").stdout
    assert_array_equal(*check_runs(importer, weft, m, model), strict=True)


def test_a_state_that_vela_has_put_on_the_npu(load, importer, weft):
    """There an LSTM rounds in its own way, so each run is only far nearer to its own reference than to the others."""
    m = Sketch("lstm", "int8")
    model = m.finish(lstm(m, m.source((1, 2, 9), 1), 24))
    load(model, "ethos-u55-128")
    assert set(steps_of(importer.entries()[0]["variants"][0])) == {"copy-in", "npu", "copy-out"}
    results, expected = check_runs(importer, weft, m, model, 2)
    distances = abs(results[:, None].astype(int) - expected).reshape(2, 2, -1).max(2)
    assert distances.diagonal().max() <= 2 < 10 <= min(distances[0, 1], distances[1, 0])


def test_sixteen_bit_tanh_stays_off_the_npu(importer):
    m = Sketch("tanh", "int16")
    model, values = m.finish(squash(m, "TANH")), m.values(m.inputs[0].shape)
    assert set(steps_of(importer(model, *HOST)["variants"][0])) == {"cpu"}
    assert_array_equal(importer.run(values), reference(model, [values])[0], strict=True)


OPERATORS = """
pipeline Roll_Rows<T>(src: T[N, H, W, C], by: i32, src_zero_point: i32) -> (dst: T[N, H, W, C]) {
    dst[n, y, x, c] = max(src[n, (y + by) % H, x, c], T(src_zero_point));
}
"""


def with_custom(m):
    x = convolve(m, m.source((1, 5, 4, 3)), 6)
    y = m.apply("CUSTOM", [x], m.like(x, x.shape))
    m.model.operatorCodes[-1].customCode = "Roll.Rows"
    m.graph.operators[-1].customOptions = list(flexbuffers.Dumps({"by": 2}))
    return x, y, convolve(m, y, 4)


def run_as(weft, target, values):
    """Parameters have the model's names on a CPU, and are numbered on an NPU."""
    device = "ethosu-sim" if target.startswith("ethos") else "cpu"
    source, result = (
        item["name"] for item in json.loads(weft("inspect", "model.wfb", "--json").stdout)["entries"][0]["parameters"]
    )
    return weft.compute(weft.folder / "model.wfb", {source: values}, [result], device=device)[result]


@pytest.mark.parametrize("target", [HOST[1], f"cpu:{LEVEL}"])
def test_a_custom_operator_is_a_pipeline_or_is_cut_out(importer, weft, target):
    m = Sketch("custom", "int8")
    before, after, last = with_custom(m)
    flags = [weft.write("model.tflite", m.finish(last)), "--target", target]
    assert "lacks these of its operators: Roll.Rows\n" in importer.refuses(*flags)

    values = m.values(m.inputs[0].shape)
    importer(*flags, "--to", f"t{before.index}")
    rolled = np.maximum(np.roll(run_as(weft, target, values), -2, 1), before.zero_point)
    importer(*flags, "--from", f"t{after.index}")
    ending = run_as(weft, target, rolled)
    importer(*flags, "--operators", weft.write("own/operators.weft", OPERATORS))
    assert_array_equal(run_as(weft, target, values), ending, strict=True)

    del m.graph.operators[1]
    m.graph.inputs.append(after.index)
    first, expected = reference(m.finish(before, last), [values, rolled])
    assert_array_equal(rolled, np.maximum(np.roll(first, -2, 1), before.zero_point))
    assert_array_equal(ending, expected, strict=True)


def test_mistakes_in_cuts_and_operators_are_named(importer, weft):
    m = Sketch("custom", "int8")
    flags = [weft.write("model.tflite", m.finish(with_custom(m)[2])), "--target", "cpu"]
    assert "no tensor called 'logits'" in importer.refuses(*flags, "--to", "logits")
    assert "'t2' is a constant" in importer.refuses(*flags, "--from", "t2")
    assert "no processor 'z80'" in importer.refuses(flags[0], "--target", "ethos-u55-128:z80")
    wrong = {
        "no value for its pipeline's 'step'": OPERATORS.replace("by", "step"),
        "has 1 inputs, and its pipeline takes 2 arrays": OPERATORS.replace("by: i32", "more: T[K], by: i32"),
        "its source is refused": OPERATORS.replace("dst: T[N, H,", "dst: T[N, H + 1,"),
    }
    for message, source in wrong.items():
        assert message in importer.refuses(*flags, "--operators", weft.write("own.weft", source))
    own = weft.write("own.weft", OPERATORS)
    assert "is a source" in weft.refuses("import", *flags, "--operators", own, "-o", own)


def test_a_pipeline_replaces_a_built_in_operator(importer, weft):
    m = Sketch("replaced", "int8")
    model, values = m.finish(moved(m, "RESHAPE", (2, 3), (6,), [6])), m.values((2, 3))
    own = "pipeline RESHAPE(src: i8[2, 3], shape: i32[1]) -> (dst: i8[6]) { dst[i] = src[i % 2, i / 2]; }"
    importer(model, *HOST, "--operators", weft.write("own.weft", own))
    assert_array_equal(importer.run(values), values.T.ravel(), strict=True)
