"""Tests the frei0r plug-in in FFmpeg, against the program's own picture."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from small_models import distance, noise, planar, save

FRAME = noise(48, 32)


@pytest.fixture
def ffmpeg(built, tmp_path):
    """Gives a function that filters three copies of a picture, and returns those and the messages."""
    environment = os.environ | {"FREI0R_PATH": str(built("frei0r-1/impasto.so").parent)}
    if not shutil.which("ffmpeg") or b" frei0r " not in subprocess.check_output(
        ["ffmpeg", "-v", "0", "-filters"]
    ):
        pytest.skip("there is no ffmpeg with frei0r")

    def run(parameters, pixels=FRAME):
        Image.fromarray(pixels).save(tmp_path / "in.png")
        command = ["ffmpeg", "-v", "error", "-loop", "1", "-i", "in.png", "-frames", "3", "-pix_fmt", "rgba"]
        command += ["-vf", f"frei0r=impasto:{parameters}", "-f", "rawvideo", "-"]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return np.frombuffer(result.stdout, np.uint8).reshape(3, 32, 48, 4), result.stderr.decode()

    return run


@pytest.mark.parametrize(
    ("name", "parameters", "flags"),
    [
        ("upscale2x", "|{device}", []),
        (
            "upscale2x",
            "wrap hue=0.2 out-range=0..2|{device}",
            ["--wrap", "--hue", 0.2, "--out-range", "0..2"],
        ),
        ("paint", "edges blend=flowers|{device}|0.3", ["--edges", "--blend", "flowers", "--mix", 0.3]),
    ],
)
def test_the_picture_is_the_programs(ffmpeg, impasto, device, tmp_path, name, parameters, flags):
    pixels = noise(48, 32, 4) | 128
    frames, _ = ffmpeg(f"{name}|{parameters.format(device=device)}", pixels)
    impasto("run", name, "in.png", "out.png", "--scale", 1, "--device", device, *flags, cwd=tmp_path)
    assert distance(frames[2], Image.open(tmp_path / "out.png")) <= 1


def test_a_file_alone_and_a_quoted_path(ffmpeg, tmp_path):
    save(planar("y = Conv(x, w)", w=np.eye(3)[::-1].reshape(3, 3, 1, 1)), tmp_path, "swap.onnx")
    frames, messages = ffmpeg("swap.onnx")
    assert distance(frames[0][..., :3], FRAME[..., ::-1]) == 0 and messages.count("0..1") == 1
    shutil.copy(tmp_path / "swap.onnx", tmp_path / "swap back.onnx")
    assert distance(ffmpeg('swap.onnx|then="swap back.onnx"')[0][0][..., :3], FRAME) == 0


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [("absent.onnx", "absent.onnx"), ("paint|sale=2", 'no option "sale"'), ("nan.onnx", "NaN")],
)
def test_a_failure_is_named_once_and_leaves_the_picture(ffmpeg, tmp_path, parameters, cause):
    save(planar("n = Neg(x)  y = Sqrt(n)"), tmp_path, "nan.onnx")
    frames, messages = ffmpeg(parameters)
    assert all(distance(frame[..., :3], FRAME) == 0 for frame in frames)
    assert cause in messages and messages.count("left as it is") == 1
