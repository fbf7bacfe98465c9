"""`impasto train`, on small synthetic data sets."""

import gzip
import json
import re
import shutil
import signal
import struct

import numpy as np
import onnx
import pytest
from PIL import Image

from small_models import distance
from training_runs import as_version_1, blocks, check_standard, noise, score, stop_at_checkpoint

TINY_PIX2PIX = ["--width", 2, "--batch", 1]


def stripes(count, side=12, seed=0):
    """Noisy pictures, whose class is whether their stripes are horizontal or vertical."""
    random = np.random.default_rng(seed)
    labels = np.arange(count, dtype=np.uint8) % 2
    rows = np.broadcast_to((np.arange(side) % 4 < 2)[:, None] * 150, (side, side))
    pictures = np.where(labels[:, None, None], rows, rows.T) + random.integers(0, 100, (count, side, side))
    return pictures.astype(np.uint8), labels


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def digits(tmp_path):
    folder = tmp_path / "digits"
    folder.mkdir()
    for name, count in ("train", 200), ("t10k", 50):
        pictures, labels = stripes(count, seed=count)
        (folder / f"{name}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(pictures)))
        (folder / f"{name}-labels.idx1-ubyte").write_bytes(idx(labels))
    return folder


def test_classify_idx_files(impasto, cpu_or_cuda, digits, tmp_path):
    result = impasto("train", "classify", digits, tmp_path / "m.onnx", "--steps", 60, "--device", cpu_or_cuda)
    assert score(result) == 100
    assert (
        check_standard(impasto, tmp_path / "m.onnx", noise(3, 1, 12, 12))["Image.BitmapPixelFormat"]
        == "Gray8"
    )
    pictures, labels = stripes(20, seed=7)
    scores = impasto.eval(tmp_path / "m.onnx", {"input": pictures[:, None].astype(np.float32) / 255})[0]
    assert (scores.argmax(1) == labels).all()


def test_the_test_set_is_only_scored(impasto, digits, tmp_path):
    impasto("train", "classify", digits, tmp_path / "a.onnx", "--steps", 60)
    pictures, labels = stripes(30, seed=5)
    (digits / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(pictures)))
    (digits / "t10k-labels.idx1-ubyte").write_bytes(idx(1 - labels))
    assert score(impasto("train", "classify", digits, tmp_path / "b.onnx", "--steps", 60)) == 0
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (idx(stripes(200)[0])[:-1], "cut off"),
        (gzip.compress(idx(stripes(200)[0]))[:-3], "damaged"),
        (idx(stripes(199)[0]), "200 labels for 199"),
        (struct.pack(">4I", 0x803, 2000, 2000, 2000), "cut off"),
        (struct.pack(">4I", 0x803, 1 << 31, 1 << 31, 9), "train-images"),
        (struct.pack(">4I", 0xD03, 1, 1, 1), "not unsigned bytes"),
        (b"<html>", "no IDX file"),
    ],
    ids=range(7),
)
def test_bad_idx_files(impasto, digits, tmp_path, content, cause):
    (digits / "train-images-idx3-ubyte.gz").write_bytes(content)
    assert cause in impasto.refuses("train", "classify", digits, tmp_path / "m.onnx")
    assert not list(tmp_path.glob("m.*"))


def test_classify_folders_and_fine_tune(impasto, tmp_path):
    names = ['lying "é"', "standing"]
    for index, (picture, label) in enumerate(zip(*stripes(60), strict=True)):
        folder = tmp_path / "data" / names[label]
        folder.mkdir(parents=True, exist_ok=True)
        mode, ending = [("L", "png"), ("RGBA", "PNG"), ("RGB", "jpg")][index % 3]
        Image.fromarray(picture).convert(mode).save(folder / f"{index}.{ending}")
    (folder / "broken.png").write_text("no picture")
    (folder / "._0.png").write_text("hidden")
    result = impasto("train", "classify", tmp_path / "data", tmp_path / "m.onnx", "--steps", 60)
    assert score(result) == 100
    assert "broken.png" in result.stderr and "._0" not in result.stderr
    assert json.loads(check_standard(impasto, tmp_path / "m.onnx", noise(2, 1, 12, 12))["classes"]) == names
    again = impasto(
        "train",
        "classify",
        tmp_path / "data",
        tmp_path / "n.onnx",
        "--steps",
        2,
        "--from",
        tmp_path / "m.onnx",
    )
    assert score(again) == 100


