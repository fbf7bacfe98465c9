"""A picture's metadata, colour space and animation are preserved in every output format."""

import hashlib
import io
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from picture_files import (
    chunk,
    displayed,
    encoded,
    grey_profile,
    png_with,
    press_profile,
    segment,
    segments_of,
    written,
)
from PIL import Image, ImageCms, ImageSequence, IptcImagePlugin, PngImagePlugin

from small_models import distance, enlarge, flat, noise, planar, save

EXTENSIONS = ["png", "jpg", "webp"]
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, ORIENTATION = 0x011A, 0x011B, 0x0128, 0x0112
DC = "{http://purl.org/dc/elements/1.1/}"


@pytest.fixture
def double(impasto, tmp_path):
    """Runs a model, by default a 2x upscaler, on a file's bytes. The image gets `content` and `notes`."""

    def run(content, extension, net=None):
        output = tmp_path / f"out.{extension}"
        model = save(net or enlarge(), tmp_path)
        arguments = ["run", model, written(tmp_path, content), output, "--device", "cpu", "--range", "0..1"]
        notes = impasto(*arguments).stderr
        result = Image.open(io.BytesIO(output.read_bytes()))
        result.load()
        result.content, result.notes = output.read_bytes(), notes
        return result

    return run


def packet(attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:dc="{DC[1:-1]}" {attributes}>{elements}</rdf:Description>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def xmp_texts(image, name):
    found = ElementTree.fromstring(image.info["xmp"]).iter(name)
    return [text for element in found for text in element.itertext()]


def dpi_of(image):
    exif = image.getexif()
    return [round(float(x), 1) for x in image.info.get("dpi") or (exif[X_RESOLUTION], exif[Y_RESOLUTION])]


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_the_print_size_stays(double, kind, extension):
    turned = Image.Exif()
    turned[ORIENTATION] = 6
    assert dpi_of(double(encoded(noise(8, 6), kind, dpi=(300, 150), exif=turned), extension)) == [300, 600]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_resolution_in_exif_is_scaled_too(double, extension):
    exif = Image.Exif()
    exif.update({X_RESOLUTION: 100.0, Y_RESOLUTION: 100.0, RESOLUTION_UNIT: 3})
    result = double(encoded(noise(8, 6), "WEBP", exif=exif), extension)
    assert dpi_of(result) == [508, 508]
    tags = result.getexif()
    assert tags[X_RESOLUTION] * (2.54 if tags[RESOLUTION_UNIT] == 3 else 1) == pytest.approx(508)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_xmp_is_kept_byte_for_byte(double, kind, extension):
    xmp = packet('dc:source="Köln &amp; a pier"')
    assert double(encoded(noise(8, 6), kind, xmp=xmp), extension).info["xmp"] == xmp


def test_a_motion_photo(double):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    xmp = packet(
        'xmlns:g="http://ns.google.com/photos/1.0/camera/" g:MotionPhoto="1" dc:source="a pier" '
        'xmlns:p="http://ns.google.com/photos/1.0/panorama/" p:FullPanoWidthPixels="60"',
        '<Orientation xmlns="http://ns.adobe.com/tiff/1.0/">6</Orientation>',
    )
    result = double(encoded(noise(8, 6), "JPEG", xmp=xmp, exif=exif) + b"\0\0\0\x18ftypmp42clip", "jpg")
    assert "left out the motion photo's clip" in result.notes
    description = ElementTree.fromstring(result.info["xmp"])[0][0]
    assert list(description.attrib.values()) == ["a pier", "120"] and len(description) == 0


def test_xmp_that_is_larger_than_a_jpeg_segment(double):
    history = "x" * 150_000
    xmp = packet(elements=f"<dc:source>a pier</dc:source><dc:relation>{history}</dc:relation>")
    jpeg = double(encoded(noise(8, 6), "WEBP", xmp=xmp), "jpg")
    standard, *pieces = (data.split(b"\0", 1)[1] for data in segments_of(jpeg.content, 0xE1))
    digest = hashlib.md5(b"".join(piece[40:] for piece in pieces)).hexdigest().upper().encode()
    assert b"a pier" in standard and digest in standard
    assert [piece[:32] for piece in pieces] == [digest] * 3
    joined = double(jpeg.content, "webp")
    assert xmp_texts(joined, DC + "relation") == [history] and b"HasExtendedXMP" not in joined.content


def test_iptc(double):
    fields = [(25, b"harbour"), (25, b"K\xf6ln"), (55, b"19991231"), (60, b"235958+0100")]
    record = b"".join(struct.pack(">BBBH", 0x1C, 2, number, len(text)) + text for number, text in fields)
    blocks = b"8BIM\x04\x0c\0\0\0\0\0\x09thumbnail\0" + b"8BIM\x04\x04\0\0" + struct.pack(">I", len(record))
    source = encoded(noise(8, 6), "JPEG", extra=segment(0xED, b"Photoshop 3.0\0" + blocks + record))
    for content in source, double(source, "png").content:
        result = double(content, "jpg")
        assert IptcImagePlugin.getiptcinfo(result)[2, 25] == [b"harbour", b"K\xf6ln"]
        assert b"thumbnail" not in result.content
    webp = double(source, "webp")
    assert xmp_texts(webp, DC + "subject") == ["harbour", "Köln"]
    assert b">1999-12-31T23:59:58+01:00<" in webp.info["xmp"] and "left out" not in webp.notes


def test_texts(double):
    texts = {"Title": "</dc:title> & 港", "Author": "Zoë", "parameters": "steps: 20", "Comment": "low tide"}
    info = PngImagePlugin.PngInfo()
    for keyword, text in texts.items():
        info.add_text(keyword, text, zip=keyword != "Author")
    source = encoded(noise(8, 6), "PNG", pnginfo=info)
    assert double(source, "png").text == texts
    jpeg, webp = double(source, "jpg"), double(source, "webp")
    for result in jpeg, webp:
        assert xmp_texts(result, DC + "title") + xmp_texts(result, DC + "creator") == [texts["Title"], "Zoë"]
    assert list(segments_of(jpeg.content, 0xFE)) == [b"parameters: steps: 20", b"low tide"]
    assert xmp_texts(webp, "{http://ns.adobe.com/exif/1.0/}UserComment") == [
        "parameters: steps: 20\nlow tide"
    ]
    commented = encoded(noise(8, 6), "JPEG", comment="low\0tide 港\0".encode())
    assert double(commented, "png").text == {"Comment": "low tide 港"}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (png_with(noise(8, 6), chunk(b"npTc", b"nine")), "the PNG chunk npTc"),
        (png_with(noise(8, 6), chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)), "the damaged PNG chunk tEXt"),
        (png_with(noise(8, 6), chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(65 << 20), 1))), "PNG text"),
        (encoded(noise(8, 6), "JPEG", extra=segment(0xE5, b"private")), "the JPEG segment APP5"),
        (encoded(noise(8, 6), "JPEG") * 2, "the further pictures"),
        (encoded(noise(8, 6), "WEBP") + b"more", "the data after"),
    ],
    ids=range(6),
)
def test_dropped_metadata_is_reported(double, content, name):
    assert f"left out {name}" in double(content, "png").notes


