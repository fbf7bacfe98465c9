"""These tests run on the CPU and, where there is one, on the GPU."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from small_models import onnx_runtime, save, single_node


@pytest.fixture(scope="session")
def engine(device):
    """Returns the options that choose the device under test."""
    return "--device", device, "--precision", "fp32"


@pytest.fixture(
    params=[f"{name}{way}" for name in ("cpu", "cuda", "vulkan", "reference") for way in ("", "-unfused")]
)
def target(request):
    """Returns the options for each device, with fusion on and off."""
    name, _, is_unfused = request.param.partition("-")
    if name in ("cuda", "vulkan"):
        request.getfixturevalue(name)
    return "--device", name, *(["--no-fuse"] if is_unfused else [])


@pytest.fixture
def run(target, impasto, tmp_path):
    """Returns a function that computes a model's outputs in fp32."""

    def outputs(net, **inputs):
        arrays = {name: x if isinstance(x, np.ndarray) else np.float32(x) for name, x in inputs.items()}
        return impasto.eval(save(net, tmp_path), arrays, *target, "--precision", "fp32")

    return outputs


@pytest.fixture
def check_node(run):
    """Returns a function that compares a `single_node` model with ONNX Runtime."""

    def check(*arguments, tolerance=1e-4, **options):
        net, feeds = single_node(*arguments, **options)
        for result, expected in zip(run(net, **feeds), onnx_runtime(net, **feeds), strict=True):
            assert result.dtype == expected.dtype
            assert_allclose(
                result.astype(float), expected.astype(float), rtol=1e-4, atol=tolerance, strict=True
            )

    return check


@pytest.fixture
def refusal(impasto, tmp_path):
    """Returns a function that gives the error message with which a model fails to run."""

    def message(net, **inputs):
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
        files = [f"{name}={tmp_path / name}.npy" for name in inputs]
        return impasto.refuses(
            "eval", save(net, tmp_path), *files, "--out", tmp_path / "out", "--device", "cpu"
        )

    return message


@pytest.fixture
def profile(impasto, tmp_path):
    """Returns a function that profiles an image model with `impasto bench`."""

    def report(net, size, *options):
        arguments = ["--size", size, "--runs", 1, "--profile", "--json", *options]
        return json.loads(impasto("bench", save(net, tmp_path), *arguments).stdout)

    return report
