"""Blocks whose fusions and layouts need more channels than the random networks have."""

import numpy as np
import pytest

from small_models import model, normal, onnx_runtime, relative_error, save

BOUNDS = {"fp32": 1e-4, "fp16": 5e-3}
SIZE = (2, 3, 37, 45)


def filters(**shapes):
    return {
        name: normal(*shape, seed=seed) / np.prod(shape[1:]) ** 0.5
        for seed, (name, shape) in enumerate(shapes.items())
    }


@pytest.fixture(params=BOUNDS)
def check(impasto, device, tmp_path, request):
    """Checks a block whose body computes `z` from `a`. Both have `width` channels."""

    def check_block(body, width, **weights):
        ends = filters(first=(width, 3, 3, 3), last=(3, width, 3, 3))
        body = f"a = Conv<pads = [1,1,1,1]>(x, first) {body} y = Conv(z, last)"
        net = model("(float[n, 3, h, w] x) => (float[] y)", body, 20, **ends, **weights)
        inputs = {"x": normal(*SIZE)}
        (result,) = impasto.eval(
            save(net, tmp_path), inputs, "--device", device, "--precision", request.param
        )
        assert relative_error(result, onnx_runtime(net, **inputs)[0]) < BOUNDS[request.param]

    return check_block


@pytest.fixture
def check_in_fp32(impasto, device, tmp_path):
    """Checks a network from `x` to `y`, whose first weights are multiplied by `gains`."""

    def check_network(body, weights, gains):
        for name, gain in zip(weights, gains, strict=False):
            weights[name] *= gain
        net = model("(float[n, 3, h, w] x) => (float[] y)", body, 20, **weights)
        inputs = {"x": normal(*SIZE)}
        (result,) = impasto.eval(save(net, tmp_path), inputs, "--device", device, "--precision", "fp32")
        assert relative_error(result, onnx_runtime(net, **inputs)[0]) < BOUNDS["fp32"]

    return check_network


@pytest.mark.parametrize("width", [60, 72, 180])
def test_padding_of_pixels_stays_apart_from_their_channels(check, width):
    """The second half of `u` ends where its padding starts, and the first half where the second starts."""
    body = f"""u = Conv(a, up) l, r = Split<axis = 1, num_outputs = 2>(u)
        d = Conv<pads = [1,1,1,1], group = {width}>(r, each) g = Mul(d, l) p = Conv(g, down) s = Add(p, a)
        b = Conv(s, down) c = Conv(s, few) j = Concat<axis = 1>(b, c) m = MaxPool<kernel_shape = [3, 3]>(j)
        z = Conv(m, mix)"""
    shapes = {"up": (2 * width, width, 1, 1), "each": (width, 1, 3, 3), "down": (width, width, 1, 1)}
    check(body, width, **filters(**shapes, few=(16, width, 1, 1), mix=(width, width + 16, 1, 1)))


@pytest.mark.parametrize(("width", "hidden"), [(32, 128), (48, 100), (64, 256), (96, 192)])
def test_mlp(check, width, hidden):
    body = """t = Transpose<perm = [0, 2, 3, 1]>(a) n = LayerNormalization(t, gain, gain) u = MatMul(n, up)
        g = Gelu(u) d = MatMul(g, down) s = Add(d, t) z = Transpose<perm = [0, 3, 1, 2]>(s)"""
    check(body, width, gain=normal(width), **filters(up=(width, hidden), down=(hidden, width)))


@pytest.mark.parametrize("width", [32, 180])
def test_spatial_attention(check, width):
    body = """u = Conv(a, down) g = Gelu(u) m = Conv(g, one, bias) s = Sigmoid(m) b = Conv(a, other)
        p = Mul(b, s) c = GlobalAveragePool(b) q = Mul(a, c) z = Add(p, q)"""
    shapes = {"down": (11, width, 1, 1), "one": (1, 11, 1, 1), "other": (width, width, 1, 1)}
    check(body, width, bias=normal(1), **filters(**shapes))


@pytest.mark.parametrize("width", [20, 180])
def test_squeeze_and_excite_branch_beside_a_layer(check, width):
    body = """b = Conv(a, branch) m = GlobalAveragePool(b) e = Sigmoid(m) p = Mul(b, e) q = Mul(p, small)
        c = Conv(a, main) s = Add(a, c) z = Add(s, q)"""
    check(body, width, small=0.25, **filters(branch=(width, width, 1, 1), main=(width, width, 1, 1)))


@pytest.mark.parametrize("width", [16, 180])
def test_layer_norm_before_a_depthwise_layer(check, width):
    body = f"""u = Conv(a, up) l, r = Split<axis = 1, num_outputs = 2>(u)
        t = Transpose<perm = [0, 2, 3, 1]>(r) n = LayerNormalization(t, gain, shift)
        i = Transpose<perm = [0, 3, 1, 2]>(n)
        d = Conv<pads = [1,1,1,1], group = {width}>(i, each) z = Mul(d, l)"""
    weights = filters(up=(2 * width, width, 1, 1), each=(width, 1, 3, 3))
    check(body, width, gain=normal(width), shift=normal(width, seed=1), **weights)


