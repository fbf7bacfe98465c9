"""Models with local functions."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import parser

from small_models import onnx_runtime, save

X = np.float32([-2, -1, 1, 3])
IMPORTS = 'opset_import: ["": 18, "local": 1]'


def with_functions(body, *functions):
    text = f"<ir_version: 10, {IMPORTS}> net (float[4] x) => (float[4] y) {{{body}}}"
    return parser.parse_model(text + "".join(f'<domain: "local", {IMPORTS}> {each}' for each in functions))


LEAK = "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
TWICE = "Twice <s> (x) => (y) { t = local.Leak<slope: float = @s>(x) y = local.Leak<slope: float = @s>(t) }"
BOUND = "Bound (a, top) => (kept, lost) { kept = Clip(a, , top) lost = Sub(a, kept) }"
CHOOSE = """Choose <gain> (a) => (b) {
    yes = Constant<value = bool {1}>()
    b = If(yes) <
        then_branch = t () => (float[4] c) { g = Constant<value_float: float = @gain>() c = Mul(a, g) },
        else_branch = e () => (float[4] d) { d = Neg(a) }>
}"""
CASES = {
    "a default": ("y = local.Leak(x)", [-1, -0.5, 1, 3]),
    "an attribute": ("y = local.Leak<slope = 2.0>(x)", [-4, -2, 1, 3]),
    "nested calls with the same names": (
        "t = local.Twice<s = 2.0>(x) y = local.Twice<s = 0.25>(t)",
        [-0.5, -0.25, 1, 3],
    ),
    "an attribute that is not passed on": ("y = local.Twice(x)", [-0.5, -0.25, 1, 3]),
    "an input and an output left out": ("y = local.Bound(x)", X),
    "a second output": ("two = Constant<value_float = 2.0>() k, y = local.Bound(x, two)", [0, 0, 0, 1]),
    "a branch": ("t = local.Choose<gain = 2.0>(x) y = local.Choose<gain = 3.0>(t)", 6 * X),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_calls(impasto, tmp_path, body, expected):
    file = save(with_functions(body, TWICE, LEAK, BOUND, CHOOSE), tmp_path)
    assert_allclose(impasto.eval(file, {"x": X})[0], expected)


def test_overloads(impasto, tmp_path):
    net = with_functions(
        "t = local.F(x) y = local.F(t)", "F (a) => (b) { b = Abs(a) }", "F (a) => (b) { b = Neg(a) }"
    )
    net.functions[1].overload = net.graph.node[1].overload = "other"
    assert_allclose(impasto.eval(save(net, tmp_path), {"x": X})[0], onnx_runtime(net, x=X)[0])


def test_a_function_keeps_the_meaning_of_its_own_opset(impasto, tmp_path):
    net = with_functions("y = local.F(x)", "F (a) => (b) { b = Clip<max = 0.0>(a) }")
    net.functions[0].opset_import[0].CopyFrom(onnx.helper.make_opsetid("", 9))
    assert_allclose(impasto.eval(save(net, tmp_path), {"x": X})[0], np.minimum(X, 0))


DOUBLING = [f"F{i} (a) => (b) {{ t = local.F{i + 1}(a) b = local.F{i + 1}(t) }}" for i in range(30)]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F0 (a) => (b) { b = local.F0(a) }"], "deep"),
        ([*DOUBLING, "F30 (a) => (b) { b = Neg(a) }"], "expand to more than"),
        (["F0 (a) => (b) { b = Neg(a) }"] * 2, "defined twice"),
        (["F0 (a) => (b) { b = Det(a) }"], "Det"),
        (["F0 () => (b) { b = Constant<value_float = 1.0>() }"], "has 1 inputs"),
        ([], "local.F0"),
    ],
    ids=["recursive", "exploding", "twice", "unsupported", "arity", "missing"],
)
def test_mistaken_functions(impasto, tmp_path, functions, message):
    file = save(with_functions("y = local.F0(x)", *functions), tmp_path)
    assert message in impasto.refuses("eval", file, "--out", tmp_path / "out")


@pytest.mark.parametrize("padding", range(4))
def test_each_call_reads_the_same_large_constant(impasto, tmp_path, padding):
    """The padding moves the constant through all alignments in the file."""
    shift = "Shift (a) => (b) { c = Constant() s = ReduceSum<keepdims = 0>(c) b = Add(a, s) }"
    net = with_functions("t = local.Shift(x) y = local.Shift(t)", shift)
    values = onnx.numpy_helper.from_array(np.arange(400, dtype=np.float32))
    net.functions[0].node[0].attribute.append(onnx.helper.make_attribute("value", values))
    net.producer_name = "p" * (1 + padding)
    assert_allclose(impasto.eval(save(net, tmp_path), {"x": X}, "--device", "cpu")[0], X + 400 * 399)
