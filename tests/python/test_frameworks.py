"""PyTorch, CuPy and JAX: on the CPU, and on a CUDA device if there is one."""

import contextlib
import gc
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft

pytestmark = pytest.mark.slow

SOURCE = """
pipeline scale(src: f32[H, W], gain: f32) -> (dst: f32[H, W]) { dst[y, x] = src[y, x] * gain; }
pipeline centre(src: f32[H, W]) -> (dst: f32[H, W]) {
    peak[] = max(src[y, x] for y in 0..H, x in 0..W);
    dst[y, x] = src[y, x] - peak[];
}
pipeline shrink(src: f32[H, W], by: i32) -> (dst: f32[ceil_div(H, by), max(W - 2, 0)], signs: bool[W]) where by > 0 {
    dst[y, x] = src[min(y * by, H - 1), x + 1];
    signs[x] = any(src[y, x] > 20.0 for y in 0..H);
}
pipeline halve(src: bf16[N]) -> (dst: bf16[N]) { dst[i] = src[i] * 0.5; }
pipeline ramp(n: i32) -> (dst: i32[n]) { dst[i] = i; }
kernel corner(src: f32[H, W]) -> (dst: f32[H, W]) grid(1) group(1) { dst[0, 0] = src[0, 1]; }
kernel bump(cells: inout f32[H, W]) grid(W, H) group(1) { cells[group_id.y, group_id.x] += 1.0; }
// Takes some milliseconds on a GPU, so that work which failed to wait for it would come first.
kernel slowly(turns: i32, cells: inout f32[H, W]) grid(1) group(1) {
    var x = u32(1);
    for i in 0..turns { x = x * x + u32(i); }
    cells[0, 0] = select(x == 12345, 99.0, 100.0);
}
"""
IMAGE = np.arange(48, dtype=np.float32).reshape(6, 8)
TURNS = 5_000_000


@pytest.fixture(scope="module")
def program():
    return weft.compile(SOURCE)


@pytest.fixture(scope="module")
def gpu():
    if "cuda" not in weft.devices():
        pytest.skip("there is no CUDA device")


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


def test_torch_tensors(program, torch, place):
    source = torch.tensor(IMAGE, device=place)
    for view in (source, source.T, source[1:, 1::2], source[:1].expand(3, 8), source[:0]):
        result = program.scale(view, 2)
        assert result.device == source.device and torch.equal(result, view * 2)
    out = torch.zeros(8, 6, device=place).T
    assert program.centre(source, out=out) is out and torch.equal(out, source - 47)
    assert program.corner(source).sum() == 1
    assert torch.equal(program.halve(source[0].bfloat16()), source[0].bfloat16() / 2)
    assert program.ramp(3, out=torch.empty(3, dtype=torch.int32, device=place)).tolist() == [0, 1, 2]
    for elsewhere in ("cpu", "interp", source.device):
        assert torch.equal(program.scale(source.T, 3, device=elsewhere), source.T * 3)
    program.bump(source[:, 1:])
    assert source[0].tolist() == [0, 2, 3, 4, 5, 6, 7, 8]


def test_torch_on_the_host(program, torch):
    weights = torch.nn.Parameter(torch.tensor(IMAGE))
    with pytest.raises(weft.ArgumentError, match="requires a gradient"):
        program.scale(weights, 2, out=torch.empty_like(weights))
    with torch.no_grad():
        assert_array_equal(program.scale(weights, 2, out=np.empty_like(IMAGE)), IMAGE * 2)
    for odd in (torch.ones(2, 2, device="meta"), torch.ones(2, 2).to_sparse(), torch.ones(2, 2, dtype=torch.complex64)):
        with pytest.raises(weft.ArgumentError, match="'src'"):
            program.scale(odd, 1)


