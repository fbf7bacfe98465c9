"""TIFF, BMP, GIF, AVIF, HEIC and OpenEXR."""

import io
import shutil
import struct
import subprocess

import numpy as np
import pytest
from ffmpeg_tools import raw
from picture_files import displayed, encoded, grey_profile, press_profile, written
from PIL import ExifTags, Image, ImageCms, ImageOps

from small_models import constant, distance, enlarge, identity, noise, planar, save

TAG = ExifTags.Base


@pytest.fixture
def copy(impasto, tmp_path):
    """Returns a function that runs a model on a file, and returns the result's path and the notes."""

    def run_model(source, name, *options, net=None):
        command = "run", save(net or identity(), tmp_path), source, tmp_path / name, "--precision", "fp32"
        result = impasto.attempt(*command, *options)
        if "this build has no" in result.stderr:
            pytest.skip(result.stderr)
        assert result.returncode == 0, result.stderr
        return tmp_path / name, result.stderr

    return run_model


def smooth(width=48, height=32):
    y, x = np.mgrid[:height, :width]
    return np.stack([x * 5, y * 7, 200 - x - y], -1).astype(np.uint8)


def deep_png(make, pixels):
    kind = {1: "gray16", 3: "rgb48", 4: "rgba64"}[pixels.shape[2]]
    size = f"{pixels.shape[1]}x{pixels.shape[0]}"
    return make(
        "deep.png", "-f", "rawvideo", "-pix_fmt", f"{kind}le", "-s", size, "-i", "-", input=pixels.tobytes()
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("name", "options"), [("a.TIF", []), ("a.bmp", []), ("a.avif", ["--quality", 100])])
def test_round_trip(copy, tmp_path, name, options, channels):
    pixels = noise(13, 9, channels) | 1
    source = written(tmp_path, encoded(pixels, "PNG"))
    result, _ = copy(source, name, *options)
    expected = Image.open(source).convert("RGBA")
    assert distance(Image.open(result).convert("RGBA"), expected) == 0
    assert distance(Image.open(copy(result, "back.png")[0]).convert("RGBA"), expected) == 0


@pytest.mark.parametrize(("name", "tolerance"), [("a.tiff", 0), ("a.avif", 9), ("a.exr", 0)])
def test_depth_is_kept(copy, make, name, tolerance):
    pixels = np.random.default_rng(0).integers(0, 65536, (9, 13, 3), np.uint16)
    result, _ = copy(deep_png(make, pixels), name, *(["--quality", 100] if name == "a.avif" else []))
    assert distance(raw(copy(result, "back.png")[0], "rgb48le"), pixels.ravel()) <= tolerance


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "P", {"compression": "tiff_lzw"}),
        ("TIFF", "RGB", {"compression": "packbits"}),
        ("TIFF", "RGB", {"big_tiff": True}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "CMYK", {"icc_profile": press_profile()}),
        ("BMP", "1", {}),
        ("BMP", "L", {}),
        ("BMP", "P", {}),
        ("GIF", "P", {"interlace": True}),
        ("AVIF", "RGB", {}),
    ],
)
def test_files_as_others_write_them(copy, tmp_path, kind, mode, options):
    Image.fromarray(smooth()).convert(mode).save(tmp_path / "in", kind, **options)
    result = Image.open(copy(tmp_path / "in", "out.png")[0]).convert("RGB")
    assert distance(result, displayed(Image.open(tmp_path / "in"))) <= (
        3 if mode == "YCbCr" or kind == "AVIF" else 1
    )


@pytest.mark.parametrize("options", [["-t", "-w", "16", "-l", "16"], ["-p", "separate"], ["-B", "-r", "2"]])
def test_tiff_layouts(copy, make, tmp_path, options):
    if not shutil.which("tiffcp"):
        pytest.skip("libtiff's tools are not installed")
    pixels = noise(37, 21, 4) | 1
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    subprocess.run(["tiffcp", *options, "a.tif", "b.tif"], cwd=tmp_path, check=True)
    assert distance(Image.open(copy(tmp_path / "b.tif", "out.png")[0]), pixels) == 0


