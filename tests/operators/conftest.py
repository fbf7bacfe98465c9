"""These tests run on the CPU, or on the device that IMPASTO_DEVICE names."""

import os

import numpy as np
import pytest

from small_models import save

DEVICE = os.environ.get("IMPASTO_DEVICE", "cpu")


@pytest.fixture(scope="session")
def engine():
    """The options that choose the device under test."""
    return "--device", DEVICE, "--precision", "fp32"


@pytest.fixture(params=[DEVICE, "reference"])
def run(request, impasto, tmp_path):
    """Gives a model's outputs, on the device under test and then on the reference device."""

    def outputs(net, **inputs):
        arrays = {name: x if isinstance(x, np.ndarray) else np.float32(x) for name, x in inputs.items()}
        return impasto.eval(save(net, tmp_path), arrays, "--device", request.param, "--precision", "fp32")

    return outputs
