"""Video output displays correctly: pixel formats, colour tags, HDR, alpha and aspect ratio."""

import numpy as np
import pytest
from clips import Clip
from ffmpeg_tools import PATTERN, displayed_pixel, ffmpeg, probe, raw
from PIL import Image, ImageSequence

from small_models import distance, enlarge, planar, unit_filter


@pytest.mark.parametrize(
    ("name", "pixels", "codec"),
    [
        ("out.mkv", "yuv420p10le", ["--codec", "libx265"]),
        ("out.mp4", "yuv444p", []),
        ("out.mkv", "gbrp16le", []),
        ("out.y4m", "yuv420p10le", []),
    ],
)
def test_the_pixel_format_is_chosen(make, run, name, pixels, codec):
    source = make("in.mp4", "-i", "-", "-qp", 0, input=bytes(Clip.flat([(90, 100, 160)], 32, 32)))
    result, _ = run(source, name, "--pixel-format", pixels, *codec)
    assert probe(result)[0]["pix_fmt"] == pixels and distance(raw(result), raw(source)) <= 3


def test_ten_bits_hold_what_eight_cannot(make, run):
    source = make(
        "in.mkv", "-i", "-", "-c:v", "ffv1", input=bytes(Clip.flat([(y, 128, 128) for y in range(20, 24)]))
    )
    result, _ = run(source, "out.mkv", "--pixel-format", "yuv420p10le", net=planar("y = Mul(x, f)", f=0.25))
    assert raw(result, "yuv420p10le").reshape(4, -1)[:, 0].tolist() == [68, 69, 70, 71]


@pytest.mark.parametrize(("name", "codec"), [("in.gif", "gif"), ("in.mov", "png"), ("in.mkv", "ffv1")])
def test_rgb_becomes_420_in_h264(make, run, name, codec):
    source = make(name, "-f", "lavfi", "-i", "color=red:s=32x32:d=0.1,format=rgb24", "-c:v", codec)
    result, _ = run(source, "out.mp4")
    assert (probe(result)[0]["codec_name"], probe(result)[0]["pix_fmt"]) == ("h264", "yuv420p")
    assert distance(raw(result)[:3], raw(source)[:3]) <= 4


@pytest.mark.parametrize(("name", "codec"), [("out.avi", "ffv1"), ("out.mov", "mpeg4"), ("out.y4m", None)])
@pytest.mark.parametrize(
    ("red", "size", "tag", "assumed"),
    [
        ((81, 90, 240), (528, 16), "unknown", "bt709"),
        ((63, 102, 240), (32, 16), "bt709", "bt601"),
    ],
)
def test_untagged_results_have_the_colours_that_players_assume(
    make, run, name, codec, red, size, tag, assumed
):
    clip = bytes(Clip.flat([red], *size))
    tagging = ["-vf", f"setparams=colorspace={tag}", "-colorspace", tag]
    source = make("in.mkv", "-i", "-", "-c:v", "ffv1", *tagging, input=clip)
    result, _ = run(source, name, *(["--codec", codec] if codec else []), net=enlarge())
    assert distance(displayed_pixel(result, assumed), (255, 0, 0)) <= 4


def test_full_range_becomes_limited_where_it_cannot_be_tagged(run, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.greys([30])))
    result, _ = run(tmp_path / "in.y4m", "out.avi", "--codec", "ffv1")
    assert distance(displayed_pixel(result, "bt601"), [30] * 3) <= 1


@pytest.fixture
def hdr10(make):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    tags = "colorprim=bt2020:transfer=smpte2084:colormatrix=bt2020nc"
    x265 = [
        "-c:v",
        "libx265",
        "-x265-params",
        f"log-level=none:{tags}:master-display={display}:max-cll=900,400",
    ]
    return make("hdr.mkv", *PATTERN, "-t", 0.08, "-s", "64x64", "-pix_fmt", "yuv420p10le", *x265)


def bitstream_hdr(make, file, extension):
    """Returns the HDR metadata of the first frame in the raw bitstream, without the container."""
    frame = probe(make(f"bare.{extension}", "-i", file, "-c", "copy"), "frames")[0]
    kinds = ("Mastering display metadata", "Content light level metadata")
    data = [each for each in frame["side_data_list"] if each["side_data_type"] in kinds]
    return frame["color_primaries"], frame["color_transfer"], {k: v for each in data for k, v in each.items()}


@pytest.mark.parametrize("steps", [["out.mp4"], ["between.y4m", "out.mkv"]])
def test_hdr10_reaches_the_bitstream(make, run, hdr10, steps):
    result = hdr10
    for name in steps:
        options = (
            [] if name.endswith("y4m") else ["--codec", "hevc", "--codec-option", "x265-params=bframes=0"]
        )
        result, notes = run(result, name, *options)
        assert "HDR (PQ)" in notes and len(raw(result)) == 2 * 64 * 64 * 3
    expected = bitstream_hdr(make, hdr10, "hevc")
    assert bitstream_hdr(make, result, "hevc") == expected and expected[2]["max_content"] == 900


