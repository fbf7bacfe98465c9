"""Common layers, however exporters decompose them, fuse into the expected steps with no extra pass."""

import json

import numpy as np
import pytest

from small_models import model, save

SIDE = 16
RANDOM = np.random.default_rng(0)
SHAPES = {"first": (8, 3, 3, 3), "w": (8, 8, 3, 3), "wide": (8, 16, 3, 3), "thin": (8, 2, 3, 3)}
SHAPES |= {"point": (8, 8, 1, 1), "mix": (8, 16, 1, 1), "g": (8,), "gains": (8, 1, 1), "slopes": (16, 1, 1)}
SHAPES |= {"expand": (16, 8, 1, 1), "queries": (8, 16), "keys": (8, 16), "values": (8, 16)}
SHAPES |= {"single": (1, 16, 1, 1), "each": (8, 1, 3, 3)}
WEIGHTS = {
    **{name: RANDOM.random(shape) for name, shape in SHAPES.items()},
    "pair": [1.0, 1.0],
    "one": 1.0,
    "half": 0.5,
    "two": 2.0,
    "twenty": 20.0,
    "root": 2**0.5,
    "matrix": RANDOM.random((8, 8)),
    "pads": [0, 0, 1, 1] * 2,
    "scales": [1.0, 1, 2, 2],
    "groups": [0, 2, -1],
    "planes": [0, 0, -1],
}

