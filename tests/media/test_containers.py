"""Video through FFmpeg's libraries. ffmpeg creates the inputs, and ffprobe inspects the outputs."""

import os
import resource
from fractions import Fraction

import numpy as np
import pytest
from clips import Clip, interrupt
from ffmpeg_tools import PATTERN, codecs, ffmpeg, probe, raw, times, tone

from small_models import distance, enlarge, identity, planar, save, unit_filter

pytestmark = pytest.mark.usefixtures("has_ffmpeg")


@pytest.mark.parametrize("extension", ["mkv", "mp4"])
def test_variable_frame_rate_and_an_audio_offset_survive(make, run, extension):
    uneven = "settb=1/1000,setpts='if(lt(N,3),40*N,if(lt(N,5),280+40*N,1000))',trim=end_frame=6"
    timing = ["-vf", uneven, "-fps_mode", "passthrough", "-enc_time_base", "1:1000"]
    source = make("in.mkv", *PATTERN, "-itsoffset", 0.2, *tone(), *timing, "-c:a", "ac3")
    result, _ = run(source, f"out.{extension}")
    assert times(result) == times(source) == [0, 0.04, 0.08, 0.4, 0.44, 1]
    assert distance(times(result, "a:0"), times(source, "a:0")) < 0.002 and times(source, "a:0")[0] > 0.19
    assert "uneven" in run(source, "out.y4m")[1]


@pytest.mark.parametrize("extension", ["mp4", "mov", "mkv", "ts", "avi", "webm", "y4m"])
def test_the_ntsc_rate_survives(make, run, extension):
    source = make("in.mp4", "-f", "lavfi", "-i", "testsrc2=size=64x48:rate=30000/1001", "-frames:v", 31)
    result, _ = run(source, f"Été 100%d: ok.{extension.upper()}")
    assert Fraction(probe(result)[0]["r_frame_rate"]) == Fraction(30000, 1001)
    assert np.abs(raw(result).astype(int) - raw(source)).mean() < 6
    if extension in ("mp4", "mov"):
        assert times(result) == times(source)
        assert probe(result)[0]["duration"] == probe(source)[0]["duration"]


@pytest.fixture
def film(make, tmp_path):
    """An MP4 file with two audio tracks, subtitles and chapters."""
    (tmp_path / "text.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nÉté <i>chaud</i>\n")
    (tmp_path / "about").write_text(
        ";FFMETADATA1\ntitle=Film\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=20\ntitle=One\n"
    )
    inputs = [*PATTERN, *tone(), *tone(880), "-i", tmp_path / "text.srt", "-i", tmp_path / "about"]
    maps = ["-map", 0, "-map", 1, "-map", 2, "-map", 3, "-map_metadata", 4, "-metadata:s:a:1", "language=fra"]
    return make("film.mp4", *inputs, *maps, "-c:s", "mov_text")


def audio_packets(file, track):
    return ffmpeg("-i", file, "-map", f"0:a:{track}", "-c", "copy", "-f", "data", "-")


@pytest.mark.parametrize(("extension", "subtitles"), [("mkv", "ass"), ("mp4", "mov_text")])
def test_audio_is_copied_and_subtitles_are_transcoded(film, run, extension, subtitles):
    result, notes = run(film, f"out.{extension}")
    assert codecs(result)[:4] == ["h264", "aac", "aac", subtitles]
    assert all(audio_packets(result, track) == audio_packets(film, track) for track in (0, 1))
    assert probe(result)[2]["tags"]["language"] == "fra"
    assert ("converted the subtitle" in notes) == (extension == "mkv") and "dropped" not in notes
    assert "Été <i>chaud</i>" in ffmpeg("-i", result, "-f", "srt", "-").decode()
    assert probe(result, "format")["tags"]["title"] == "Film"
    assert [chapter["tags"]["title"] for chapter in probe(result, "chapters")] == ["One"]


def test_audio_that_the_container_cannot_hold_is_transcoded(film, run):
    result, notes = run(film, "out.webm")
    assert codecs(result) == ["vp9", "opus", "opus", "webvtt"] and "converted the audio" in notes
    samples = np.frombuffer(
        ffmpeg("-i", result, "-map", "0:a:1", "-ar", 8000, "-f", "f32le", "-"), np.float32
    )
    assert abs(len(samples) / 8000 - 2) < 0.06
    assert np.abs(np.fft.rfft(samples[4000:12000])).argmax() == 880


