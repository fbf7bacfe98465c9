"""Files that ONNX Runtime's optimiser and quantisers save. The tests generate them by running those."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from small_models import model, normal, onnx_runtime, relative_error, save

X = np.random.default_rng(0).random((1, 3, 16, 24), np.float32)
LEVELS = onnxruntime.GraphOptimizationLevel


def with_weights(body, shapes, **constants):
    """Returns a model whose weights preserve the signal's variance, so that every layer matters."""
    weights = {
        name: normal(*shape, seed=seed) * np.prod(shape[1:]) ** -0.5
        for seed, (name, shape) in enumerate(shapes.items())
    }
    return model("(float[1, 3, 16, 24] x) => (float[n, c, h, w] y)", body, 17, **weights, **constants)


def convolutional():
    body = """
        c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1) a1 = LeakyRelu<alpha = 0.2>(c1)
        c2 = Conv<pads = [1, 1, 1, 1], group = 32>(a1, w2) a2 = Clip(c2, zero, six)
        mean = GlobalAveragePool(a2) c3 = Conv(mean, w3) gate = Sigmoid(c3) gated = Mul(a2, gate)
        c4 = Conv<group = 2>(gated, w4) sum = Add(c4, a1) a4 = Relu(sum)
        high = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a4)
        low = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(a4) both = Concat<axis = 1>(high, low)
        large = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(both, , twice)
        c5 = Conv(large, w5) a5 = HardSigmoid<alpha = 0.3>(c5) y = Conv(a5, w6)
    """
    shapes = {
        "w1": (32, 3, 3, 3),
        "b1": (32,),
        "w2": (32, 1, 3, 3),
        "w3": (32, 32, 1, 1),
        "w4": (32, 16, 1, 1),
    }
    shapes |= {"w5": (20, 64, 1, 1), "w6": (3, 20, 1, 1)}
    return with_weights(body, shapes, zero=0.0, six=6.0, twice=[1.0, 1, 2, 2])


def transformer():
    heads = " ".join(
        f"{n}0 = MatMul(n1, w{n}) {n}1 = Add({n}0, bias) {n}2 = Reshape({n}1, split) "
        f"{n} = Transpose<perm = {order}>({n}2)"
        for n, order in {"q": [0, 2, 1, 3], "k": [0, 2, 3, 1], "v": [0, 2, 1, 3]}.items()
    )
    body = f"""
        patches = Conv<strides = [4, 4]>(x, embed) flat = Reshape(patches, rows)
        t = Transpose<perm = [0, 2, 1]>(flat) n1 = LayerNormalization(t, gain, bias) {heads}
        s0 = MatMul(q, k) s1 = Div(s0, root) s2 = Softmax(s1) o0 = MatMul(s2, v)
        o1 = Transpose<perm = [0, 2, 1, 3]>(o0) o2 = Reshape(o1, joined) o3 = MatMul(o2, wo)
        o4 = Add(o3, bias) r = Add(o4, n1) n2 = LayerNormalization(r, gain, bias)
        m0 = MatMul(n2, wm) m1 = Add(m0, bias)
        g0 = Div(m1, root2) g1 = Erf(g0) g2 = Add(g1, one) g3 = Mul(m1, g2) g4 = Mul(g3, half)
        matrix = Reshape(g4, tokens) d0 = Gemm<transB = 1>(matrix, wd, last) d1 = Tanh(d0)
        back = Transpose(d1) y = Reshape(back, image)
    """
    shapes = {f"w{name}": (32, 32) for name in "qkvomd"} | {
        "embed": (32, 3, 4, 4),
        "bias": (32,),
        "last": (32,),
    }
    sizes = {
        "rows": [1, 32, 24],
        "split": [0, 0, 4, 8],
        "joined": [0, 0, 32],
        "tokens": [24, 32],
        "image": [1, 32, 4, 6],
    }
    return with_weights(body, shapes, gain=np.ones(32), root=8**0.5, root2=2**0.5, one=1.0, half=0.5, **sizes)


NETWORKS = {"convolutional": convolutional, "transformer": transformer}


def optimised(file, level):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(file.with_name("optimised.onnx"))
    onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return file.with_name("optimised.onnx")


@pytest.mark.parametrize("level", ["BASIC", "EXTENDED", "ALL"])
@pytest.mark.parametrize("name", NETWORKS)
def test_optimised(impasto, engine, tmp_path, name, level):
    net = NETWORKS[name]()
    file = optimised(save(net, tmp_path), getattr(LEVELS, f"ORT_ENABLE_{level}"))
    assert level == "BASIC" or any(node.domain for node in onnx.load(file).graph.node)
    assert relative_error(impasto.eval(file, {"x": X}, *engine)[0], onnx_runtime(net, x=X)[0]) < 1e-5


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": X}])

    def get_next(self):
        return next(self.batches, None)


