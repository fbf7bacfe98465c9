"""Each exporter's spelling of an activation or a norm gives the same steps, and the right result."""

import json

import pytest

from small_models import model, normal, onnx_runtime, relative_error, save

SIDE = 12
CONSTANTS = {
    "first": normal(16, 3, 3, 3),
    "last": normal(8, 16, 1, 1),
    "gain": normal(16, 1, 1),
    "channels": [1],
    "columns": [3],
    "map": [1, 1, SIDE, SIDE],
    "shift": normal(16, 1, 1, seed=1),
    "in_groups": [0, 4, -1],
    "group_gains": normal(4),
    "group_shifts": normal(4, seed=1),
    "one": 1.0,
    "two": 2.0,
    "tiny": 0.01,
}
FIRST, LAST = f"conv 3x3 3>16 {SIDE}x{SIDE}", f"conv 1x1 16>8 {SIDE}x{SIDE}"
CENTRED = "m = ReduceMean(a, channels) d = Sub(a, m) q = Mul(d, d) "
ROOT = " e = Add(v, tiny) r = Sqrt(e) "
MEAN = "v = ReduceMean(q, channels)" + ROOT

# Each body computes `n` from `a`, between two convolutions.
ACTIVATIONS = {"gelu": "n = Gelu(a)", "mish": "n = Mish(a)"}
NORMS = {
    "layer norm": CENTRED + MEAN + "u = Div(d, r) n = Mul(u, gain)",
    "layer norm with TorchScript's rsqrt": CENTRED + MEAN + "i = Div(one, r) n = Mul(d, i)",
    "layer norm with dynamo's rsqrt": CENTRED + MEAN + "i = Reciprocal(r) n = Mul(i, d)",
    "layer norm with dynamo's var": CENTRED
    + "flat = ReduceMean<keepdims = 0>(q, channels) v = Reshape(flat, map)"
    + ROOT
    + "m2 = ReduceMean(a, channels) d2 = Sub(a, m2) n = Div(d2, r)",
    "layer norm with dynamo's var at any size": CENTRED
    + "flat = ReduceMean<keepdims = 0>(q, channels) kept = Reshape(flat, map) v = Expand(kept, map)"
    + ROOT
    + "n = Div(d, r)",
    "Restormer's bias-free norm": CENTRED + MEAN + "u = Div(a, r) n = Mul(u, gain)",
    "RMS norm": "q = Pow(a, two) " + MEAN + "i = Reciprocal(r) u = Mul(a, i) n = Mul(u, gain)",
    "RMS norm with a division": "q = Mul(a, a) " + MEAN + "n = Div(a, r)",
}
GROUPS = """g = Reshape(a, in_groups) i = InstanceNormalization(g, group_gains, group_shifts) shape = Shape(a)
    u = Reshape(i, shape) """
GROUP_NORMS = {
    "group norm": GROUPS + "p = Mul(u, gain) n = Add(p, shift)",
    "group norm without parameters": GROUPS + "n = Identity(u)",
}
LOOKALIKES = {
    "a group norm with a shift for each pixel": GROUPS + "p = Mul(u, gain) n = Add(p, a)",
    "twice the reciprocal": "q = Mul(a, a) " + MEAN + "i = Div(two, r) n = Mul(a, i)",
    "another dividend": "q = Mul(a, a) " + MEAN + "b = Relu(a) n = Div(b, r)",
    "a mean along another axis": "m = ReduceMean(a, columns) d = Sub(a, m) q = Mul(d, d) "
    + MEAN
    + "n = Div(d, r)",
    "a threshold that matters": "s = Softplus(a) big = Greater(a, one) n = Where(big, a, s)",
    "a gate that is not GELU's": "d = Div(a, two) f = Erf(d) s = Add(f, two) n = Mul(a, s)",
}
ALL = ACTIVATIONS | NORMS | GROUP_NORMS | LOOKALIKES


def network(body):
    layers = f"a = Conv<pads = [1, 1, 1, 1]>(x, first) {body} y = Conv(n, last)"
    return model("(float[1, 3, h, w] x) => (float[] y)", layers, 20, **CONSTANTS)


def steps_of(impasto, file):
    options = "--size", f"{SIDE}x{SIDE}", "--device", "reference", "--runs", 1, "--profile", "--json"
    return [step["what"] for step in json.loads(impasto("bench", file, *options).stdout)["steps"]]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_operator_becomes_its_activation(impasto, tmp_path, name):
    assert steps_of(impasto, save(network(ACTIVATIONS[name]), tmp_path)) == [f"{FIRST}, {name}", LAST]


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_joins_the_next_layer(impasto, tmp_path, name):
    assert steps_of(impasto, save(network(NORMS[name]), tmp_path)) == [FIRST, f"{LAST}, norm"]


@pytest.mark.parametrize("name", GROUP_NORMS)
def test_a_group_norm_joins_the_layers_around_it(impasto, tmp_path, name):
    steps = steps_of(impasto, save(network(GROUP_NORMS[name]), tmp_path))
    assert steps == [f"{FIRST}, statistics", f"{LAST}, prologue"]


@pytest.mark.software_vulkan
@pytest.mark.parametrize("name", ALL)
def test_against_onnx_runtime(impasto, device, tmp_path, name):
    net, x = network(ALL[name]), normal(1, 3, SIDE, SIDE)
    (result,) = impasto.eval(save(net, tmp_path), {"x": x}, "--device", device)
    assert relative_error(result, onnx_runtime(net, x=x)[0]) < (1e-5 if device == "cpu" else 5e-3)
