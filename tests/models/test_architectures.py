"""Tests thin versions of popular architectures, at sizes other than those they were exported at."""

import json
import logging
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from PIL import Image

from bench.cases import BOUNDS, Case, relative_error
from small_models import noise

for package in ("onnxscript", "spandrel", "torch", "torchvision", "transformers"):
    pytest.importorskip(package)

from bench.architectures import ARCHITECTURES, EXPORTS, build, example, export  # noqa: E402

SIZE = (96, 160)
SIZES = {"dat": (75, 43), "scunet": (192, 128), "u2net": (75, 43), "rvm": (75, 43)}
SIZES |= {"depth_anything": (98, 56), "lama": (104, 56)}
SCALES = {
    "compact": 4,
    "span": 4,
    "esrgan": 4,
    "omnisr": 4,
    "realcugan": 2,
    "realplksr": 2,
    "realplksr_dysample": 2,
}
SCALES |= {"swinir": 2, "dat": 2, "hat": 2}
# At these sizes the shifted-window masks are too large to constant-fold, so the device computes them.
WINDOW_TRANSFORMERS = {"swinir": (392, 344), "dat": (230, 170), "hat": (208, 176), "scunet": (448, 320)}


def name_of(stem):
    return stem.removesuffix("_dynamo")


def is_fixed(stem):
    return stem in ARCHITECTURES and ARCHITECTURES[stem].is_fixed


def size_for(stem):
    """Returns a size that needs no padding. Only a fixed-size graph gets the size of its export."""
    if is_fixed(stem):
        return (ARCHITECTURES[stem].example_side(thin=True),) * 2
    return SIZES.get(name_of(stem), SIZE)


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("architectures")
    logging.disable(logging.DEBUG)  # Dynamo logs every step if a handler is attached, as pytest's is.
    yield cache(lambda stem: export(folder, stem, thin=True))
    logging.disable(logging.NOTSET)
    for file in folder.iterdir():
        file.unlink()


@pytest.fixture(scope="session")
def reference(model_file):
    """Returns a function that computes inputs and their expected outputs. A traced export may differ
    from its module, so ONNX Runtime is its reference. PyTorch is the reference for Dynamo exports, which use
    operators that ONNX Runtime lacks."""

    @cache
    def compute(stem, size):
        tensors = example(name_of(stem), *size)
        inputs = {key: tensor.numpy() for key, tensor in tensors.items()}
        if stem == name_of(stem):
            return inputs, Case(model_file(stem), size, inputs).expected()
        return inputs, [build(name_of(stem), thin=True)(*tensors.values()).numpy()]

    return compute


@pytest.fixture
def check(impasto, device, model_file, reference, record_property):
    def check_at(stem, size, precision, *options):
        inputs, expected = reference(stem, size)
        outputs = impasto.eval(
            model_file(stem), inputs, "--device", device, "--precision", precision, *options
        )
        error, bound = relative_error(outputs, expected), BOUNDS[precision]
        label = f"thin {stem} {size[0]}x{size[1]} {' '.join(options)}".strip()
        record_property("figure", f"{device:<4} {precision:<5} {label} {error:.1e} (bound {bound:g})")
        assert error <= bound

    return check_at


def rows_of(result):
    return {line[:13].rstrip(): line[14:] for line in result.stdout.splitlines()}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("stem", EXPORTS)
def test_agreement(check, stem, precision):
    check(stem, size_for(stem), precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("stem", WINDOW_TRANSFORMERS)
def test_agreement_with_masks_on_the_device(check, stem, precision):
    check(stem, WINDOW_TRANSFORMERS[stem], precision)


@pytest.mark.parametrize("stem", ["swinir", "scunet"])
def test_agreement_with_masks_in_tiles(check, stem):
    check(stem, WINDOW_TRANSFORMERS[stem], "fp32", "--tile", "256")


@pytest.mark.parametrize("stem", EXPORTS)
def test_run_on_a_picture_of_an_odd_size(impasto, device, model_file, tmp_path, stem):
    Image.fromarray(noise(75, 53)).save(tmp_path / "in.png")
    further = list(ARCHITECTURES[name_of(stem)].pictures)[1:]
    settings = [word for name in further for word in ("--set", f"{name}=in.png")]
    if 4 in ARCHITECTURES[name_of(stem)].pictures.values():
        settings += ["--channel", "4=0.1"]
    result = impasto(
        "run", model_file(stem), "in.png", "out.png", "--device", device, *settings, cwd=tmp_path
    )
    picture, scale = Image.open(tmp_path / "out.png"), SCALES.get(name_of(stem), 1)
    assert picture.size == (75 * scale, 53 * scale)
    assert np.ptp(np.asarray(picture)) > 0
    assert is_fixed(stem) or "takes only" not in result.stderr


@pytest.mark.parametrize("stem", EXPORTS)
def test_info(impasto, device, model_file, stem):
    rows = rows_of(impasto("info", model_file(stem), "--size", "333x251", "--device", device))
    assert ("fixed size" in rows) == is_fixed(stem)
    assert float(rows["scale"]) == SCALES.get(name_of(stem), 1)
    assert is_fixed(stem) or "steps at 333x251" in rows["cost"]
    assert "MB" in rows["memory"]


@pytest.mark.parametrize("stem", EXPORTS)
def test_bench(impasto, device, model_file, stem):
    width, height = size_for(stem)
    options = "--size", f"{width}x{height}", "--runs", 1, "--device", device, "--json"
    figures = json.loads(impasto("bench", model_file(stem), *options).stdout)
    assert (figures["width"], figures["height"], figures["runs"]) == (width, height, 1)
    assert figures["median_ms"] > 0


@pytest.mark.parametrize("size", ["1280x720", "1920x1080"])
@pytest.mark.parametrize("stem", WINDOW_TRANSFORMERS)
def test_window_transformers_plan_for_video(impasto, device, model_file, stem, size):
    rows = rows_of(impasto("info", model_file(stem), "--size", size, "--device", device))
    assert f"steps at {size}" in rows["cost"]


def test_info_computes_no_masks(impasto, model_file):
    # A child's peak includes its parent's memory at the fork, so a small process starts the program.
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    info = impasto.path, "info", model_file("hat"), "--size", "1280x720", "--device", "cpu"
    *rows, kilobytes = subprocess.check_output([sys.executable, "-c", script, *info], text=True).splitlines()
    assert any("steps at 1280x720" in row for row in rows)
    assert int(kilobytes) < 400_000


@pytest.mark.parametrize("stem", WINDOW_TRANSFORMERS)
def test_masked_attention_stores_no_scores(impasto, model_file, stem):
    options = "--size", "128x64", "--runs", 1, "--device", "cpu", "--profile", "--json"
    steps = [
        step["what"] for step in json.loads(impasto("bench", model_file(stem), *options).stdout)["steps"]
    ]
    assert any(step.startswith("attention") for step in steps)
    # Only DAT's attention across channels, whose scores are 32 x 32, keeps its softmax.
    assert all(step.endswith("32, 32]") for step in steps if step.startswith("softmax"))