def test_bmp_with_runs_and_with_masks(copy, tmp_path):
    def bmp(bits, compression, table, data, height=2):
        header = struct.pack("<IiiHHI5I", 40, 4, height, 1, bits, compression, *[0] * 5) + table
        return b"BM" + struct.pack("<III", 0, 0, 14 + len(header)) + header + data

    palette = bytes(level for index in range(256) for level in (index, index, index, 0))
    for content in (
        bmp(8, 1, palette, bytes([4, 9, 0, 0, 0, 3, 1, 2, 3, 0, 1, 7, 0, 1])),
        bmp(4, 2, palette[:64], bytes([4, 0x12, 0, 0, 0, 4, 0x34, 0x56, 0, 1])),
        bmp(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), bytes(range(0, 256, 16)), height=-2),
    ):
        result = Image.open(copy(written(tmp_path, content), "out.png")[0]).convert("RGB")
        assert distance(result, Image.open(io.BytesIO(content)).convert("RGB")) <= 1


def tags(orientation):
    exif = Image.Exif()
    exif[TAG.Orientation], exif[TAG.Artist] = orientation, "A. Painter"
    exif[TAG.ExifOffset] = {TAG.DateTimeOriginal: "2020:01:02 03:04:05", TAG.ISOSpeedRatings: 400}
    exif[TAG.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif.tobytes()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["TIFF", "AVIF"])
def test_orientation(copy, tmp_path, kind, orientation):
    source = written(
        tmp_path,
        encoded(smooth(), kind, exif=tags(orientation), quality=100)
        if kind == "AVIF"
        else encoded(smooth(), kind, exif=tags(orientation)),
    )
    upright = ImageOps.exif_transpose(
        Image.open(io.BytesIO(encoded(smooth(), "PNG", exif=tags(orientation))))
    )
    result = Image.open(copy(source, "out.png")[0])
    assert (
        distance(result, upright) <= (0 if kind == "TIFF" else 6) and TAG.Orientation not in result.getexif()
    )


