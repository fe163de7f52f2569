"""One-operator models, compiled by Vela and simulated, against TFLite's reference kernels. Every byte must match."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("ai_edge_litert")

from ethosu.containers import SIMULATED, U55_AND_U65, U85
from ethosu_sim.operators import Sketch, cases, conv, dense, network, squash
from ethosu_sim.u85_operators import chain, u85_cases
from tflite_model import reference


def every_case(listed, targets):
    """`make test` takes the configurations in turn, and `make test-slow` gives each model the others."""
    models = [(name, dtype, build) for name, types, build in listed for dtype in types]
    for i, (name, dtype, build) in enumerate(models):
        for j, target in enumerate(targets):
            marks = [] if j == i % len(targets) else [pytest.mark.slow]
            yield pytest.param(name, dtype, build, target, marks=marks, id=f"{name}-{dtype}-{target}")


CASES = [*every_case(cases(), U55_AND_U65), *every_case([*cases(), *u85_cases()], U85)]


@pytest.mark.parametrize(("name", "dtype", "build", "target"), CASES)
def test_operator(load, importer, name, dtype, build, target):
    m = Sketch(name, dtype)
    model, inputs = m.finish(build(m)), [m.sample(x) for x in m.inputs]
    [expected] = reference(model, inputs)
    assert len(np.unique(expected)) > (1 if expected.dtype == bool else 4), "the model saturates, and so shows little"
    load(model, target)
    assert_array_equal(importer.run(*inputs), expected, strict=True)


# By default U65 and U85 have all the memory that they want.
SYSTEMS = {"u65": "Ethos_U65_Embedded", "u85": "Ethos_U85_SYS_Flash_High"}


@pytest.mark.parametrize("target", SIMULATED)
def test_a_cascade_through_rolling_buffers(load, importer, weft, target):
    m = Sketch("cascade", "int8")
    model, values = m.finish(network(m)), m.values(m.inputs[0].shape)
    system = SYSTEMS.get(target.split("-")[1])
    memory = ("--config", "Arm/vela.ini", "--system-config", system, "--memory-mode", "Shared_Sram") if system else ()
    load(model, target, "--optimise", "Size", "--arena-cache-size", "24576", *memory)
    assert_array_equal(importer.run(values, flags=["--dump-layers", "layers"]), reference(model, [values])[0])
    assert len(list(weft.folder.glob("layers/*_depthwise.npy"))) > 3, "Vela made no stripes"


def disassembly(importer):
    return "\n".join(importer.entries()[0]["variants"][0]["streams"][0]["disassembly"])


@pytest.mark.parametrize("target", U85)
def test_vela_chains_operations(load, importer, target):
    """Or the model of this name would show nothing about chains."""
    m = Sketch("chain", "int8")
    load(m.finish(chain(m)), target)
    assert "-> chain1" in disassembly(importer)


# On the larger NPUs Vela takes the fast format only for weights that fit its palette.
FAST = [("ternary", "int8", U85), ("clustered", "int16", U85), ("uniform", "uint8", U85[:4])]
FAST += [("two-of-four", dtype, U85[:3]) for dtype in ("int8", "int16")]


@pytest.mark.parametrize(("kind", "dtype", "target"), [(*model, target) for *model, some in FAST for target in some])
def test_the_fast_weight_format(load, importer, kind, dtype, target):
    """Vela chooses it where weights come from fast memory, and decoding them would take longer than reading them."""
    m = Sketch(kind, dtype)
    model = m.finish(dense(m, 1, 512, 96, kind=kind), conv(m, (3, 3, 16), 96, padding="valid", kind=kind))
    inputs = [m.sample(x) for x in m.inputs]
    load(model, target, "--config", "Arm/vela.ini", "--system-config", SYSTEMS["u85"], "--memory-mode", "Sram_Only")
    assert (" fast sparse " if kind == "two-of-four" else " fast ") in disassembly(importer)
    for result, expected in zip(importer.run(*inputs, outputs=2), reference(model, inputs), strict=True):
        assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-512", "ethos-u85-256"])
@pytest.mark.parametrize("operator", ["TANH", "LOGISTIC"])
def test_the_built_in_int16_functions_are_tflites_and_say_so(load, weft, operator, target):
    m = Sketch(operator, "int16")
    x = m.input((1, 16, 64, 64), np.int16, 12 / 2**15)
    model = m.finish(m.apply(operator, [x], m.tensor(x.shape, x.dtype, 2**-15)))
    load(model, target)
    values = np.arange(-(2**15), 2**15).astype(np.int16).reshape(x.shape)
    words = ["model.wfb", f"input0={weft.write('in.npy', values)}", "output0=out.npy", "--device", "ethosu-sim"]
    for flags in ([], ["--time"], ["--dump-layers", "layers"]):
        assert weft("run", *words, *flags).stderr.count("the result is approximate") == 1
    assert_array_equal(np.load(weft.folder / "out.npy"), reference(model, [values])[0], strict=True)


def test_an_exact_run_has_no_warning(load, weft):
    m = Sketch("TANH", "int8")
    load(m.finish(squash(m, "TANH")), "ethos-u85-256")
    values = weft.write("in.npy", m.sample(m.inputs[0]))
    assert weft("run", "model.wfb", f"input0={values}", "output0=out.npy", "--device", "ethosu-sim").stderr == ""
