"""ONNX Runtime's contrib operators and ONNX's retired ones, each tested as a single node."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from small_models import normal, onnx_runtime, single_node

MS = "com.microsoft."
IMAGE, TOKENS, ROW = normal(2, 6, 7, 8), normal(2, 5, 16), normal(16)
SKIP, MATRIX = normal(2, 5, 16, seed=1), normal(16, 16)

FLOAT_CASES = [
    (MS + "FusedConv", [IMAGE, normal(6, 6, 1, 1), normal(6), IMAGE], {"activation": "Tanh"}),
    (
        MS + "FusedGemm",
        [MATRIX, MATRIX, ROW],
        {"alpha": 0.1, "activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    ),
    (
        MS + "FusedGemm",
        [MATRIX, MATRIX],
        {"transA": 1, "activation": "ScaledTanh", "activation_alpha": 2.0, "activation_beta": 0.1},
    ),
    (
        MS + "FusedMatMul",
        [normal(5, 2, 3, 4), normal(2, 3, 6, 5)],
        {"transBatchA": 1, "transA": 1, "transB": 1, "alpha": 0.5},
    ),
    (MS + "FusedMatMul", [normal(5, 2, 4), normal(4, 2, 6)], {"transBatchA": 1, "transBatchB": 1}),
    (MS + "TransposeMatMul", [TOKENS, SKIP], {"transB": 1}),
    (MS + "Gelu", [TOKENS], {}),
    (MS + "BiasGelu", [TOKENS, ROW], {}),
    (MS + "FastGelu", [TOKENS, ROW], {}),
    (MS + "QuickGelu", [TOKENS], {}),
    (MS + "GridSample", [IMAGE, normal(2, 3, 4, 2)], {"mode": "bilinear"}),
    (MS + "SkipLayerNormalization", [TOKENS, SKIP, ROW, -ROW, ROW * 2], {"outputs": ["y", "", "", "sum"]}),
    (MS + "SkipSimplifiedLayerNormalization", [TOKENS, SKIP, ROW, -ROW], {"epsilon": 0.1}),
    ("SimplifiedLayerNormalization", [TOKENS, ROW], {"version": 14}),
    ("LayerNormalization", [TOKENS, ROW, ROW], {"version": 12}),
    ("Affine", [IMAGE], {"version": 7, "alpha": 2.0, "beta": 3.0}),
    ("Crop", [IMAGE], {"version": 7, "border": [1, 2, 3, 0]}),
    ("Crop", [IMAGE], {"version": 7, "border": [1, 2, 0, 0], "scale": [3, 4]}),
    ("DynamicSlice", [IMAGE, [1, -3], [4, 99], [2, 3]], {"version": 9}),
    ("ImageScaler", [IMAGE], {"version": 7, "scale": 2.0, "bias": [1.0, 2, 3, 4, 5, 6]}),
    ("MeanVarianceNormalization", [IMAGE[:1]], {"version": 7, "across_channels": 1}),
    ("ParametricSoftplus", [IMAGE], {"version": 7, "alpha": 2.0, "beta": 0.5}),
    ("Scale", [IMAGE], {"version": 7, "scale": 3.0}),
]


def names(cases):
    return [case[0].removeprefix(MS) for case in cases]


@pytest.mark.parametrize(("op", "inputs", "options"), FLOAT_CASES, ids=names(FLOAT_CASES))
def test_float_operators(check_node, op, inputs, options):
    check_node(op, inputs, **options)


def codes(*shape, seed=0):
    """Returns values below 128, so that ONNX Runtime's accumulators saturate on no processor."""
    return np.random.default_rng(seed).integers(0, 128, shape, np.uint8)


A, B = ([codes(2, 6, 7, 8, seed=seed), np.float32(0.031 * seed), np.uint8(50 + seed)] for seed in (1, 2))
OUT = [np.float32(0.043), np.uint8(90)]
LEFT = [codes(5, 16), np.float32(0.02), np.uint8(60)]
RIGHT = [codes(16, 4).astype(np.int8) - 64, np.float32([1, 2, 3, 4]) / 300, np.zeros(4, np.int8)]

