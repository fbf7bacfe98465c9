"""Clips as training data, and the next-frame pairs of pix2pix."""

import numpy as np
import pytest
from PIL import Image

from training_runs import blocks

TINY = {
    "upscale": ["--width", 4, "--depth", 1, "--side", 16, "--batch", 2],
    "pix2pix": ["--width", 2, "--batch", 1],
}


def grey_frames(count):
    return [np.asarray(blocks(70, 56, seed).convert("L")) for seed in range(count)]


def write_clip(file, frames):
    height, width = frames[0].shape
    header = f"YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 Cmono XCOLORRANGE=FULL\n".encode()
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames))
    return file


@pytest.mark.parametrize("recipe", TINY)
def test_clips_train_as_their_frames_do(impasto, tmp_path, recipe):
    frames = grey_frames(5)
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"frames/{number}.png")
    write_clip(tmp_path / "frames/ignored.y4m", frames[:1])
    write_clip(tmp_path / "vidéo.Y4M", frames)
    write_clip(tmp_path / "clips/a.y4m", frames[:2])
    write_clip(tmp_path / "clips/b.y4m", frames[2:])

    def trained(data):
        impasto("train", recipe, tmp_path / data, tmp_path / "m.onnx", *TINY[recipe], "--steps", 3)
        return (tmp_path / "m.onnx").read_bytes()

    assert trained("vidéo.Y4M") == trained("clips") == trained("frames")


def test_next_frame_pairs_stay_inside_their_clips(impasto, tmp_path):
    frames = grey_frames(7)
    write_clip(tmp_path / "clips/a.y4m", frames[:3])
    write_clip(tmp_path / "clips/b.y4m", frames[3:])
    options = [*TINY["pix2pix"], "--steps", 2, "--pairs", "next-frame"]
    result = impasto("train", "pix2pix", tmp_path / "clips", tmp_path / "m.onnx", *options)
    assert "training on 4 pictures, with 1 held out" in result.stderr
    assert "edge_threshold" not in impasto("info", tmp_path / "m.onnx").stdout


def test_clips_that_cannot_be_used(impasto, photos, tmp_path):
    def refusal(data, *options):
        return impasto.refuses("train", "pix2pix", data, tmp_path / "m.onnx", *TINY["pix2pix"], *options)

    still = write_clip(tmp_path / "still.y4m", grey_frames(1))
    assert "too few" in refusal(still, "--pairs", "next-frame")
    assert "learns from clips" in refusal(photos, "--pairs", "next-frame")
    assert "no others" in refusal(still, "--pairs", "next-frame", "--targets", photos)
    assert "absent.mp4" in refusal(tmp_path / "absent.mp4")
    assert not list(tmp_path.glob("m.*"))