def test_hdr10_reaches_an_av1_bitstream(run, hdr10):
    if b"libsvtav1" not in ffmpeg("-encoders"):
        pytest.skip("FFmpeg lacks SVT-AV1")
    result, _ = run(hdr10, "out.mkv", "--codec", "libsvtav1", "--codec-option", "preset=12")
    bare = ffmpeg("-i", result, "-c", "copy", "-f", "obu", "-")
    # Metadata OBU type 1 is the light level. Type 2 is the mastering display, red first, in units of 2^-16.
    assert b"\1" + np.array([900, 400], ">u2").tobytes() in bare
    assert b"\2" + round(0.68 * 65536).to_bytes(2, "big") in bare


def test_hdr10_reaches_an_h264_bitstream(run, hdr10):
    result, _ = run(hdr10, "out.mkv", "--codec", "libx264")
    bare = ffmpeg("-i", result, "-c", "copy", "-f", "h264", "-")
    assert np.array([13250, 34500, 7500, 3000, 34000, 16000], ">u2").tobytes() in bare
    assert np.array([900, 400], ">u2").tobytes() in bare


@pytest.mark.parametrize(
    ("name", "options"),
    [("out.mp4", []), ("out.mp4", ["--codec", "vp9"]), ("out.y4m", ["--pixel-format", "yuv420p"])],
)
def test_a_cut_out_without_alpha_lies_on_white(make, run, name, options):
    source = make("in.mp4", "-i", "-", "-qp", 0, input=bytes(Clip.flat([(60, 128, 128)] * 2, 32, 32)))
    green = planar("y = Conv(x, green)", outputs=1, green=unit_filter()[1:2])
    result, notes = run(source, name, "--mask-as-alpha", *options, net=green)
    assert distance(raw(result)[:3], [0.2 * 51 + 0.8 * 255] * 3) <= 2 and "over white" in notes


@pytest.mark.parametrize("second", [["-s", "32x32", "-aspect", "1"], ["-s", "64x32", "-aspect", "1"]])
def test_a_change_of_aspect_ratio_is_pillarboxed(make, run, tmp_path, second):
    white = ["-f", "lavfi", "-i", "color=white:s=64x32:d=0.4", "-c:v", "libx264"]
    parts = [make("a.ts", *white).read_bytes(), make("b.ts", *white, *second).read_bytes()]
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    frames = raw(run(tmp_path / "in.ts", "out.y4m")[0], "gray").reshape(20, 32, 64)
    assert distance(frames[0], np.full((32, 64), 255)) <= 2
    assert distance(frames[-1], np.pad(np.full((32, 32), 255), [(0, 0), (16, 16)])) <= 2


def gif_content(file):
    """Returns the frames' delays and their RGBA pixels, with transparent ones zeroed."""
    with Image.open(file) as gif:
        frames = [
            (each.info["duration"], np.array(each.convert("RGBA"))) for each in ImageSequence.Iterator(gif)
        ]
    return [delay for delay, _ in frames], np.array([rgba * (rgba[..., 3:] > 0) for _, rgba in frames])


@pytest.mark.parametrize("loop", [None, 0, 3])
def test_a_gif_keeps_its_colours_transparency_delays_and_loops(run, tmp_path, loop):
    random, frames = np.random.default_rng(0), []
    for step in range(3):
        indices = np.arange(256, dtype=np.uint8).reshape(16, 16)
        indices[4 * step : 4 * step + 2] = 0
        frames.append(Image.fromarray(indices).convert("P"))
        frames[-1].putpalette(random.integers(0, 256, 768, np.uint8).tobytes())
    source = tmp_path / "in.gif"
    options = {"duration": [30, 250, 1200], "transparency": 0, "disposal": 2, "optimize": False}
    frames[0].save(
        source, save_all=True, append_images=frames[1:], **options, **({} if loop is None else {"loop": loop})
    )
    result, _ = run(source, "out.gif")
    delays, pixels = gif_content(result)
    assert delays == [30, 250, 1200] and np.array_equal(pixels, gif_content(source)[1])
    assert np.array_equal(raw(result, "rgba"), raw(source, "rgba"))
    with Image.open(result) as gif:
        assert gif.info.get("loop") == loop


def test_a_video_becomes_a_gif_with_its_own_colours(make, run):
    source = make("in.mkv", *PATTERN, "-t", 0.2, "-pix_fmt", "yuv444p")
    result, notes = run(source, "out.gif")
    assert np.abs(raw(result).astype(int) - raw(source)).mean() < 2 and "dithered" in notes
