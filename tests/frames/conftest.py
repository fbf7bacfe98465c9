from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

from small_models import save


@dataclass
class Result:
    pixels: np.ndarray
    notes: str


@pytest.fixture
def run(impasto, device, tmp_path):
    """Returns a function that calls `impasto run` on an array, by way of PNG files."""

    def run_model(net, pixels, *options):
        Image.fromarray(pixels).save(tmp_path / "in.png")
        files = [save(net, tmp_path), tmp_path / "in.png", tmp_path / "out.png"]
        notes = impasto("run", *files, "--device", device, *options).stderr
        return Result(np.asarray(Image.open(files[-1])), notes)

    return run_model


@pytest.fixture
def refusal(impasto, device, tmp_path):
    """Returns a function that expects `impasto run` to fail without writing, and returns its error."""

    def refused(net, pixels, *options):
        Image.fromarray(pixels).save(tmp_path / "in.png")
        files = [save(net, tmp_path), tmp_path / "in.png", tmp_path / "refused.png"]
        line = impasto.refuses("run", *files, "--device", device, *options)
        assert not files[-1].exists()
        return line

    return refused