def test_torch_sees_that_a_tensor_was_written(program, torch, place):
    weights = torch.ones(6, 8, device=place, requires_grad=True)
    writes = [
        program.bump,
        lambda saved: program.bump(saved[1:].T),
        lambda saved: program.scale(torch.ones_like(saved), 2, out=saved),
        lambda saved: program.bump(saved, device="interp"),
    ]
    for write in writes:
        saved = torch.tensor(IMAGE, device=place)
        loss = (weights * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    loss = (weights * saved).sum()
    program.scale(saved, 2)
    with pytest.raises(weft.ArgumentError):
        program.scale(saved[1:], 2, out=saved)
    loss.backward()
    assert torch.equal(weights.grad, saved)
    with torch.inference_mode():
        program.bump(cells := torch.zeros(2, 2, device=place))
    assert cells.sum() == 4


def test_torch_lazy_tensors(program, torch, place):
    source = torch.tensor(IMAGE, device=place)
    negated = torch.complex(source, source).conj().imag
    assert negated.is_neg()
    assert torch.equal(program.scale(negated, 2), -2 * source)
    program.bump(negated)
    assert torch.equal(negated, 1 - source)
    assert program.scale(source, 3, out=negated) is negated and torch.equal(negated, 3 * source)
    assert_array_equal(program.scale(negated.cpu(), 1, out=np.empty_like(IMAGE)), 3 * IMAGE)
    program.bump(clone := source._lazy_clone())
    assert torch.equal(clone, source + 1)


@pytest.mark.filterwarnings("ignore")
def test_torch_transforms_are_refused(program, torch):
    from torch._subclasses import FakeTensorMode
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    source = torch.tensor(IMAGE)

    def double(x):
        return program.scale(x, 2)

    def with_tangent():
        with forward_ad.dual_level():
            double(forward_ad.make_dual(source, source))

    def in_fake_mode():
        with FakeTensorMode(allow_non_fake_inputs=True):
            double(source)

    for attempt in [
        lambda: torch.jit.trace(double, source),
        lambda: make_fx(double)(source),
        lambda: make_fx(double, pre_dispatch=True)(source),
        lambda: make_fx(double, tracing_mode="fake")(source),
        lambda: torch.vmap(double)(source[None]),
        lambda: torch.func.grad(lambda x: double(x).sum())(source),
        lambda: torch.func.jvp(double, (source,), (source,)),
        lambda: torch.func.functionalize(double)(source),
        lambda: double(torch.masked.masked_tensor(source, source > 3)),
        lambda: double(torch.nested.nested_tensor([source[0], source[1, :3]])),
        lambda: double(torch.quantize_per_tensor(source, 0.5, 0, torch.quint8)),
        lambda: double(torch._efficientzerotensor(6, 8)),
        lambda: program.scale(source, torch.tensor(2.0, requires_grad=True), out=source.clone()),
        lambda: program.scale(source, 2, out=torch.zeros(8).expand(6, 8)),
        with_tangent,
        in_fake_mode,
    ]:
        with pytest.raises(weft.ArgumentError, match=r"'(src|dst|gain)'"):
            attempt()


@pytest.mark.filterwarnings("ignore")
def test_torch_traces_an_operator(program, torch):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    source, centre = torch.tensor(IMAGE), weft.torch.custom_op(program.centre)
    for traced in (torch.jit.trace(lambda x: centre(x) + 1, source), make_fx(lambda x: centre(x) + 1)(source)):
        assert torch.equal(traced(source * 2), source * 2 - 93)
    with FlopCounterMode(display=False):
        assert torch.equal(program.centre(source), source - 47)
    assert torch.equal(torch.compile(lambda x: program.centre(x + 1) * 2, backend="eager")(source), source * 2 - 94)


def test_torch_stream(program, torch, gpu):
    source = torch.tensor(IMAGE, device="cuda")
    program.slowly(1, source.clone()), program.centre(source), source + 1
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        program.slowly(TURNS, source)
        result = program.centre(source + 1) + 1
        assert not side.query(), "the call waited"
        assert torch.cuda.default_stream().query()
        assert result[0, :2].tolist() == [1, -98]


@pytest.mark.parametrize("is_warm", [True, False], ids=["warm", "cold"])
def test_torch_graph(torch, gpu, is_warm):
    program = weft.compile(SOURCE, shapes={"H": 100 + is_warm})  # The shape makes it code that is not loaded yet.
    source = torch.tensor(IMAGE, device="cuda")
    if is_warm:
        program.centre(program.scale(source.T, 2) + 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = program.centre(program.scale(source.T, 2) + 1)
        del program
        gc.collect()
    for _ in range(2):
        source.mul_(3)
        graph.replay()
        assert torch.equal(result, 2 * (source.T - source.max()))


def test_torch_loops_on_a_stream_and_in_a_graph(torch, gpu):
    loops = weft.compile("""
    pipeline counted(a: inout f32[N], n: i32) { for t in 0..n { a[i] += f32(t); } }
    pipeline until(a: inout f32[N]) { while a[0] < 300.0 { a[i] += 1.0; } }""")
    cells = torch.zeros(5, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(4):  # The later ones are replayed.
            cells.zero_()
            loops.counted(cells, 20)
            assert cells.tolist() == [190] * 5
        loops.until(cells)
        assert cells.tolist() == [300] * 5
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loops.counted(cells, 20)
    graph.replay()
    assert cells.tolist() == [490] * 5
    spoilt = contextlib.suppress(RuntimeError)
    with spoilt, torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(weft.Error) as refusal:
        loops.until(cells)
    assert "no graph can capture it" in str(refusal.value)


def test_torch_operator(program, torch, place):
    source = torch.tensor(IMAGE, device=place)
    for name, arguments in [("shrink", (source, 4)), ("bump", (source.clone(),)), ("ramp", (3,))]:
        op = weft.torch.custom_op(program[name])
        torch.library.opcheck(op, arguments, test_utils=("test_schema", "test_faketensor"))
    assert torch.ops.weft.ramp(3).tolist() == [0, 1, 2]
    scale = weft.torch.custom_op(program.scale, "mine::scale")
    scale.register_autograd(
        lambda context, gradient: (scale(gradient, context.gain), None),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "gain", inputs[1]),
    )
    scale(source.requires_grad_(), 3).sum().backward()
    assert (source.grad == 3).all()


def test_torch_compile(program, torch, place):
    """On the CPU, Inductor would spend a minute compiling C++; the tracing is the same without it."""
    shrink, bump = weft.torch.custom_op(program.shrink), weft.torch.custom_op(program.bump)

    def model(source):
        doubled = source * 2
        bump(doubled)
        small, signs = shrink(doubled, 2)
        return small + small.shape[0], signs

    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend="inductor" if place == "cuda" else "aot_eager"
    )
    for turn, shape in enumerate([(6, 8), (9, 5)]):
        source = torch.arange(shape[0] * shape[1], dtype=torch.float32, device=place).reshape(shape)
        with torch.compiler.set_stance("fail_on_recompile") if turn else contextlib.nullcontext():
            small, signs = compiled(source)
        assert torch.equal(small, source[::2, 1:-1] * 2 + 1 + (shape[0] + 1) // 2)
        assert torch.equal(signs, model(source)[1])


def test_cupy_arrays(program, cupy):
    source = cupy.asarray(IMAGE)
    for where in (np.s_[:], np.s_[::-1, ::-2], np.s_[1:, 1:], np.s_[:0]):
        result = program.scale(source[where], 2)
        assert isinstance(result, cupy.ndarray)
        assert_array_equal(result.get(), IMAGE[where] * 2)
    out = cupy.zeros((8, 6), np.float32)
    program.centre(source, out=out.T)
    assert_array_equal(out.get().T, IMAGE - 47)
    assert program.corner(source).get().sum() == 1


def test_cupy_stream_and_graph(program, cupy):
    source = cupy.asarray(IMAGE)
    program.slowly(1, source.copy()), program.centre(source)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        program.slowly(TURNS, source)
        result = program.centre(source)
        assert not stream.done, "the call waited"
        assert result.get()[0, 1] == -99
        stream.begin_capture()
        result = program.centre(source.T)
        graph = stream.end_capture()
        source.set(IMAGE * 2)
        graph.launch(stream)
        assert_array_equal(result.get(), IMAGE.T * 2 - 94)


def test_cupy_beside_another_framework(program, cupy, torch):
    source, out = cupy.asarray(IMAGE), torch.zeros(6, 8, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        program.slowly(TURNS, source)
        assert program.scale(source, 2, out=out)[0, 0] == 200


def test_jax_arrays(program, place):
    import jax

    device = jax.devices(place)[0]
    source = jax.device_put(IMAGE, device)
    result = program.centre(source.T * 2)
    assert isinstance(result, jax.Array) and result.devices() == {device}
    assert_array_equal(result + 1, IMAGE.T * 2 - 93)
    small, signs = program.shrink(source, 4)
    assert_array_equal(small, IMAGE[::4, 1:-1])
    assert signs.dtype == bool and signs.all() and program.corner(source).sum() == 1
    assert program.halve(source[0].astype("bfloat16"))[4] == 2 and program.scale(source[:0], 1).shape == (0, 8)
    with pytest.raises(weft.ArgumentError, match="read-only"):
        program.bump(source)
    with pytest.raises(weft.ArgumentError, match="'cells' is being traced"):
        jax.jit(program.bump)(source)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_numpy_on_a_gpu_and_after_a_fork(program, gpu):
    assert_array_equal(program.centre(IMAGE.T, device="cuda"), IMAGE.T - 47)
    program.centre(IMAGE)
    if (child := os.fork()) == 0:
        try:
            program.centre(IMAGE, device="cuda")
        except weft.DeviceError as error:
            os._exit(int("forked child" not in str(error) or program.centre(IMAGE)[0, 0] != -47))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
