"""These tests run on the CPU and, where there is one, on the GPU."""

import numpy as np
import pytest

from small_models import save


@pytest.fixture(scope="session")
def engine(device):
    """The options that choose the device under test."""
    return "--device", device, "--precision", "fp32"


@pytest.fixture(params=[f"{name}{way}" for name in ("cpu", "cuda", "reference") for way in ("", "-unfused")])
def target(request):
    """The options for each device, with fusion on and off."""
    name, _, is_unfused = request.param.partition("-")
    if name == "cuda":
        request.getfixturevalue("cuda")
    return "--device", name, *(["--no-fuse"] if is_unfused else [])


@pytest.fixture
def run(target, impasto, tmp_path):
    """Gives a model's outputs in fp32."""

    def outputs(net, **inputs):
        arrays = {name: x if isinstance(x, np.ndarray) else np.float32(x) for name, x in inputs.items()}
        return impasto.eval(save(net, tmp_path), arrays, *target, "--precision", "fp32")

    return outputs