def srgb(light):
    light = np.clip(light, 0, 1)
    return 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def linear(code):
    return ((np.array(code) / 255 + 0.055) / 1.055) ** 2.4


COLOUR = np.array([180, 110, 70])
P3_POINTS = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])


@pytest.mark.parametrize("extension", ["jpg", "webp"])
@pytest.mark.parametrize(
    ("chunks", "light"),
    [
        ({b"gAMA": struct.pack(">I", 100000)}, COLOUR / 255),
        ({b"gAMA": struct.pack(">I", 100000), b"sRGB": b"\0"}, linear(COLOUR)),
        ({b"gAMA": struct.pack(">I", 50000), b"cHRM": P3_POINTS}, P3_TO_SRGB @ (COLOUR / 255) ** 2),
        ({b"cICP": bytes([12, 13, 0, 1])}, P3_TO_SRGB @ linear(COLOUR)),
        ({b"cICP": bytes([1, 8, 0, 0])}, (COLOUR - 16) / 219),
    ],
    ids=["gamma", "sRGB first", "primaries", "code points", "narrow range"],
)
def test_png_colour_tags_display_the_same(double, chunks, light, extension):
    result = double(png_with(flat(COLOUR), *map(chunk, chunks, chunks.values())), extension)
    assert distance(displayed(result)[0, 0], srgb(light)) <= 2


def test_sixteen_bits_keep_their_shadows(double):
    deep = np.full((6, 8), 100, np.uint16)
    result = double(png_with(deep, chunk(b"gAMA", struct.pack(">I", 100000))), "webp")
    assert distance(displayed(result)[0, 0], srgb(np.full(3, 100 / 65535))) <= 1


def test_hdr_is_tone_mapped(double):
    hundred_nits = np.full((6, 8), round(0.50808 * 65535), np.uint16)
    result = double(png_with(hundred_nits, chunk(b"cICP", bytes([9, 16, 0, 1]))), "jpg")
    assert distance(displayed(result)[0, 0], srgb(np.full(3, 100 / 203))) <= 2
    assert "tone mapped" in result.notes


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("gains_colour", [False, True])
def test_a_grey_profile_suits_the_result(double, extension, gains_colour):
    tint = np.array([1, 1, 0.5 if gains_colour else 1])
    net = planar("y = Mul(x, tint)", tint=tint.reshape(1, 3, 1, 1).astype(float))
    source = encoded(np.full((6, 8), 100, np.uint8), "PNG", icc_profile=grey_profile(1))
    result = double(source, extension, net)
    assert result.mode == ("RGB" if gains_colour or extension == "webp" else "L")
    assert distance(displayed(result)[0, 0], srgb(tint * 100 / 255)) <= 2