def test_upscale(impasto, cpu_or_cuda, photos, tmp_path):
    command = ["train", "upscale", photos, tmp_path / "m.onnx", "--device", cpu_or_cuda]
    command += ["--width", 8, "--side", 16, "--scale", 3, "--degradation", 0, "--rate", 0.01]
    assert score(impasto(*command, "--steps", 1)) + 1 < score(impasto(*command, "--steps", 200))
    check_standard(impasto, tmp_path / "m.onnx", noise(2, 3, 9, 14))
    impasto("run", tmp_path / "m.onnx", photos / "0.PNG", tmp_path / "big.png")
    assert Image.open(tmp_path / "big.png").size == (420, 360)


def test_fine_tuning_an_imported_model(impasto, cpu_or_cuda, photos, tmp_path):
    command = ["train", "upscale", photos, tmp_path / "m.onnx", "--device", cpu_or_cuda]
    command += ["--from", "upscale2x", "--degradation", 0, "--side", 16, "--batch", 4]
    assert score(impasto(*command, "--steps", 1, "--rate", 1e-9)) + 1 < score(
        impasto(*command, "--steps", 100)
    )
    check_standard(impasto, tmp_path / "m.onnx", noise(1, 3, 9, 14))


@pytest.mark.parametrize("model", ["style_ink", "compact_x2", "span_x2"])
def test_fine_tuning_published_models(impasto, corpus, photos, tmp_path, model):
    recipe, options = (
        ("pix2pix", ["--side", 32, "--width", 2, "--range", "0..255"])
        if "style" in model
        else ("upscale", ["--side", 16])
    )
    command = [
        "train",
        recipe,
        photos,
        tmp_path / "m.onnx",
        "--from",
        corpus / f"models/{model}.onnx",
        "--batch",
        1,
        *options,
    ]
    assert score(impasto(*command, "--steps", 1, "--rate", 1e-9)) < score(impasto(*command, "--steps", 40))
    onnx.checker.check_model(tmp_path / "m.onnx")


def has_transposed_convolutions(file):
    return any(node.op_type == "ConvTranspose" for node in onnx.load(file).graph.node)


@pytest.mark.parametrize("name", ["m.onnx", "m.pict"])
def test_pix2pix_from_edges(impasto, cpu_or_cuda, photos, tmp_path, name):
    options = [*TINY_PIX2PIX, "--steps", 10, "--device", cpu_or_cuda]
    assert "edges" in impasto("train", "pix2pix", photos, tmp_path / name, *options).stderr
    impasto("run", tmp_path / name, photos / "0.PNG", tmp_path / "out.png", "--edges")
    info = impasto("info", tmp_path / name).stdout
    if name == "m.pict":
        impasto("convert", tmp_path / name, tmp_path / "m.onnx")
    metadata = check_standard(impasto, tmp_path / "m.onnx", noise(1, 3, 256, 256))
    assert metadata["Image.NominalPixelRange"] == "Normalized_1_1"
    for key, value in {"edge_threshold": "0.15", "edge_intensity": "1", "seen_size": "256x256"}.items():
        assert metadata[f"impasto.{key}"] == value
        assert f"impasto.{key} = {value}\n" in info
    assert has_transposed_convolutions(tmp_path / "m.onnx") == (name == "m.pict")


def test_a_version_1_generator_resumes_with_its_own_network(impasto, photos, tmp_path):
    def command(name):
        return ["train", "pix2pix", photos, tmp_path / name, *TINY_PIX2PIX, "--steps", 30, "--device", "cpu"]

    # The first release trained the network of .pict files for every output.
    impasto(*command("whole.pict"))
    checkpoint = tmp_path / "m.pict.checkpoint"
    stop_at_checkpoint(impasto, [*command("m.pict"), "--checkpoint-every", 2], checkpoint, signal.SIGINT)
    (tmp_path / "m.onnx.checkpoint").write_bytes(as_version_1(checkpoint.read_bytes()))
    assert "resuming" in impasto(*command("m.onnx")).stderr
    assert has_transposed_convolutions(tmp_path / "m.onnx")
    x = {"input": noise(1, 3, 256, 256)}
    exact, rounded = (impasto.eval(tmp_path / name, x)[0] for name in ("m.onnx", "whole.pict"))
    assert np.abs(exact - rounded).mean() < 0.1 * exact.std((2, 3)).mean()


