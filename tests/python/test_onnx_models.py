"""Whole ONNX models, against ONNX's reference evaluator."""

import pickle

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import weft
from onnx_model import Graph, classifier, decoder, decoder_inputs, quantised_layers


def check(program, model, inputs, tolerance=1e-5, **options):
    for found, expected in zip(program(**inputs, **options), ReferenceEvaluator(model).run(None, inputs), strict=True):
        np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max(), strict=True)


def images(batch, dtype=np.float32):
    return {"images": np.random.default_rng(1).standard_normal((batch, 3, 20, 20)).astype(dtype)}


def test_a_classifier(load, device):
    check(load(model := classifier()), model, images(1), device=device)


def test_a_decoder(load, device):
    check(load(model := decoder()), model, decoder_inputs(2, 9, 5), device=device)


@pytest.mark.parametrize("specialise", [True, False])
def test_open_dimensions(load, specialise):
    program = load(model := classifier(), specialise=specialise)
    for batch in (1, 9):
        check(program, model, images(batch))
    program = load(model := decoder(), specialise=specialise)
    assert str(program.main).startswith("main(input_ids: i64[batch, sequence], past.k: f32[batch, 4, past, 16]")
    for sizes in ((1, 20, 0), (1, 1, 20), (3, 1, 7)):
        check(program, model, decoder_inputs(*sizes))


def wide_convolutions(height, width):
    """Two layers that share their filters, with uneven padding and channels that fill no block."""
    g = Graph()
    filters = g.name_of(g.weights(40, 40, 3, 3))
    first = g.Relu(g.Conv(g.input("images", ["batch", 40, height, width]), filters, pads=[1] * 4))
    return g.finish(first=first, second=g.Conv(first, filters, g.weights(40), pads=[0, 2, 1, 1]))


def maps(*shape):
    return {"images": np.random.default_rng(1).standard_normal(shape, np.float32)}


@pytest.mark.parametrize("sides", [(13, 15), (25, 26)])
def test_convolutions_in_winograds_form(load, device, sides):
    model = wide_convolutions(*sides)
    check(load(model), model, maps(2, 40, *sides), device=device)


@pytest.mark.slow
def test_winograds_form_for_any_shape(load):
    program = load(model := wide_convolutions("height", "width"), specialise=False)
    for shape in ((1, 40, 2, 1), (3, 40, 9, 30)):
        check(program, model, maps(*shape))


def test_only_strict_floats_keep_a_nan_to_its_windows(load):
    g, inputs = Graph(), maps(1, 32, 26, 26)
    model = g.finish(y=g.Conv(g.input("images", [1, 32, 26, 26]), g.weights(32, 32, 3, 3)))
    inputs["images"][0, 0, 10, 10] = np.nan
    for strict_float, places in ((False, 16), (True, 9)):
        assert np.isnan(load(model, strict_float=strict_float)(**inputs)[0, 0]).sum() == places


def test_half_floats(load):
    # The evaluator rounds in other places.
    check(load(model := classifier(np.float16)), model, images(2, np.float16), 1e-2)
    check(load(model := decoder(np.float16)), model, decoder_inputs(1, 12, 3, np.float16), 1e-2)


def test_quantised_weights_stay_bytes(load):
    program = load(model := classifier(quantises=True), targets="wasm")
    check(program, model, images(2))
    assert len(bytes(program)) < 0.7 * len(bytes(load(classifier(), targets="wasm")))


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(128), np.uint8(201), np.int8(-128), np.int8(0), np.int8(37)])
def test_layers_between_quantisers(load, device, zero):
    model, inputs = quantised_layers(zero), images(2)
    check(load(model), model, inputs, device=device)


def test_products_of_bytes_that_are_quantised_as_the_model_runs(load, device):
    g = Graph()
    x = g.input("images", ["batch", 3, 20, 20])
    g.nodes.append(onnx.helper.make_node("DynamicQuantizeLinear", [x], ["bytes", "scale", "zero"]))
    filters, matrix = (g.random.integers(-128, 128, shape, np.int8) for shape in ((20, 3, 3, 3), (20, 300)))
    maps = g.ConvInteger("bytes", filters, "zero", pads=[1, 0, 2, 1])
    model = g.finish(maps=maps, rows=g.MatMulInteger("bytes", matrix, "zero", np.zeros(300, np.int8)))
    check(load(model), model, images(2), 0, device=device)


