"""Effects on videos in `impasto run`: blending, feedback, smoothing and frame interpolation."""

import numpy as np
import pytest
from clips import Clip
from PIL import Image

from small_models import flat, identity, planar, save, unit_filter


def dimmer(gain):
    return planar("y = Conv(x, unit)", unit=gain * unit_filter())


@pytest.fixture
def run(impasto, device, tmp_path):
    def run_model(net, clip, *options):
        (tmp_path / "in.y4m").write_bytes(bytes(clip))
        impasto(
            "run",
            save(net, tmp_path),
            tmp_path / "in.y4m",
            tmp_path / "out.y4m",
            "--device",
            device,
            *options,
        )
        return Clip.parse((tmp_path / "out.y4m").read_bytes())

    return run_model


def test_a_mix_ramps_over_the_video(run, tmp_path):
    other = save(dimmer(0.2), tmp_path, "other.onnx")
    assert run(dimmer(1.0), Clip.greys([200] * 5), "--blend", other, "--mix", "0..1").levels() == [
        200,
        160,
        120,
        80,
        40,
    ]


@pytest.mark.parametrize("budget", [[], ["--budget", 0.01]])
def test_feedback(run, budget):
    assert run(dimmer(0.5), Clip.greys([240, 0, 0]), "--feedback", 1, *budget).levels() == [120, 60, 30]


def test_smoothing(run):
    levels = run(dimmer(20.0), Clip.greys([5, 6] * 6), "--smooth", 0.9).levels()
    assert np.abs(np.diff(levels)).max() <= 3 and levels[-1] > 103


@pytest.mark.parametrize("count", [1, 9, 11])
def test_interpolated_frames_follow_the_motion(run, count):
    y, x = np.mgrid[:64, :128]
    frames = [[128 + 50 * np.sin((x - 2 * n) / 5 + np.sin(y / 7)) + 50 * np.cos(y / 4)] for n in range(count)]
    clip = Clip.make(frames, "mono", "F25:1 XCOLORRANGE=FULL")
    result = run(identity(1), clip, "--every", 4)
    for (ours,), (true,) in zip(result.frames, frames, strict=True):
        assert np.abs(ours - true)[8:-8, 16:-16].mean() < 1.5


def test_a_truncated_input_ends_a_run_with_interpolation(impasto, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.greys(range(7)))[:-1])
    result = impasto.attempt(
        "run", save(identity(), tmp_path), tmp_path / "in.y4m", tmp_path / "out.y4m", "--every", 4
    )
    assert len(Clip.parse((tmp_path / "out.y4m").read_bytes()).frames) == 6
    assert result.returncode == 1 and "cut off in frame 7" in result.stderr


def test_a_picture_seeds_feedback(impasto, device, tmp_path):
    Image.fromarray(flat((240, 240, 240))).save(tmp_path / "in.png")
    command = ["run", save(dimmer(0.5), tmp_path), tmp_path / "in.png"]
    options = ["--feedback", 1, "--frames", 3, "--device", device]
    impasto(*command, tmp_path / "out.png", *options)
    assert Image.open(tmp_path / "out.png").getpixel((0, 0)) == (30, 30, 30)
    impasto(*command, tmp_path / "out.y4m", *options)
    assert Clip.parse((tmp_path / "out.y4m").read_bytes()).levels() == [119, 68, 42]


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--mix", 0.5], "--blend"),
        (["--blend", "paint", "--mix", 2], "from 0 to 1"),
        (["--blend", "paint", "--mix", 1], "not of one shape"),
        (["--noise", 0.5], "--feedback"),
        (["--every", 4], "for videos"),
        (["--style", "upscale2x"], "no norms"),
    ],
)
def test_invalid_options(impasto, tmp_path, options, cause):
    Image.fromarray(flat((1, 2, 3))).save(tmp_path / "in.png")
    assert cause in impasto.refuses("run", "upscale2x", tmp_path / "in.png", tmp_path / "out.png", *options)
