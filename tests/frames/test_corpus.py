"""`run` on real models, against ONNX Runtime with the conversions done in NumPy."""

import numpy as np
import pytest
from PIL import Image

from bench.cases import Encoding, corpus_case, corpus_entries, corpus_picture


def planes(output):
    return output[0].transpose(1, 2, 0)


# How each model's outputs make a picture in 0..1. One stands for each way of reading a result.
READERS = {
    "compact_x2": lambda outputs: planes(outputs[0]),
    "espcn_x3": lambda outputs: planes(outputs[0]),
    "style_ink": lambda outputs: planes(outputs[0]) / 255,
    "sci": lambda outputs: planes(outputs[1]),
    "lytnet": lambda outputs: outputs[0][0] / 2 + 0.5,
    "tbefn": lambda outputs: outputs[0][0],
    "ppocr_det": lambda outputs: planes(outputs[0]),
    "selfie": lambda outputs: outputs[0][0],
    "sinet": lambda outputs: planes(outputs[0])[..., 1:],
}


def options_for(entry):
    encoding = Encoding.parse(entry["input_range"])
    options = [f"--range={encoding.low}..{encoding.high}"]
    options += ["--mean", ",".join(map(str, encoding.mean)), "--std", ",".join(map(str, encoding.deviation))]
    return options + ["--bgr"] * (entry["channel_order"] == "BGR")


@pytest.mark.parametrize("name", READERS)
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

    expected = 255 * READERS[name](case.expected()).clip(0, 1)
    pixels = np.atleast_3d(np.asarray(Image.open(tmp_path / "out.png")))
    assert pixels.shape == expected.shape
    difference = np.abs(pixels - expected)
    assert difference.max() < 0.6 if device == "cpu" else difference.mean() < 1
