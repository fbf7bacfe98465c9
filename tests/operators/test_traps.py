"""Small cases that engines are known to get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from small_models import model, onnx_runtime, save, unit_filter

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
IMAGES = "(float[n, c, h, w] x) => (float[n, oc, oh, ow] y)"

pytestmark = pytest.mark.software_vulkan


def row(*values):
    return np.float32(values).reshape(1, 1, 1, -1)


@pytest.fixture
def check(run):
    """Checks Impasto against the stated result, and ONNX Runtime too, which validates the test."""

    def check_both(net, x, expected):
        for (y,) in (run(net, x=x), onnx_runtime(net, x=x)):
            assert_allclose(y, expected, rtol=1e-6, atol=1e-6, strict=True)

    return check_both


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("half_pixel", [0, 3, 9, 12]), ("align_corners", [0, 4, 8, 12]), ("asymmetric", [0, 6, 12, 12])],
)
def test_resize_heeds_its_coordinate_rule(check, rule, expected):
    body = f'y = Resize<mode = "linear", coordinate_transformation_mode = "{rule}">(x, , , sizes)'
    check(model(IMAGES, body, sizes=[1, 1, 1, 4]), row(0, 12), row(*expected))


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_resizing_is_asymmetric(check, operator, opset):
    net = model(IMAGES, f'y = {operator}<mode = "linear">(x, scales)', opset, scales=[1.0, 1, 1, 2])
    check(net, row(0, 12), row(0, 6, 12, 12))


def transposed(attributes, bias=0.0):
    body = f"y = ConvTranspose<strides = [1, 2], {attributes}>(x, w, b)"
    return model(IMAGES, body, w=row(1, 10, 100), b=[bias])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('auto_pad = "VALID"', [1, 10, 102, 20, 203, 30, 300]),
        ('auto_pad = "SAME_UPPER"', [1, 10, 102, 20, 203, 30]),
        ('auto_pad = "SAME_LOWER"', [10, 102, 20, 203, 30, 300]),
        ("pads = [0, 1, 0, 1], output_padding = [0, 1]", [10, 102, 20, 203, 30, 300]),
        ("output_padding = [0, 1]", [1, 10, 102, 20, 203, 30, 300, 0]),
    ],
)
def test_transposed_convolution_pads_on_the_right_side(check, attributes, expected):
    check(transposed(attributes, bias=0.5), row(1, 2, 3), row(*expected) + np.float32(0.5))


def test_same_padding_keeps_its_length_despite_output_padding(run):
    """Engines differ here. This is what the specification's text gives."""
    (y,) = run(transposed('auto_pad = "SAME_UPPER", output_padding = [0, 1]'), x=row(1, 2, 3))
    assert_array_equal(y, row(10, 102, 20, 203, 30, 300), strict=True)


@pytest.mark.parametrize("reader", ["Identity(padded)", "Conv(padded, unit)"])
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("x", [row(1, 2, 3), row(7)], ids=["three", "one"])
def test_padding_may_be_wider_than_the_tensor(run, x, mode, reader):
    body = f'padded = Pad<mode = "{mode}">(x, pads) y = {reader}'
    (y,) = run(model(IMAGES, body, 19, pads=[0, 0, 2, 4] * 2, unit=unit_filter(1)), x=x)
    assert_array_equal(y, np.pad(x, [(0, 0), (0, 0), (2, 2), (4, 4)], mode), strict=True)


@pytest.mark.parametrize(("start", "end", "step"), [(8, 1, -3), (-1, INT64_MIN, -1), (1, INT64_MAX, 2)])
def test_slice_with_steps(check, start, end, step):
    net = model(
        IMAGES, "y = Slice(x, start, end, axis, step)", start=[start], end=[end], axis=[3], step=[step]
    )
    x = row(*range(10))
    check(net, x, x[..., start:end:step])


@pytest.mark.parametrize("size", [(16, 16), (24, 40)])
def test_shape_arithmetic(check, size):
    body = """
        shape = Shape(x)
        extents = Gather(shape, spatial)
        doubled = Mul(extents, two)
        sizes = Concat<axis = 0>(leading, doubled)
        large = Resize(x, , , sizes)
        height = Gather(shape, two)
        heights = Unsqueeze(height, zero)
        target = Concat<axis = 0>(zero, zero, heights, rest)
        y = Reshape(large, target)
    """
    net = model(IMAGES, body, spatial=[2, 3], two=2, leading=[1, 3], zero=[0], rest=[-1])
    x = np.random.default_rng(0).random((1, 3, *size), np.float32)
    check(net, x, x.repeat(2, 2).repeat(2, 3).reshape(1, 3, size[0], -1))


@pytest.mark.parametrize("source", ["Identity(x)", "Conv(x, unit)"])
@pytest.mark.parametrize(
    ("shuffle", "expected"),
    [
        ('y = DepthToSpace<blocksize = 2, mode = "CRD">(s)', [0, 1, 2, 3, 4, 5, 6, 7]),
        ("y = DepthToSpace<blocksize = 2>(s)", [0, 2, 4, 6, 1, 3, 5, 7]),
        ("a = Reshape(s, six) b = Transpose<perm = [0,1,4,2,5,3]>(a) y = Reshape(b, four)", range(8)),
        (
            "a = Reshape(s, six) b = Transpose<perm = [0,3,4,1,5,2]>(a) y = Reshape(b, four)",
            [0, 2, 4, 6, 1, 3, 5, 7],
        ),
    ],
    ids=["CRD", "DCR", "CRD-decomposed", "DCR-decomposed"],
)
def test_pixel_shuffle_order(check, source, shuffle, expected):
    net = model(
        IMAGES, f"s = {source} {shuffle}", unit=unit_filter(8), six=[1, 2, 2, 2, 1, 1], four=[1, 2, 2, 2]
    )
    check(net, row(*range(8)).reshape(1, 8, 1, 1), row(*expected).reshape(1, 2, 2, 2))


