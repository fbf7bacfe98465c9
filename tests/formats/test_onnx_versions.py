"""Files with element types that are widened on load, and files of future opsets."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

from small_models import model, normal, planar, relative_error, save

X = normal(1, 3, 20, 20)
FORMS = ["raw", "typed", "side file"]


def with_weights(net, values, code, form="raw"):
    array = values.astype(helper.tensor_dtype_to_np_dtype(code))
    if form == "typed":
        net.graph.initializer.append(helper.make_tensor("w", code, array.shape, array.ravel().tolist()))
    else:
        net.graph.initializer.append(numpy_helper.from_array(array, "w"))
    return net


@pytest.fixture
def check(impasto, tmp_path):
    """Checks that a convolution has these weights, both in its file and after `impasto convert`."""

    def check_both(net, form, weights):
        windows = np.lib.stride_tricks.sliding_window_view(X, weights.shape[2:], (2, 3))
        expected = np.einsum("nihwrc,oirc->nohw", windows, weights.astype(float))
        file = save(net, tmp_path, save_as_external_data=form == "side file", size_threshold=64)
        impasto("convert", file, tmp_path / "converted.onnx")
        for each in (file, tmp_path / "converted.onnx"):
            assert relative_error(impasto.eval(each, {"x": X}, "--device", "cpu")[0], expected) < 1e-5

    return check_both


@pytest.mark.parametrize("form", FORMS)
def test_bfloat16(check, form):
    weights = normal(3, 3, 9, 9) * 1e20  # These exceed the range of float16.
    rounded = weights.astype(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)).astype(np.float32)
    net = model("(bfloat16[1, 3, h, w] x) => (bfloat16[1, 3, oh, ow] y)", "y = Conv(x, w)", 22)
    check(with_weights(net, rounded, TensorProto.BFLOAT16, form), form, rounded)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("code", "lowest"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_four_bit_weights(check, code, lowest, form):
    steps = np.arange(729).reshape(3, 3, 9, 9) % 16 + lowest
    net = planar("k = DequantizeLinear(w, scale) y = Conv(x, k)", opset=21, scale=0.5)
    check(with_weights(net, steps, code, form), form, steps / 2)


def test_four_bit_activations_are_refused(impasto, tmp_path):
    net = planar("q = QuantizeLinear(x, scale, w) y = DequantizeLinear(q, scale)", opset=21, scale=0.5)
    file = save(with_weights(net, np.array(0), TensorProto.INT4), tmp_path)
    assert "element type int4" in impasto.refuses("eval", file, "--out", tmp_path)


@pytest.mark.parametrize("ahead", [0, 1, 70])
def test_a_newer_opset_runs_with_a_note(impasto, tmp_path, ahead):
    opset = onnx.defs.onnx_opset_version() + ahead
    file = save(planar("y = Relu(x)", opset=opset), tmp_path)
    np.save(tmp_path / "x.npy", X)
    notes = impasto("eval", file, f"x={tmp_path / 'x.npy'}", "--out", tmp_path / "out").stderr
    assert_array_equal(np.load(tmp_path / "out/0.npy"), np.maximum(X, 0))
    assert (f"opset {opset}, which is newer" in notes) == (ahead > 0)
