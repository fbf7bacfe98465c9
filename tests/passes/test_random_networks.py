"""Whatever the passes make of a network, it gives what its unfused steps give. IMPASTO_SEEDS asks for more."""

import os

import numpy as np
import pytest
from random_networks import Network

from small_models import onnx_runtime, save

SEEDS = range(int(os.environ.get("IMPASTO_SEEDS", 250)))
BOUNDS = {"fp32": 1e-4, "mixed": 1e-2, "fp16": 2e-2}


@pytest.fixture
def targets(device):
    """The reference device takes every fusion, and the others decline some."""
    return [(device, precision) for precision in BOUNDS] + [("reference", "fp32")] * (device == "cpu")


def assert_close(outputs, expected, bound, context):
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.shape == wanted.shape, context
        assert np.abs(output - wanted).max() <= bound * (1 + np.abs(wanted).max()), context


@pytest.mark.parametrize("first", SEEDS[::10])
def test_ten_networks(impasto, targets, tmp_path, first):
    for seed in range(first, first + 10):
        network = Network(seed)
        file, inputs = save(network.model, tmp_path), {"x": network.input}
        expected = impasto.eval(file, inputs, "--device", "reference", "--no-fuse")
        theirs = onnx_runtime(network.model, **inputs)
        assert_close(expected, theirs, BOUNDS["fp32"], f"seed {seed}, ONNX Runtime:\n{network.text}")
        for device, precision in targets:
            outputs = impasto.eval(file, inputs, "--device", device, "--precision", precision)
            assert_close(outputs, expected, BOUNDS[precision], f"seed {seed}, {device}, {precision}:\n{network.text}")
