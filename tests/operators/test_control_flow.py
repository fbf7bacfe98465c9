"""Loops, sequences and NonZero, which are resolved at plan time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from small_models import distance, model, noise, normal, onnx_runtime, planar, save, unit_filter

IMAGES = "(float[n, c, h, w] x) => (float[] y)"
FOREVER = 2**63 - 1


def loop(outputs, inputs, steps, carried="float[] v", results="float[] u", condition="again = Identity(go)"):
    ports = f"(int64 i, bool go, {carried}) => (bool again, {results})"
    return f"{outputs} = Loop({inputs}) <body = step {ports} {{ {steps} {condition} }}>"


BODIES = {
    "weights from outside": loop("y", "three, yes, x", "u = Conv<pads = [1, 1, 1, 1]>(v, w)"),
    "no trips": loop("y", "zero, yes, x", "u = Neg(v)"),
    "a count from a shape": "s = Shape<start = 1, end = 2>(x) count = Squeeze(s)"
    + loop("y", "count, yes, x", "f = Cast<to = 1>(i) u = Add(v, f)"),
    "a pyramid that ends at a size": loop(
        "y",
        "forever, yes, x",
        "u = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(v)",
        condition="s = Shape<start = 3>(u) side = Squeeze(s) again = Greater(side, three)",
    ),
    "scanned outputs": loop(
        "z, y", "three, yes, x", "u = Sin(v) each = Neg(u)", results="float[] u, float[] each"
    ),
    "nested loops": loop(
        "y",
        "three, yes, x",
        """u = Loop(i, yes, v) <body = inner (int64 j, bool on, float[] a) => (bool still, float[] b) {
            still = Identity(on) b = Add(a, x) }>""",
    ),
    "a list that grows": "empty = SequenceEmpty()"
    + loop(
        "list",
        "three, yes, empty",
        "plane = Gather<axis = 1>(x, i) u = SequenceInsert(v, plane, zero)",
        "seq(float[]) v",
        "seq(float[]) u",
    )
    + "y = ConcatFromSequence<axis = 1, new_axis = 1>(list)",
    "chunks": """parts = SplitToSequence<axis = 3>(x, three) rest = SequenceErase(parts, zero)
        y = ConcatFromSequence<axis = 3>(rest)""",
    "a range that an old exporter spells with NonZero": """
        s = Shape<start = 3>(x) ones = ConstantOfShape<value = int64[1] {1}>(s) places = NonZero(ones)
        ramp = Cast<to = 1>(places) y = Mul(x, ramp)""",
}
CONSTANTS = {"zero": 0, "three": 3, "forever": FOREVER, "yes": True, "w": normal(3, 3, 3, 3) / 4}


@pytest.mark.parametrize("name", BODIES)
def test_against_onnx_runtime(run, name):
    net, x = model(IMAGES, BODIES[name], **CONSTANTS), normal(1, 3, 16, 20)
    assert_allclose(run(net, x=x)[0], onnx_runtime(net, x=x)[0], rtol=1e-4, atol=1e-4, strict=True)


def test_a_loop_runs_on_pictures_whole_and_in_tiles(impasto, device, tmp_path):
    steps = "u = Conv<pads = [1, 1, 1, 1]>(v, box)"
    net = planar(loop("y", "three, yes, x", steps), three=3, yes=True, box=unit_filter(side=3))
    pixels = noise(90, 70)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    (expected,) = onnx_runtime(net, x=pixels.transpose(2, 0, 1)[None].astype(np.float32))
    for options in ([], ["--tile", 32]):
        impasto(
            "run",
            save(net, tmp_path),
            tmp_path / "in.png",
            tmp_path / "out.png",
            "--device",
            device,
            *options,
        )
        assert distance(Image.open(tmp_path / "out.png"), expected[0].transpose(1, 2, 0)) <= 1


def test_each_iteration_draws_new_random_numbers(run):
    body = loop(
        "z, y", "three, yes, x", "u = Neg(v) r = RandomUniformLike(v)", results="float[] u, float[] r"
    )
    (y,) = run(model(IMAGES, body, **CONSTANTS), x=normal(1, 1, 4, 4))
    assert len(np.unique(y)) == y.size


ENDLESS = "again = GreaterOrEqual(i, zero)"
REFUSALS = {
    "a condition on the picture": (
        loop(
            "y", "forever, yes, x", "u = Sqrt(v)", condition="m = ReduceMax<keepdims = 0>(u) again = IsNaN(m)"
        ),
        'Loop "y": its condition must be known when planning',
    ),
    "a count from the picture": (
        "m = ReduceMax<keepdims = 0>(x) count = Cast<to = 7>(m)" + loop("y", "count, yes, x", "u = Neg(v)"),
        'Loop "y": its trip count must be known when planning',
    ),
    "an absurd count": (loop("y", "forever, yes, x", "u = Neg(v)"), "more than 10000 iterations"),
    "an endless loop": (loop("y", ", yes, x", "u = Neg(v)", condition=ENDLESS), "more than 10000 iterations"),
    "a long body": (
        loop(
            "y",
            ", yes, x",
            " ".join(f"t{n} = Identity(v)" for n in range(99)) + " u = Neg(v)",
            condition=ENDLESS,
        ),
        "250000 nodes",
    ),
    "a body that does not fit": (loop("y", "three, yes, x, x", "u = Neg(v)"), "does not fit its 4 inputs"),
    "NonZero of the picture": ("p = NonZero(x) y = Cast<to = 1>(p)", 'NonZero "p": its shape'),
    "a position outside": ("s = SplitToSequence<axis = 1>(x) y = SequenceAt(s, three)", "has no position 3"),
    "a sequence as a tensor": ("s = SequenceConstruct(x) y = Relu(s)", '"s" is a sequence'),
    "a tensor as a sequence": ("y = SequenceAt(x, zero)", "is not a sequence"),
    "an empty sequence": ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "its sequence is empty"),
    "an absurd sequence": (
        "e = Expand(three, huge) s = SplitToSequence(e) y = SequenceAt(s, zero)",
        "the limit is 65536",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(refusal, name):
    body, message = REFUSALS[name]
    assert message in refusal(model(IMAGES, body, huge=[10**10], **CONSTANTS), x=normal(1, 3, 64, 64))
