"""Tests the readers of PyTorch's files and of safetensors."""

import argparse
import collections
import json
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

PICTURE = np.random.default_rng(0).random((1, 3, 6, 5), np.float32)


def compact(seed=0):
    """Returns the state dict of the smallest Compact network, with the scale 1."""
    torch.manual_seed(seed)
    body = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.PReLU(4), torch.nn.Conv2d(4, 3, 3))
    return torch.nn.ModuleDict({"body": body}).state_dict()


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


def assert_holds(impasto, file, weights):
    first, first_bias, slopes, last, last_bias = (tensor.detach().float() for tensor in weights.values())
    layers, x = torch.nn.functional, torch.tensor(PICTURE)
    hidden = layers.prelu(layers.conv2d(x, first, first_bias, padding=1), slopes)
    expected = layers.conv2d(hidden, last, last_bias, padding=1) + x
    result = impasto.eval(file, {"input": PICTURE}, "--precision", "fp32")[0]
    np.testing.assert_allclose(result, expected, atol=1e-5)


def save_legacy(contents, file, **options):
    torch.save(contents, file, _use_new_zipfile_serialization=False, **options)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "Modèle.PTH"


@pytest.mark.parametrize("save", [torch.save, save_legacy, safetensors.save_file])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_formats_and_types(impasto, file, save, dtype):
    weights = {name: tensor.to(getattr(torch, dtype)) for name, tensor in compact().items()}
    save(weights, file)
    assert_holds(impasto, file, weights)


@pytest.mark.parametrize("save", [torch.save, safetensors.save_file])
@pytest.mark.parametrize("dtype", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"])
def test_floats_of_8_bits(impasto, file, save, dtype):
    weights = {name: tensor.to(getattr(torch, f"float8_{dtype}")) for name, tensor in compact().items()}
    save(weights, file)
    assert_holds(impasto, file, weights)


@pytest.mark.parametrize("save", [torch.save, save_legacy])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_views_and_parameters(impasto, file, save, protocol):
    weights = compact()
    weights["body.0.weight"] = weights["body.0.weight"].contiguous(memory_format=torch.channels_last)
    shared = torch.randn(20)
    weights["body.0.bias"], weights["body.1.weight"] = shared[3:11:2], shared[19].expand(4)
    weights["body.2.weight"] = torch.nn.Parameter(weights["body.2.weight"])
    save(weights, file, pickle_protocol=protocol)
    assert_holds(impasto, file, weights)


EXTRAS = {
    "epoch": 2**70,
    "loss": 0.1,
    "name": "é",
    "id": b"\xff",
    "tags": {1},
    "steps": collections.Counter([1]),
}
WRAPPERS = {
    "the moving average": lambda ours, other: {"params": other, "params_ema": ours},
    "params": lambda ours, _: {"params": ours},
    "data parallel": lambda ours, _: prefixed("module.", ours),
    "compiled": lambda ours, _: {"anything": prefixed("_orig_mod.module.", ours)},
    "averaged": lambda ours, _: prefixed("module.", ours) | {"n_averaged": torch.tensor(3)},
    "adversarial": lambda ours, other: prefixed("generator.", ours) | prefixed("discriminator.", other),
    "training": lambda ours, other: {"model": ours, "optimizer": {"state": {0: other}, "a": other}} | EXTRAS,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers(impasto, file, wrapper):
    torch.save(WRAPPERS[wrapper](compact(), compact(1)), file)
    assert_holds(impasto, file, compact())


def test_a_network_inside_another_is_not_taken_for_the_whole(impasto, file):
    torch.save(prefixed("model.", compact()) | {"head.weight": torch.ones(3, 3, 1, 1)}, file)
    assert "torch.onnx.export" in impasto.refuses("info", file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.update({"gate.weight": torch.ones(3)}), 'also has the tensor "gate.weight"'),
        (lambda weights: weights.pop("body.2.weight"), 'lacks the tensor "body.2.weight"'),
        (lambda weights: weights.update({"body.2.weight": torch.ones(3, 5, 3, 3)}), "[3, 5, 3, 3] for 4"),
        (lambda weights: weights.update({"body.0.weight": torch.ones(4, 0, 3, 3)}), "[4, 0, 3, 3]"),
        (lambda weights: weights.pop("body.1.weight"), "none of ESRGAN, Compact"),
    ],
)
def test_other_networks_are_refused_with_advice(impasto, file, change, message):
    weights = compact()
    change(weights)
    torch.save(weights, file)
    error = impasto.refuses("info", file)
    assert message in error
    assert "torch.onnx.export" in error


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("save", [torch.save, save_legacy])
def test_nothing_but_tensors_and_containers_is_read(impasto, file, save):
    folder = file.parent / "made"
    for name, other in (
        ("mkdir", MakesFolder(folder)),
        ("argparse.Namespace", argparse.Namespace()),
        ("ReLU", torch.nn.ReLU()),
    ):
        save({"params": compact(), "other": other}, file)
        assert name in impasto.refuses("info", file)
    assert not folder.exists()


@pytest.mark.parametrize("save", [torch.save, save_legacy, safetensors.save_file])
def test_a_cut_off_download(impasto, file, save):
    save(dict(compact()), file)
    whole = file.read_bytes()
    for length in (20, len(whole) // 2, len(whole) - 30):
        file.write_bytes(whole[:length])
        assert "cut off" in impasto.refuses("info", file)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_files_that_hold_no_weights(impasto, file):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(str(file))
    assert "TorchScript" in impasto.refuses("info", file)
    torch.save(torch.ones(3), file)
    assert "no dictionary" in impasto.refuses("info", file)
    file.write_bytes(pickle.dumps({"a": 1}))
    assert "torch.save did not write" in impasto.refuses("info", file)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.pth", bytes(100))
    assert "unpack it" in impasto.refuses("info", file)


def test_limits(impasto, file):
    weights = compact()
    weights["body.0.weight"] = torch.ones(1).expand(1 << 30, 3, 3, 3)
    torch.save(weights, file)
    assert "elements in only" in impasto.refuses("info", file)

    cycle = {}
    cycle["self"] = cycle
    torch.save(cycle, file)
    assert "nested more than 16 deep" in impasto.refuses("info", file)

    shared = {}
    for _ in range(15):
        shared = dict.fromkeys("abcdefgh", shared)
    torch.save(shared, file)
    assert "entries" in impasto.refuses("info", file)

    file.write_bytes(b"\x80\2" + b"N" * (1 << 23))
    assert "operations" in impasto.refuses("info", file)

    entry = {"dtype": "F32", "shape": [1 << 20], "data_offsets": [0, 1 << 22]}
    for header, message in ((json.dumps({"a": entry}), "cut off"), ('{"a":' + "[" * 100_000, "malformed")):
        file.write_bytes(struct.pack("<Q", len(header)) + header.encode())
        assert message in impasto.refuses("info", file)
