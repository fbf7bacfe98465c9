"""`impasto train style`, with a feature network of random weights."""

import re

import numpy as np
import pytest
from PIL import Image

from small_models import identity, model, save
from training_runs import check_standard, noise

SMALL = ["--width", 4, "--depth", 1, "--side", 32, "--batch", 2, "--zoom", 2]
LAYERS = """
    a = Conv<pads = [1, 1, 1, 1]>(picture, first)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<pads = [1, 1, 1, 1]>(c, second)
    maps = Relu(d)
"""
HEAD = "pooled = GlobalAveragePool(maps)\ny = Flatten(pooled)"


def features(signature, body):
    random = np.random.default_rng(0)
    first, second = random.normal(0, 0.2, (8, 3, 3, 3)), random.normal(0, 0.2, (12, 8, 3, 3))
    return model(signature, body, first=first, second=second)


CLASSIFIER = features("(float[1, 3, 224, 224] picture) => (float[1, 12] y)", LAYERS + HEAD)


@pytest.fixture
def train(impasto, photos, tmp_path):
    """Trains on a painting of red and yellow stripes, and returns the held-out loss."""
    stripes = np.where((np.arange(64) % 8 < 4)[:, None, None], [200, 20, 20], [240, 220, 40])
    Image.fromarray(stripes.repeat(64, 1).astype(np.uint8)).save(tmp_path / "painting.png")

    def run(name, *options, network=CLASSIFIER):
        sources = [
            "--style",
            tmp_path / "painting.png",
            "--features",
            save(network, tmp_path, "features.onnx"),
        ]
        result = impasto("train", "style", photos, tmp_path / name, *sources, *SMALL, *options)
        return float(re.search(r"a loss of ([\d.]+)", result.stdout)[1])

    return run


def painted(impasto, file, picture, tmp_path):
    Image.fromarray(picture).save(tmp_path / "in.png")
    impasto("run", file, tmp_path / "in.png", tmp_path / "out.png")
    return np.asarray(Image.open(tmp_path / "out.png"), float)


def test_a_style_takes_on_the_painting(impasto, cpu_or_cuda, train, photos, tmp_path):
    options = ["--style-weight", 5, "--device", cpu_or_cuda]
    assert train("m.onnx", "--steps", 1, *options) > 2 * train("m.onnx", "--steps", 200, *options)
    check_standard(impasto, tmp_path / "m.onnx", noise(2, 3, 24, 36))
    result = painted(
        impasto, tmp_path / "m.onnx", np.asarray(Image.open(photos / "0.PNG"))[:77, :101], tmp_path
    )
    assert result.shape == (77, 101, 3)
    assert result[..., 0].mean() > result[..., 2].mean() + 60


def test_steadiness_makes_the_result_follow_a_moving_picture(impasto, train, photos, tmp_path):
    photo = np.asarray(Image.open(photos / "0.PNG"))

    def flicker(steadiness):
        train("m.onnx", "--steps", 200, "--steadiness", steadiness)
        still, moved = (
            painted(impasto, tmp_path / "m.onnx", photo[:96, x : x + 96], tmp_path) for x in (0, 1)
        )
        return np.abs(still[8:-8, 9:-8] - moved[8:-8, 8:-9]).mean() / still.std((0, 1)).mean()

    assert flicker(3) < 0.7 * flicker(0)


def test_the_same_features_from_every_export(train):
    cut_short = features("(float[n, 3, h, w] picture) => (float[n, 12, y, x] maps)", LAYERS)
    channels_last = features(
        "(float[1, 224, 224, 3] x) => (float[1, 12] y)",
        "picture = Transpose<perm = [0, 3, 1, 2]>(x)" + LAYERS + HEAD,
    )
    losses = [
        train("m.onnx", "--steps", 3, network=network) for network in (CLASSIFIER, cut_short, channels_last)
    ]
    assert losses[1:] == pytest.approx([losses[0]] * 2, rel=1e-3)


def test_refusals(impasto, photos, tmp_path):
    command = ["train", "style", photos, tmp_path / "m.onnx"]
    painting = ["--style", photos / "0.PNG"]
    assert "--style" in impasto.refuses(*command)
    assert "--features" in impasto.refuses(*command, *painting)
    assert "RGB" in impasto.refuses(*command, *painting, "--features", save(identity(1), tmp_path))
    assert "multiple of 4" in impasto.refuses(
        *command, *painting, "--features", save(CLASSIFIER, tmp_path), "--side", 50
    )
    assert "only the recipe style" in impasto.refuses(
        "train", "upscale", photos, tmp_path / "m.onnx", *painting
    )
    assert not list(tmp_path.glob("m.*"))
    assert "also an input" in impasto.refuses(
        *command, *painting, "--features", save(CLASSIFIER, tmp_path, "m.onnx")
    )
