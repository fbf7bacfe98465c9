"""`impasto train upscale` on degraded pictures and on pairs, and its checkpoints."""

import signal

import numpy as np
import pytest
from PIL import Image

from training_runs import as_version_1, blocks, score, stop_at_checkpoint

SMALL = ["--width", 8, "--depth", 2, "--side", 16]


def pixels(file):
    return np.asarray(Image.open(file), float)


def error(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_scale_1_learns_to_remove_noise(impasto, photos, tmp_path):
    impasto(
        "train", "upscale", photos, tmp_path / "m.onnx", *SMALL, "--scale", 1, "--steps", 600, "--rate", 0.01
    )
    clean = np.asarray(blocks(280, 280, 9).resize((560, 560), Image.Resampling.NEAREST), float)
    noisy = (clean + np.random.default_rng(0).normal(0, 15, clean.shape)).clip(0, 255).round()
    Image.fromarray(noisy.astype(np.uint8)).save(tmp_path / "noisy.png")
    impasto("run", tmp_path / "m.onnx", tmp_path / "noisy.png", tmp_path / "out.png")
    assert error(pixels(tmp_path / "out.png"), clean) < 0.8 * error(noisy, clean)


def test_stronger_degradation_is_harder_to_undo(impasto, tmp_path):
    (tmp_path / "data").mkdir()
    for seed in range(120):
        blocks(42, 42, seed).save(tmp_path / f"data/{seed}.png")
    command = ["train", "upscale", tmp_path / "data", tmp_path / "m.onnx", *SMALL, "--steps", 1]
    clean, usual, strong = (
        score(impasto(*command, *more)) for more in (["--degradation", 0], [], ["--degradation", 2])
    )
    assert clean > usual > strong


@pytest.mark.parametrize("scale", [1, 3])
def test_pairs_stay_aligned(impasto, tmp_path, scale):
    """Each target is its input's negative, enlarged, which only aligned crops can teach."""
    for folder in "small", "large":
        (tmp_path / folder).mkdir()
    for seed in range(4):
        small = np.random.default_rng(seed).integers(0, 256, (30, 41, 3), np.uint8)
        Image.fromarray(small).save(tmp_path / f"small/{seed}.png")
        Image.fromarray(255 - small.repeat(scale, 0).repeat(scale, 1)).save(tmp_path / f"large/{seed}.PNG")
    command = ["train", "upscale", tmp_path / "small", tmp_path / "m.onnx", "--targets", tmp_path / "large"]
    options = ["--width", 16, "--depth", 1, "--side", 16, "--steps", 500, "--rate", 0.02]
    assert score(impasto(*command, *options, "--scale", scale)) > 22
    assert "41x30" in impasto.refuses(*command, *options)
    assert "no pairs" in impasto.refuses(*command, "--degradation", 1)


def test_a_version_1_checkpoint_resumes_on_clean_pictures(impasto, photos, tmp_path):
    # A fine-tuning on clean pictures has the data and the optimiser that the first release had for all runs.
    small = ["--side", 8, "--rate", 0.002]
    impasto("train", "upscale", photos, tmp_path / "start.onnx", *small, "--width", 8, "--steps", 1)
    tuning = ["--from", tmp_path / "start.onnx", "--degradation", 0]

    def command(name, *options):
        return ["train", "upscale", photos, tmp_path / name, *small, "--steps", 300, *options]

    impasto(*command("whole.onnx", *tuning))
    checkpoint = tmp_path / "m.onnx.checkpoint"
    stop_at_checkpoint(
        impasto, command("m.onnx", *tuning, "--checkpoint-every", 5), checkpoint, signal.SIGINT
    )
    checkpoint.write_bytes(as_version_1(checkpoint.read_bytes()))
    assert b"samples of [16, 16, 3] and mean level" in checkpoint.read_bytes()
    assert "only weights" in impasto.refuses("info", checkpoint)
    assert "another run" in impasto.refuses(*command("m.onnx", "--width", 8, "--degradation", 1))
    assert "resuming" in impasto(*command("m.onnx", "--width", 8)).stderr
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()


def test_a_checkpoint_runs_as_a_model(impasto, photos, tmp_path):
    command = ["train", "upscale", photos, tmp_path / "m.onnx", *SMALL, "--checkpoint-every", 5]
    checkpoint = tmp_path / "m.onnx.checkpoint"
    stop_at_checkpoint(impasto, command, checkpoint, signal.SIGINT)
    impasto("run", checkpoint, photos / "0.PNG", tmp_path / "early.png")
    # With no steps left, the run ends with the checkpoint's weights.
    impasto(*command, "--steps", 1)
    impasto("run", tmp_path / "m.onnx", photos / "0.PNG", tmp_path / "last.png")
    assert pixels(tmp_path / "early.png").shape == (240, 280, 3)
    assert error(pixels(tmp_path / "early.png"), pixels(tmp_path / "last.png")) == 0
