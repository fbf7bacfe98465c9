"""Convolutions whose weights the network computes, such as StyleGAN's modulated ones."""

import pytest

from small_models import model, normal, onnx_runtime, relative_error, save

LAYERS = {
    "plain": "Conv<pads = [1, 1, 1, 1]>",
    "strided": "Conv<strides = [2, 1], dilations = [1, 2]>",
    "transposed": "ConvTranspose<strides = [2, 2]>",
}


def modulated(layer):
    body = f"""
        mean = GlobalAveragePool(x)  style = Add(mean, one)  w = Mul(base, style)
        c = {LAYERS[layer]}(x, w, bias)  y = LeakyRelu(c)
    """
    weights = {"base": normal(16, 16, 3, 3) / 12, "bias": normal(16), "one": 1.0}
    return model("(float[1, 16, h, w] x) => (float[1, 16, a, b] y)", body, **weights)


@pytest.mark.parametrize("options", [(), ("--tile", 24)], ids=str)
@pytest.mark.parametrize("side", [6, 70])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_modulated_convolution(impasto, device, tmp_path, layer, side, options):
    net, x = modulated(layer), normal(1, 16, side, side)
    for precision, bound in {"fp32": 1e-5, "fp16": 2e-3}.items():
        (y,) = impasto.eval(
            save(net, tmp_path), {"x": x}, "--device", device, "--precision", precision, *options
        )
        assert relative_error(y, onnx_runtime(net, x=x)[0]) < bound


def test_a_modulated_convolution_avoids_im2col(profile):
    steps = [step["what"] for step in profile(modulated("plain"), "64x64")["steps"]]
    assert any(step.startswith("conv 3x3") for step in steps)
    assert not any(step.startswith("matmul") for step in steps)
