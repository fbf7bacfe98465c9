"""Audio/video sync, timestamp discontinuities and deinterlacing."""

import numpy as np
import pytest
from clips import Clip
from ffmpeg_tools import PATTERN, audio_samples, ffmpeg, probe, raw, times

from small_models import distance, enlarge

# The video flashes and the audio beeps half a second into each second.
FLASHES = ["-f", "lavfi", "-i", "color=s=32x32:r=25:d=2,geq='if(between(mod(T,1),0.47,0.59),235,16)':128:128"]
BEEPS = ["-f", "lavfi", "-i", "aevalsrc='between(mod(t,1),0.48,0.6)*sin(6000*t)':s=48000:d=2"]


def onsets(is_on, seconds):
    starts = np.asarray(seconds)[is_on]
    return starts[np.diff(starts, prepend=-1) > 0.3]


def flashes(file):
    return onsets(raw(file, "gray")[:: 32 * 32] > 128, times(file))


def beeps(file):
    """Returns the start time of each beep, with the audio positioned by its timestamps."""
    timed = ["-copyts", "-af", "aresample=8000:async=1:min_hard_comp=0.005:first_pts=0"]
    samples = np.frombuffer(ffmpeg("-i", file, "-vn", *timed, "-f", "f32le", "-"), np.float32)
    return onsets(np.abs(samples) > 0.5, np.arange(len(samples)) / 8000)


@pytest.mark.parametrize(
    "offsets",
    [[3600], [0, 0, 0], [500, 20], [0, 3600], [95441.5]],
    ids=["late", "again", "back", "on", "wrap"],
)
@pytest.mark.parametrize("extension", ["mkv", "mp4"])
def test_timestamp_discontinuities_are_removed(make, run, tmp_path, offsets, extension):
    parts = [make("part.ts", *FLASHES, *BEEPS, "-output_ts_offset", each).read_bytes() for each in offsets]
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    result, _ = run(tmp_path / "in.ts", f"out.{extension}")
    assert len(times(result)) == 50 * len(offsets)
    assert distance(flashes(result), np.arange(2 * len(offsets)) + 0.5) < 0.1
    assert distance(beeps(result), flashes(result)) < 0.015


def test_a_time_range_refers_to_the_continuous_timeline(make, run, tmp_path):
    (tmp_path / "in.ts").write_bytes(make("part.ts", *FLASHES, *BEEPS).read_bytes() * 10)
    result, _ = run(tmp_path / "in.ts", "out.mkv", "--start", 18.2, "--end", 19.2)
    assert len(times(result)) == 25 and distance(beeps(result), flashes(result)) < 0.015


def test_one_damaged_timestamp_moves_nothing(make, run):
    source = make("in.ts", *FLASHES, *BEEPS, "-output_ts_offset", 60)
    content = bytearray(source.read_bytes())
    header = content.index(b"\0\0\1\xe0", int(probe(source, "packets", "-select_streams", "v")[25]["pos"]))
    # The third byte of the PTS and the DTS counts units of 2^14 ticks, so this subtracts 2.9 seconds.
    for field in (header + 11, header + 16):
        content[field] -= 16
    source.write_bytes(content)
    result, _ = run(source, "out.mkv")
    assert (
        distance(flashes(result), [0.49, 1.49]) < 0.015 and distance(beeps(result), flashes(result)) < 0.015
    )


def test_an_audio_gap_is_not_a_discontinuity(make, run):
    picture = ["-f", "lavfi", "-i", "color=s=32x32:r=2:d=16"]
    paused = ["-f", "lavfi", "-i", "sine=d=16,aselect='not(between(t,1,14))'"]
    source = make("in.ts", *picture, *paused, "-c:v", "libx264", "-bf", 0, "-pes_payload_size", 0)
    result, _ = run(source, "out.mkv")
    assert abs(times(result, "a:0")[-1] - 16) < 0.1 and abs(times(result)[-1] - 15.5) < 0.1


@pytest.mark.parametrize("extension", ["mkv", "mp4", "webm"])
def test_an_edit_list_trims_the_audio_too(make, run, extension):
    whole = make("whole.mp4", *FLASHES, *BEEPS, "-sc_threshold", 0)
    result, _ = run(make("in.mp4", "-ss", 1, "-i", whole, "-c", "copy"), f"out.{extension}")
    assert abs(len(audio_samples(result)) / 8000 - 1) < 0.05
    assert distance(flashes(result), [0.48]) < 0.015 and distance(beeps(result), [0.48]) < 0.015


