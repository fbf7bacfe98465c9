"""Tests the frame options that are stored in a model's metadata."""

import numpy as np
import onnx
import pytest
from PIL import Image

from small_models import distance, flat, identity, noise, onnx_runtime, planar, save, unit_filter

ORANGE = flat((255, 51, 0))


def with_metadata(net, entries):
    onnx.helper.set_model_props(net, entries)
    return net


def scaled_identity(gain=1.0):
    """Returns a model that outputs its input times `gain`."""
    return planar("y = Conv(x, unit)", unit=unit_filter() * gain)


def first_channel():
    return planar("y = Conv(x, first)", outputs=1, first=unit_filter()[:1])


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_the_standard_keys(run, case):
    entries = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    net = with_metadata(first_channel(), {case(key): case(value) for key, value in entries.items()})
    result = run(net, flat((9, 99, 199)), "--out-range", "0..255")
    assert np.all(result.pixels == 199)
    assert "the model takes" not in result.notes
    assert np.all(run(net, flat((9, 99, 199)), "--rgb", "--range", "0..1").pixels == 9)


def test_a_model_in_linear_light(run):
    halve = with_metadata(scaled_identity(0.5), {"Image.ColorSpaceGamma": "Linear"})
    assert distance(run(halve, flat((255, 10, 0))).pixels[0, 0], (187.5, 5, 0)) <= 0.5
    assert distance(run(halve, flat((254, 10, 0)), "--srgb").pixels, flat((127, 5, 0))) == 0
    assert distance(run(identity(), noise(16, 16), "--linear").pixels, noise(16, 16)) == 0


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"Image.NominalPixelRange": "Wide"}, "not one of NominalRange_0_255"),
        ({"impasto.range": "1"}, "not a range"),
        ({"impasto.mean": "a,b"}, "not numbers"),
        ({"impasto.seen_size": "256"}, "not a size"),
        ({"impasto.version": "3"}, "use a newer one"),
    ],
    ids=str,
)
def test_invalid_metadata_is_rejected(refusal, entries, cause):
    assert cause in refusal(with_metadata(identity(), entries), ORANGE)


def test_version_1_stays_readable(run):
    entries = {
        "version": "1",
        "range": "0..255",
        "out_range": "-2..2",
        "mean": "1,2,3",
        "std": "100",
        "bgr": "true",
    }
    entries |= {"linear": "false", "output": "y"}
    net = with_metadata(scaled_identity(), {f"impasto.{key}": value for key, value in entries.items()})
    assert distance(run(net, flat((103, 2, 101))).pixels[0, 0], (191.25, 127.5, 191.25)) <= 0.5


def test_convert_stores_the_options(impasto, run, tmp_path):
    options = ["--range", "-1..1", "--out-range", "-3..3", "--mean", "0.1,0.2,0.3", "--std", "0.5", "--bgr"]
    entries = {"author": "été\n=", "Image.NominalPixelRange": "Normalized_0_1"}
    net = with_metadata(scaled_identity(), entries)
    net.doc_string = "kept"
    expected = run(net, noise(9, 7), *options).pixels
    source = save(
        net, tmp_path, "source.onnx", save_as_external_data=True, size_threshold=0, location="weights"
    )
    impasto("convert", source, tmp_path / "first.onnx", *options)
    impasto("convert", tmp_path / "first.onnx", tmp_path / "Second.ONNX")
    (tmp_path / "weights").unlink()

    converted = onnx.load_model_from_string((tmp_path / "Second.ONNX").read_bytes())
    onnx.checker.check_model(converted)
    metadata = {entry.key: entry.value for entry in converted.metadata_props}
    assert metadata["author"] == "été\n=" and converted.doc_string == "kept"
    assert metadata["impasto.version"] == "1" and metadata["Image.BitmapPixelFormat"] == "Bgr8"
    assert "Image.NominalPixelRange" not in metadata
    assert onnx_runtime(converted, x=np.ones((1, 3, 2, 2), np.float32))[0].mean() == 1
    assert distance(run(converted, noise(9, 7)).pixels, expected) == 0


def test_convert_writes_the_bundled_model_and_refuses_mistakes(impasto, tmp_path):
    impasto("convert", "upscale2x", tmp_path / "up.onnx", "--range", "0..1")
    content = (tmp_path / "up.onnx").read_bytes()
    assert b"Normalized_0_1" in content
    Image.fromarray(ORANGE).save(tmp_path / "in.png")
    assert (
        "the model takes"
        not in impasto("run", tmp_path / "up.onnx", tmp_path / "in.png", tmp_path / "out.png").stderr
    )
    assert "also an input" in impasto.refuses("convert", tmp_path / "up.onnx", tmp_path / "up.onnx")
    assert "must end in .onnx" in impasto.refuses("convert", "upscale2x", tmp_path / "in.png")
    assert "no output 'z'" in impasto.refuses("convert", "upscale2x", tmp_path / "up.onnx", "--output", "z")
    assert (tmp_path / "up.onnx").read_bytes() == content
