"""Fits a camera pipeline's parameters so that it makes a target photograph of a raw one, and plots the loss."""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import weft


def read(path: Path) -> torch.Tensor:
    return torch.from_numpy(np.asarray(Image.open(path).convert("RGB"), np.float32) / 255)


def as_a_sensor_saw_it(picture: torch.Tensor) -> torch.Tensor:
    """Linear, with dark corners, and with channels that leak into each other."""
    v, u = (torch.arange(extent) / extent - 0.5 for extent in picture.shape[:2])
    leaks = torch.tensor([[0.6, 0.15, 0.0], [0.1, 0.8, 0.1], [0.0, 0.1, 0.5]])
    return picture**2.2 @ leaks.T / (1 + 1.5 * (u**2 + v[:, None] ** 2))[..., None]


def plot(losses: list[float]) -> str:
    """An SVG picture, on a logarithmic scale."""
    powers = [math.log10(loss) for loss in losses]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def height(power: float) -> float:
        return 20 + 260 * (high - power) / (high - low)

    line = " ".join(f"{60 + 520 * step / len(losses):.1f},{height(power):.1f}" for step, power in enumerate(powers))
    grid = "".join(
        f'<path d="M60 {height(p)}h520" stroke="#ccc"/><text x="12" y="{height(p) + 4}">1e{p}</text>'
        for p in range(low, high + 1)
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 600 320" font-family="sans-serif" font-size="13">'
        f'<rect width="600" height="320" fill="white"/>{grid}<polyline points="{line}" fill="none" stroke="#06c"/>'
        f'<text x="320" y="306" text-anchor="middle">Mean squared error over {len(losses)} steps</text></svg>'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="a photograph")
    parser.add_argument("--raw", type=Path, help="the same scene from the sensor (default: made from the target)")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--plot", type=Path, default=Path("loss.svg"))
    options = parser.parse_args()
    target = read(options.target)
    raw = read(options.raw) if options.raw else as_a_sensor_saw_it(target)

    camera = weft.load(Path(__file__).with_name("camera.weft")).camera
    start = {
        "shading": torch.tensor(0.0),
        "colour": torch.eye(3),
        "gamma": torch.tensor(1.0),
        "sharpen": torch.tensor(0.0),
    }
    parameters = {name: value.requires_grad_() for name, value in start.items()}
    optimiser = torch.optim.Adam(parameters.values(), lr=0.03)
    losses = []
    for _ in range(options.steps):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(camera(raw, **parameters), target)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())

    options.plot.write_text(plot(losses))
    print(f"loss {losses[0]:.2e} -> {losses[-1]:.2e}")
    for name, value in parameters.items():
        print(name, value.detach().numpy().round(2))


if __name__ == "__main__":
    main()