def test_dropped_streams_are_reported(film, run):
    assert "dropped the audio in stream 2 (aac, fra)" in run(film, "out.y4m")[1]
    result, notes = run(film, "out.avi")
    assert "dropped the subtitle" in notes and len(codecs(result)) == 3


def test_a_time_range_cuts_every_stream(film, run):
    result, _ = run(film, "out.mkv", "--start", 1, "--end", 1.4, "--codec", "ffv1")
    assert distance(times(result), np.arange(10) * 0.04) < 1e-6
    assert times(result, "a:0")[0] < 0.03 and 0.37 < times(result, "a:0")[-1] < 0.4
    assert "00:00:00,000 --> 00:00:00,400" in ffmpeg("-i", result, "-f", "srt", "-").decode()


def test_a_late_start_is_exact(make, run):
    source = make(
        "in.ts",
        "-i",
        "-",
        "-c:v",
        "libx264",
        "-qp",
        0,
        "-r",
        5,
        input=bytes(Clip.flat([(y, 128, 128) for y in range(20, 220)], more="F5:1")),
    )
    result, _ = run(source, "out.y4m", "--start", 30, "--end", 30.6)
    assert Clip.parse(result.read_bytes()).levels() == [170, 171, 172]


FORMATS = [
    "yuv420p10le",
    "yuv422p",
    "yuv444p12le",
    "yuv440p",
    "yuv410p",
    "yuva420p",
    "gray",
    "gray10le",
    "bgr0",
    "gbrp10le",
]


@pytest.mark.parametrize("pixels", FORMATS)
def test_depth_and_chroma_survive(make, run, pixels):
    source = make(
        "in.mkv", "-i", "-", "-c:v", "ffv1", "-pix_fmt", pixels, input=bytes(Clip.noise("444p16", 32, 24))
    )
    result, _ = run(source, "out.mkv")
    assert (probe(result)[0]["codec_name"], probe(result)[0]["pix_fmt"]) == ("ffv1", pixels)
    compared = "rgb24" if pixels == "bgr0" else pixels
    assert distance(raw(result, compared), raw(source, compared)) == 0


@pytest.mark.parametrize("pixels", ["nv12", "yuyv422", "bgr24", "pal8"])
def test_packed_formats(make, run, pixels):
    source = make(
        "in.nut", "-i", "-", "-c:v", "rawvideo", "-pix_fmt", pixels, input=bytes(Clip.noise("444", 32, 24))
    )
    result, _ = run(source, "out.mkv", "--codec", "ffv1")
    compared = {"nv12": "yuv420p", "yuyv422": "yuv422p"}.get(pixels, "rgb24")
    assert distance(raw(result, compared), raw(source, compared)) == 0


def test_tags_survive(make, run):
    tags = "setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=smpte2084:range=pc"
    source = make("in.mp4", *PATTERN, "-vf", f"format=yuv422p10le,setsar=32/27,{tags}", "-frames:v", 3)
    for name in ("out.mp4", "out.mkv"):
        before, after = probe(source)[0], probe(run(source, name, net=enlarge())[0])[0]
        for key in (
            "color_space",
            "color_primaries",
            "color_transfer",
            "color_range",
            "pix_fmt",
            "sample_aspect_ratio",
        ):
            assert after[key] == before[key], key
        assert after["width"] == 128


