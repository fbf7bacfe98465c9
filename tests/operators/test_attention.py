"""ONNX's Attention and ONNX Runtime's, at sizes that span several tiles of the fused kernels."""

import numpy as np
import pytest

from small_models import model, normal, onnx_runtime, planar, relative_error, save, single_node

BATCH, QUERIES, KEYS, HEADS, HEAD_SIZE = 2, 70, 150, 4, 8
WIDTH = HEADS * HEAD_SIZE
Q, K, V = normal(BATCH, QUERIES, WIDTH), normal(BATCH, KEYS, WIDTH), normal(BATCH, KEYS, WIDTH, seed=1)
BIAS = normal(1, HEADS, QUERIES, KEYS)
# The first keys are masked for every query, so a kernel starts on tiles with no finite score.
SHOWN = (normal(QUERIES, KEYS) > 0) & (np.arange(KEYS) >= 130)
SHOWN[:, -1] = True


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 1e-2)])
@pytest.mark.parametrize("shared", [1, 2])
@pytest.mark.parametrize(("mask", "is_causal"), [(None, 0), (None, 1), (BIAS, 1), (SHOWN, 0)])
def test_attention(impasto, device, tmp_path, mask, is_causal, shared, precision, bound):
    inputs = [Q, K[..., : WIDTH // shared], V[..., : WIDTH // shared], mask]
    heads = {"q_num_heads": HEADS, "kv_num_heads": HEADS // shared}
    net, feeds = single_node("Attention", inputs, computed=3, is_causal=is_causal, **heads)
    (y,) = impasto.eval(save(net, tmp_path), feeds, "--device", device, "--precision", precision)
    assert relative_error(y, onnx_runtime(net, **feeds)[0]) < bound


MANY_KEYS = np.arange(700, dtype=np.float32)
# Each query has a bias of its own kind. Kernels take the keys in blocks, and join those by their maxima.
UNEVEN_BIAS = np.stack(
    [
        MANY_KEYS / 4,
        -MANY_KEYS / 4,
        np.where(MANY_KEYS > 600, -1e3, -np.inf),
        np.where(MANY_KEYS < 10, 0, -np.inf),
        np.where(abs(MANY_KEYS - 350) < 200, -np.inf, 0),
        np.full_like(MANY_KEYS, -np.inf),
    ]
    * 50
).astype(np.float32)


@pytest.mark.software_vulkan
@pytest.mark.parametrize(("head_size", "value_size"), [(30, 30), (100, 150), (1100, 8)])
def test_many_keys_with_uneven_scores(impasto, device, tmp_path, head_size, value_size):
    queries, keys = UNEVEN_BIAS.shape
    q, k, v = normal(1, 1, queries, head_size), normal(1, 1, keys, head_size), normal(1, 1, keys, value_size)
    net, feeds = single_node("Attention", [q, k, v, UNEVEN_BIAS], computed=3)
    (y,) = impasto.eval(save(net, tmp_path), feeds, "--device", device, "--precision", "fp32")

    is_hidden = np.isneginf(UNEVEN_BIAS).all(axis=1)
    scores = (q[0, 0].astype(float) @ k[0, 0].T / np.sqrt(head_size) + UNEVEN_BIAS)[~is_hidden]
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    assert relative_error(y[0, 0, ~is_hidden], powers / powers.sum(axis=1, keepdims=True) @ v[0, 0]) < 1e-4
    assert not y[0, 0, is_hidden].any()


@pytest.mark.parametrize(("queries", "keys", "head_size"), [(0, 5, 4), (3, 0, 4), (3, 5, 0)])
def test_attention_with_an_empty_axis(run, queries, keys, head_size):
    q, k, v = normal(1, 1, queries, head_size), normal(1, 1, keys, head_size), normal(1, 1, keys, 4)
    net, feeds = single_node("Attention", [q, k, v], computed=3, scale=1.0)
    expected = np.broadcast_to(v.sum(axis=2, keepdims=True) / max(keys, 1), (1, 1, queries, 4))
    np.testing.assert_allclose(run(net, **feeds)[0], expected, atol=1e-6)


def ints(values):
    return np.asarray(values, np.int32)


@pytest.mark.parametrize(
    ("mask", "attributes"),
    [
        (None, {"unidirectional": 1, "scale": 0.1}),
        (ints([50, 70]), {}),
        (ints([50, 70, 3, 20]), {}),
        (ints(normal(BATCH, QUERIES) > 0), {"qkv_hidden_sizes": [24, 24, 48]}),
        (ints(normal(BATCH, QUERIES, QUERIES) > 0), {"mask_filter_value": -2.0}),
    ],
)
def test_attention_with_its_own_weights(check_node, mask, attributes):
    inputs = [Q, normal(WIDTH, 3 * WIDTH) / 5, normal(3 * WIDTH), mask, None, BIAS[..., :QUERIES]]
    check_node("com.microsoft.Attention", inputs, num_heads=HEADS, **attributes)


def test_quantised_attention(check_node):
    x, weights = (
        np.clip(array * 20 + 60, 0, 127).astype(np.uint8) for array in (Q, normal(WIDTH, 3 * WIDTH))
    )
    scales = [np.float32(0.05), np.float32(0.01)]
    inputs = [x, weights, normal(3 * WIDTH), *scales, ints([50, 70]), np.uint8(60), np.uint8(61)]
    check_node("com.microsoft.QAttention", inputs, num_heads=HEADS)


def heads_first(x):
    return x.reshape(BATCH, -1, HEADS, HEAD_SIZE).transpose(0, 2, 1, 3).copy()


@pytest.mark.parametrize(
    "inputs",
    [
        [Q, K, V, normal(3 * WIDTH), ints(normal(BATCH, KEYS) > 0), BIAS],
        [Q, heads_first(K), heads_first(V)],
    ],
)
def test_multi_head_attention(check_node, inputs):
    check_node("com.microsoft.MultiHeadAttention", inputs, computed=3, num_heads=HEADS)


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_inputs_of_multi_head_attention(run, packed):
    """ONNX Runtime takes packed inputs only on a GPU, so it is given the unpacked ones."""
    parts = [normal(BATCH, KEYS, WIDTH, seed=2), K, V]
    together = np.stack([part.reshape(BATCH, KEYS, HEADS, HEAD_SIZE) for part in parts[-packed:]], 3)
    options = {"computed": 3, "num_heads": HEADS}
    net, feeds = single_node("com.microsoft.MultiHeadAttention", [*parts[:-packed], together], **options)
    plain, inputs = single_node("com.microsoft.MultiHeadAttention", parts, **options)
    assert relative_error(run(net, **feeds)[0], onnx_runtime(plain, **inputs)[0]) < 1e-5


VARIANTS = {
    "plain": "o = Attention<q_num_heads = 4, kv_num_heads = 4>(q, k, v)",
    "masked": "o = Attention<q_num_heads = 4, kv_num_heads = 4, is_causal = 1>(q, k, v, bias)",
    "shared keys": """a, b = Split<axis = 2, num_outputs = 2>(k)
        o = Attention<q_num_heads = 4, kv_num_heads = 2>(q, a, b)""",
    "multi-head": "o = com.microsoft.MultiHeadAttention<num_heads = 4>(q, k, v, shift)",
    "own weights": "o = com.microsoft.Attention<num_heads = 4>(q, project, shift)",
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_ends_as_the_fused_primitive(profile, device, name):
    body = f"""
        f = Conv(x, widen) flat = Reshape(f, rows) tokens = Transpose<perm = [0, 2, 1]>(flat)
        q, k, v = Split<axis = 2, num_outputs = 3>(tokens) {VARIANTS[name]}
        t = Transpose<perm = [0, 2, 1]>(o) image = Reshape(t, square) y = Conv(image, narrow)
    """
    shapes = {
        "widen": (96, 3, 1, 1),
        "narrow": (3, 32, 1, 1),
        "bias": (64, 64),
        "shift": (96,),
        "project": (32, 96),
    }
    weights = {key: normal(*shape) / 4 for key, shape in shapes.items()}
    net = planar(body, opset=23, rows=[1, 96, 64], square=[1, 32, 8, 8], **weights)
    net.opset_import.add(domain="com.microsoft", version=1)
    kinds = [
        step["what"].split()[0]
        for step in profile(net, "8x8", "--device", device, "--precision", "fp16")["steps"]
    ]
    assert kinds.count("attention") == 1
    assert {"matmul", "softmax"}.isdisjoint(kinds)


@pytest.mark.parametrize(
    ("inputs", "heads", "message"),
    [
        ([Q, K, V], (5, 4), "does not hold 5 heads"),
        ([Q, K, V], (4, 2), "do not fit each other"),
        ([Q, K, Q], (4, 4), "do not fit each other"),
        ([Q, K, V, normal(3, KEYS)], (4, 4), "[3, 150]"),
    ],
)
def test_refusals(refusal, inputs, heads, message):
    net, feeds = single_node("Attention", inputs, q_num_heads=heads[0], kv_num_heads=heads[1])
    assert message in refusal(net, **feeds)


@pytest.mark.parametrize("pixels", [48 * 64, 47 * 53, 2053])
def test_channel_attention_over_many_pixels(run, pixels):
    """The GEMM uses split-K along the pixels, where their number has a divisor."""
    net = model(
        "(float[1, 2, 6, n] q, float[1, 2, 6, n] k) => (float[1, 2, 6, 6] y)",
        "t = Transpose<perm = [0, 1, 3, 2]>(k)  y = MatMul(q, t)",
    )
    q, k = normal(1, 2, 6, pixels), normal(1, 2, 6, pixels, seed=1)
    assert relative_error(run(net, q=q, k=k)[0], q @ k.swapaxes(2, 3)) < 1e-5