@pytest.mark.parametrize(
    "gains", [(1, 1, 1), (1e-6, 1, 1), (1e-6, 1e6, 1), (1, 1e7, 1e-7), (1e9, 1, 1)], ids=str
)
def test_dense_block_in_fp32(check_in_fp32, gains):
    """Its layers share their sources, whose range grows past that of fp16 or comes back into it."""
    body = """a = Conv<pads = [1,1,1,1]>(x, first) b = Conv<pads = [1,1,1,1]>(a, second)
        ab = Concat<axis = 1>(a, b) c = Conv<pads = [1,1,1,1]>(ab, third)
        abc = Concat<axis = 1>(a, b, c) y = Conv<pads = [1,1,1,1]>(abc, last)"""
    weights = filters(first=(32, 3, 3, 3), second=(20, 32, 3, 3), third=(24, 52, 3, 3), last=(16, 76, 3, 3))
    check_in_fp32(body, weights, gains)


@pytest.mark.parametrize("gains", [(1, 1, 1), (1e-7, 1e7, 1), (1e7, 1, 1e-7)], ids=str)
def test_stack_in_fp32(check_in_fp32, gains):
    """Each layer prepares the source of the next, which one of them shuffles and two of them read."""
    body = """a = Conv<pads = [1,1,1,1]>(x, first) b = Conv<pads = [1,1,1,1]>(a, second) r = Relu(b)
        c = Conv<pads = [1,1,1,1]>(r, third) d = Conv<pads = [1,1,1,1]>(r, side) s = Add(c, d)
        u = Conv<pads = [1,1,1,1]>(s, up) p = DepthToSpace<blocksize = 2, mode = "CRD">(u)
        y = Conv<pads = [1,1,1,1], strides = [2, 2]>(p, last)"""
    shapes = {"first": (40, 3, 3, 3), "second": (24, 40, 3, 3), "third": (72, 24, 3, 3)}
    weights = filters(**shapes, side=(72, 24, 3, 3), up=(64, 72, 3, 3), last=(16, 16, 3, 3))
    check_in_fp32(body, weights, gains)


@pytest.mark.parametrize("width", [24, 40, 136])
def test_gates_and_a_channel_scale(check, width):
    body = f"""u = Conv(a, up) d = Conv<pads = [1,1,1,1], group = {2 * width}>(u, each)
        l, r = Split<axis = 1, num_outputs = 2>(d) g = Mul(l, r) m = GlobalAveragePool(a) e = Sigmoid(m)
        p = Mul(g, e) c = Conv(p, up) v, k = Split<axis = 1, num_outputs = 2>(c) t = Gelu(k) b = Mul(v, t)
        z = Add(b, a)"""
    check(body, width, **filters(up=(2 * width, width, 1, 1), each=(2 * width, 1, 3, 3)))


@pytest.mark.parametrize(("width", "heads"), [(32, 2), (96, 2), (128, 1)])
def test_attention_with_a_layer_for_each_projection(check, width, heads):
    projections = " ".join(
        f"{name}0 = MatMul(t, to_{name}) {name}1 = Reshape({name}0, heads) "
        f"{name} = Transpose<perm = {order}>({name}1)"
        for name, order in {"q": [0, 2, 1, 3], "k": [0, 2, 3, 1], "v": [0, 2, 1, 3]}.items()
    )
    body = f"""p = Reshape(a, planes) t = Transpose<perm = [0, 2, 1]>(p) {projections}
        s = MatMul(q, k) c = Mul(s, scale) e = Softmax(c) b = MatMul(e, v)
        u = Transpose<perm = [0, 1, 3, 2]>(b) shape = Shape(a) z = Reshape(u, shape)"""
    weights = filters(**{f"to_{name}": (width, width) for name in "qkv"})
    check(body, width, planes=[0, 0, -1], heads=[0, 0, heads, -1], scale=(width / heads) ** -0.5, **weights)


@pytest.mark.parametrize("second", ["right", "o1"], ids=["side by side", "in series"])
def test_two_attentions_in_a_row(impasto, device, tmp_path, second):
    """Each row of pixels is a window. The second attention may overlap the first only if independent."""
    attentions = " ".join(
        f"k{n} = Transpose<perm = [0, 1, 3, 2]>({tokens}) s{n} = MatMul({tokens}, k{n}) "
        f"c{n} = Mul(s{n}, scale) b{n} = Add(c{n}, table) e{n} = Softmax(b{n}) o{n} = MatMul(e{n}, {tokens})"
        for n, tokens in ((1, "left"), (2, second))
    )
    body = f"""a = Conv(x, first) t = Transpose<perm = [0, 2, 3, 1]>(a)
        left, right = Split<axis = 3, num_outputs = 2>(t) {attentions} j = Concat<axis = 3>(o1, o2)
        z = Transpose<perm = [0, 3, 1, 2]>(j) y = Conv(z, last)"""
    weights = filters(first=(64, 3, 1, 1), last=(3, 64, 1, 1))
    net = model(
        "(float[1, 3, h, w] x) => (float[] y)", body, 20, scale=0.125, table=normal(128, 128), **weights
    )
    inputs = {"x": normal(1, 3, 150, 128)}
    (result,) = impasto.eval(save(net, tmp_path), inputs, "--device", device, "--precision", "fp16")
    assert relative_error(result, onnx_runtime(net, **inputs)[0]) < BOUNDS["fp16"]
