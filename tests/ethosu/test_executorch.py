"""vela_bin_stream and .pte, in every form. The streams only copy, so what changes the data is the driver."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ethosu.containers import (
    STOP,
    U65_256,
    U85_256,
    Program,
    command,
    cop1,
    cop2,
    dma,
    flatbuffer,
    ports,
    ptd,
    pte,
    stream,
)

VALUES = np.array([[1, -2, 3], [-128, 127, 0]], np.int8)
COPY = dma((1, 0), (1, 128), 6) + STOP
KEY = "5a" * 32


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


FORMS = {
    "current": stream(),
    "four axes": stream(rank=4),
    "scratch as zeros": stream(rank=4, scratch_size=None, scratch_data=bytes(256)),
    "COP2": stream(cmd_data=cop2(COPY)),
    "regions of their own": stream(
        cmd_data=cop2(dma((3, 16), (4, 0), 6) + STOP),
        inputs=ports(((2, 3), 1, 16, 3)),
        outputs=ports(((2, 3), 1, 0, 4)),
    ),
    "output on top of input": stream(cmd_data=cop1(STOP), outputs=ports(((2, 3), 1, 0))),
    "inline": pte(stream()),
    "in a segment": pte(stream(), in_segments=True),
    "ArmBackend": pte(stream(rank=4), name="ArmBackend"),
    "named data": pte(
        stream(cmd_data=KEY.encode(), external=["cmd_data"]), named_data={"other": b"x" * 16, KEY: cop1(COPY)}
    ),
    "bundled": flatbuffer({2: pte(stream(), in_segments=True)}, b"BP08"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_runs(importer, form):
    importer(FORMS[form])
    same(importer.run(VALUES), VALUES)


def test_external_data(importer, weft):
    model = pte(
        stream(cmd_data=cop1(dma((0, 2), (1, 128), 6) + STOP), weight_data=KEY.encode(), external=["weight_data"])
    )
    assert "with --data" in importer.refuses(model)
    assert "'model.bin': it is no .ptd file" in importer.refuses(model, "--data", "model.bin")
    importer(model, "--data", weft.write("flash.ptd", ptd({"other": b"x" * 16, KEY: bytes(range(8))})))
    same(importer.run(VALUES), np.arange(2, 8, dtype=np.int8).reshape(2, 3))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32"])
def test_types(importer, dtype):
    values = (VALUES.astype(np.int32) * 1234567).astype(dtype)
    importer(pte(stream(size=values.itemsize), (values.shape, dtype)))
    same(importer.run(values), values)


def test_any_byte_but_0_comes_out_as_true(importer):
    importer(pte(stream(), result=((2, 3), "bool")))
    same(importer.run(VALUES).view(np.uint8), (VALUES != 0).view(np.uint8))


def test_padded_rows_are_removed(importer):
    importer(pte(stream((4, 8), 2), ((4, 8), "int16"), ((2, 2, 5), "int16")))
    values = np.arange(-999, 999, 63, np.int16).reshape(4, 8)
    same(importer.run(values), values[:, :5].reshape(2, 2, 5))


def test_packed_nibbles_are_sign_extended(importer):
    importer(pte(stream(), ((2, 3), "uint8"), ((2, 6), "int8")))
    packed = np.array([[0x10, 0xF7, 0x8F], [0x98, 0x00, 0x7E]], np.uint8)
    same(importer.run(packed), np.array([[0, 1, 7, -1, -1, -8], [-8, -7, 0, 0, -2, 7]], np.int8))


def test_old_programs_have_their_images_transposed(importer):
    nchw, nhwc = ((2, 3, 4, 5), "int8"), (2, 4, 5, 3)
    values = np.arange(120, dtype=np.int8)
    importer(pte(stream(nhwc, rank=4), nchw, ((120,), "int8")))
    same(importer.run(values.reshape(nchw[0])), values.reshape(nchw[0]).transpose(0, 2, 3, 1).ravel())
    importer(pte(stream(nhwc, rank=4), ((120,), "int8"), nchw))
    same(importer.run(values), values.reshape(nhwc).transpose(0, 3, 1, 2))


def test_a_shape_is_in_the_order_of_memory(importer):
    entry = importer(pte(stream((1, 4, 5, 3)), ((1, 3, 4, 5), "int8", (0, 2, 3, 1))))
    assert [parameter["shape"] for parameter in entry["parameters"]] == [["1", "4", "5", "3"]] * 2


def test_quantise_and_dequantise_around_a_delegate(importer):
    values = np.array([0.25, 0.75, -0.25, -0.75, 0.3, 100, -100, np.inf, -np.inf, np.nan, 1e30], np.float32)
    p = Program()
    x, y, q, r = (p.tensor(values.shape, dtype) for dtype in ("float32", "float32", "int8", "int8"))
    p.delegate(stream(values.shape), p.convert("quantize", x, q, 0.5, 3, (-100, 127)), r)
    p.convert("dequantize", r, y, 0.1, -2)
    importer(p.method([x], [y, r]).finish())
    real, quantised = importer.run(values, outputs=2)
    same(quantised, np.array([3, 5, 3, 1, 4, 127, -100, 127, -100, 3, 127], np.int8))
    same(real, (quantised.astype(np.float32) + 2) * np.float32(0.1))


def test_several_delegates_pass_values_on(importer):
    p = Program()
    x, a, b, c, y = (p.tensor((2, 3), "int8") for _ in range(5))
    p.delegate(stream(), x, a)
    p.delegate(stream(), a, b)
    p.convert("quantize", p.convert("dequantize", b, p.tensor((2, 3), "float32"), 1.0, 0), c, 2.0, 10)
    p.delegate(stream(), c, y)
    assert len(importer(p.method([x], [y, y]).finish())["variants"][0]["streams"]) == 3
    for result in importer.run(VALUES, outputs=2):
        same(result, (np.rint(VALUES / 2) + 10).astype(np.int8))


def test_methods_become_entries_and_constants_give_quantisation(importer):
    p = Program()
    for name in ("forward", "backward"):
        x, y = p.tensor((2, 3), "int8"), p.tensor((2, 3), "int8")
        p.method([x], [p.delegate(stream(), x, y)], name)
    for name, value in {"forward_input0_scale": 0.125, "forward_input0_zp": -5}.items():
        p.method([], [p.value(value)], name)
    source, result = importer(p.finish())["parameters"]
    assert (source["scale"], source["zero_point"], "scale" in result) == (0.125, -5, False)
    assert [entry["name"] for entry in importer.entries()] == ["forward", "backward"]
    assert importer(p.finish(), "--entry", "backward")["name"] == "backward"
    assert "no method 'sideways'" in importer.refuses(p.finish(), "--entry", "sideways")


def test_what_weft_lacks_is_named(importer):
    p = Program()
    x, y = p.tensor((2, 3), "int8"), p.tensor((2, 3), "int8")
    p.delegate(b"", x, y, name="XnnpackBackend")
    assert "only ExecuTorch's own runtime has: XnnpackBackend\n" in importer.refuses(p.method([x], [y]).finish())

    p = Program()
    tensors = [p.tensor((2, 3), "float32") for _ in range(4)]
    for name, x, y in zip(("aten::topk", "aten::sin", "aten::roll"), tensors, tensors[1:], strict=False):
        p.kernel(name, x, y, y)
    message = importer.refuses(p.method(tensors[:1], tensors[-1:]).finish())
    assert "lacks these of its operators: aten::roll, aten::topk\n" in message


def mixed():
    """Two delegates that use the same scratch, with a product between them, and a value that must outlive one."""
    p = Program()
    x, a, b, c, y = (p.tensor((2, 3), "int8") for _ in range(5))
    real, product = p.tensor((2, 3), "float32"), p.tensor((2, 3), "float32")
    p.delegate(stream(), x, a)
    p.convert("dequantize", a, real, 0.5, 1)
    p.kernel("aten::mm", real, p.constant(np.eye(3, dtype=np.float32)[::-1].copy()), product, product)
    p.convert("quantize", product, b, 1.0, 0)
    p.delegate(stream(), b, c)
    p.kernel("aten::maximum", a, c, y, y)
    return p.method([x], [y]).finish()


def test_kernels_run_between_delegates(importer):
    importer(mixed())
    same(importer.run(VALUES), np.maximum(VALUES, np.rint((VALUES[:, ::-1] - 1.0) / 2).astype(np.int8)))


def test_a_kernel_works_in_its_neighbours_ports(importer, weft):
    p = Program()
    x, a, b, y = (p.tensor((2, 3), "int8") for _ in range(4))
    p.delegate(stream(), x, a)
    p.kernel("my::scale", a, p.value(3), b, b)
    p.delegate(stream(), b, y)
    own = "pipeline my__scale(src: i8[H, W], gain: i8) -> (dst: i8[H, W]) { dst[y, x] = src[y, x] * gain; }"
    variant = importer(p.method([x], [y]).finish(), "--operators", weft.write("own.weft", own))["variants"][0]
    assert [step["label"].split()[0] for step in variant["dispatches"]] == ["copy-in", "npu", "cpu", "npu", "copy-out"]
    same(importer.run(VALUES), VALUES * np.int8(3))


def delay(start):
    """Each run gives the input of the one before."""
    commands = dma((5, 10), (1, 128), 6) + dma((1, 0), (5, 10), 6) + STOP
    return pte(stream(cmd_data=cop1(commands), persistent_size=struct.pack("<I", 16), persistent_init=start))


@pytest.mark.parametrize("start", [None, bytes(range(16))])
def test_persistent_blocks_are_a_state(importer, weft, start):
    importer(delay(start))
    state = [f"state0={weft.write('state.npy', np.zeros(16, np.uint8))}"]
    first = np.frombuffer((start or bytes(16))[10:], np.int8).reshape(2, 3)
    for given, expected in ((VALUES, first), (~VALUES, VALUES), (VALUES, ~VALUES)):
        same(importer.run(given, flags=state), expected)
    same(importer.run(VALUES), first)


def test_inspect_shows_exact_scratch_and_a_disassembly(importer, weft):
    commands = dma((1, 0), (2, 1000), 6) + dma((2, 1000), (1, 128), 6) + STOP
    (described,) = importer(pte(stream(cmd_data=cop1(commands, U65_256))))["variants"][0]["streams"]
    assert (described["npu"], described["scratch_bytes"], described["fast_scratch_bytes"]) == (
        "ethos-u65-256",
        134,
        1006,
    )
    assert described["compile_specs"] == {"output_format": "vela"}
    text = weft("inspect", "model.wfb").stdout
    assert all(part in text for part in ("134 bytes", "1006 bytes", "0x00020 dma: scratch[0:6] -> fast[1000:1006]"))
    assert "DmaLen" not in text
    assert "0x00018   DmaLen 0, 6" in weft("inspect", "model.wfb", "-v").stdout
    same(importer.run(VALUES), VALUES)


def with_commands(*commands, npu=U65_256):
    return stream(cmd_data=cop1(b"".join(commands), npu))


BAD = {
    "no .tflite, .pte or vela_bin_stream": b"P5 1 1 255 x",
    "unknown block 'cmd_data2'": stream(cmd_data2=b""),
    "'persistent_init' has 3 bytes, not 16": delay(b"abc"),
    "lacks the block 'persistent_size'": stream(persistent_init=b"abc"),
    "lacks the block 'weight_data'": stream(weight_data=None),
    "vela_bin_stream is cut short": stream(vela_end_stream=None),
    "block 'cmd_data' is cut short": stream()[:100],
    "does not end with its last block": stream() + bytes(32),
    "not the size of 2 tensors": stream(inputs=b"\2" + ports(((2, 3), 1, 0))[1:]),
    "'scratch_size' has 2 bytes": stream(scratch_size=b"ab"),
    "tensor of shape [-2, 3]": stream(inputs=ports(((-2, 3), 1, 0))),
    "elements of 3 bytes": stream(inputs=ports(((2, 3), 3, 0))),
    "input 0 lies at bytes 251 to 257 of the scratch, which has 256": stream(inputs=ports(((2, 3), 1, 251))),
    "output 0 lies at bytes -1 to 5": stream(outputs=ports(((2, 3), 1, -1))),
    "input 0 lies in the constants": stream(inputs=ports(((2, 3), 1, 0, 0))),
    "input 0 is i8[2, 4], but the NPU has [1, 1, 1, 1, 2, 3]": pte(stream(), ((2, 4), "int8")),
    "output 0 is i16[2, 3], but": pte(stream(), result=((2, 3), "int16")),
    "output 0 is i8[2, 9], but": pte(stream(), result=((2, 9), "int8")),
    "input 0 is f32": pte(stream(size=4), ((2, 3), "float32")),
    "dynamic shapes": pte(stream(), ((2, 3), "int8", None, True)),
    "2 tensors to a delegate that has 0 inputs": pte(stream(inputs=ports())),
    "neither COP1 nor COP2": stream(cmd_data=b"COP3"),
    "unknown action 3": stream(cmd_data=b"COP1" + struct.pack("<I", 3)),
    "command stream is cut short": stream(cmd_data=cop1(COPY)[:-4]),
    "unknown NPU (configuration 0x1007)": with_commands(COPY, npu=(0x1007, 0)),
    "has no Stop": with_commands(COPY[:-4]),
    "at 0x0 is malformed: the opcode is unknown": with_commands(command(0x3FF, 0), COPY),
    "destination of a DMA in the constants": with_commands(dma((1, 0), (0, 0), 1), STOP),
    "source of a DMA at bytes 0 to 2 of the constants, which has 1": with_commands(dma((0, 0), (1, 0), 2), STOP),
    "at bytes 250 to 257 of the scratch, which has 256": with_commands(dma((1, 0), (1, 250), 7), STOP),
    "in a region that has no memory": with_commands(dma((6, 0), (1, 0), 1), STOP),
    "bytes 255 to 257 of the scratch": with_commands(dma((1, 0), (1, 255), 2), STOP, npu=U85_256),
    "outside the NPU's table memory": with_commands(dma((1, 0), (0x100, 2040), 16), STOP, npu=U85_256),
    "a branch leaves the stream": with_commands(command(0x4100, 12), STOP, npu=U85_256),
    "middle of a command": with_commands(command(0x4100, 4), STOP, npu=U85_256),
    "depends on the branches taken": with_commands(COPY[:-4], command(0x4100, 32), STOP, npu=U85_256),
    "at 0x2c puts": with_commands(command(0x4100, 12), STOP, dma((1, 0), (1, 255), 2), STOP, npu=U85_256),
}


@pytest.mark.parametrize("message", BAD)
def test_refusals(importer, message):
    assert message in importer.refuses(BAD[message])


def test_flags_must_suit_a_compiled_model(importer, weft):
    importer(stream(), "--target", "ethos-u55-128")
    assert "for ethos-u55-128 and not for ethos-u55-64" in importer.refuses(stream(), "--target", "ethos-u55-64")
    assert "no NPU 'cuda'; choose from ethos-u55-32" in importer.refuses(stream(), "--target", "cuda")
    assert "compiled already" in importer.refuses(stream(), "--vela=--optimise=Size")
    assert "is a source" in weft.refuses("import", "model.bin", "-o", "model.bin")


def test_damage_never_crashes(weft):
    random, model = np.random.default_rng(0), FORMS["named data"]
    statuses = set()
    for _ in range(60):
        damaged = np.frombuffer(model, np.uint8).copy()
        damaged[random.integers(8, len(model), 3)] = random.choice([0, 1, 127, 255], 3)
        statuses.add(weft("import", weft.write("bad.pte", damaged.tobytes()), "-o", "bad.wfb", status=None).returncode)
    assert statuses == {0, 1}
