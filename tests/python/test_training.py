"""Entries under PyTorch's autograd and JAX's transformations."""

import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft

pytestmark = pytest.mark.slow

SOURCE = """
pipeline wave(x: f32[H, W], gain: f32, power: i32) -> (y: f32[H, W], top: i32[H]) where gain > 0 {
    y[i, j] = gain * sin(x[i, j]) * f32(power);
    top[i] = argmax(x[i, j] for j in 0..W);
}
pipeline twice<T>(x: T[B..., N]) -> (y: T[B..., N]) { y[b..., i] = 2 * x[b..., i] * x[b..., i]; }
pipeline bump(x: inout f32[N]) { x[i] += 1.0; }
"""
X = np.float32([[0, 1, 2], [5, 4, 3]])
NAMES = """softmax layer_norm cross_entropy swiglu dense_relu convolution depthwise attention unsharp
total_variation warp selective_scan diffusion soft_distances"""


@pytest.fixture(scope="module")
def program():
    return weft.compile(SOURCE)


@pytest.fixture(params=["cpu", "cuda"])
def place(request, require_device):
    require_device(request.param)
    return request.param


@pytest.mark.parametrize("name", NAMES.split())
def test_jobs_match_autograd(name, place):
    from bench.gradients.jobs import JOBS, SOURCE, check, leaves

    check(weft.load(SOURCE)[name], JOBS[name].torch, leaves(JOBS[name], JOBS[name].checked, place))


def test_the_library_matches_autograd(torch):
    from bench.gradients.jobs import check

    functional, image, array = torch.nn.functional, weft.image, weft.array
    picture, rows, matrix = torch.rand(12, 14), torch.rand(3, 10, 2), torch.rand(6, 6) + 6 * torch.eye(6)

    def reflected(src, radius):
        return functional.pad(src[None, None], (radius,) * 4, "reflect")

    def sampled(src, across, down):
        grid = torch.stack([across / 13, down / 11], -1) * 2 - 1
        return functional.grid_sample(src[None, None], grid[None], align_corners=True)[0, 0]

    for ours, theirs, *inputs in [
        (lambda s: image.box_blur(s, 2), lambda s: functional.avg_pool2d(reflected(s, 2), 5, 1)[0, 0], picture),
        (
            image.filter2d,
            lambda s, w: functional.conv2d(reflected(s, 1), w[None, None])[0, 0],
            picture,
            torch.rand(3, 3),
        ),
        (lambda s: image.dilate(s, 1), lambda s: functional.max_pool2d(s[None], 3, 1, 1)[0], picture),
        (
            lambda s: image.resize_linear(s, 7, 20),
            lambda s: functional.interpolate(s[None, None], (7, 20), mode="bilinear")[0, 0],
            picture,
        ),
        (image.remap, sampled, picture, torch.rand(5, 5) * 13, torch.rand(5, 5) * 11),
        (array.sort, lambda s: s.sort().values, picture),
        (lambda s: array.top_k(s, 3)[0], lambda s: s.topk(3).values, picture),
        (array.running_sum, lambda s: s.cumsum(-1), picture),
        (array.fft, lambda s: torch.view_as_real(torch.fft.fft(torch.view_as_complex(s))), rows),
        (lambda m: array.cholesky(m @ m.T), lambda m: torch.linalg.cholesky(m @ m.T), matrix),
        (
            array.solve_lower,
            lambda m, b: torch.linalg.solve_triangular(m, b[:, None], upper=False)[:, 0],
            matrix,
            torch.rand(6),
        ),
    ]:
        check(ours, theirs, [one.clone().requires_grad_() for one in inputs])


def test_torch_scalars_and_integer_outputs(program, torch, place):
    x, gain = (
        torch.tensor(X, device=place, requires_grad=True),
        torch.tensor([0.5], dtype=torch.float64, requires_grad=True),
    )
    y, top = program.wave(x.T.T, power=3, gain=gain)
    assert top.tolist() == [2, 0] and not top.requires_grad
    y.sum().backward()
    assert_allclose(x.grad.cpu(), 1.5 * np.cos(X), rtol=1e-5)
    assert_allclose(gain.grad, [3 * np.sin(X).sum()], rtol=1e-4)


