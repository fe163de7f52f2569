"""PNG and JPEG, in and out, against Pillow and against PNGs that the test assembles itself."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

RNG = np.random.default_rng(0)
RGBA = RNG.integers(0, 256, (9, 13, 4), np.uint8)
RGB, GREY = RGBA[..., :3], RGBA[..., 0]
DEEP = RNG.integers(0, 65536, (9, 13, 4), np.uint16)
SMOOTH = (np.mgrid[:24, :40, :3] * np.array([4, 2, 30]).reshape(3, 1, 1, 1)).sum(0).astype(np.uint8)
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def opened(contents, mode=None):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert(mode))


def assembled(pixels, interlaced=False, claimed=None):
    """Pillow writes neither 16-bit colour nor interlaced rows."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width = claimed or pixels.shape[:2]
    passes = [pixels[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [pixels]
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for part in passes for row in part)
    header = struct.pack(
        ">2I5B", width, height, 8 * pixels.itemsize, [0, 4, 2, 6][pixels.shape[2] - 1], 0, 0, interlaced
    )
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def copy(weft, contents, signature, output="out.npy", *flags, status=0):
    index = ", ".join("abcd"[: signature.count(",") + 1])
    weft.write("p.weft", f"pipeline copy(src: {signature}) -> (dst: {signature}) {{ dst[{index}] = src[{index}]; }}")
    source = weft.write("input file.IMG", contents)
    return weft("run", "p.weft", f"src={source}", f"dst={output}", "--device", "interp", *flags, status=status)


def load(weft, contents, signature, *flags):
    copy(weft, contents, signature, "out.npy", *flags)
    return np.load(weft.folder / "out.npy")


def save(weft, contents, signature, name, *flags):
    copy(weft, contents, signature, name, *flags)
    return (weft.folder / name).read_bytes()


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("element", "pixels"), [("u8", RGBA), ("u16", DEEP)], ids=["8", "16"])
def test_png_in_and_out(weft, channels, interlaced, element, pixels):
    pixels, signature = pixels[..., :channels], f"{element}[H, W, C]"
    same(load(weft, assembled(pixels, interlaced), signature), pixels)
    same(load(weft, save(weft, pixels, signature, "OUT.PNG"), signature), pixels)


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_palette(weft, bits):
    image = Image.fromarray(RGB).quantize(2**bits)
    same(load(weft, saved(image, bits=bits), "u8[H, W, C]"), np.asarray(image.convert("RGB")))
    contents = saved(image, bits=bits, transparency=1)
    same(load(weft, contents, "u8[H, W, C]"), opened(contents, "RGBA"))


def test_masks(weft):
    same(load(weft, saved(GREY > 99), "bool[H, W]"), GREY > 99)
    same(opened(save(weft, GREY > 99, "bool[H, W]", "mask.png")), np.uint8(255) * (GREY > 99))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_in(weft, mode, progressive):
    contents = saved(Image.fromarray(SMOOTH).convert(mode), "JPEG", progressive=progressive)
    np.testing.assert_allclose(load(weft, contents, "u8[H, W, 3]").astype(int), opened(contents, "RGB"), atol=2)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "byte_order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_exif_rotation(weft, orientation, kind, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({0x010F: "a maker", 0x0112: orientation})
    contents = saved(SMOOTH, kind, exif=exif)
    np.testing.assert_allclose(load(weft, contents, "u8[H, W, 3]").astype(int), opened(contents), atol=2)


@pytest.mark.parametrize(("pixels", "signature"), [(SMOOTH, "u8[H, W, 3]"), (SMOOTH[..., 0], "u8[H, W]")])
def test_jpeg_out(weft, pixels, signature):
    np.testing.assert_allclose(opened(save(weft, pixels, signature, "out.JPEG")).astype(int), pixels, atol=4)


OPAQUE = np.dstack([RGB, np.full_like(GREY, 255)])
PLANES = RGB.transpose(2, 0, 1)
LOSSLESS = [
    (RGB, "u8[3, H, W]", PLANES),
    (RGB, "u8[C, H, W]", PLANES),
    (RGB, "u8[planes, height, width]", PLANES),
    (RGB, "u8[C, 9, 13]", PLANES),
    (RGB, "u8[rows, columns, depth]", RGB),
    (RGB[:3], "u8[3, W, 3]", RGB[:3]),
    (RGB, "f32[3, H, W]", (PLANES / 255).astype(np.float32)),
    (GREY, "u8[H, W, 3]", np.dstack([GREY] * 3)),
    (np.dstack([GREY] * 3), "u8[H, W]", GREY),
    (RGB, "u8[H, W, 4]", OPAQUE),
    (OPAQUE, "u8[H, W, 3]", RGB),
    (GREY, "u16[H, W]", GREY * np.uint16(257)),
    (GREY * np.uint16(257), "u8[H, W]", GREY),
    (GREY, "i32[H, W]", GREY.astype(np.int32)),
    (DEEP[..., 0], "f64[H, W]", DEEP[..., 0] / 65535),
]


