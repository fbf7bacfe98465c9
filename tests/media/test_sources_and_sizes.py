"""Sequences, stills, folders of videos, pipes, and the sizes of videos."""

import subprocess

import numpy as np
import pytest
from clips import Clip
from ffmpeg_tools import PATTERN, audio_samples, codecs, probe, raw, times, tone
from PIL import Image

from small_models import distance, enlarge, flat, identity, noise, planar, save


def write_sequence(folder, numbers, **options):
    folder.mkdir()
    for number in numbers:
        Image.fromarray(flat([number % 256] * 3)).save(folder / f"é_{number:04}.png", **options)
    return folder / "é_%04d.png"


def test_a_sequence_keeps_its_numbers_and_metadata(impasto, tmp_path):
    source = write_sequence(tmp_path / "in", [7, 8, 10, 12345], dpi=(150, 150))
    (tmp_path / "in/é_9.png").write_text("another padding")
    notes = impasto("run", save(enlarge(), tmp_path), source, tmp_path / "new/%d.png").stderr
    assert sorted(int(file.stem) for file in (tmp_path / "new").iterdir()) == [7, 8, 10, 12345]
    result = Image.open(tmp_path / "new/10.png")
    assert distance(result, flat([10] * 3, 16, 12)) == 0 and round(result.info["dpi"][0]) == 300
    assert "skips" in notes and "4 frames" in notes


def test_a_sequence_to_a_video_and_back(impasto, tmp_path):
    net, source = save(identity(), tmp_path), write_sequence(tmp_path / "in", range(100, 110))
    impasto("run", net, source, tmp_path / "a.y4m", "--fps", "23.976", "--start", 0.2)
    assert Clip.parse((tmp_path / "a.y4m").read_bytes()).tag("F") == "24000:1001"
    (tmp_path / "f_09.png").write_text("from an earlier run")
    notes = impasto("run", net, tmp_path / "a.y4m", tmp_path / "f_%02d.png").stderr
    levels = [Image.open(tmp_path / f"f_{number:02}.png").getpixel((0, 0))[0] for number in range(1, 6)]
    assert distance(levels, range(105, 110)) <= 1 and "f_09.png and the files after it" in notes


def test_bad_sequences(impasto, tmp_path):
    net, source = save(enlarge(), tmp_path), write_sequence(tmp_path / "in", [1000, 1001])
    assert "is also the input" in impasto.refuses("run", net, source, tmp_path / "in/é_%d.png")
    assert "no file has such a name" in impasto.refuses("run", net, tmp_path / "x%d.png", tmp_path / "a.y4m")
    second = tmp_path / "in/é_1001.png"
    second.write_bytes(second.read_bytes()[:40])
    assert "é_1001.png" in impasto.refuses("run", net, source, tmp_path / "a.y4m")
    assert not (tmp_path / "a.y4m").exists()


def test_a_percent_sign_in_one_picture_s_name(impasto, tmp_path):
    Image.fromarray(noise(4, 3)).save(tmp_path / "a%d.png")
    impasto("run", save(identity(), tmp_path), tmp_path / "a%d.png", tmp_path / "50%discount.png")
    assert distance(Image.open(tmp_path / "50%discount.png"), noise(4, 3)) == 0


def test_a_scene_as_a_sequence(impasto, tmp_path):
    impasto("scene", "trails", tmp_path / "f_%03d.png", "--frames", 3, "--size", "33x21", "--device", "cpu")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["f_001.png", "f_002.png", "f_003.png"]
    assert Image.open(tmp_path / "f_003.png").size == (33, 21)


def test_a_still_from_a_video(impasto, tmp_path):
    clip = Clip.flat([(level, 128, 128) for level in range(0, 200, 10)], more="F10:1 A3:2 XCOLORRANGE=FULL")
    (tmp_path / "in.y4m").write_bytes(bytes(clip))
    impasto("run", save(enlarge(), tmp_path), tmp_path / "in.y4m", tmp_path / "still.png", "--start", 1.2)
    assert distance(Image.open(tmp_path / "still.png"), flat([120] * 3, 48, 16)) == 0


