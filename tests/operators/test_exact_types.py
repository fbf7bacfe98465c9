"""Integers and doubles keep their full precision, which float32 could not hold."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from small_models import model, save

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SIDE = 6


# Each case has the nodes that compute `y` from `a` and `b`, and the same function in NumPy.
CASES = {
    "arithmetic": ("s = Add(a, b) p = Mul(s, a) y = Sub(p, b)", lambda a, b: (a + b) * a - b),
    "remainder": ("y = Mod(a, b)", np.mod),
    "extremes": ("m = Max(a, b) y = Min(m, a, b)", np.minimum),
    "choice": ("less = Less(a, b) y = Where(less, b, a)", np.maximum),
    "bits": ("n = BitwiseNot(a) o = BitwiseOr(n, b) y = BitwiseXor(o, a)", lambda a, b: (~a | b) ^ a),
    "sum": ("y = ReduceSum(a, first)", lambda a, b: a.sum(0, a.dtype, keepdims=True)),
    "largest": ("y = ReduceMax(a, first)", lambda a, b: a.max(0, keepdims=True)),
    "position": ("y = ArgMax(a)", lambda a, b: a.argmax(0, keepdims=True)),
    "sorting": ("y, i = TopK(a, side)", lambda a, b: np.sort(a)[:, ::-1]),
    "running sum": ("y = CumSum(a, zero)", lambda a, b: a.cumsum(0, a.dtype)),
    "product": ("y = MatMul(a, b)", np.matmul),
    "gather": ("t = Transpose(a) y = Gather(t, order)", lambda a, b: a.T[::-1]),
    "scatter": (
        'i = ArgMax(a) row = Slice(b, first, one) y = ScatterElements<reduction = "add">(a, i, row)',
        lambda a, b: a + (np.arange(SIDE)[:, None] == a.argmax(0)) * b[0],
    ),
    "padding": (
        "c = ReduceMax<keepdims = 0>(b) y = Pad(a, pads, c)",
        lambda a, b: np.pad(a, 1, constant_values=b.max()),
    ),
}
CONSTANTS = {
    "zero": 0,
    "first": [0],
    "one": [1],
    "side": [SIDE],
    "pads": [1] * 4,
    "order": -1 - np.arange(SIDE),
}


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(run, dtype):
    """The inputs lie close together near the ends of the range, so a lost low bit changes the result."""
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    ends = random.choice(np.array([limits.min + 1, limits.max - 99], dtype), (2, SIDE, SIDE))
    a, b = ends + random.integers(0, 99, ends.shape, dtype)
    # All cases go into one model, with a number appended to the names of their own values.
    lines = [
        re.sub(r"\b(?!a\b|b\b)([a-z]|less|row)\b", rf"\g<1>{index}", body)
        for index, (body, _) in enumerate(CASES.values())
    ]
    outputs = ", ".join(f"{'int64' if name == 'position' else dtype}[] y{i}" for i, name in enumerate(CASES))
    net = model(f"({dtype}[h, w] a, {dtype}[h, w] b) => ({outputs})", "\n".join(lines), **CONSTANTS)
    for output, (name, (_, expected)) in zip(run(net, a=a, b=b), CASES.items(), strict=True):
        assert_array_equal(output, expected(a, b), name, strict=True)


def test_integer_division_truncates(run):
    net = model("(int64[n] a, int64[n] b) => (int64[n] y)", "y = Div(a, b)")
    a, b = np.int64([2**62 + 3, -7, 5, -(2**63)]), np.int64([2, 2, 0, -1])
    assert_array_equal(run(net, a=a, b=b)[0], [2**61 + 1, -3, 0, -(2**63)])


def test_doubles(run):
    body = "e = Exp(a) s = Mul(e, a) t = Sqrt(s) y = ReduceMean(t)"
    a = 1 + np.random.default_rng(0).random(1000)
    (y,) = run(model("(double[n] a) => (double[1] y)", body), a=a)
    assert_allclose(y, [np.sqrt(np.exp(a) * a).mean()], rtol=1e-13, strict=True)


MOVES = {
    "crop": ("y = Slice(a, ones, ends)", lambda a: a[1:, 1:]),
    "reversal": ("y = Slice(a, lasts, starts, axes, lasts)", lambda a: a[::-1, ::-1]),
    "transpose": ("y = Transpose(a)", np.transpose),
    "reflection": ('y = Pad<mode = "reflect">(a, pads)', lambda a: np.pad(a, 1, "reflect")),
}


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
@pytest.mark.parametrize("columns", [6, 4102])
def test_moves_of_more_than_the_caches_hold(impasto, engine, tmp_path, dtype, columns):
    rows = (42 << 20) // columns // np.dtype(dtype).itemsize
    a = np.random.default_rng(1).integers(np.iinfo(dtype).max, size=(rows, columns), dtype=dtype)
    net = model(
        f"({dtype}[?, ?] a) => ({', '.join(f'{dtype}[?, ?] {name}' for name in MOVES)})",
        " ".join(nodes.replace("y =", f"{name} =") for name, (nodes, _) in MOVES.items()),
        ones=[1, 1], ends=[1 << 30] * 2, lasts=[-1, -1], starts=[-(1 << 30)] * 2, axes=[0, 1], pads=[1] * 4,
    )  # fmt: skip
    outputs = impasto.eval(save(net, tmp_path), {"a": a}, *engine)
    for output, (name, (_, move)) in zip(outputs, MOVES.items(), strict=True):
        assert np.array_equal(output, move(a)), name
