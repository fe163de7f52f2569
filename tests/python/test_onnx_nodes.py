"""ONNX's own tests of each operator that the manual lists."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import weft
from conftest import ROOT

MANUAL = (ROOT / "docs" / "networks.md").read_text()
CLAIMED = sorted(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", MANUAL.split("### ONNX")[1].split("\n\n")[1]))))

# The inputs that must be constant, or follow from shapes. The tests give them as arguments.
SIZES = {
    "ConstantOfShape": [0],
    "CumSum": [1],
    "Dropout": [1, 2],
    "Expand": [1],
    "If": [0],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}
# What the manual says is refused.
LIMITS = (
    "lacks ONNX's element type|is not a tensor|set for training|lacks its antialiasing|'tf_crop_and_resize'"
    r"|MaxPool '.*cannot give its output 1|its operators: .*SequenceConstruct"
)
# It counts what a window overhangs as padding. ONNX Runtime and PyTorch do not, and Weft follows them.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="session")
def cases():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [
            case for case in node.collect_testcases(None) if len(case.model.graph.node) == 1 and case.name != DISPUTED
        ]


def array_of(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def run(case, path):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    node = model.graph.node[0]
    # A test has the set in which its operator last changed.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    fixed = SIZES.get(node.op_type, [1] * node.op_type.startswith("Reduce"))
    given = dict(zip((port.name for port in model.graph.input), case.data_sets[0][0], strict=True))
    for name in {node.input[place] for place in fixed if place < len(node.input)} & given.keys():
        model.graph.initializer.append(numpy_helper.from_array(array_of(given.pop(name)), name))
    onnx.save(model, path)
    entry = weft.load(path).main
    results = entry(*map(array_of, given.values()))
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.slow
@pytest.mark.parametrize("operator", CLAIMED)
def test_operator(operator, cases, tmp_path):
    passed, faults = 0, []
    for case in (case for case in cases if case.model.graph.node[0].op_type == operator):
        try:
            for found, value in zip(run(case, tmp_path / "model.onnx"), case.data_sets[0][1], strict=True):
                expected = array_of(value)
                assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
                if expected.dtype.kind in "biu":
                    np.testing.assert_array_equal(found, expected)
                else:
                    # ONNX's own runner allows bfloat16 two places.
                    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
                    np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol, case.atol)
            passed += 1
        except (weft.Error, AssertionError) as error:
            if not re.search(LIMITS, str(error)):
                faults.append(f"{case.name}: {error}")
    assert not faults, "\n".join(faults)
    assert passed > 0