def test_a_colour_profile_suits_a_grey_result(double):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    net = planar("y = Conv(x, mean)", outputs=1, mean=np.full((1, 3, 1, 1), 1 / 3))
    result = double(encoded(flat((90, 90, 90)), "PNG", icc_profile=profile), "png", net)
    assert (
        result.info["icc_profile"][16:20] == b"GRAY" and distance(displayed(result), flat((90, 90, 90))) <= 1
    )


def test_cmyk_is_converted_through_its_profile(double):
    stream = io.BytesIO()
    Image.new("CMYK", (8, 8), (200, 30, 90, 20)).save(stream, "JPEG", icc_profile=press_profile())
    source = Image.open(stream)
    assert distance(displayed(source), source.convert("RGB")) > 20
    assert distance(displayed(double(stream.getvalue(), "png"))[0, 0], displayed(source)[0, 0]) <= 2


def test_a_profile_that_is_too_large_for_jpeg_is_applied(double):
    profile = grey_profile(1) + bytes(17 << 20)
    source = png_with(np.full((6, 8), 100, np.uint8), chunk(b"iCCP", b"a\0\0" + zlib.compress(profile, 1)))
    assert distance(displayed(double(source, "jpg"))[0, 0], srgb(np.full(3, 100 / 255))) <= 1


def frames_of(image):
    """Yields each frame's RGBA pixels, with transparent ones zeroed, and its delay."""
    for frame in ImageSequence.Iterator(image):
        pixels = np.asarray(frame.convert("RGBA"))
        yield pixels * (pixels[..., 3:] > 0), frame.info["duration"]


def animation(kind, channels, **options):
    frames = [noise(12, 10, channels) for _ in range(4)]
    for step, frame in enumerate(frames):
        frame[..., 3:] = 255
        frame[2:6, 2 * step : 2 * step + 3] = 0
    rest = [Image.fromarray(frame) for frame in frames[1:]]
    options |= {"save_all": True, "append_images": rest, "duration": [40, 70, 1500, 10], "loop": 3}
    return encoded(frames[0], kind, lossless=True, **options)


@pytest.mark.parametrize("extension", ["png", "webp"])
@pytest.mark.parametrize(
    "content",
    [
        animation("PNG", 3),
        animation("PNG", 4, disposal=[0, 2, 1, 0]),
        animation("WEBP", 3),
        animation("WEBP", 4),
    ],
    ids=range(4),
)
def test_animations_keep_their_frames(double, content, extension):
    result = double(content, extension, planar("y = Mul(x, half)", half=0.5))
    assert result.n_frames == 4 and result.info["loop"] == 3
    source = Image.open(io.BytesIO(content))
    for (pixels, delay), (original, wanted) in zip(frames_of(result), frames_of(source), strict=True):
        assert distance(pixels, original * [0.5, 0.5, 0.5, 1]) <= 0.5 and delay == wanted


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_an_animation_becomes_a_video(impasto, tmp_path, kind):
    source = written(tmp_path, animation(kind, 3), f"in.{kind}")
    command = ["run", save(enlarge(), tmp_path), source, "--device", "cpu"]
    assert "2 frames" in impasto(*command, tmp_path / "out.y4m", "--start", 0.04, "--end", 1).stderr
    result = impasto.attempt(*command, tmp_path / "out.gif")
    if "has no FFmpeg" in result.stderr:
        pytest.skip(result.stderr)
    gif = Image.open(tmp_path / "out.gif")
    assert gif.info["loop"] == 2  # GIF counts the repeats.
    for (pixels, delay), (original, wanted) in zip(
        frames_of(gif), frames_of(Image.open(source)), strict=True
    ):
        assert distance(pixels, original.repeat(2, 0).repeat(2, 1)) == 0 and delay == wanted


def test_frames_that_blend(double):
    red, half_blue = flat((255, 0, 0, 255)), Image.fromarray(flat((0, 0, 255, 51)))
    result = double(encoded(red, "PNG", save_all=True, append_images=[half_blue], blend=1), "png")
    result.seek(1)
    assert result.getpixel((0, 0)) == (204, 0, 51, 255)


def test_an_animation_into_jpeg(double):
    assert "only the first of the animation's 4 frames" in double(animation("PNG", 3), "jpg").notes


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_a_truncated_animation(impasto, tmp_path, kind):
    source = written(tmp_path, animation(kind, 3)[:-30])
    assert "cut off" in impasto.refuses("run", save(enlarge(), tmp_path), source, tmp_path / "out.png")
    assert Image.open(tmp_path / "out.partial.png").n_frames == 3
