"""Round trips of picture files through an identity model."""

import io
import resource
import struct
import zlib

import numpy as np
import pytest
from picture_files import encoded, written
from PIL import Image, ImageCms, ImageOps

from small_models import distance, flat, identity, noise, save

ORIENTATION = 0x0112
DATE = 0x0132


@pytest.fixture(scope="session")
def unchanged(tmp_path_factory):
    return ["run", save(identity(), tmp_path_factory.mktemp("identity")), "--device", "cpu"]


@pytest.fixture
def copy(impasto, unchanged, tmp_path):
    def copy_file(source, name="out.png", *options):
        notes = impasto(*unchanged, source, tmp_path / name, *options).stderr
        return Image.open(io.BytesIO((tmp_path / name).read_bytes())), notes

    return copy_file


@pytest.fixture
def refusal(impasto, unchanged, tmp_path):
    """Returns a function that gives the error message for a file's bytes."""

    def refused(content):
        (tmp_path / "bad file").write_bytes(content)
        line = impasto.refuses(*unchanged, tmp_path / "bad file", tmp_path / "out.png")
        assert "bad file" in line
        assert [file.name for file in tmp_path.iterdir()] == ["bad file"]
        return line

    return refused


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_png_colour_types(copy, tmp_path, mode):
    source = Image.fromarray(noise(13, 9, 4)).convert(mode)
    source.save(tmp_path / "in.png")
    assert distance(copy(tmp_path / "in.png")[0].convert("RGBA"), source.convert("RGBA")) == 0


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_colour_types(copy, tmp_path, mode, progressive):
    Image.fromarray(noise(21, 17)).convert(mode).save(tmp_path / "in.jpg", progressive=progressive)
    assert (
        distance(copy(tmp_path / "in.jpg")[0].convert("RGB"), Image.open(tmp_path / "in.jpg").convert("RGB"))
        <= 3
    )


