"""What an output image keeps of an input's colour profile, EXIF block and resolution, as Pillow reads them."""

import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from arrays.test_images import SMOOTH, saved

Tag, Directory = ExifTags.Base, ExifTags.IFD
KINDS = {"png": "PNG", "jpg": "JPEG"}
COPY = "pipeline p(src: u8[H, W, 3]) -> (dst: u8[H, W, 3]) { dst[y, x, c] = src[y, x, c]; }"
CROP = "pipeline p(src: u8[H, W, 3]) -> (dst: u8[H - 4, W - 10, 3]) { dst[y, x, c] = src[y, x, c]; }"
TO_GREY = "pipeline p(src: u8[H, W, 3]) -> (dst: u8[H, W]) { dst[y, x] = src[y, x, 1]; }"
THUMBNAIL = saved(SMOOTH[::4, ::4], "JPEG")


def profile_for(space, padding=0):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + np.random.bytes(padding)
    return struct.pack(">I", len(profile)) + profile[4:16] + space + profile[20:]


def camera_exif(orientation=1, byte_order="<", tail=b""):
    """Pillow writes no thumbnail, so its directory is added here."""
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({Tag.Make: "a maker", Tag.Orientation: orientation, Tag.XResolution: 300.0, Tag.YResolution: 150.0})
    exif[Tag.ResolutionUnit] = 2
    exif[Directory.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    exif[Directory.Exif] = {
        Tag.DateTimeOriginal: "2020:02:02 10:00:00",
        Tag.SubjectLocation: (3, 4),
        Tag.MakerNote: b"the maker's notes",
        Tag.ExifImageWidth: 40,
        Tag.ExifImageHeight: 24,
        Tag.LensModel: "a lens",
    }
    block = bytearray(exif.tobytes()[6:])
    struct.pack_into(f"{byte_order}I", block, 10 + 12 * struct.unpack_from(f"{byte_order}H", block, 8)[0], len(block))
    entries = (0x201, 4, 1, len(block) + 30, 0x202, 4, 1, len(THUMBNAIL))
    return b"Exif\0\0" + block + struct.pack(f"{byte_order}H2H2I2H2II", 2, *entries, 0) + THUMBNAIL + tail


def process(weft, contents, output, source=COPY, *flags):
    words = (weft.write("p.weft", source), f"src={weft.write('photo', contents)}", f"dst={output}")
    weft("run", *words, "--device", "interp", *flags)
    return Image.open(io.BytesIO((weft.folder / output).read_bytes()))


@pytest.mark.parametrize("given", KINDS)
@pytest.mark.parametrize("made", KINDS)
@pytest.mark.parametrize(("orientation", "byte_order", "tail"), [(1, "<", b""), (6, ">", b"more")])
def test_a_photograph_keeps_its_metadata(weft, given, made, orientation, byte_order, tail):
    profile = profile_for(b"RGB ", padding=70_000)  # A JPEG holds it in two markers.
    exif = camera_exif(orientation, byte_order, tail)
    contents = saved(SMOOTH, KINDS[given], icc_profile=profile, exif=exif, dpi=(300, 150))
    result = process(weft, contents, f"out.{made}")
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))
    np.testing.assert_allclose(np.asarray(result).astype(int), upright, atol=6)
    assert result.info["icc_profile"] == profile
    dpi = (300, 150) if orientation == 1 else (150, 300)
    assert result.info["dpi"] == pytest.approx(dpi, abs=0.02)
    tags = result.getexif()
    assert (tags[Tag.Make], tags[Tag.Orientation], tags[Tag.XResolution], tags[Tag.YResolution]) == ("a maker", 1, *dpi)
    assert tags.get_ifd(Directory.GPSInfo) == {ExifTags.GPS.GPSLatitudeRef: "N"}
    camera = tags.get_ifd(Directory.Exif)
    assert (camera[Tag.ExifImageWidth], camera[Tag.ExifImageHeight]) == result.size
    assert (camera[Tag.MakerNote], camera[Tag.LensModel]) == (b"the maker's notes", "a lens")
    assert (Tag.SubjectLocation in camera) == (orientation == 1)
    assert not tags.get_ifd(Directory.IFD1)
    assert THUMBNAIL[-40:] not in result.info["exif"]
    assert (weft.folder / f"out.{made}").read_bytes().count(b"a lens") == 1


