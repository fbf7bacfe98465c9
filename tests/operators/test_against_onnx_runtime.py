"""Combinations of attributes, and sizes, that ONNX's own test data leaves out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from small_models import model, normal, onnx_runtime, save

IMAGES = "(float[n, c, h, w] x) => (float[] y)"


@pytest.fixture
def check(run):
    def check_body(body, x, opset=19, **weights):
        net = model(IMAGES, body, opset, **weights)
        assert_allclose(run(net, x=x)[0], onnx_runtime(net, x=x)[0], rtol=1e-4, atol=1e-4, strict=True)

    return check_body


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_warping_by_a_computed_flow(check, mode, padding, aligned):
    body = f"""
        flow = Conv(x, w)
        grid = Transpose<perm = [0, 2, 3, 1]>(flow)
        y = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {aligned}>(x, grid)
    """
    check(body, normal(2, 5, 6, 9), w=normal(2, 5, 1, 1))


@pytest.mark.parametrize("size", [(13, 17), (4, 3), (1, 1)])
@pytest.mark.parametrize("rule", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(check, mode, rule, size):
    body = f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "{rule}">(x, , , sizes)'
    check(body, normal(1, 5, 7, 8), sizes=[1, 5, *size])


def test_aligned_corners_with_a_scale_that_leaves_a_fraction(check):
    body = 'y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , scales)'
    check(body, normal(1, 5, 7, 9), scales=[1, 1, 0.6, 1.5])


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 2), (2, 2), (3, 2), (4, 1)])
def test_transposed_convolution(check, stride, dilation, groups):
    attributes = (
        f"strides = [{stride}, 2], dilations = [{dilation}, 1], pads = [1, 0, 2, 1], group = {groups}"
    )
    check(
        f"y = ConvTranspose<{attributes}>(x, w, b)",
        normal(2, 4, 5, 6),
        w=normal(4, 2, 3, 2),
        b=normal(2 * groups),
    )


def test_convolution_with_weights_that_the_network_computes(check):
    check(
        "k = Transpose<perm = [1, 0, 2, 3]>(x) y = Conv<group = 3, pads = [1, 1, 1, 1]>(x, k)",
        normal(1, 3, 4, 5),
    )


def test_assignment_to_a_slice(check):
    body = "part = Slice(x, starts, ends, axes) negated = Neg(part) y = ScatterND(x, indices, negated)"
    indices = np.moveaxis(np.indices((2, 5)), 0, -1)[:, 1:3]
    check(body, normal(2, 5, 6, 7), starts=[1], ends=[3], axes=[1], indices=indices)


@pytest.mark.parametrize(
    "attributes", ["exclusive = 0", "exclusive = 1", "reverse = 1", "exclusive = 1, reverse = 1"]
)
def test_cumulative_sum(check, attributes):
    check(f"y = CumSum<{attributes}>(x, axis)", normal(1, 2, 37, 3), axis=-2)


def test_group_norm_of_channels_with_distant_means(check):
    x = normal(2, 6, 9, 7) + normal(6, 1, 1) * 50
    x[:, 0] = 3
    check("y = GroupNormalization<num_groups = 2>(x, g, g)", x, 21, g=normal(6))


def test_sampling_positions_keep_their_precision_in_fp16(impasto, device, tmp_path):
    """fp16 cannot represent odd numbers above 2048."""
    width = 3000
    centres = (np.arange(width) * 2 + 1) / width - 1
    body = """
        flow = Conv(x, zeros)
        moved = Add(flow, base)
        grid = Transpose<perm = [0, 2, 3, 1]>(moved)
        y = GridSample(x, grid)
    """
    net = model(IMAGES, body, zeros=np.zeros((2, 1, 1, 1)), base=np.stack([centres, centres * 0])[:, None])
    x = (np.arange(width, dtype=np.float32) % 2).reshape(1, 1, 1, -1)
    (y,) = impasto.eval(save(net, tmp_path), {"x": x}, "--device", device, "--precision", "fp16")
    assert_allclose(y, x, atol=2e-3)