@pytest.mark.parametrize(
    ("red", "tag", "size"), [((63, 102, 240), "bt709", (16, 8)), ((81, 90, 240), None, (720, 480))]
)
def test_the_result_is_tagged_with_the_matrix_that_was_used(make, run, red, tag, size):
    tagging = ["-vf", f"setparams=colorspace={tag}", "-colorspace", tag] if tag else []
    source = make("in.mkv", "-i", "-", "-c:v", "ffv1", *tagging, input=bytes(Clip.flat([red], *size)))
    result, _ = run(source, "out.mp4", "--quality", 100, net=enlarge())
    assert probe(result)[0]["color_space"] == (tag or "smpte170m")
    assert distance(raw(result)[:3], (255, 0, 0)) <= 3
    green = planar("y = Conv(x, green)", outputs=1, green=unit_filter()[1:2])
    assert distance(Clip.parse(run(source, "out.y4m", net=green)[0].read_bytes()).levels(), [16]) <= 1


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_survives_and_the_model_sees_upright(make, run, degrees):
    plain = make("plain.mp4", *PATTERN, "-frames:v", 1, "-pix_fmt", "yuv444p")
    source = make("in.mp4", "-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={degrees}")
    if "side_data_list" not in probe(source)[0]:
        source = make("in.mp4", "-display_rotation", degrees, "-i", plain, "-c", "copy")
    shift_down = planar(
        "y = Conv<pads = [4, 0, 0, 0]>(x, top)", top=np.pad(unit_filter(), [(0, 0), (0, 0), (0, 4), (0, 0)])
    )
    shape = (48, 64, 3) if degrees == 180 else (64, 48, 3)
    expected = raw(source).reshape(shape)[:-4]
    for name in ("out.mp4", "out.mkv", "out.y4m"):
        result, _ = run(source, name, net=shift_down)
        assert np.abs(raw(result).reshape(shape)[4:].astype(int) - expected).mean() < 6
    assert probe(result.with_suffix(".mp4"))[0]["side_data_list"] == probe(source)[0]["side_data_list"]


def test_codec_and_quality(make, run):
    source = make("in.mkv", *PATTERN, "-c:v", "ffv1", "-t", 0.4)
    for codec, name in [
        ("HEVC", "hevc"),
        ("libx264", "h264"),
        ("mpeg4", "mpeg4"),
        ("mjpeg", "mjpeg"),
        ("vp9", "vp9"),
    ]:
        sizes = [run(source, "out.mkv", "--codec", codec, "--quality", q)[0].stat().st_size for q in (10, 90)]
        assert codecs(source.with_name("out.mkv")) == [name] and sizes[1] > 1.5 * sizes[0]
        assert np.abs(raw(source.with_name("out.mkv")).astype(int) - raw(source)).mean() < 6
    result, _ = run(source, "out.mp4", "--codec-option", "profile=baseline")
    assert "Baseline" in probe(result)[0]["profile"]


def test_the_best_quality_is_not_taken_for_unset(make, run):
    if b"libsvtav1" not in ffmpeg("-encoders"):
        pytest.skip("FFmpeg lacks SVT-AV1")
    source = make("in.mkv", *PATTERN, "-s", "64x64", "-c:v", "ffv1", "-t", 0.2)
    options = ["--codec", "libsvtav1", "--codec-option", "preset=12", "--quality"]
    good, best = (run(source, "out.mkv", *options, quality)[0].stat().st_size for quality in (80, 100))
    assert best > good


def test_mov_gets_no_codec_that_only_mp4_holds(make, run):
    """Of the default encoders, only VP9's accepts yuv440p."""
    source = make("in.nut", *PATTERN, "-c:v", "rawvideo", "-pix_fmt", "yuv440p", "-t", 0.1)
    assert codecs(run(source, "out.mov")[0]) == ["h264"]


def test_a_failing_encoder_falls_back_to_the_next(make, run):
    """x265 rejects frames this small."""
    source = make("in.mkv", *PATTERN, "-c:v", "libx265", "-x265-params", "log-level=none", "-t", 0.1)
    result, notes = run(source, "out.mp4", "--scale", 0.125)
    assert codecs(result) == ["h264"] and "libx265 refuses" in notes


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_the_encoder_obeys_threads(make, run, codec):
    """x264 and x265 both write their settings into the bitstream."""
    source = make("in.mkv", *PATTERN, "-s", "64x256", "-t", 0.1)
    result, _ = run(source, "out.mkv", "--codec", codec, "--threads", 5)
    assert {"libx264": b" threads=5 ", "libx265": b" numa-pools=5 "}[codec] in result.read_bytes()


def test_odd_dimensions_and_lost_bit_depth_are_reported(make, run):
    source = make("in.mkv", *PATTERN, "-c:v", "ffv1", "-pix_fmt", "yuv420p10le", "-t", 0.1)
    assert "stretched the result to 68x50" in run(source, "out.mp4", "--scale", 1.05)[1]
    assert "cannot hold yuv420p10le" in run(source, "out.mp4", "--codec", "mpeg4")[1]