def test_a_new_size_is_recorded(weft):
    result = process(weft, saved(SMOOTH, "JPEG", exif=camera_exif()), "out.png", CROP)
    camera = result.getexif().get_ifd(Directory.Exif)
    assert (camera[Tag.ExifImageWidth], camera[Tag.ExifImageHeight]) == (30, 20)
    assert Tag.SubjectLocation not in camera
    assert result.info["dpi"] == pytest.approx((300, 150), abs=0.02)  # Only the EXIF block said so.


@pytest.mark.parametrize("made", KINDS)
@pytest.mark.parametrize(
    ("mode", "space", "source", "holds"),
    [
        ("RGB", b"RGB ", TO_GREY, False),
        ("L", b"GRAY", COPY, False),
        ("L", b"GRAY", TO_GREY, True),
        ("CMYK", b"CMYK", COPY, False),
    ],
    ids=["to_grey", "to_colour", "grey", "inks"],
)
def test_a_profile_stays_only_with_its_kind_of_samples(weft, made, mode, space, source, holds):
    profile = profile_for(space, padding=400)
    contents = saved(Image.fromarray(SMOOTH).convert(mode), "JPEG", icc_profile=profile, dpi=(72, 72))
    result = process(weft, contents, f"out.{made}", source)
    assert result.info.get("icc_profile") == (profile if holds else None)
    assert result.info["dpi"] == pytest.approx((72, 72), abs=0.02)


def test_png_colour_chunks(weft):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    chunks.add(b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000))
    contents = saved(SMOOTH, pnginfo=chunks)
    assert process(weft, contents, "out.png").info == Image.open(io.BytesIO(contents)).info != {}
    assert process(weft, contents, "out.png", TO_GREY).info == {"gamma": 1.0}


def test_a_plain_image_gains_nothing(weft):
    assert process(weft, saved(SMOOTH, "JPEG"), "out.png").info == {}


def test_which_input_gives_it(weft):
    source = """pipeline p(logo: u8[A, B, 3], plain: u8[H, W, 3], a: u8[H, W, 3], b: u8[H, W, 3])
            -> (dst: u8[H, W, 3]) {
        dst[y, x, c] = a[y, x, c];
    }"""
    images = {"logo": saved(SMOOTH[:5], dpi=(10, 10)), "plain": saved(SMOOTH)}
    images |= {"a": saved(SMOOTH, dpi=(20, 20)), "b": saved(SMOOTH, dpi=(30, 30))}
    words = [f"{name}={weft.write(f'{name}.png', contents)}" for name, contents in images.items()]
    for output, dpi in [("new.png", 20), ("./b.png", 30)]:
        weft("run", weft.write("p.weft", source), *words, f"dst={output}", "--device", "interp")
        with Image.open(weft.folder / output) as result:
            assert round(result.info["dpi"][0]) == dpi


def test_an_exif_block_too_large_for_jpeg(weft):
    contents = saved(SMOOTH, exif=camera_exif(tail=bytes(70_000)))
    assert "exif" not in process(weft, contents, "lossy.jpg", COPY, "--lossy").info
    assert "lose its EXIF" in weft.refuses("run", "p.weft", "src=photo", "dst=out.jpg", "--device", "interp")
    assert not (weft.folder / "out.jpg").exists()


@pytest.mark.parametrize("made", KINDS)
def test_damaged_metadata_does_not_stop_a_run(weft, made):
    random, exif = np.random.default_rng(0), np.frombuffer(camera_exif(), np.uint8)
    for turn in range(12):
        damaged = exif[: random.integers(10, 400) if turn % 2 else None].copy()
        damaged[random.integers(10, 300, 30).clip(max=len(damaged) - 1)] = random.choice([0, 1, 8, 255], 30)
        contents = saved(SMOOTH, "JPEG", exif=damaged.tobytes(), icc_profile=profile_for(b"RGB ")[: 20 + 40 * turn])
        words = (weft.write("p.weft", COPY), f"src={weft.write('photo', contents)}", f"dst=out.{made}")
        weft("run", *words, "--device", "interp")
        assert (weft.folder / f"out.{made}").stat().st_size > 0
