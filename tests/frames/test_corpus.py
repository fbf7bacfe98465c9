"""Compares `impasto run` on published models with ONNX Runtime plus pre- and post-processing in NumPy."""

import re

import numpy as np
import pytest
from PIL import Image

from bench.cases import Encoding, corpus_case, corpus_entries, corpus_picture
from bench.conventions import CONVENTIONS, Published, rewritten
from small_models import save


def to_hwc(output):
    return output[0].transpose(1, 2, 0)


# These convert each model's outputs to an image in 0..1. There is one model for each kind of output.
DECODERS = {
    "compact_x2": lambda outputs: to_hwc(outputs[0]),
    "espcn_x3": lambda outputs: to_hwc(outputs[0]),
    "style_ink": lambda outputs: to_hwc(outputs[0]) / 255,
    "sci": lambda outputs: to_hwc(outputs[1]),
    "lytnet": lambda outputs: outputs[0][0] / 2 + 0.5,
    "tbefn": lambda outputs: outputs[0][0],
    "ppocr_det": lambda outputs: to_hwc(outputs[0]),
    "selfie": lambda outputs: outputs[0][0],
    "sinet": lambda outputs: to_hwc(outputs[0])[..., 1:],
}


def options_for(entry):
    encoding = Encoding.parse(entry["input_range"])
    options = [f"--range={encoding.low}..{encoding.high}"]
    options += ["--mean", ",".join(map(str, encoding.mean)), "--std", ",".join(map(str, encoding.deviation))]
    return options + ["--bgr"] * (entry["channel_order"] == "BGR")


EXPECTED_RANGES = {
    "style_ink": "0..255",
    "style_mosaic": "0..255",
    "style_starry": "0..255",
    "mlsd": "0..255",
    "lytnet": "-1..1",
    "deeplabv3": "-1..1",
    "ppocr_det": "0..1 with ImageNet's mean and deviation",
} | dict.fromkeys(
    ("compact_x2", "espcn_x3", "espcn_x3_qdq", "sci", "selfie", "span_x2", "tbefn", "uretinex"), "0..1"
)


def detected_range(impasto, file):
    return re.search(r"^values .* in (.*)$", impasto("info", file, "--size", "1x1").stdout, re.MULTILINE)[1]


@pytest.mark.parametrize("name", EXPECTED_RANGES)
def test_the_range_is_detected(impasto, corpus, name):
    assert detected_range(impasto, corpus / f"models/{name}.onnx") == EXPECTED_RANGES[name]


def test_a_nonstandard_range_is_measured(impasto, corpus):
    found = re.fullmatch(r"0..1 less (.*) over (.*)", detected_range(impasto, corpus / "models/sinet.onnx"))
    assert float(found[1]) == pytest.approx(0.446, abs=0.05) and float(found[2]) == pytest.approx(64, rel=0.4)


@pytest.mark.parametrize("name", ["deeplabv3", "ppocr_det", "selfie"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_segmenter_that_was_trained_in_another_range(impasto, corpus, tmp_path, name, convention):
    entry = corpus_entries(corpus)[name]
    published = Published(corpus / entry["file"], Encoding.parse(entry["input_range"]), False, corpus)
    found = detected_range(impasto, save(rewritten(published, CONVENTIONS[convention]), tmp_path))
    assert "ImageNet" in found if convention == "ImageNet" else found == convention


@pytest.mark.parametrize("name", DECODERS)
def test_the_picture_is_the_models_result(impasto, device, corpus, tmp_path, name):
    entry = corpus_entries(corpus)[name]
    case = corpus_case(corpus, entry)
    picture = Image.open(corpus_picture(corpus, entry)).convert(
        "L" if entry["channel_order"] == "Y" else "RGB"
    )
    picture.resize(case.size, Image.Resampling.BICUBIC).save(tmp_path / "in.png")
    impasto(
        "run", case.model, tmp_path / "in.png", tmp_path / "out.png", "--device", device, *options_for(entry)
    )

    expected = 255 * DECODERS[name](case.expected()).clip(0, 1)
    pixels = np.atleast_3d(np.asarray(Image.open(tmp_path / "out.png")))
    assert pixels.shape == expected.shape
    difference = np.abs(pixels - expected)
    assert difference.max() < 0.6 if device == "cpu" else difference.mean() < 1