@pytest.mark.parametrize(
    ("operator", "exact", "values"),
    [
        ("Acosh", np.arccosh, [1, 1.5, 1e20, 3e38]),
        ("Asinh", np.arcsinh, [-3e38, -1e-20, 0, 2, 2e9, 3e38]),
        ("Cosh", np.cosh, [-89.2, 0, 2, 89.2]),
        ("Sinh", np.sinh, [-89.2, -1e-20, 0, 2, 89.2]),
    ],
)
def test_hyperbolic_functions_do_not_overflow_before_their_results(load, operator, exact, values):
    g, x = Graph(), np.float32(values)
    program = load(g.finish(y=getattr(g, operator)(g.input("x", x.shape))))
    np.testing.assert_allclose(program(x), exact(x.astype(float)), 2e-6)


def test_it_can_be_pickled(load):
    check(pickle.loads(pickle.dumps(load(model := decoder(), targets="cpu"))), model, decoder_inputs(1, 2, 3))


def test_sizes_that_must_agree_are_checked(load):
    g = Graph()
    program = load(g.finish(total=g.Add(g.input("a", ["n"]), g.input("b", ["m"]))))
    assert program(np.ones(2, np.float32), np.ones(2, np.float32)).tolist() == [2, 2]
    with pytest.raises(weft.Error, match="n == m"):
        program(np.ones(2, np.float32), np.ones(3, np.float32))


def test_names_are_never_read_as_source(load):
    g = Graph()
    names = ["sum", "i0", "a }\n// é", "7", "relu"]
    program = load(g.finish(**{"for": g.Relu(g.Sum(*(g.input(name, ["min"]) for name in names)))}))
    assert [parameter.name for parameter in program.main.parameters] == ["sum", "i0", "a }___ é", "7", "relu", "for"]
    assert program(*[np.ones(1, np.float32)] * 5) == 5


def test_every_missing_operator_is_named(load):
    g = Graph()
    x = g.input("x", [3])
    g.Det(x)  # Nothing uses it.
    with pytest.raises(weft.CompileError, match=r"operators: NonZero, Unique, com\.example\.Relu$"):
        load(g.finish(y=g.Unique(g.NonZero(g.Relu(x, domain="com.example")))))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Reshape(x, g.input("shape", [2], np.int64)), "Reshape .*: its shape must follow from"),
        (lambda g, x: g.Reshape(x, [5]), "must be equal are 6 and 5"),
        (lambda g, x: g.Transpose(x, perm=[0, 0]), "does not name each one once"),
        (lambda g, x: g.Softmax(x, axis=2), "no axis 2 among 2"),
        (lambda g, x: g.Expand(x, [2**40, 2**40, 1, 1]), "too large"),
        (lambda g, x: g.Gather(x, 2), "outside its axis"),
        (lambda g, x: g.Add(x, "absent"), "'absent' is used, and nothing before"),
        (lambda g, x: g.Conv(x), "lacks input 1"),
    ],
)
def test_a_faulty_model_is_refused(load, build, message):
    g = Graph()
    with pytest.raises(weft.CompileError, match=message):
        load(g.finish(y=build(g, g.input("x", [2, 3]))))


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"", "damaged"), (decoder().SerializeToString()[:3000], "damaged"), (b"version https://git-lfs", "LFS pointer")],
    ids=["empty", "cut", "pointer"],
)
def test_a_damaged_file_is_refused(load, contents, message):
    with pytest.raises(weft.CompileError, match=message):
        load(contents)


def test_external_data_stay_in_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path = folder / "model.onnx"
    onnx.save(decoder(), path, save_as_external_data=True, location="data.bin")
    check(weft.load(path), decoder(), decoder_inputs(1, 2, 3))

    (tmp_path / "outside.bin").write_bytes(data := (folder / "data.bin").read_bytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "short.bin").write_bytes(data[:100])
    model = onnx.load(path, load_external_data=False)
    for location in ("../outside.bin", str(tmp_path / "outside.bin"), "link.bin", "short.bin"):
        for tensor in model.graph.initializer:
            for setting in tensor.external_data:
                setting.value = location if setting.key == "location" else setting.value
        path.write_bytes(model.SerializeToString())
        with pytest.raises(weft.CompileError, match="cut short" if "short" in location else "outside its folder"):
            weft.load(path)


def test_a_model_outlives_its_file(load):
    program = load(model := decoder())
    load(classifier())
    check(program, model, decoder_inputs(1, 2, 3))