@pytest.mark.parametrize("extension", ["webm", "mov", "mkv"])
def test_a_mask_becomes_the_alpha(make, run, extension):
    source = make("in.mp4", "-i", "-", "-qp", 0, input=bytes(Clip.flat([(60, 128, 128)] * 2, 32, 32)))
    green = planar("y = Conv(x, green)", outputs=1, green=unit_filter()[1:2])
    result, _ = run(source, f"out.{extension}", "--mask-as-alpha", net=green)
    assert distance(Clip.parse(run(result, "back.y4m")[0].read_bytes()).colours()[0], (60, 128, 128, 51)) <= 2


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_ctrl_c_leaves_a_playable_file(impasto, tmp_path, extension):
    command = [impasto.path, "run", save(identity(), tmp_path), "--device", "cpu"]
    assert "is playable" in interrupt(command, Clip.greys(range(6)), tmp_path / f"out.{extension}")
    assert len(raw(tmp_path / f"out.{extension}", "gray")) == 5 * 16 * 8


def test_ctrl_c_keeps_older_files(impasto, tmp_path):
    command = [impasto.path, "run", save(identity(), tmp_path), "--device", "cpu"]
    older = [tmp_path / "out.mkv", tmp_path / "out.partial.mkv"]
    for file in older:
        file.write_bytes(b"older")
    assert "out.partial-2.mkv is playable" in interrupt(command, Clip.greys(range(6)), older[0])
    assert all(file.read_bytes() == b"older" for file in older)
    assert len(times(tmp_path / "out.partial-2.mkv")) == 5