# Each of these may round a result the other way than ONNX Runtime.
QUANTISED_CASES = [
    ("QLinearAdd", [*A, *B, *OUT], {}),
    ("QLinearMul", [*A, codes(6, 1, 1), *B[1:], *OUT], {}),
    ("QLinearLeakyRelu", [*A, *OUT], {"alpha": 0.2}),
    ("QLinearSigmoid", [*A, np.float32(1 / 256), np.uint8(0)], {}),
    ("QLinearSoftmax", [*A, np.float32(1 / 256), np.uint8(0)], {"axis": 1, "opset": 13}),
    ("QLinearWhere", [IMAGE > 0, *A, *B, *OUT], {}),
    ("QLinearAveragePool", [*A, *OUT], {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "channels_last": 1}),
    ("QLinearGlobalAveragePool", [*A, *OUT], {}),
    ("QLinearConcat", [*OUT, *A, *B], {"axis": -2}),
    ("QGemm", [*LEFT, *RIGHT, np.int32([900, -2000, 0, 70]), *OUT], {"alpha": 0.5}),
    ("NhwcMaxPool", A[:1], {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ("QuantizeLinear", [IMAGE, *OUT], {}),
]


@pytest.mark.parametrize(("op", "inputs", "options"), QUANTISED_CASES, ids=names(QUANTISED_CASES))
def test_quantised_operators(check_node, op, inputs, options):
    check_node(MS + op, inputs, tolerance=1, computed=3 if op == "QLinearConcat" else 1, **options)


def test_operators_from_integers_to_floats(check_node):
    check_node(MS + "QGemm", [*LEFT, RIGHT[0].T.copy(), *RIGHT[1:]], transB=1)
    check_node(MS + "DynamicQuantizeMatMul", [TOKENS, *RIGHT, normal(4)])
    check_node(
        MS + "MatMulIntegerToFloat", [LEFT[0], RIGHT[0], LEFT[1], RIGHT[1], LEFT[2], RIGHT[2], normal(4)]
    )
    check_node(MS + "DequantizeLinear", [A[0], normal(7), codes(7)], axis=2)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_weights_in_blocks(check_node, bits, has_zero_points):
    random = np.random.default_rng(0)
    weights = random.integers(0, 256, (6, 3, 16 * bits // 8), np.uint8)
    zero_points = random.integers(0, 256, (6, math.ceil(3 * bits / 8)), np.uint8) if has_zero_points else None
    inputs = [normal(2, 5, 40), weights, normal(6, 3) / 2**bits, zero_points, None, normal(6)]
    check_node(MS + "MatMulNBits", inputs, K=40, N=6, bits=bits, block_size=16)


def test_a_quantised_convolution_gives_exact_integers(check_node):
    weights = [codes(8, 6, 1, 1).astype(np.int8) - 64, np.abs(normal(8)) / 100, np.zeros(8, np.int8)]
    check_node("QLinearConv", [*A, *weights, *OUT, np.int32(normal(8) * 1000)], tolerance=0)


# ONNX Runtime has kernels for these only on some devices, so it is given the plain operators.


def plain(op, *inputs, **attributes):
    net, feeds = single_node(op, inputs, **attributes)
    return onnx_runtime(net, **feeds)[0]


def nhwc(x):
    return np.moveaxis(x, 1, -1).copy()


def silu_group_norm(x):
    normalised = plain("GroupNormalization", x, ROW[:6], ROW[6:12], num_groups=2)
    return nhwc(normalised / (1 + np.exp(-normalised)))


KERNEL = normal(4, 6, 3, 2)
GROUPS = {"groups": 2, "activation": 1}
DEFINITIONS = [
    (
        "BiasSoftmax",
        [TOKENS, SKIP[0]],
        {"axis": 2, "is_inner_broadcast": 0},
        lambda: plain("Softmax", TOKENS + SKIP[0]),
    ),
    ("BiasAdd", [TOKENS, ROW, SKIP], {}, lambda: TOKENS + ROW + SKIP),
    (
        "BiasSplitGelu",
        [TOKENS, ROW],
        {},
        lambda: (TOKENS + ROW)[..., :8] * plain("Gelu", (TOKENS + ROW)[..., 8:]),
    ),
    (
        "GemmFastGelu",
        [TOKENS, MATRIX, ROW],
        {},
        lambda: plain("Gelu", TOKENS @ MATRIX + ROW, approximate="tanh"),
    ),
    ("GroupNorm", [nhwc(IMAGE), ROW[:6], ROW[6:12]], GROUPS, lambda: silu_group_norm(IMAGE)),
    (
        "SkipGroupNorm",
        [nhwc(IMAGE), ROW[:6], ROW[6:12], normal(2, 6), ROW[10:]],
        GROUPS,
        lambda: silu_group_norm(IMAGE + (normal(2, 6) + ROW[10:])[..., None, None]),
    ),
    ("NhwcConv", [nhwc(IMAGE), nhwc(KERNEL)], {}, lambda: nhwc(plain("Conv", IMAGE, KERNEL))),
    (
        "NhwcFusedConv",
        [nhwc(IMAGE), KERNEL],
        {"activation": "Tanh"},
        lambda: np.tanh(nhwc(plain("Conv", IMAGE, KERNEL))),
    ),
    (
        "QLinearReduceMean",
        [*A, *OUT],
        {"axes": [2], "keepdims": 0},
        lambda: plain("QuantizeLinear", plain("DequantizeLinear", *A).mean(2), *OUT),
    ),
]


@pytest.mark.parametrize(("op", "inputs", "options", "expected"), DEFINITIONS, ids=names(DEFINITIONS))
def test_by_definition(run, op, inputs, options, expected):
    net, feeds = single_node(MS + op, inputs, **options)
    assert_allclose(run(net, **feeds)[0], expected(), rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("op", ["MemcpyFromHost", "MemcpyToHost"])
def test_copies_between_devices(run, op):
    net, feeds = single_node(op, [IMAGE])
    assert_allclose(run(net, **feeds)[0], IMAGE, rtol=0, strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Crop", [IMAGE], {"border": [5, 0, 5, 0]}, "crops more than"),
        ("ImageScaler", [IMAGE], {"bias": [1.0, 2.0]}, "2 biases for 6 channels"),
        (MS + "FusedConv", [IMAGE, KERNEL], {"activation": "Loop"}, 'with activation "Loop"'),
        (MS + "FusedConv", [IMAGE, KERNEL], {"activation": "Clip"}, "has 0 parameters"),
        (MS + "QLinearAdd", [IMAGE, *A[1:], *B, *OUT], {}, "not quantised"),
        (
            MS + "MatMulNBits",
            [TOKENS, codes(4, 1, 4), normal(4)],
            {"K": 16, "N": 4, "block_size": 16},
            "packed",
        ),
        (MS + "nchwc.Conv", [IMAGE, KERNEL], {}, "do not fill blocks"),
    ],
)
def test_refusals(refusal, op, inputs, options, message):
    net, feeds = single_node(op, inputs, **options)
    assert message in refusal(net, **feeds)
