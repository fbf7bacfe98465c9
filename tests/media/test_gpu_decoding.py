"""A GPU's decoder gives the frames that software gives, or leaves the rest of the video to software."""

import numpy as np
import pytest
from ffmpeg_tools import probe, raw
from test_frame_rate import CROSSFADE
from test_resume import SLOW, finish_with_interruptions

from small_models import identity, save

H264 = ["-c:v", "libx264", "-g", 12]
HEVC = ["-c:v", "libx265", "-x265-params", "log-level=none:keyint=12"]
VP9 = ["-c:v", "libvpx-vp9", "-cpu-used", 8]


def pattern(size="322x182", seconds=2):
    return ["-f", "lavfi", "-i", f"testsrc2=size=320x180:rate=25:duration={seconds},scale={size}"]


@pytest.fixture
def decode(has_ffmpeg, cuda, impasto, tmp_path):
    """Returns a function that requires one result from both decoders, and tells whether the GPU began."""

    def with_both(source, *options):
        command = ["run", save(identity(), tmp_path), source, "--device", cuda, "--codec", "ffv1", *options]
        gpu = impasto.attempt(*command, tmp_path / "gpu.mkv")
        software = impasto.attempt(*command, tmp_path / "software.mkv", "--no-gpu-decoding")
        assert "decoded there" not in software.stderr
        assert gpu.returncode == software.returncode, gpu.stderr
        stream, expected = (probe(tmp_path / name)[0] for name in ("gpu.mkv", "software.mkv"))
        assert stream == expected
        assert np.array_equal(
            *(raw(tmp_path / name, stream["pix_fmt"]) for name in ("gpu.mkv", "software.mkv"))
        )
        return "decoded there" in gpu.stderr

    return with_both


@pytest.mark.parametrize(
    "name, encoding",
    [
        ("a.mp4", H264),
        ("a.ts", [*H264, "-x264-params", "open-gop=1"]),
        ("full.mp4", [*H264, "-pix_fmt", "yuvj420p"]),
        ("lossless.mkv", [*H264, "-qp", 0]),
        ("hevc.mp4", HEVC),
        ("deep.mkv", [*HEVC, "-pix_fmt", "yuv420p10le"]),
        ("a.webm", VP9),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_gpu_decodes(make, decode, name, encoding):
    assert decode(make(name, *pattern(), *encoding))


@pytest.mark.parametrize("options", [["--start", 0.7, "--end", 1.5], ["--every", 3], ["--compare"]], ids=str)
def test_options(make, decode, options):
    assert decode(make("a.mp4", *pattern(), *H264), *options)


def test_a_new_frame_rate(make, decode, tmp_path):
    fade = save(CROSSFADE, tmp_path, "fade.onnx")
    assert decode(make("a.mp4", *pattern(), *H264), "--then", fade, "--fps", 60)


@pytest.mark.posix
def test_resume(make, cuda, impasto, tmp_path):
    source = make("a.mp4", *pattern(seconds=120), *H264, "-preset", "ultrafast")
    command = ["run", save(SLOW, tmp_path), source, "--device", cuda, "--codec", "ffv1"]
    assert "decoded there" in impasto(*command, tmp_path / "whole.mkv").stderr
    assert finish_with_interruptions([impasto.path, *command, tmp_path / "resumed.mkv"])
    assert np.array_equal(*(raw(tmp_path / name, "yuv420p") for name in ("resumed.mkv", "whole.mkv")))


@pytest.mark.parametrize(
    "name, size, encoding",
    [
        ("444.mp4", "320x180", [*H264, "-pix_fmt", "yuv444p"]),
        ("interlaced.mp4", "320x180", [*H264, "-flags", "+ildct"]),
        ("tiny.mp4", "16x16", H264),
        ("odd.webm", "321x181", VP9),
        ("mpeg2.mpg", "320x180", ["-c:v", "mpeg2video"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_software_decodes_the_rest(make, decode, name, size, encoding):
    assert not decode(make(name, *pattern(size), *encoding))


@pytest.mark.parametrize(
    "size, change",
    [("320x180", ["-pix_fmt", "yuv422p"]), ("320x180", ["-flags", "+ildct"]), ("240x180", [])],
    ids=str,
)
def test_a_stream_that_changes_on_the_way(make, decode, tmp_path, size, change):
    first = make("first.ts", *pattern("320x180"), *H264, "-x264-params", "open-gop=1")
    second = make("second.ts", *pattern(size), *H264, *change)
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert decode(tmp_path / "both.ts")


def test_a_truncated_file(make, decode):
    source = make("a.mp4", *pattern(), *H264, "-movflags", "faststart")
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    decode(source)
