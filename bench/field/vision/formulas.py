"""What the references and peers of several vision jobs share."""

from typing import Any

from ..job import Array, Function, Library, Values
from ..libraries import opencv


def opencv_expect(call: Function) -> Function:
    def expect(**arguments: Any) -> Values:
        import cv2

        return {"dst": call(cv2, None, **arguments)}

    return expect


def like_opencv(call: Function) -> Values:
    """For a job whose reference and CPU peer are one OpenCV call."""
    return {"expect": opencv_expect(call), "cpu_peers": opencv(call)}


def planes(src: Array) -> Array:
    """A torch image of [H, W] or [H, W, C] as floats of [1, C, H, W]."""
    return (src[None] if src.dim() == 2 else src.permute(2, 0, 1))[None].float()


def pixels(image: Array) -> Array:
    """The way back, to u8 of [H, W, C]."""
    return image[0].permute(1, 2, 0).round().clamp(0, 255).byte().contiguous()


def windows(F: Library, image: Array, radius: int) -> Function:
    """Gives `at(i, j)`, the image shifted by that much with its edges repeated."""
    h, w = image.shape[-2:]
    padded = F.pad(image, (radius,) * 4, "replicate")
    return lambda i, j: padded[..., radius + i : radius + i + h, radius + j : radius + j + w]


def box_mean(F: Library, image: Array, radius: int) -> Array:
    size = 2 * radius + 1
    return F.avg_pool2d(F.avg_pool2d(F.pad(image, (radius,) * 4, "replicate"), (1, size), 1), (size, 1), 1)


def opencv_mean(cv2: Library, radius: int) -> Function:
    return lambda image: cv2.blur(image, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REPLICATE)
