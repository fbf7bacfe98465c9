"""DFT against NumPy, in each of the forms that its lowering takes."""

import numpy as np
import pytest

from small_models import normal, planar, relative_error, save, single_node


def with_parts(z):
    return np.stack([z.real, z.imag], -1)


def transform(x, axis, length, inverse, onesided):
    signal = x[..., 0].astype(float) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)
    if inverse and onesided:
        return np.fft.irfft(signal, length, axis)[..., None]
    return with_parts(
        (np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft)(signal, length, axis)
    )


# The lengths cover a direct transform, one factoring, a prime, twice a prime, and two factorings.
@pytest.mark.parametrize("length", [1, 12, 135, 101, 202, 4096])
@pytest.mark.parametrize("inner", [3, 20])
@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)])
def test_lengths_and_layouts(run, length, inner, parts, inverse, onesided):
    x = normal(2, length // 2 + 1 if inverse and onesided else length, inner, parts)
    net, feeds = single_node("DFT", [x, length, 1], inverse=inverse, onesided=onesided)
    assert relative_error(run(net, **feeds)[0], transform(x, 1, length, inverse, onesided)) < 2e-6


@pytest.mark.parametrize("length", [9, 120, 200])
@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 0), (2, 1, 1)])
def test_a_length_that_crops_or_pads(run, length, parts, inverse, onesided):
    x = normal(17, 70, parts)
    net, feeds = single_node("DFT", [x, length], inverse=inverse, onesided=onesided)
    assert relative_error(run(net, **feeds)[0], transform(x, 1, length, inverse, onesided)) < 2e-6


def spectral_filter(area):
    """Returns a model that normalises only after both axes, so the DC bin is `area` times the mean."""
    body = """
        a = Conv(x, widen) signal = Unsqueeze(a, last)
        rows = DFT<axis = 3, onesided = 1>(signal) spectrum = DFT<axis = 2>(rows)
        scaled = Div(spectrum, root) kept = Relu(scaled) unscaled = Mul(kept, root)
        columns = DFT<axis = 2, inverse = 1>(unscaled)
        back = DFT<axis = 3, inverse = 1, onesided = 1>(columns)
        y = Squeeze(back, last)
    """
    return planar(body, outputs=16, widen=np.full((16, 3, 1, 1), 2.0), last=[-1], root=area**0.5)


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 1e-2)])
def test_bins_beyond_the_range_of_fp16(impasto, device, tmp_path, precision, bound):
    x = np.random.default_rng(0).random((1, 3, 180, 256), np.float32)
    np.save(tmp_path / "x.npy", x)
    spectrum = np.fft.rfft2(2 * x.sum(1, keepdims=True).repeat(16, 1))
    assert spectrum.real.max() > np.finfo(np.float16).max
    expected = np.fft.irfft2(np.maximum(spectrum.real, 0) + 1j * np.maximum(spectrum.imag, 0))

    options = ["--out", tmp_path / "out", "--device", device, "--precision", precision]
    done = impasto("eval", save(spectral_filter(180 * 256), tmp_path), f"x={tmp_path / 'x.npy'}", *options)
    assert "overflowed" not in done.stderr
    assert relative_error(np.load(tmp_path / "out/0.npy"), expected) < bound


@pytest.mark.parametrize(
    ("shape", "length", "axis", "message"),
    [
        ((4, 3), 4, 0, "has 3 parts"),
        ((4, 2), 0, 0, "its length is 0"),
        ((4, 2), 2**40, 0, "outside 1 to"),
        ((4, 2), 4, -1, "cannot transform the last axis"),
        ((4, 2), 4, 2, "no axis 2"),
    ],
)
def test_refusals(refusal, shape, length, axis, message):
    net, feeds = single_node("DFT", [normal(*shape), length, axis])
    assert message in refusal(net, **feeds)