@pytest.mark.parametrize("name", ["a.tif", "a.avif"])
def test_metadata_goes_in_and_out(copy, tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">a pier</x:xmpmeta>'
    source = written(
        tmp_path, encoded(smooth(), "JPEG", exif=tags(1), icc_profile=profile, xmp=xmp, dpi=(100, 100))
    )
    stored, notes = copy(source, name, net=enlarge())
    assert "left out" not in notes
    back = Image.open(copy(stored, "back.jpg")[0])
    for image in (Image.open(stored), back):
        exif = image.getexif()
        assert exif[TAG.Artist] == "A. Painter" and exif.get_ifd(TAG.ExifOffset)[TAG.ISOSpeedRatings] == 400
        assert exif.get_ifd(TAG.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
        assert image.info["icc_profile"] == profile and b"a pier" in image.info["xmp"]
    assert back.info["dpi"] == (200, 200)


def test_bmp_keeps_the_profile_and_the_resolution(copy, tmp_path):
    source = written(
        tmp_path, encoded(smooth()[..., 0], "PNG", icc_profile=grey_profile(1.0), dpi=(254, 254))
    )
    back = Image.open(copy(copy(source, "a.bmp")[0], "back.png")[0])
    assert distance(displayed(back), displayed(Image.open(source))) <= 1 and round(back.info["dpi"][0]) == 254


def test_what_is_left_out_is_said(copy, tmp_path):
    page = Image.fromarray(smooth())
    page.save(tmp_path / "book.tif", save_all=True, append_images=[page])
    assert "left out the TIFF's other pages" in copy(tmp_path / "book.tif", "a.png")[1]
    assert (
        "left out the EXIF data"
        in copy(written(tmp_path, encoded(smooth(), "JPEG", exif=tags(1))), "a.bmp")[1]
    )


def test_gif_with_transparency_and_frames(copy, tmp_path):
    frames = [Image.fromarray(noise(9, 7, seed=seed)).quantize(16) for seed in range(3)]
    frames[0].save(tmp_path / "still.gif", transparency=3)
    expected = np.asarray(Image.open(tmp_path / "still.gif").convert("RGBA"))
    result = np.asarray(Image.open(copy(tmp_path / "still.gif", "a.png")[0]))
    assert distance(result * (result[..., 3:] > 0), expected * (expected[..., 3:] > 0)) == 0
    frames[0].save(tmp_path / "moving.gif", save_all=True, append_images=frames[1:], duration=50)
    result = Image.open(copy(tmp_path / "moving.gif", "b.png")[0])
    result.seek(2)
    assert distance(result.convert("RGB"), frames[2].convert("RGB")) == 0 and result.info["duration"] == 50


def test_heic(copy, impasto, make, tmp_path):
    if not shutil.which("heif-enc"):
        pytest.skip("libheif's tools are not installed")
    written(tmp_path, encoded(smooth(64, 64) // 2, "JPEG", exif=tags(1), quality=100), "a.jpg")
    pixels = np.dstack([smooth(64, 64).astype(np.uint16) // 2 * 257, np.full((64, 64), 30000, np.uint16)])
    for source in ("a.jpg", deep_png(make, pixels)):
        subprocess.run(
            ["heif-enc", "-L", source, "-o", "IMG.HEIC"], cwd=tmp_path, check=True, capture_output=True
        )
        result, _ = copy(tmp_path / "IMG.HEIC", "out.png")
        if source == "a.jpg":
            assert Image.open(result).getexif()[TAG.Artist] == "A. Painter"
            assert np.abs(np.asarray(Image.open(result), int) - Image.open(tmp_path / source)).mean() < 3
        else:
            assert np.abs(raw(result, "rgba64le") - pixels.ravel().astype(int)).mean() < 500
    assert "only read" in impasto.refuses("run", "upscale2x", tmp_path / "a.jpg", tmp_path / "a.heic")


def exr(channels, corner=(0, 0), display=None, **attributes):
    """Returns an uncompressed OpenEXR file. Each attribute is a type's name and a value's bytes."""
    channels = dict(sorted(channels.items()))
    height, width = next(iter(channels.values())).shape
    left, top = corner
    box = struct.pack("<4i", left, top, left + width - 1, top + height - 1)
    listed = [
        name.encode() + b"\0" + struct.pack("<4i", a.itemsize // 2, 0, 1, 1) for name, a in channels.items()
    ]
    attributes |= {
        "channels": ("chlist", b"".join(listed) + b"\0"),
        "compression": ("compression", b"\0"),
        "dataWindow": ("box2i", box),
        "displayWindow": ("box2i", struct.pack("<4i", *display) if display else box),
        "lineOrder": ("lineOrder", b"\0"),
        "pixelAspectRatio": ("float", struct.pack("<f", 1)),
        "screenWindowCenter": ("v2f", bytes(8)),
        "screenWindowWidth": ("float", struct.pack("<f", 1)),
    }
    header = b"v/1\1\2\4\0\0"
    for name, (kind, value) in attributes.items():
        header += f"{name}\0{kind}\0".encode() + struct.pack("<i", len(value)) + value
    rows = [b"".join(array[y].tobytes() for array in channels.values()) for y in range(height)]
    chunks = [struct.pack("<ii", top + y, len(row)) + row for y, row in enumerate(rows)]
    offsets = len(header) + 1 + 8 * height + np.arange(height, dtype="<u8") * len(chunks[0])
    return header + b"\0" + offsets.tobytes() + b"".join(chunks)


def layer(prefix, pixels, names="RGBA"):
    return {prefix + name: plane for name, plane in zip(names, pixels.transpose(2, 0, 1), strict=False)}


def light_in(file, width):
    """Decodes with FFmpeg, and returns RGBA."""
    kind = (
        "gbrapf32le"
        if b"A\0\1\0\0\0" in (head := file.read_bytes()[:200]) or b"A\0\2\0\0\0" in head
        else "gbrpf32le"
    )
    planes = raw(file, kind).view(np.float32).reshape(len(kind) - 6, -1, width)
    return planes[[2, 0, 1, *range(3, len(planes))]].transpose(1, 2, 0)


def render(channels=3, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 20, (6, 8, channels)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_exr_stays_linear_unclamped_and_premultiplied(copy, has_ffmpeg, tmp_path, dtype):
    pixels = render(4, dtype)
    pixels[..., 3] = np.linspace(0, 1, 8)  # The first column shines where nothing covers it.
    attributes = {"owner": ("string", b"a studio"), "focus": ("float", struct.pack("<f", 2.5))}
    source = written(tmp_path, exr(layer("", pixels), **attributes))
    result, notes = copy(source, "a.exr")
    np.testing.assert_allclose(light_in(result, 8), pixels, rtol=2e-5, atol=1e-6)
    assert "sees it encoded as sRGB" in notes and "left out" not in notes
    assert b"a studio" in result.read_bytes() and b"focus\0float\0\4\0\0\0\0\0\x20\x40" in result.read_bytes()
    halved, _ = copy(source, "b.exr", "--linear", "--range", "0..1", net=planar("y = Mul(x, half)", half=0.5))
    np.testing.assert_allclose(light_in(halved, 8), pixels * [0.5, 0.5, 0.5, 1], rtol=2e-5, atol=1e-6)
    np.testing.assert_allclose(
        light_in(copy(copy(source, "a.tif")[0], "c.exr")[0], 8), pixels, rtol=4e-5, atol=1e-6
    )


def test_exr_to_and_from_srgb(copy, has_ffmpeg, tmp_path):
    pixels = np.array([[[0.2140 / 2, 0, 4, 0.5]]], np.float32)
    result, notes = copy(written(tmp_path, exr(layer("", pixels))), "a.png")
    assert distance(Image.open(result), [[[127.5, 0, 255, 127.5]]]) <= 1 and "clipped" in notes
    np.testing.assert_allclose(light_in(copy(result, "a.exr")[0], 1), [[[0.107, 0, 0.5, 0.5]]], atol=1e-4)
    cut, _ = copy(written(tmp_path, exr(layer("", render()))), "b.exr", "--mask-as-alpha", net=constant(0.25))
    np.testing.assert_allclose(light_in(cut, 8)[..., :3], render() / 4, rtol=1e-4, atol=1e-6)


def test_exr_layers_feed_channels(copy, impasto, has_ffmpeg, tmp_path):
    colour, albedo, normal = render(), render(seed=1) / 20, render(seed=2) / 10 - 1
    layers = layer("View.Combined.", colour) | layer("View.Denoising Albedo.", albedo)
    file = written(
        tmp_path,
        exr(layers | layer("View.Normal.", normal, "XYZ") | {"View.Depth.Z": colour[..., 0]}),
        "r.exr",
    )
    body = "c, a, n, z = Split<axis = 1>(x, sizes) lit = Mul(c, a) y = Sum(lit, n, z)"
    net = planar(body, 10, sizes=np.array([3, 3, 3, 1]))
    guides = [
        f"--channel={at}={file}:{name}"
        for at, name in ((4, "denoising albedo"), (7, "Normal"), (10, "View.Depth"))
    ]
    result, notes = copy(
        file, "out.exr", *guides, "--linear", "--range", "0..1", "--out-range", "0..1", net=net
    )
    np.testing.assert_allclose(light_in(result, 8), colour * albedo + normal + colour[..., :1], atol=1e-4)
    assert "other layers" in notes
    np.testing.assert_allclose(light_in(copy(f"{file}:Normal", "n.exr")[0], 8), normal, atol=1e-5)
    assert "View.Normal" in impasto.refuses("run", "upscale2x", f"{file}:Mist", tmp_path / "x.exr")
    assert "also an input" in impasto.refuses("run", "upscale2x", f"{file}:Normal", file)


def test_the_display_window_of_an_exr(copy, has_ffmpeg, tmp_path):
    result, notes = copy(written(tmp_path, exr(layer("", render()), (-2, 1), (0, 0, 9, 4))), "a.exr")
    expected = np.pad(render()[:4, 2:], ((1, 0), (0, 4), (0, 0)))
    np.testing.assert_allclose(light_in(result, 10), expected, rtol=2e-5, atol=1e-6)
    assert "outside the display window" in notes


@pytest.mark.parametrize("kind", ["TIFF", "BMP", "GIF", "AVIF", "EXR"])
def test_a_cut_off_file_is_refused(impasto, copy, tmp_path, kind):
    content = exr(layer("", render())) if kind == "EXR" else encoded(noise(40, 30), kind)
    copy(written(tmp_path, content), "whole.png")
    error = impasto.refuses(
        "run", "upscale2x", written(tmp_path, content[: len(content) * 2 // 3]), tmp_path / "a.png"
    )
    assert "cut off" in error and not (tmp_path / "a.png").exists()


def test_a_folder_of_scans(copy, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.TIF", "b.bmp", "c.gif"):
        Image.fromarray(smooth()).save(tmp_path / "in" / name)
    Image.fromarray(smooth()).save(tmp_path / "in/d.NEF", "TIFF")
    result, notes = copy(tmp_path / "in", "out")
    assert sorted(file.name for file in result.iterdir()) == ["a.TIF", "b.bmp", "c.png"] and "d.NEF" in notes
