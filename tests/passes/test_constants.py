"""Constant indices and masks, and models whose constants are too large at some sizes."""

import json

import numpy as np
import pytest
from PIL import Image

from small_models import distance, model, noise, onnx_runtime, planar, save

RANDOM = np.random.default_rng(0)


def tuples(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1)


def steps_of(impasto, file, *options):
    result = impasto("bench", file, "--runs", 1, "--device", "reference", "--profile", "--json", *options)
    return [step["what"].split()[0] for step in json.loads(result.stdout)["steps"]]


# Each case has indices into [4, 5, 6], and whether they enumerate a box.
ASSIGNMENTS = {
    "rows": (tuples([1, 2]), True),
    "inner box": (tuples([1, 2], [2, 3, 4], [0, 1]), True),
    "from the end": (tuples([-1], range(5), [-3, -2]), True),
    "all": (tuples(range(4), range(5)), True),
    "one element": (np.array([3, 0, 2]), True),
    "strided": (tuples([0, 2], [1, 2]), False),
    "reversed": (tuples([2, 1], [1, 2]), False),
    "transposed": (tuples([0, 1], [1, 2, 3]).swapaxes(0, 1), False),
    "diagonal": (np.array([[0, 0], [1, 1], [2, 2]]), False),
    "around the end": (tuples([-1, 0], [1, 2]), False),
}


@pytest.mark.parametrize(("indices", "is_box"), ASSIGNMENTS.values(), ids=ASSIGNMENTS)
def test_an_assignment_to_a_box_is_no_scatter(impasto, device, tmp_path, indices, is_box):
    x = RANDOM.random((4, 5, 6), np.float32)
    updates = RANDOM.random(indices.shape[:-1] + x.shape[indices.shape[-1] :])
    net = model(
        "(float[4, 5, 6] x) => (float[4, 5, 6] y)", "y = ScatterND(x, at, new)", at=indices, new=updates
    )
    file = save(net, tmp_path)
    (result,) = impasto.eval(file, {"x": x}, "--device", device, "--precision", "fp32")
    np.testing.assert_array_equal(result, onnx_runtime(net, x=x)[0])
    assert ("scatter" not in steps_of(impasto, file)) == is_box


WINDOWS = np.arange(3)[:, None] + 2 * np.arange(4)
PICKS = {
    "windows": (WINDOWS, True),
    "backwards": (-1 - WINDOWS, True),
    "repeated": (WINDOWS[:, :1] + np.zeros(4, int), True),
    "one out of place": (np.where(WINDOWS == 5, 0, WINDOWS), False),
}


@pytest.mark.parametrize(("indices", "is_even"), PICKS.values(), ids=PICKS)
def test_evenly_spaced_indices_are_no_gather(impasto, device, tmp_path, indices, is_even):
    x = RANDOM.random((2, 9, 3), np.float32)
    file = save(
        model("(float[2, 9, 3] x) => (float[] y)", "y = Gather<axis = 1>(x, at)", at=indices), tmp_path
    )
    (result,) = impasto.eval(file, {"x": x}, "--device", device, "--precision", "fp32")
    np.testing.assert_array_equal(result, x[:, indices])
    assert ("gather" not in steps_of(impasto, file)) == is_even


@pytest.mark.parametrize("fill", ["Where(mask, hidden, s{n})", "Where(mask, s{n}, hidden)"])
def test_layers_share_the_bias_that_a_mask_becomes(impasto, device, tmp_path, fill):
    layer = "k{n} = Transpose<perm = [0, 2, 1]>({x}) s{n} = MatMul({x}, k{n}) m{n} = FILL"
    layer = f"{layer} p{{n}} = Softmax(m{{n}}) {{y}} = MatMul(p{{n}}, {{x}})".replace("FILL", fill)
    body = " ".join(layer.format(n=n, x=x, y=y) for n, (x, y) in enumerate(["xt", "ty"]))
    mask = np.indices((16, 16)).sum(0) % 3 == 0
    net = model("(float[2, 16, 8] x) => (float[2, 16, 8] y)", body, mask=mask, hidden=-np.inf)
    x = RANDOM.random((2, 16, 8), np.float32)
    file = save(net, tmp_path)
    (result,) = impasto.eval(file, {"x": x}, "--device", device, "--precision", "fp16")
    np.testing.assert_allclose(result, onnx_runtime(net, x=x)[0], 1e-2)
    assert steps_of(impasto, file) == ["attention", "attention"]


def hungry(limit_side):
    """Returns a model that copies a picture, but computes a constant that is too large from `limit_side`
    on."""
    body = """pixels = Size(x) wide = Mul(pixels, times) ramp = Range(zero, wide, one)
              first = Gather(ramp, zero) shift = Cast<to = 1>(first) y = Add(x, shift)"""
    return planar(body, times=2**27 // (3 * limit_side**2) + 1, zero=0, one=1)


@pytest.mark.parametrize("limit_side", [200, 400])
def test_a_trial_size_that_lacks_resources_does_not_fix_the_size(impasto, tmp_path, limit_side):
    pixels = noise(21, 13)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    result = impasto("run", save(hungry(limit_side), tmp_path), "in.png", "out.png", cwd=tmp_path)
    assert "takes only" not in result.stderr
    assert distance(Image.open(tmp_path / "out.png"), pixels) == 0


def test_a_picture_that_lacks_resources_is_refused_and_not_shrunk(impasto, tmp_path):
    Image.fromarray(noise(500, 500)).save(tmp_path / "in.png")
    message = impasto.refuses("run", save(hungry(400), tmp_path), "in.png", "out.png", cwd=tmp_path)
    assert "the limit is 1024 MB" in message