def as_rgba(image):
    """Converts to 8-bit RGBA. Pillow scales 16-bit colour down by itself, but clips 16-bit grey."""
    if image.mode != "I;16":
        return np.asarray(image.convert("RGBA"))
    return np.asarray(Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGBA"))


def test_the_png_suite(copy, corpus):
    files = sorted((corpus / "formats/pngsuite").glob("[!x]*.png"))
    assert len(files) > 150
    for file in files:
        source, copied = ImageOps.exif_transpose(Image.open(file)), copy(file)[0]
        for key in ("gamma", "chromaticity"):
            assert copied.info.get(key) == source.info.get(key), file
        result = as_rgba(copied)
        if file.stem in ("tbbn0g04", "tbbn2c16", "tbgn2c16", "tbwn0g16"):
            # Pillow ignores a tRNS colour at bit depths other than 8.
            assert result[0, 0, 3] == 0 and result[16, 16, 3] == 255, file
            assert distance(result[..., :3], as_rgba(source)[..., :3]) == 0, file
        else:
            assert distance(result, as_rgba(source)) == 0, file


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("kind", "order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">"), ("WEBP", "<")])
def test_exif_orientation_is_applied_once(copy, tmp_path, orientation, kind, order):
    quarters = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)
    exif = Image.Exif()
    exif.endian = order
    exif[ORIENTATION] = orientation
    source = written(
        tmp_path, encoded(quarters.repeat(8, 0).repeat(16, 1), kind, exif=exif, subsampling=0, lossless=True)
    )
    result, _ = copy(source, "out.jpg")
    assert distance(result, ImageOps.exif_transpose(Image.open(source))) <= 3
    assert ORIENTATION not in result.getexif()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.webp"])
def test_the_icc_profile_is_kept(copy, tmp_path, kind, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    result, _ = copy(written(tmp_path, encoded(noise(8, 8), kind, icc_profile=profile)), name)
    assert result.info["icc_profile"] == profile


@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.webp"])
def test_the_rest_of_exif_is_kept(copy, tmp_path, name):
    exif = Image.Exif()
    exif.update({ORIENTATION: 6, DATE: "1999:12:31 23:59:59"})
    result, _ = copy(written(tmp_path, encoded(noise(8, 6), "JPEG", exif=exif)), name)
    assert result.size == (6, 8)
    assert dict(result.getexif()) == {DATE: "1999:12:31 23:59:59"}


def test_photos_in_every_exif_orientation(copy, corpus):
    files = sorted((corpus / "formats/exif").iterdir())
    assert len(files) == 8
    for file in files:
        result, _ = copy(file)
        assert distance(result, ImageOps.exif_transpose(Image.open(file))) <= 3, file
        assert ORIENTATION not in result.getexif()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_webp_is_lossless(copy, tmp_path, channels):
    source = written(tmp_path, encoded(noise(31, 17, channels), "PNG"))
    expected = Image.open(source).convert("RGBA")
    assert distance(copy(source, "out.WebP")[0].convert("RGBA"), expected) == 0
    assert distance(copy(tmp_path / "out.WebP")[0].convert("RGBA"), expected) == 0


@pytest.mark.parametrize("name", ["out.jpg", "out.webp"])
def test_quality(copy, tmp_path, name):
    source = written(tmp_path, encoded(noise(64, 64, 1), "PNG"))
    errors = [
        distance(copy(source, name, "--quality", q)[0].convert("L"), noise(64, 64, 1)) for q in (10, 100)
    ]
    assert errors[0] > 30 and errors[1] < 8


def test_a_quality_for_a_png_is_refused(impasto, unchanged, tmp_path):
    source = written(tmp_path, encoded(noise(8, 8), "PNG"))
    assert "PNG is lossless" in impasto.refuses(*unchanged, source, tmp_path / "out.png", "--quality", 50)


def test_jpeg_reports_lost_alpha_and_bit_depth(copy, tmp_path):
    result, notes = copy(written(tmp_path, encoded(flat((255, 0, 0, 128)), "PNG")), "out.jpg")
    assert distance(result, flat((255, 127, 127))) <= 2
    assert "over white" in notes
    result, notes = copy(written(tmp_path, encoded(np.full((6, 8), 100 * 257, np.uint16), "PNG")), "out.jpg")
    assert distance(result.convert("RGB"), flat((100, 100, 100))) == 0
    assert "16 bits" in notes


def test_unusual_file_names(copy, tmp_path):
    source = written(tmp_path, encoded(noise(8, 8), "PNG"), "été à {Köln} 100%.JPG")
    assert copy(source, "Größe ½ {0}.JPEG")[0].format == "JPEG"
    assert copy(source, "x" * 251 + ".PNG")[0].format == "PNG"


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("size", [14, 60])
def test_a_file_truncated_before_its_pixels(refusal, kind, size):
    assert "cut off" in refusal(encoded(noise(128, 128), kind)[:size])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_truncated_file_gives_its_rows(impasto, unchanged, tmp_path, kind, share):
    content = encoded(noise(128, 128), kind, subsampling=0, lossless=True)
    source, older = (
        written(tmp_path, content[: int(len(content) * share)]),
        written(tmp_path, b"old", "a.png"),
    )
    assert "cut off; wrote what it has" in impasto.refuses(*unchanged, source, older)
    rows = np.asarray(Image.open(tmp_path / "a.partial.png"))
    assert 128 * share - 20 < len(rows) < 128 and older.read_bytes() == b"old"
    assert distance(rows, np.asarray(Image.open(io.BytesIO(content)))[: len(rows)]) <= 2


def test_a_truncated_mask_is_refused(impasto, unchanged, tmp_path):
    content = encoded(noise(64, 64, 1), "PNG")
    source, mask = written(tmp_path, content), written(tmp_path, content[:2000], "mask.png")
    line = impasto.refuses(*unchanged, source, tmp_path / "a.png", "--channel", f"4={mask}")
    assert "mask.png as PNG: the file is cut off" in line


def test_a_progressive_jpeg_that_lacks_a_whole_scan_is_truncated(impasto, unchanged, tmp_path):
    content = encoded(noise(32, 32), "JPEG", progressive=True)
    source = written(tmp_path, content[: content.rindex(b"\xff\xda")])
    assert "cut off" in impasto.refuses(*unchanged, source, tmp_path / "a.png")
    assert Image.open(tmp_path / "a.partial.png").size == (32, 32)


@pytest.mark.parametrize(
    ("kind", "options", "missing"),
    [
        ("JPEG", {}, 1),
        ("JPEG", {"restart_marker_rows": 1}, 2),
        ("JPEG", {"progressive": True}, 2),
        ("PNG", {}, 12),
        ("PNG", {}, 3),
    ],
)
def test_a_file_that_lacks_only_its_end_marker(copy, tmp_path, kind, options, missing):
    content = encoded(noise(40, 40), kind, **options)
    assert distance(copy(written(tmp_path, content[:-missing]))[0], Image.open(io.BytesIO(content))) <= 2


def test_files_that_are_not_pictures(refusal):
    assert "empty" in refusal(b"")
    assert "is not a PNG, JPEG, WebP" in refusal(encoded(noise(8, 8), "PCX"))


def test_a_damaged_png(refusal):
    content = bytearray(encoded(noise(32, 32), "PNG"))
    content[len(content) // 2] ^= 0xFF
    assert "as PNG" in refusal(content)


def png_claiming(width, height):
    content = bytearray(encoded(noise(8, 8), "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return content


def test_a_header_that_claims_an_absurd_size(refusal):
    assert "past the limit" in refusal(png_claiming(2**31 - 1, 2**31 - 1))
    content = bytearray(encoded(noise(8, 8), "JPEG"))
    sides = content.index(b"\xff\xc0") + 5
    content[sides : sides + 4] = struct.pack(">HH", 65000, 65000)
    assert "past the limit" in refusal(content)


@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.webp"])
@pytest.mark.posix
def test_a_failed_write_leaves_the_older_file(impasto, unchanged, tmp_path, name):
    source, output = written(tmp_path, encoded(noise(200, 200), "PNG")), written(tmp_path, b"older", name)
    line = impasto.refuses(
        *unchanged, source, output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    )
    assert f"cannot write {output}: File too large" in line
    assert output.read_bytes() == b"older"
    assert sorted(tmp_path.iterdir()) == [source, output]


def test_outputs_that_cannot_be_written(impasto, unchanged, tmp_path):
    content = encoded(noise(8, 8), "PNG")
    source = written(tmp_path, content, "in.png")
    (tmp_path / "link.png").symlink_to(source)
    (tmp_path / "folder.png").mkdir()
    for name, cause in [
        ("in.png", "also an input"),
        ("link.png", "also an input"),
        ("out.pcx", "must end in .png"),
        ("absent/out.png", "absent/out.png: "),
        ("folder.png", "not a regular file"),
    ]:
        assert cause in impasto.refuses(*unchanged, source, tmp_path / name)
    assert source.read_bytes() == content