@pytest.mark.parametrize(("pixels", "signature", "expected"), LOSSLESS, ids=[row[1] for row in LOSSLESS])
def test_fits_the_signature(weft, pixels, signature, expected):
    same(load(weft, saved(pixels), signature), expected)


@pytest.mark.parametrize(
    ("pixels", "signature", "lost", "expected"),
    [
        (RGB, "u8[H, W]", "colour", np.asarray(Image.fromarray(RGB).convert("L"))),
        (RGBA, "u8[H, W, 3]", "transparency", RGB),
        (DEEP[..., 0], "u8[H, W]", "low 8 bits", np.rint(DEEP[..., 0] / 257).astype(np.uint8)),
        (GREY, "bool[H, W]", "shades", GREY > 127),
    ],
    ids=["colour", "alpha", "depth", "shades"],
)
def test_loses_nothing_unless_told_to(weft, pixels, signature, lost, expected):
    message = copy(weft, saved(pixels), signature, status=1).stderr
    assert all(word in message for word in ("src", "13 x 9", signature, lost, "--lossy")), message
    same(load(weft, saved(pixels), signature, "--lossy"), expected)


def test_floats_keep_the_depth_of_the_input(weft):
    same(opened(save(weft, saved(RGB), "f32[3, H, W]", "out.png")), RGB)
    same(np.asarray(Image.open(io.BytesIO(save(weft, saved(DEEP[..., 0]), "f32[H, W]", "out.png")))), DEEP[..., 0])


def test_clamping_is_reported(weft):
    done = copy(weft, np.array([[-1, 0.5, 2, np.nan, 1]], np.float32), "f32[H, W]", "out.png")
    assert "3 of 5 values" in done.stderr
    assert opened((weft.folder / "out.png").read_bytes()).tolist() == [[0, 128, 255, 0, 255]]


PNG, JPEG = saved(RGB), saved(SMOOTH, "JPEG")
REFUSED = {
    "cut short": (PNG[:-40], "u8[H, W, 3]", "out.npy"),
    "damaged PNG": (PNG[:60] + b"\xff\0" + PNG[62:], "u8[H, W, 3]", "out.npy"),
    "PNG: the file is cut short": (assembled(RGB, claimed=(20000, 20000)), "u8[H, W, 3]", "out.npy"),
    "Premature end": (JPEG[:-60], "u8[H, W, 3]", "out.npy"),
    "limit for an image": (JPEG.replace(struct.pack(">BHH", 8, 24, 40), b"\x08\xf0\0\xf0\0"), "u8[H, W, 3]", "out.npy"),
    "a BMP image": (saved(RGB, "BMP"), "u8[H, W, 3]", "out.npy"),
    "a TIFF image": (saved(RGB, "TIFF"), "u8[H, W, 3]", "out.npy"),
    "RGB image 'input file.IMG' does not fit the parameter's u8[N]": (PNG, "u8[N]", "out.npy"),
    "does not fit the parameter's u8[H, W, 5]": (PNG, "u8[H, W, 5]", "out.npy"),
    "it holds the value": (PNG, "i8[H, W, 3]", "out.npy"),
    "cannot save u8[5, 6, 7] as 'out.png'": (np.zeros((5, 6, 7), np.uint8), "u8[A, B, C]", "out.png"),
    "cannot be empty": (np.zeros((0, 6), np.uint8), "u8[H, W]", "out.png"),
    "element [0, 1] is -1": (np.array([[3, -1]], np.int32), "i32[H, W]", "out.png"),
    "transparency": (RGBA, "u8[H, W, 4]", "out.jpg"),
    ".npy, .png, .jpg": (RGB, "u8[H, W, 3]", "out.tiff"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(weft, reason):
    contents, signature, output = REFUSED[reason]
    assert reason in copy(weft, contents, signature, output, status=1).stderr
    assert not (weft.folder / output).exists()
