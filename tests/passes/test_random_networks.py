"""Whatever the passes make of a network, it gives ONNX Runtime's result. IMPASTO_SEEDS asks for more."""

import os

import numpy as np
import pytest
from random_networks import Network

from small_models import onnx_runtime, save

SEEDS = range(int(os.environ.get("IMPASTO_SEEDS", 250)))
BOUNDS = {"fp32": 1e-4, "fp16": 2e-2}


@pytest.fixture(params=["host", "cuda"])
def targets(request):
    """The reference device takes every fusion, and the others decline some."""
    if request.param == "host":
        return [("reference", "fp32"), ("cpu", "fp32")]
    return [(request.getfixturevalue("cuda"), precision) for precision in BOUNDS]


@pytest.mark.parametrize("first", SEEDS[::10])
def test_ten_networks(impasto, targets, tmp_path, first):
    for seed in range(first, first + 10):
        network = Network(seed)
        file, expected = save(network.model, tmp_path), onnx_runtime(network.model, x=network.input)
        for device, precision in targets:
            options = "--device", device, "--precision", precision
            for output, wanted in zip(
                impasto.eval(file, {"x": network.input}, *options), expected, strict=True
            ):
                context = f"seed {seed}, {device}, {precision}:\n{network.text}"
                assert output.shape == wanted.shape, context
                assert np.abs(output - wanted).max() <= BOUNDS[precision] * (1 + np.abs(wanted).max()), (
                    context
                )