def test_pairs_are_the_same_in_every_arrangement(impasto, tmp_path):
    for folder in "both", "backwards", "two/A", "two/b", "odd/x", "odd/y":
        (tmp_path / folder).mkdir(parents=True)
    for seed in range(3):
        first, second = blocks(70, 70, seed), blocks(70, 70, seed + 9)
        Image.fromarray(np.hstack([first, second])).save(tmp_path / f"both/{seed}.png")
        Image.fromarray(np.hstack([second, first])).save(tmp_path / f"backwards/{seed}.png")
        for inputs, targets in ("two/A", "two/b"), ("odd/y", "odd/x"):
            first.save(tmp_path / f"{inputs}/{seed}.png")
            second.save(tmp_path / f"{targets}/{seed}.webp", lossless=True)
    first.save(tmp_path / "two/A/lonely.png")

    def trained(data, *options):
        result = impasto(
            "train", "pix2pix", tmp_path / data, tmp_path / "m.onnx", *TINY_PIX2PIX, "--steps", 2, *options
        )
        assert ("lonely.png" in result.stderr) == (data == "two")
        return (tmp_path / "m.onnx").read_bytes()

    expected = trained("both")
    assert (
        trained("backwards", "--swap")
        == trained("two")
        == trained("odd/y", "--targets", tmp_path / "odd/x")
        == expected
    )
    assert trained("backwards") != expected
    assert "--targets" in impasto.refuses("train", "pix2pix", tmp_path / "odd", tmp_path / "m.onnx")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_file(impasto, cpu_or_cuda, digits, tmp_path, ending):
    def command(name, *options):
        return [
            "train",
            "classify",
            digits,
            tmp_path / name,
            "--steps",
            1500,
            "--batch",
            8,
            "--device",
            cpu_or_cuda,
            *options,
        ]

    impasto(*command("whole.onnx"))
    checkpoint = tmp_path / "m.onnx.checkpoint"
    stop_at_checkpoint(impasto, command("m.onnx", "--checkpoint-every", 7), checkpoint, ending)
    assert not (tmp_path / "m.onnx").exists()
    assert "another run" in impasto.refuses(*command("m.onnx", "--seed", 1))
    assert "resuming" in impasto(*command("m.onnx")).stderr
    assert (tmp_path / "m.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
    assert distance(*(Image.open(tmp_path / f"{name}.loss.png") for name in ("m", "whole"))) == 0


def test_a_nan_loss_keeps_the_last_good_checkpoint(impasto, cpu_or_cuda, photos, tmp_path):
    (tmp_path / "m.onnx").write_text("precious")
    checkpoint = tmp_path / "m.onnx.checkpoint"
    command = ["train", "upscale", photos, tmp_path / "m.onnx", "--device", cpu_or_cuda]
    command += ["--width", 8, "--side", 8]
    stop_at_checkpoint(impasto, [*command, "--checkpoint-every", 5], checkpoint, signal.SIGINT)
    good = checkpoint.read_bytes()
    for interval in 1, 1000:
        result = impasto.attempt(*command, "--rate", 1e9, "--checkpoint-every", interval)
        assert result.returncode == 1
        assert re.search(r"NaN.*still holds step", result.stderr.splitlines()[-1])
        assert checkpoint.read_bytes() == good
    assert (tmp_path / "m.onnx").read_text() == "precious"


def test_refusals(impasto, photos, tmp_path):
    out = tmp_path / "m.onnx"
    (tmp_path / "empty").mkdir()
    assert "no pictures" in impasto.refuses("train", "upscale", tmp_path / "empty", out)
    assert "absent" in impasto.refuses("train", "upscale", tmp_path / "absent", out)
    assert "absent" in impasto.refuses("train", "upscale", photos, tmp_path / "absent/m.onnx")
    assert "one for each class" in impasto.refuses("train", "classify", photos, out)
    assert "140x120" in impasto.refuses("train", "upscale", photos, out, "--side", 100)
    assert "multiples of 64" in impasto.refuses("train", "pix2pix", photos, out, "--side", 100)
    assert "its own kind" in impasto.refuses("train", "upscale", photos, tmp_path / "m.pict")
    assert ".onnx" in impasto.refuses("train", "upscale", photos, photos / "0.PNG")
    assert "classify, upscale, pix2pix or style" in impasto.refuses("train", "denoise", photos, out)
    assert "4096" in impasto.refuses("train", "upscale", photos, out, "--batch", 99999)
    assert not list(tmp_path.glob("m.*"))
    shutil.copy(photos / "0.PNG", out)
    assert "another name" in impasto.refuses("train", "upscale", photos, out, "--from", out)