def test_pooling_heeds_ceil_mode(check):
    net = model(IMAGES, "y = MaxPool<kernel_shape = [1, 2], strides = [1, 2], ceil_mode = 1>(x)")
    check(net, row(1, 2, 3, 4, 5), row(2, 4, 5))


def test_batch_norm_in_training_mode_measures_and_dropout_is_off(run):
    body = """
        c = Conv(x, unit)
        n, mean, variance = BatchNormalization<training_mode = 1>(c, one, zero, hundred, one)
        y = Dropout(n, ratio, training)
    """
    net = model(IMAGES, body, unit=row(1), one=[1.0], zero=[0.0], hundred=[100.0], ratio=0.5, training=True)
    assert_allclose(run(net, x=row(0, 2))[0], row(-1, 1), rtol=1e-4)


def test_dropout_says_that_it_is_off(impasto, target, tmp_path):
    np.save(tmp_path / "x.npy", row(1))
    file = save(model(IMAGES, "y = Dropout(x, ratio, training)", ratio=0.5, training=True), tmp_path)
    assert "left off" in impasto("eval", file, f"x={tmp_path}/x.npy", "--out", tmp_path / "y", *target).stderr


def test_external_weights(impasto, target, tmp_path):
    weights = np.random.default_rng(0).random((2, 3, 3, 1, 1), np.float32)
    net = model(IMAGES, "a = Conv(x, first) y = Conv(a, second)", first=weights[0], second=weights[1])
    x = np.ones((1, 3, 2, 2), np.float32)
    (expected,) = impasto.eval(save(net, tmp_path, "whole.onnx"), {"x": x}, *target)
    file = save(net, tmp_path, save_as_external_data=True, location="side.bin", size_threshold=0)
    assert_array_equal(impasto.eval(file, {"x": x}, *target)[0], expected)


@pytest.mark.parametrize("between", ["Identity(b)", "Relu(b)", "Neg(b)"])
def test_an_overflow_in_fp16_is_not_a_black_picture(impasto, target, tmp_path, between):
    body = f"a = Conv(x, up) b = Conv(a, up) c = {between} d = Conv(c, down) e = Conv(d, down) y = Abs(e)"
    file = save(model(IMAGES, body, up=unit_filter(8) * 1000, down=unit_filter(8) / 1000), tmp_path)
    np.save(tmp_path / "x.npy", np.full((1, 8, 9, 9), 0.5, np.float32))
    result = impasto("eval", file, f"x={tmp_path}/x.npy", "--out", tmp_path, *target, "--precision", "fp16")
    assert_allclose(np.load(tmp_path / "0.npy"), 0.5, rtol=1e-5)
    assert ("overflowed in fp16" in result.stderr) == ("reference" not in target)


def test_recurrent_state_takes_its_size_from_an_input_value(run):
    body = """
        scales = Concat<axis = 0>(ones, ratio, ratio)
        small = Resize(x, , scales)
        shape = Shape(small)
        spread = Expand(state, shape)
        y = Add(spread, small)
    """
    signature = "(float[1, 1, h, w] x, float[1] ratio, float[1, 1, a, b] state) => (float[1, 1, c, d] y)"
    net = model(signature, body, ones=[1.0, 1.0])
    state = row(0)
    for frame in (1, 2, 3):
        (state,) = run(net, x=np.ones((1, 1, 8, 12), np.float32), ratio=[0.5], state=state)
        assert_array_equal(state, np.full((1, 1, 4, 6), frame, np.float32), strict=True)


def test_a_declared_size_does_not_bind_a_convolutional_model(run):
    net = model("(float[1, 3, 16, 16] x) => (float[1, 3, 16, 16] y)", "y = Conv(x, unit)", unit=unit_filter())
    x = np.random.default_rng(0).random((1, 3, 30, 50), np.float32)
    assert_array_equal(run(net, x=x)[0], x, strict=True)


def test_instance_norm_survives_a_large_mean(run):
    body = "c = Conv(x, unit) y = InstanceNormalization(c, one, zero)"
    x = np.tile(row(999, 1001), (1, 1, 64, 32))
    (y,) = run(model(IMAGES, body, unit=row(1), one=[1.0], zero=[0.0]), x=x)
    assert_allclose(y, x - 1000, atol=1e-3)


def test_zero_padding_stays_zero_after_a_shift(check):
    body = "shifted = Add(x, ten) y = Conv<pads = [0, 1, 0, 1]>(shifted, w)"
    check(model(IMAGES, body, ten=10.0, w=row(1, 1, 1)), row(1, 2, 3), row(23, 36, 25))


def test_casts_round_even_when_fused(check):
    body = """
        c = Conv(x, unit)
        whole = Cast<to = 6>(c)
        byte = Cast<to = 2>(whole)
        y = Cast<to = 1>(byte)
    """
    check(model(IMAGES, body, unit=row(1)), row(1.75, 254.5, 257.5, -1.5), row(1, 254, 1, 255))


@pytest.mark.parametrize(("width", "sign"), [(2, 1), (3, -1)])
def test_if_lowers_only_the_branch_that_the_shape_chooses(check, width, sign):
    body = """
        count = Size(x)
        is_pair = Equal(count, two)
        y = If(is_pair) <
            then_branch = pair () => (float[n, c, h, w] a) { a = Reshape(x, pair_shape) },
            else_branch = other () => (float[n, c, h, w] b) { b = Neg(x) }>
    """
    x = row(*range(1, width + 1))
    check(model(IMAGES, body, two=2, pair_shape=[1, 1, 1, 2]), x, x * sign)