def static(form, activations, weights, **options):
    types = {"activation_type": activations, "weight_type": weights}
    return lambda *files, **more: quantization.quantize_static(
        *files, Calibration(), form, **types, **options, **more
    )


QUANTISERS = {
    "dynamic": lambda *files, **more: quantization.quantize_dynamic(
        *files, weight_type=QuantType.QUInt8, **more
    ),
    "operators, uint8": static(QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8),
    "operators, per channel": static(
        QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, per_channel=True
    ),
    "operators, int8": static(QuantFormat.QOperator, QuantType.QInt8, QuantType.QInt8),
    "QDQ, per channel": static(QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, per_channel=True),
    "QDQ, 16 bits": static(
        QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt8, extra_options={"UseQDQContribOps": True}
    ),
    "QDQ, 4-bit weights": static(QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt4),
}


@pytest.mark.parametrize("is_optimised", [False, True])
@pytest.mark.parametrize("quantiser", QUANTISERS)
@pytest.mark.parametrize("name", NETWORKS)
def test_quantised(impasto, device, tmp_path, name, quantiser, is_optimised):
    file = tmp_path / "quantised.onnx"
    # Without a reduced range, ONNX Runtime's accumulators saturate on processors that lack VNNI.
    QUANTISERS[quantiser](save(NETWORKS[name](), tmp_path), file, reduce_range="4-bit" not in quantiser)
    if is_optimised:
        file = optimised(file, LEVELS.ORT_ENABLE_ALL)
    (expected,) = onnx_runtime(onnx.load(file), x=X)
    np.save(tmp_path / "x.npy", X)
    for precision, bound in {"fp32": 2e-2, "fp16": 4e-2}.items():
        options = ["--out", tmp_path / "out", "--device", device, "--precision", precision]
        notes = impasto("eval", file, f"x={tmp_path / 'x.npy'}", *options).stderr
        # Levels of 16 bits exceed fp16 wherever a long chain of operators is cut inside a quantiser.
        assert "overflowed" not in notes or "16 bits" in quantiser
        assert relative_error(np.load(tmp_path / "out/0.npy"), expected) < bound


# Files that were saved on another processor.


def blocked(weights, block):
    """Returns the weights as the optimiser stores them for blocks of this size."""
    outputs, inputs = weights.shape[:2]
    padded = np.pad(weights, [(0, -outputs % block), (0, 0), (0, 0), (0, 0)])
    inner = 1 if inputs < block else block
    split = padded.reshape(-1, block, inputs // inner, inner, *weights.shape[2:])
    return split.transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)


def saved_with_blocks(first, second, block):
    def node(op, inputs, output, **attributes):
        return helper.make_node(op, inputs, [output], domain="com.microsoft.nchwc", **attributes)

    net = model("(float[1, 3, h, w] x) => (float[] y)", "")
    net.opset_import.add(domain="com.microsoft.nchwc", version=1)
    net.graph.node.append(node("Conv", ["x", "first"], "a", activation="Relu"))
    net.graph.node.append(node("Conv", ["a", "second"], "b"))
    net.graph.node.append(node("ReorderOutput", ["b"], "y", channels=len(second)))
    for name, weights in {"first": first, "second": second}.items():
        net.graph.initializer.append(numpy_helper.from_array(blocked(weights, block), name))
    return net


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("outputs", [3, 12])
def test_the_block_size_is_found_from_the_file(run, block, outputs):
    first, second = normal(32, 3, 3, 3), normal(outputs, 32, 3, 3)
    body = "c = Conv(x, first) a = Relu(c) y = Conv(a, second)"
    (expected,) = onnx_runtime(
        model("(float[1, 3, h, w] x) => (float[] y)", body, first=first, second=second), x=X
    )
    assert relative_error(run(saved_with_blocks(first, second, block), x=X)[0], expected) < 1e-5


@pytest.mark.parametrize(("outputs", "is_guessed"), [(16, True), (12, False)])
def test_a_guessed_block_size_is_noted(impasto, tmp_path, outputs, is_guessed):
    np.save(tmp_path / "x.npy", X)
    file = save(saved_with_blocks(normal(32, 3, 3, 3), normal(outputs, 32, 3, 3), 8), tmp_path)
    notes = impasto("eval", file, f"x={tmp_path / 'x.npy'}", "--out", tmp_path / "out").stderr
    assert ("NCHWc" in notes) == is_guessed