# Each case starts from `a`, the 8-channel result of a convolution. Steps on per-channel vectors are not
# listed.
CASES = {
    "batch norm and residual": (
        "c = Conv<pads = [1,1,1,1]>(a, w) n = BatchNormalization(c, g, g, g, g) s = Add(n, a) y = Relu(s)",
        ["conv 3x3 3>8 16x16", "conv 3x3 8>8 16x16, add max"],
    ),
    "a scaled branch beside a layer": (
        """m = GlobalAveragePool(a) s = Mul(a, m) h = Mul(s, half) c = Conv<pads = [1,1,1,1]>(a, w)
        y = Add(c, h)""",
        ["conv 3x3 3>8 16x16", "reduce [1, 8, 16, 16]", "conv 3x3 8>8 16x16, mul mul add"],
    ),
    "swish": ("s = Sigmoid(a) y = Mul(a, s)", ["conv 3x3 3>8 16x16, silu"]),
    "mish": ("s = Softplus(a) t = Tanh(s) y = Mul(t, a)", ["conv 3x3 3>8 16x16, mish"]),
    "gelu": (
        "d = Div(a, root) e = Erf(d) s = Add(e, one) m = Mul(a, s) y = Div(m, two)",
        ["conv 3x3 3>8 16x16, gelu"],
    ),
    "gelu with the half in its gate": (
        "d = Div(a, root) e = Erf(d) h = Mul(e, half) s = Add(half, h) y = Mul(a, s)",
        ["conv 3x3 3>8 16x16, gelu"],
    ),
    "mish with a threshold": (
        "s = Softplus(a) big = Greater(a, twenty) p = Where(big, a, s) t = Tanh(p) y = Mul(a, t)",
        ["conv 3x3 3>8 16x16, mish"],
    ),
    "gate": (
        "c = Conv(a, point) l, r = Split<axis = 1>(c) y = Mul(l, r)",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>4 16x16, gate"],
    ),
    "layer norm before a linear layer": (
        "t = Transpose<perm = [0, 2, 3, 1]>(a) n = LayerNormalization(t, g, g) y = MatMul(n, matrix)",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>8 16x16, norm"],
    ),
    "hidden layer": (
        "c = Conv(a, expand) r = Relu(c) d = Conv(r, mix) y = Add(d, a)",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>8 16x16, through 16 max, add"],
    ),
    "gated hidden layer": (
        "c = Conv(a, expand) l, r = Split<axis = 1>(c) m = Mul(l, r) y = Conv(m, point)",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>8 16x16, through 8 gate"],
    ),
    "spatial attention": (
        "c = Conv(a, expand) r = Relu(c) d = Conv(r, single) s = Sigmoid(d) y = Mul(a, s)",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>8 16x16, through 16 max, sigmoid mul"],
    ),
    "layer norm before a depthwise layer": (
        """t = Transpose<perm = [0, 2, 3, 1]>(a) n = LayerNormalization(t, g, g)
        i = Transpose<perm = [0, 3, 1, 2]>(n) y = Conv<group = 8>(i, each)""",
        ["conv 3x3 3>8 16x16", "conv 3x3 8>8 14x14, 8 groups, norm"],
    ),
    "queries, keys and values": (
        """p = Reshape(a, planes) t = Transpose<perm = [0, 2, 1]>(p)
        q = MatMul(t, queries) k = MatMul(t, keys) v = MatMul(t, values)
        u = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, u) e = Softmax(s) y = MatMul(e, v)""",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>48 256x1", "attention [1, 256, 16]"],
    ),
    "elu": ("y = Elu(a)", ["conv 3x3 3>8 16x16, min exp sub max add"]),
    "division": ("r = Relu(a) y = Div(r, two)", ["conv 3x3 3>8 16x16, max mul"]),
    "max pool": (
        "r = Relu(a) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r) y = Conv(p, w)",
        ["conv 3x3 3>8 16x16, max, pool", "conv 3x3 8>8 6x6"],
    ),
    "instance norm and padding": (
        'n = InstanceNormalization(a, g, g) r = Relu(n) p = Pad<mode = "reflect">(r, pads) y = Conv(p, w)',
        ["conv 3x3 3>8 16x16, statistics", "conv 3x3 8>8 16x16, prologue"],
    ),
    "exported group norm": (
        """s = Shape(a) r = Reshape(a, groups) n = InstanceNormalization(r, pair, pair) b = Reshape(n, s)
        m = Mul(b, gains) t = Add(m, gains) l = LeakyRelu(t) y = Conv(l, w)""",
        ["conv 3x3 3>8 16x16, statistics", "conv 3x3 8>8 14x14, prologue"],
    ),
    "decomposed instance norm": (
        """m = ReduceMean<axes = [2, 3]>(a) d = Sub(a, m) q = Pow(d, two) v = ReduceMean<axes = [2, 3]>(q)
        s = Sqrt(v) n = Div(d, s) t = Mul(n, gains) r = Relu(t) y = Conv(r, w)""",
        ["conv 3x3 3>8 16x16, statistics", "reduce [1, 8, 16, 16]", "conv 3x3 8>8 14x14, prologue"],
    ),
    "skip connection": (
        "c = Conv(a, point) j = Concat<axis = 1>(a, c) y = Conv(j, wide)",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>8 16x16", "conv 3x3 16>8 14x14, 2 sources"],
    ),
    "activation of a concatenation": (
        """c = Conv(a, point) d = Conv(a, point) j = Concat<axis = 1>(c, d) m = Mul(j, slopes)
        p = PRelu(m, slopes) y = Conv(p, wide)""",
        ["conv 3x3 3>8 16x16", *["conv 1x1 8>8 16x16, prelu"] * 2, "conv 3x3 16>8 14x14, 2 sources"],
    ),
    "nearest upsampling": (
        "u = Resize(a, , scales) y = Conv<pads = [1,1,1,1]>(u, w)",
        ["conv 3x3 3>8 16x16", "conv 2x2 8>8 32x32, 4 phases"],
    ),
    "sum with an upsampled image": (
        "p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(a) u = Resize(p, , scales) "
        "s = Add(u, a) y = Conv(s, w)",
        ["conv 3x3 3>8 16x16", "pool [1, 8, 8, 8]", "add [1, 8, 2, 8, 2, 8]", "conv 3x3 8>8 14x14"],
    ),
    "pointwise after interpolation": (
        """u = Resize<mode = "linear">(a, , scales) c = Conv(u, point) n = BatchNormalization(c, g, g, g, g)
        y = Conv(n, w)""",
        ["conv 3x3 3>8 16x16", "conv 1x1 8>8 16x16", "resample [1, 32, 32, 8]", "conv 3x3 8>8 30x30"],
    ),
    "pooled channels": (
        "p = GlobalAveragePool(a) s = Shape(a) u = Resize(p, , , s) "
        "j = Concat<axis = 1>(a, u) y = Conv(j, mix)",
        ["conv 3x3 3>8 16x16", "reduce [1, 8, 16, 16]", "conv 1x1 8>8 16x16, add"],
    ),
    "pixel shuffle": (
        'd = DepthToSpace<blocksize = 2, mode = "CRD">(a) r = Relu(d) y = Conv(r, thin)',
        ["conv 3x3 3>2 32x32, 4 phases, max", "conv 3x3 2>8 30x30"],
    ),
    "scaled scores": (
        "p = Reshape(a, planes) t = Transpose<perm = [0, 2, 1]>(p) s = MatMul(t, p) y = Div(s, two)",
        ["conv 3x3 3>8 16x16", "div [1, 256, 8]", "matmul [1, 256, 256]"],
    ),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_steps(impasto, tmp_path, body, expected):
    """The reference device accepts every fusion."""
    net = model(
        "(float[1, 3, h, w] x) => (float[] y)", f"a = Conv<pads = [1,1,1,1]>(x, first) {body}", 17, **WEIGHTS
    )
    options = "--size", f"{SIDE}x{SIDE}", "--device", "reference", "--runs", 1, "--profile", "--json"
    steps = json.loads(impasto("bench", save(net, tmp_path), *options).stdout)["steps"]
    assert [step["what"] for step in steps if step["bytes"] >= 8 * SIDE**2] == expected