@pytest.mark.parametrize("count", [25, 49])
@pytest.mark.parametrize("extension", ["mkv", "mp4", "avi", "flv", "ts", "gif"])
def test_a_truncated_file_gives_its_frames_and_fails(make, run, impasto, tmp_path, extension, count):
    options = {"mp4": ["-movflags", "faststart"], "gif": ["-map", 0]}.get(extension, [])
    source = make(f"in.{extension}", *PATTERN, *tone(), "-g", 5, *options)
    whole, notes = run(source, "out.mkv")
    older = whole.read_bytes()
    assert "cut off" not in notes
    packet = probe(source, "packets", "-select_streams", "v")[count]
    source.write_bytes(source.read_bytes()[: int(packet["pos"]) + int(packet["size"]) // 2])
    result = impasto.attempt("run", save(identity(), tmp_path), source, whole, "--device", "cpu")
    assert result.returncode == 1 and "cut off" in result.stderr
    assert whole.read_bytes() == older and len(times(tmp_path / "out.partial.mkv")) >= count
    assert "cut off" not in run(source, "start.mkv", "--end", 0.1)[1]


@pytest.mark.parametrize("extension", ["wmv", "ogv", "mpg", "webm"])
def test_truncation_is_detected_in_other_containers(make, run, impasto, tmp_path, extension):
    source = make(f"in.{extension}", *PATTERN, *tone())
    assert "cut off" not in run(source, "whole.mkv")[1]
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    result = impasto.attempt(
        "run", save(identity(), tmp_path), source, tmp_path / "out.mkv", "--device", "cpu"
    )
    assert result.returncode == 1 and "cut off" in result.stderr and len(times(tmp_path / "out.mkv")) > 0


def test_an_mp4_without_its_index(make, impasto, tmp_path):
    source = make("in.mp4", *PATTERN)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    assert "moov atom not found" in impasto.refuses("run", "upscale2x", source, tmp_path / "out.mp4")


def test_ffmpeg_that_cannot_be_loaded(make, impasto, tmp_path):
    source = make("in.mkv", *PATTERN)
    for version in range(57, 99):
        (tmp_path / f"libavutil.so.{version}").touch()
    without = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "needs FFmpeg" in impasto.refuses("run", "upscale2x", source, tmp_path / "out.y4m", env=without)


@pytest.mark.parametrize("channels", [1, 2, 6])
def test_pcm_audio_reaches_mp4(make, run, channels):
    source = make("in.mkv", *PATTERN, *tone(), "-c:a", "pcm_s16le", "-ac", channels)
    audio = probe(run(source, "out.mp4")[0])[1]
    assert audio["channels"] == channels and abs(float(audio["duration"]) - 2) < 0.05


@pytest.fixture
def covered(make):
    cover = make("cover.jpg", *PATTERN, "-frames:v", 1)
    maps = ["-map", 0, "-map", 1, "-map", 2, "-disposition:v:1", "attached_pic"]
    return make("covered.mp4", *PATTERN, *tone(), "-i", cover, *maps, "-c:v:1", "copy"), cover.read_bytes()


def test_a_cover_survives(covered, run):
    source, cover = covered
    for name in ("a.mp4", "b.mkv", "c.mkv", "d.mp4"):
        source, _ = run(source, name, "--start", 0.2)
        assert [stream["disposition"]["attached_pic"] for stream in probe(source)] == [0, 0, 1]
        assert cover in source.read_bytes()
    assert "dropped the cover" in run(source, "out.webm")[1]


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_a_second_video_stream_is_copied(make, run, extension):
    source = make("in.mkv", *PATTERN, "-map", 0, "-map", 0, "-g", 10, "-disposition:v:0", "default")
    result, _ = run(source, f"out.{extension}", net=enlarge())
    second = ["-map", "0:v:1", "-fps_mode", "passthrough", "-f", "rawvideo", "-"]
    assert [stream["width"] for stream in probe(result)] == [128, 64]
    assert ffmpeg("-i", result, *second) == ffmpeg("-i", source, *second)
    result, _ = run(source, f"out.{extension}", "--start", 1)
    rest = ffmpeg("-i", result, *second)
    assert ffmpeg("-i", source, *second).endswith(rest) and times(result)[0] == 0
    assert len(rest) // (64 * 48 * 3 // 2) == {"mp4": 25, "mkv": 20}[extension]


@pytest.mark.parametrize("extension", ["mp4", "mov", "mkv"])
def test_container_tags_survive(make, run, extension):
    tags = {
        "title": "a=b; 'c'",
        "com.apple.quicktime.make": "Maker",
        "creation_time": "2020-01-02T03:04:05.000000Z",
    }
    options = [word for key, value in tags.items() for word in ("-metadata", f"{key}={value}")]
    result, _ = run(make("in.mkv", *PATTERN, *options), f"out.{extension}")
    assert (
        tags.items() <= {key.lower(): value for key, value in probe(result, "format")["tags"].items()}.items()
    )


def test_errors_leave_the_existing_file(make, impasto, tmp_path):
    source, sound = make("in.mkv", *PATTERN, "-c:v", "ffv1"), make("sound.mkv", *tone())
    output = tmp_path / "out.mp4"
    output.write_bytes(b"older")
    (tmp_path / "text.mp4").write_text("no video")
    command = ["run", save(identity(), tmp_path), "--device", "cpu"]
    for arguments, cause in [
        ([source, source], "also an input"),
        ([sound, output], "no video stream"),
        ([tmp_path / "text.mp4", output], "cannot read"),
        ([tmp_path / "absent.mp4", output], "No such file"),
        ([source, tmp_path / "out.txt"], "must end in"),
        ([source, tmp_path / "out.mp3"], "must end in"),
        ([source, output, "--codec", "aac"], "no video encoder"),
        ([source, output, "--codec", "huffyuv"], "cannot hold huffyuv"),
        ([source, output, "--codec-option", "speling=1"], 'no option "speling"'),
        ([source, output, "--codec-option", "crf=low"], "libx264 refuses"),
        ([source, output, "--codec-option", "pixel_format=yuv420p10le"], "use --pixel-format"),
        ([source, output, "--pixel-format", "yuv421p"], "no pixel format"),
        (
            [source, output, "--pixel-format", "yuv444p", "--codec", "mpeg4"],
            "nearest that it takes is yuv420p",
        ),
    ]:
        assert cause in impasto.refuses(*command, *arguments)
    line = impasto.refuses(
        *command, source, output, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    )
    assert f"cannot write {output}: File too large" in line
    assert output.read_bytes() == b"older" and len(list(tmp_path.iterdir())) == 5


@pytest.mark.parametrize("name", ["cars.mp4", "signing.mkv"])
def test_real_clips(corpus, run, name):
    source = corpus / "video" / name
    result, _ = run(source, name, "--codec-option", "preset=ultrafast")
    assert times(result) == times(source) and codecs(result) == codecs(source)
    assert probe(result)[0]["pix_fmt"] == probe(source)[0]["pix_fmt"]