@pytest.mark.parametrize(
    ("aspect", "size", "expected"),
    [
        ("32/27", "x90", (160, 90)),
        ("8/9", "x90", (120, 90)),
        ("8/9", "100x", (100, 76)),
        ("8/9", "64x48", (64, 48)),
    ],
)
def test_size_gives_square_pixels(make, run, aspect, size, expected):
    source = make("in.mkv", "-f", "lavfi", "-i", "testsrc2=72x48:25:0.2", "-vf", f"setsar={aspect}")
    result, notes = run(source, "out.mkv", "--size", size, net=enlarge())
    stream = probe(result)[0]
    assert (stream["width"], stream["height"], stream["sample_aspect_ratio"]) == (*expected, "1:1")
    assert "stretches" not in notes


def test_compare_in_a_video(run, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.greys([200, 100])))
    result, _ = run(tmp_path / "in.y4m", "out.y4m", "--compare", net=planar("y = Mul(x, x)"))
    rows = [planes[0][0].tolist() for planes in Clip.parse(result.read_bytes()).frames]
    assert rows == [[200] * 16 + [157] * 16, [100] * 16 + [39] * 16]


def test_a_folder_of_videos(impasto, make, tmp_path):
    (tmp_path / "in/season").mkdir(parents=True)
    make("in/season/a.MP4", *PATTERN, *tone())
    make("in/b.mkv", *PATTERN)
    (tmp_path / "in/bad.mkv").write_text("no video")
    (tmp_path / "in/cut.y4m").write_bytes(bytes(Clip.greys([1, 2, 3]))[:-5])
    Image.fromarray(noise(4, 3)).save(tmp_path / "in/cover.png")
    command = "run", save(enlarge(), tmp_path), tmp_path / "in", tmp_path / "out", "--format", "mkv"
    result = impasto.attempt(*command)
    assert (
        result.returncode == 1
        and "wrote 1 picture and 2 videos" in result.stderr
        and "2 failed" in result.stderr
    )
    names = sorted(str(file.relative_to(tmp_path / "out")) for file in (tmp_path / "out").rglob("*.*"))
    assert names == ["b.mkv", "cover.png", "cut.partial.mkv", "season/a.mkv"]
    assert (
        codecs(tmp_path / "out/season/a.mkv") == ["h264", "aac"] and len(times(tmp_path / "out/b.mkv")) == 50
    )
    assert "skipped 3 done before" in impasto.attempt(*command, "--skip-done").stderr


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mkv", []), ("a.ts", []), ("a.avi", []), ("a.mp4", []), ("a.mov", ["-movflags", "+faststart"])],
)
def test_any_container_through_a_pipe(impasto, make, run, tmp_path, name, options):
    # The noise makes the file larger than any buffer.
    source = make(name, *PATTERN, *tone(), "-vf", "noise=alls=60:allf=t", "-qp", 0, "-q:v", 1, *options)
    expected, _ = run(source, "file.mkv", "--codec", "ffv1")
    command = [impasto.path, "run", tmp_path / "model.onnx", "-", tmp_path / "pipe.mkv", "--codec", "ffv1"]
    with source.open("rb") as redirected:
        for stream in ({"input": source.read_bytes()}, {"stdin": redirected}):
            subprocess.run([*command, "--device", "cpu"], check=True, timeout=60, **stream)
            assert np.array_equal(raw(tmp_path / "pipe.mkv"), raw(expected))
            assert np.array_equal(audio_samples(tmp_path / "pipe.mkv"), audio_samples(expected))


def test_a_pipe_that_is_cut_off(impasto, make, tmp_path):
    content = make("a.mkv", *PATTERN, "-c:v", "ffv1").read_bytes()
    command = [impasto.path, "run", save(identity(), tmp_path), "-", tmp_path / "out.mkv"]
    result = subprocess.run(command, input=content[: len(content) * 2 // 3], capture_output=True, timeout=60)
    assert (
        result.returncode == 1 and b"cut off" in result.stderr and 10 < len(times(tmp_path / "out.mkv")) < 50
    )
