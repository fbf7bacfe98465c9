"""Heads, gates and depthwise layers are padded to whole vectors where that changes no result."""

import json

import numpy as np
import pytest

from small_models import model, normal, onnx_runtime, relative_error, save

HEADS, HEAD_DIM = 2, 30
WIDTH = HEADS * HEAD_DIM
SHAPES = {"first": (WIDTH, 3, 3, 3), "to_qkv": (3 * WIDTH, WIDTH, 1, 1), "last": (3, WIDTH, 3, 3)}
SHAPES |= {"each": (WIDTH, 1, 3, 3), "down": (7, WIDTH, 1, 1), "up": (WIDTH, 7, 1, 1)}
WEIGHTS = {
    **{
        name: normal(*shape, seed=seed) / np.prod(shape[1:]) ** 0.5
        for seed, (name, shape) in enumerate(SHAPES.items())
    },
    "qkv_bias": normal(3 * WIDTH),
    "each_bias": normal(WIDTH),
    "gains": normal(WIDTH, 1, 1),
    "heads": [0, HEADS, HEAD_DIM, -1],
    "final": [-1],
    "scale": HEAD_DIM**-0.5,
    "epsilon": 1e-12,
    "heat": [[[2.0]], [[3.0]]],
    "positions": normal(11 * 13, 11 * 13),
    "two": 2.0,
    "infinity": np.inf,
}

# Each kind computes `b` from `q`, `k` and `v`, which are all [batch, head, channel, token].
KINDS = {
    "tokens": """t = Transpose<perm = [0, 1, 3, 2]>(q) s = MatMul(t, k) c = Mul(s, scale) e = Softmax(c)
        r = Transpose<perm = [0, 1, 3, 2]>(v) m = MatMul(e, r) b = Transpose<perm = [0, 1, 3, 2]>(m)""",
    "channels": " ".join(
        f"{x}2 = ReduceL2({x}, final) {x}3 = Max({x}2, epsilon) {x}4 = Div({x}, {x}3)" for x in "qk"
    )
    + " t = Transpose<perm = [0, 1, 3, 2]>(k4) s = MatMul(q4, t) c = Mul(s, heat) e = Softmax(c)"
    + " b = MatMul(e, v)",
    "cosines": " ".join(
        f"{x}1 = Transpose<perm = [0, 1, 3, 2]>({x}) {x}2 = ReduceL2({x}1, final) {x}3 = Max({x}2, epsilon) "
        f"{x}4 = Div({x}1, {x}3)"
        for x in "qk"
    )
    + """ t = Transpose<perm = [0, 1, 3, 2]>(k4) s = MatMul(q4, t) c = Mul(s, heat)
        biased = Add(c, positions) e = Softmax(biased)
        r = Transpose<perm = [0, 1, 3, 2]>(v) m = MatMul(e, r) b = Transpose<perm = [0, 1, 3, 2]>(m)""",
}

# Each context has the steps from the result `o` of the heads to `z`, and whether those are padded.
CONTEXTS = {
    "between layers": ("z = Identity(o)", True),
    "beside a depthwise branch": (
        f"""d = Conv<pads = [1,1,1,1], group = {WIDTH}>(v0, each, each_bias) g = Gelu(d)
        mean = GlobalAveragePool(g) few = Conv(mean, down) all = Conv(few, up) gate = Sigmoid(all)
        p = Mul(o, gate) z = Add(p, g)""",
        True,
    ),
    "before a norm": (
        """i = Transpose<perm = [0, 2, 3, 1]>(o) j = LayerNormalization(i, each_bias)
        z = Transpose<perm = [0, 3, 1, 2]>(j)""",
        False,
    ),
    "before a constant scale and shift": ("g = Tanh(o) z = Add(g, gains)", False),
    "before an infinite factor": ("g = Tanh(o) p = Mul(g, infinity) z = Tanh(p)", False),
    "before a quotient": ("g = Abs(v0) p = Add(g, two) z = Div(o, p)", False),
}


def network(kind, context):
    after, _ = CONTEXTS[context]
    body = f"""a = Conv<pads = [1,1,1,1]>(x, first) qkv = Conv(a, to_qkv, qkv_bias)
        q0, k0, v0 = Split<axis = 1, num_outputs = 3>(qkv)
        q = Reshape(q0, heads) k = Reshape(k0, heads) v = Reshape(v0, heads) {KINDS[kind]}
        shape = Shape(a) o = Reshape(b, shape) {after} y = Conv(z, last)"""
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    return model("(float[1, 3, h, w] x) => (float[] y)", body, 20, **used)


