"""A network gives the same result with and without fusion and tiles. IMPASTO_SEEDS sets their number."""

import os

import numpy as np
import pytest
from onnx import compose
from random_networks import Network

from small_models import onnx_runtime, save

SEEDS = range(int(os.environ.get("IMPASTO_SEEDS", 250)))
BOUNDS = {"fp32": 1e-4, "mixed": 1e-2, "fp16": 2e-2}


@pytest.fixture
def targets(device):
    """Returns pairs of device and precision. The reference accepts every fusion, and others decline some."""
    return [(device, precision) for precision in BOUNDS] + [("reference", "fp32"), ("reference", "fp16")] * (
        device == "cpu"
    )


def side_by_side(networks):
    """Merges networks into one model, in which the names of each start with its seed."""
    parts = [compose.add_prefix(network.model, f"{seed}/") for seed, network in networks.items()]
    for part in parts[1:]:
        parts[0].graph.MergeFrom(part.graph)
    return parts[0]


@pytest.mark.software_vulkan(stride=25)
@pytest.mark.parametrize("first", SEEDS[::10])
def test_ten_networks(impasto, targets, tmp_path, first, request):
    # A software device takes ten seconds to compile each network.
    is_slow = targets[0][0] == "vulkan" and "in software" in request.getfixturevalue("vulkan")
    networks = {seed: Network(seed) for seed in range(first, first + (4 if is_slow else 10))}
    net = side_by_side(networks)
    file, inputs = save(net, tmp_path), {f"{seed}/x": network.input for seed, network in networks.items()}
    expected = impasto.eval(file, inputs, "--device", "reference", "--no-fuse")

    def check(outputs, engine, precision):
        for declared, output, wanted in zip(net.graph.output, outputs, expected, strict=True):
            context = (
                f"{declared.name}, {engine}, {precision}:\n{networks[int(declared.name.split('/')[0])].text}"
            )
            assert output.shape == wanted.shape, context
            assert np.abs(output - wanted).max() <= BOUNDS[precision] * (1 + np.abs(wanted).max()), context

    check(onnx_runtime(net, **inputs), "ONNX Runtime", "fp32")
    for device, precision in targets:
        check(impasto.eval(file, inputs, "--device", device, "--precision", precision), device, precision)
    for side in (3, 8):
        tiled = impasto.eval(file, inputs, "--device", targets[0][0], "--precision", "fp32", "--tile", side)
        check(tiled, f"tiles of {side}", "fp32")
