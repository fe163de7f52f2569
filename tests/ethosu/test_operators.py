"""One-operator models, compiled by Vela and simulated, against TFLite's reference kernels. Every byte must match."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("ai_edge_litert")

from ethosu.containers import SIMULATED
from ethosu_sim.operators import Sketch, cases, network, squash
from tflite_model import reference


def every_case():
    """`make test` takes the configurations in turn, and `make test-slow` gives each model the other five."""
    models = [(name, dtype, build) for name, types, build in cases() for dtype in types]
    for i, (name, dtype, build) in enumerate(models):
        for j, target in enumerate(SIMULATED):
            marks = [] if j == i % len(SIMULATED) else [pytest.mark.slow]
            yield pytest.param(name, dtype, build, target, marks=marks, id=f"{name}-{dtype}-{target}")


@pytest.fixture
def load(weft, absent):
    """Imports a model. Vela runs in this process, since it takes far longer to start than to compile these."""
    try:
        from ethosu.vela import vela
    except ImportError:
        absent("no Vela")

    def compile_and_import(model, target, *flags):
        source = weft.folder / weft.write("model.tflite", model)
        vela.main([str(source), "--accelerator-config", target, "--output-dir", str(weft.folder), *flags])
        weft("import", "model_vela.tflite", "-o", "model.wfb")

    return compile_and_import


@pytest.mark.parametrize(("name", "dtype", "build", "target"), list(every_case()))
def test_operator(load, importer, name, dtype, build, target):
    m = Sketch(name, dtype)
    model, inputs = m.finish(build(m)), [m.values(x.shape) for x in m.inputs]
    [expected] = reference(model, inputs)
    assert len(np.unique(expected)) > 4, "the model saturates, and so shows little"
    load(model, target)
    assert_array_equal(importer.run(*inputs), expected, strict=True)


# By default a U65 has all the memory that it wants.
ONE_MEMORY = ("--config", "Arm/vela.ini", "--system-config", "Ethos_U65_Embedded", "--memory-mode", "Shared_Sram")


@pytest.mark.parametrize("target", SIMULATED)
def test_a_cascade_through_rolling_buffers(load, importer, weft, target):
    m = Sketch("cascade", "int8")
    model, values = m.finish(network(m)), m.values(m.inputs[0].shape)
    load(model, target, "--optimise", "Size", "--arena-cache-size", "24576", *(ONE_MEMORY if "u65" in target else ()))
    assert_array_equal(importer.run(values, flags=["--dump-layers", "layers"]), reference(model, [values])[0])
    assert len(list(weft.folder.glob("layers/*_depthwise.npy"))) > 3, "Vela made no stripes"


@pytest.mark.parametrize(("operator", "name"), [("TANH", "tanh"), ("LOGISTIC", "sigmoid")])
def test_the_built_in_int16_functions_are_refused(load, weft, operator, name):
    m = Sketch(operator, "int16")
    load(m.finish(squash(m, operator)), "ethos-u55-128")
    values = weft.write("in.npy", m.values(m.inputs[0].shape))
    message = weft.refuses("run", "model.wfb", f"input0={values}", "output0=out.npy", "--device", "ethosu-sim")
    assert f"the simulator cannot run the hardware's built-in {name}" in message