def test_torch_generics_and_refusals(program, torch):
    x = torch.rand(2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(program.twice, [x])
    with pytest.raises(RuntimeError, match="once_differentiable"):
        torch.autograd.grad(program.twice(x).square().sum(), x, create_graph=True)[0].sum().backward()
    with pytest.raises(weft.ArgumentError, match="'x' requires a gradient"):
        program.bump(torch.ones(3, requires_grad=True) * 2)
    with pytest.raises(weft.BundleError, match="build it with --gradient"):
        weft.load(bytes(weft.compile(SOURCE, targets="cpu"))).wave(x.float(), 1, 1)[0].sum().backward()


def test_torch_uses_a_bundles_gradient(build_dir, tmp_path, torch):
    (tmp_path / "p.weft").write_text(SOURCE)
    words = ["build", "p.weft", "--entry", "wave", "--gradient", "--of", "x", "-o", "p.wfb"]
    subprocess.run([build_dir / "bin" / "weft", *words], cwd=tmp_path, check=True, timeout=300)
    wave, x = weft.load(tmp_path / "p.wfb").wave, torch.tensor(X, requires_grad=True)
    wave(x, 2, 1)[0].sum().backward()
    assert_allclose(x.grad, 2 * np.cos(X), rtol=1e-5)
    with pytest.raises(weft.BundleError, match="no gradient of 'gain'"):
        wave(x, torch.tensor(2.0, requires_grad=True), 1)[0].sum().backward()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_operator", [False, True])
def test_torch_compile(program, torch, is_operator):
    wave = weft.torch.custom_op(program.wave, "training::wave") if is_operator else program.wave
    loss = torch.compile(lambda x: wave(x * 2, 0.5, 1)[0].sum(), fullgraph=True, backend="aot_eager")
    x = torch.tensor(X, requires_grad=True)
    loss(x).backward()
    assert_allclose(x.grad, np.cos(2 * X), rtol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_torch_compile_keeps_any_call_in_its_graph(program, torch, place):
    def model(x, gain):
        y, top = program.wave(program.twice(x), power=2, gain=gain)
        return weft.image.box_blur(y, 1).square().sum() + top.sum()

    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend="inductor" if place == "cuda" else "aot_eager"
    )
    for turn, shape in enumerate([(5, 7), (6, 9)]):
        inputs = torch.rand(shape, device=place, requires_grad=True), torch.tensor(0.5, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            result = compiled(*inputs)
        wanted = model(*inputs)
        torch.testing.assert_close(result, wanted)
        torch.testing.assert_close(torch.autograd.grad(result, inputs), torch.autograd.grad(wanted, inputs))


@pytest.mark.filterwarnings("ignore")
def test_torch_compile_tells_entries_apart_and_leaves_the_rest_to_them(program, torch):
    apply = torch.compile(lambda entry, x: entry(x) + 1, fullgraph=True, backend="aot_eager")
    for factor in (2, 3):
        entry = weft.compile(f"pipeline main(x: f32[N]) -> (y: f32[N]) {{ y[i] = x[i] * {factor}; }}").main
        assert apply(entry, torch.ones(2)).tolist() == [factor + 1] * 2

    @torch.compile(backend="aot_eager")
    def changing(x):
        doubled = x * 2
        program.bump(doubled)
        return program.twice(doubled, out=torch.empty(2)) + 1

    assert changing(torch.ones(2)).tolist() == [19, 19]


def test_jax(program, place):
    import jax

    def loss(x, gain):
        return program.wave(x, gain, 3)[0].sum()

    x = jax.device_put(X, jax.devices(place)[0])
    assert jax.jit(program.wave, static_argnums=2)(x, 2.0, 1)[1].tolist() == [2, 0]
    of_x, of_gain = jax.jit(jax.grad(loss, (0, 1)))(x, 0.5)
    assert_allclose(of_x, 1.5 * np.cos(X), rtol=1e-5)
    assert_allclose(of_gain, 3 * np.sin(X).sum(), rtol=1e-4)
    batch = jax.vmap(jax.grad(loss), (0, None))(jax.numpy.stack([x, -2 * x]), 1.0)
    assert_allclose(batch[1], 3 * np.cos(2 * X), rtol=1e-5)
    assert_allclose(jax.grad(lambda v: program.twice(v).sum())(x), 4 * X)
    with pytest.raises(weft.ArgumentError, match="'power' may decide a shape"):
        jax.jit(program.wave)(x, 1.0, 1)
    with pytest.raises(weft.ArgumentError, match=r"takes x: f32\[H, W\]"):
        jax.jit(lambda v: program.wave(v, 1.0, 1))(x[0])
    with pytest.raises(Exception, match="gain > 0"):
        jax.block_until_ready(jax.jit(loss)(x, -1.0))


def test_the_camera_example_finds_the_sensors_gamma(root, run_python, tmp_path):
    from PIL import Image
    from skimage import data

    Image.fromarray(data.astronaut()[::4, ::4]).save(tmp_path / "target.png")
    printed = run_python(root / "examples/fit_camera/fit.py", tmp_path / "target.png", "--plot", tmp_path / "loss.svg")
    first, last = map(float, re.search(r"loss (\S+) -> (\S+)", printed).groups())
    assert last < first / 100
    assert float(re.search(r"gamma (\S+)", printed)[1]) == pytest.approx(1 / 2.2, abs=0.03)
    assert "<polyline" in (tmp_path / "loss.svg").read_text()


def test_the_manuals_example(root):
    exec(re.search(r"```python\n(.*?)```", (root / "docs/gradients.md").read_text(), re.S)[1])