def error_on(device, impasto, net, folder):
    inputs = {"x": normal(1, 3, 11, 13)}
    (result,) = impasto.eval(save(net, folder), inputs, "--device", device, "--precision", "fp16")
    return relative_error(result, onnx_runtime(net, **inputs)[0])


def steps_of(impasto, net, folder):
    options = ("--device", "reference", "--precision", "fp16", "--size", "13x11", "--runs", 1)
    report = json.loads(impasto("bench", save(net, folder), *options, "--profile", "--json").stdout)
    return [step["what"] for step in report["steps"]]


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("kind", KINDS)
def test_heads_are_padded_only_if_every_step_can_carry_that(impasto, tmp_path, kind, context):
    net = network(kind, context)
    (attention,) = [step for step in steps_of(impasto, net, tmp_path) if "attention" in step]
    assert attention.startswith({"tokens": "attention", "channels": "channel", "cosines": "cosine"}[kind])
    assert attention.endswith("32]" if CONTEXTS[context][1] else "30]")
    assert error_on("reference", impasto, net, tmp_path) < 5e-3


@pytest.mark.software_vulkan
@pytest.mark.parametrize("kind", KINDS)
def test_padded_heads_give_the_same_result(impasto, device, tmp_path, kind):
    assert error_on(device, impasto, network(kind, "beside a depthwise branch"), tmp_path) < 5e-3


def test_padding_that_is_not_zeros_stays_out_of_the_scores(impasto, tmp_path):
    """The queries repeat one channel, and the keys would have a map of pixels in their padding."""
    body = f"""a = Conv<pads = [1,1,1,1]>(x, first) shape = Shape(a) map = Conv(a, single)
        u = Conv(a, to_qkv) qkv = Add(u, map) k0, v0, rest = Split<axis = 1, num_outputs = 3>(qkv)
        k = Reshape(k0, heads) v = Reshape(v0, heads) line = Reshape(map, one_head) tokens = Shape(k)
        q = Expand(line, tokens) {KINDS["tokens"]} o = Reshape(b, shape) y = Conv(o, last)"""
    weights = {name: WEIGHTS[name] for name in ("first", "to_qkv", "heads", "scale", "last")}
    single = normal(1, WIDTH, 1, 1) / WIDTH**0.5
    net = model(
        "(float[1, 3, h, w] x) => (float[] y)", body, 20, single=single, one_head=[1, 1, 1, -1], **weights
    )
    assert error_on("reference", impasto, net, tmp_path) < 5e-3


HIDDEN = 31
GATE = "l, r = Split<axis = 1, num_outputs = 2>(d) g = Gelu(l) z = Mul(g, r)"
DEPTHWISE = f"d = Conv<pads = [1,1,1,1], group = {2 * HIDDEN}>(u, each, bias) "
# Each block computes `z` from `u`, and has the channels of `z` and how its last step then starts.
BLOCKS = {
    "Restormer's gate": (DEPTHWISE + GATE, HIDDEN, "conv 3x3 32>3"),
    "a gate after a dense layer": ("d = Identity(u) " + GATE, HIDDEN, "conv 3x3 32>3"),
    "a depthwise layer": (DEPTHWISE + "z = Gelu(d)", 2 * HIDDEN, "conv 3x3 64>3"),
    "a gate that divides": (
        DEPTHWISE + GATE.replace("Gelu(l)", "Exp(l)").replace("Mul(g, r)", "Div(r, g)"),
        HIDDEN,
        "conv 3x3 31>3",
    ),
}


def block(name):
    body, channels, _ = BLOCKS[name]
    weights = {"first": normal(2 * HIDDEN, 3, 1, 1) / 2, "last": normal(3, channels, 3, 3) / 16}
    if "each" in body:
        weights |= {"each": normal(2 * HIDDEN, 1, 3, 3) / 4, "bias": normal(2 * HIDDEN)}
    body = f"u = Conv(x, first) {body} y = Conv(z, last)"
    return model("(float[1, 3, h, w] x) => (float[] y)", body, 20, **weights)


@pytest.mark.parametrize("name", BLOCKS)
def test_odd_widths_are_padded(impasto, tmp_path, name):
    assert steps_of(impasto, block(name), tmp_path)[-1].startswith(BLOCKS[name][2])


@pytest.mark.software_vulkan
@pytest.mark.parametrize("name", BLOCKS)
def test_padded_widths_give_the_same_result(impasto, device, tmp_path, name):
    assert error_on(device, impasto, block(name), tmp_path) < 5e-3
