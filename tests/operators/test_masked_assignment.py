"""`x[mask] = f(y[mask])` as PyTorch's two exporters write it, with a mask that depends on the picture."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from small_models import model, normal, onnx_runtime

IMAGES = "(float[n, c, h, w] x) => (float[] y)"
CONSTANTS = {"zero": 0, "first": [0], "flat": [-1], "last": [3], "half": 0.5, "pair": [[0.5], [2.0]]}
SHAPE = (1, 3, 40, 50)  # Planning could read a smaller input, and would not need the match.


def indices(name, mask):
    return f"{name}_columns = NonZero({mask}) {name} = Transpose<perm = [1, 0]>({name}_columns)"


def by_torchscript(target, mask, values):
    return f"""shape = Shape({target}) everywhere = Expand({mask}, shape) {indices("to", "everywhere")}
        list = Reshape({values}, flat) sizes = Shape(to) length = Gather(sizes, zero)
        end = Unsqueeze(length, first) updates = Slice(list, first, end, first)
        y = ScatterND({target}, to, updates)"""


def by_dynamo(target, mask, values):
    return f"""{indices("to", mask)} bits = Reshape({mask}, flat) ones = Cast<to = 7>(bits)
        length = ReduceSum(ones) all = Expand({values}, length) updates = Reshape(all, flat)
        y = ScatterND({target}, to, updates)"""


PICKED = f"mask = Greater(x, half) {indices('at', 'mask')} doubled = Add(x, x) picked = GatherND(x, at) "
# The logarithm is NaN at some of the elements that the mask leaves out.
FORMULA = (
    PICKED + "other = GatherND(doubled, at) log = Log(picked) less = Sub(other, half) v = Mul(log, less) "
)
BODIES = {
    "a copy": PICKED + by_torchscript("doubled", "mask", "picked"),
    "a formula": FORMULA + by_torchscript("x", "mask", "v"),
    "a formula by dynamo": FORMULA + by_dynamo("x", "mask", "v"),
    "whole pixels": f"""pixels = Transpose<perm = [0, 2, 3, 1]>(x) red = Gather<axis = 1>(x, zero)
        mask = Less(red, half) {indices("at", "mask")} picked = GatherND(pixels, at) v = Neg(picked)
        column = Unsqueeze(mask, last) """
    + by_torchscript("pixels", "column", "v"),
}


@pytest.mark.parametrize("name", BODIES)
def test_against_onnx_runtime(run, name):
    net, x = model(IMAGES, BODIES[name], **CONSTANTS), normal(*SHAPE)
    assert_allclose(run(net, x=x)[0], onnx_runtime(net, x=x)[0], rtol=1e-4, atol=1e-4, strict=True)


def test_an_empty_mask_changes_nothing(run):
    x = -np.abs(normal(*SHAPE))
    assert_allclose(run(model(IMAGES, BODIES["a formula"], **CONSTANTS), x=x)[0], x, strict=True)


REFUSALS = {
    "another mask": PICKED + "other = Greater(doubled, half) " + by_torchscript("x", "other", "picked"),
    "a mean of the picked": PICKED
    + "m = ReduceMean(picked) v = Sub(picked, m) "
    + by_dynamo("x", "mask", "v"),
    "an operand with a shape": PICKED + "v = Mul(picked, pair) " + by_torchscript("x", "mask", "v"),
    "the picked as the output": PICKED + "y = Neg(picked)",
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_is_not_element_wise_is_refused(refusal, name):
    message = refusal(model(IMAGES, REFUSALS[name], **CONSTANTS), x=normal(*SHAPE))
    assert "NonZero" in message and 'depend on the values in the input "x"' in message