@pytest.mark.parametrize(
    ("rate", "before", "after"),
    [(25, "01:00:00:20", "01:00:01:20"), ("30000/1001", "00:00:59;10", "00:01:00;12")],
)
def test_the_timecode_follows_the_start(make, run, rate, before, after):
    result, notes = run(make("in.mov", *PATTERN, "-r", rate, "-timecode", before), "out.mov", "--start", 1)
    assert probe(result)[0]["tags"]["timecode"] == after and "dropped" not in notes


def moving_bar(width, height, count):
    frames = np.full((count, height, width), 16, np.uint8)
    for step, frame in enumerate(frames):
        frame[:, 4 * step : 4 * step + 16] = 235
    return bytes(Clip.make([[frame] for frame in frames], "mono", "F50:1 XCOLORRANGE=LIMITED"))


def interlaced(make, name, order, *options, size=(64, 48)):
    weave = f"format=yuv420p,interlace=scan={order}:lowpass=0"
    return make(name, "-i", "-", "-vf", weave, *options, input=moving_bar(*size, 10))


def bar_positions(file):
    """Returns the bar's left edge in each frame, which must be the same in all rows but the outermost."""
    stream = probe(file)[0]
    edges = (raw(file, "gray").reshape(-1, stream["height"], stream["width"]) > 128).argmax(axis=2)[:, 4:-4]
    assert (edges == edges[:, :1]).all(), "the frames are combed"
    return edges[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "order", "options", "size"),
    [
        ("in.mpg", "tff", ["-c:v", "mpeg2video", "-q", 1, "-flags", "+ildct+ilme"], (64, 48)),
        ("in.ts", "bff", ["-c:v", "libx264", "-flags", "+ildct+ilme"], (64, 48)),
        ("in.mp4", "tff", ["-flags", "+ildct+ilme"], (64, 48)),
        ("in.dv", "bff", [], (720, 576)),
        ("in.mkv", "bff", ["-c:v", "huffyuv", "-field_order", "bb"], (64, 48)),
        ("in.y4m", "tff", [], (64, 48)),
    ],
)
def test_each_field_becomes_a_frame(make, run, name, order, options, size):
    result, notes = run(interlaced(make, name, order, *options, size=size), "out.mkv", "--codec", "ffv1")
    assert bar_positions(result) == list(range(0, 40, 4)) and "deinterlaced" in notes
    assert distance(times(result), np.arange(10) / 50) < 1e-6
    assert probe(result)[0]["field_order"] == "progressive"


def test_deinterlacing_can_be_forced(make, run, tmp_path):
    source = interlaced(make, "in.y4m", "tff")
    source.write_bytes(source.read_bytes().replace(b" It ", b" Ip ", 1))
    assert len(times(run(source, "out.mkv")[0])) == 5
    assert bar_positions(run(source, "out.y4m", "--deinterlace", "on")[0]) == list(range(0, 40, 4))


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize("extension", ["mp4", "ts"])
def test_the_interlaced_flag_is_kept_only_if_the_height_is(make, run, order, extension):
    source = interlaced(make, "in.y4m", order)
    frames = probe(run(source, f"out.{extension}", "--deinterlace", "off")[0], "frames")
    assert [(each["interlaced_frame"], each["top_field_first"]) for each in frames] == [
        (1, order == "tff")
    ] * 5
    frames = probe(run(source, f"out.{extension}", "--deinterlace", "off", net=enlarge())[0], "frames")
    assert [each["interlaced_frame"] for each in frames] == [0] * 5


@pytest.mark.parametrize("is_interlaced_first", [False, True])
def test_a_mix_of_interlaced_and_progressive_keeps_one_rate(make, run, tmp_path, is_interlaced_first):
    woven = interlaced(make, "a.ts", "tff", "-c:v", "libx264", "-flags", "+ildct+ilme").read_bytes()
    whole = make("b.ts", *PATTERN, "-c:v", "libx264", "-t", 0.2).read_bytes()
    later = make(
        "c.ts",
        "-i",
        "-",
        "-c",
        "copy",
        "-output_ts_offset",
        99,
        input=whole if is_interlaced_first else woven,
    )
    (tmp_path / "in.ts").write_bytes((woven if is_interlaced_first else whole) + later.read_bytes())
    count = 20 if is_interlaced_first else 10
    assert distance(times(run(tmp_path / "in.ts", "out.mkv")[0]), np.arange(count) * 0.4 / count) < 0.002
