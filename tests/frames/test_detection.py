"""Tests that a model's value range is detected from the model alone."""

import numpy as np
import pytest

from small_models import distance, flat, model, noise, planar, unit_filter

MEAN, DEVIATION = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
CENTRE = np.pad(unit_filter(), [(0, 0), (0, 0), (1, 1), (1, 1)])
SAME = "<pads = [1, 1, 1, 1]>"

# Each entry holds an input range, nodes that normalise such an input to `n`, their constants, and the gain
# and offset that map `n` to 0..1.
NORMALISERS = {
    "division": ("0..255", "n = Div(x, k)", {"k": 255.0}, (1, 0)),
    "scale and shift": ("0..255", "m = Mul(k, x)  n = Sub(m, one)", {"k": 1 / 127.5, "one": 1.0}, (0.5, 0.5)),
    "from a tanh's range": ("-1..1", "m = Add(x, one)  n = Div(m, two)", {"one": 1.0, "two": 2.0}, (1, 0)),
    "to a tanh's range": ("0..1", "m = Mul(x, two)  n = Sub(m, one)", {"one": 1.0, "two": 2.0}, (0.5, 0.5)),
    "mean shift": (
        "0..255",
        "n = Conv(x, unit, b)",
        {"unit": unit_filter(), "b": [-114.0] * 3},
        (1 / 255, 114 / 255),
    ),
}


@pytest.mark.parametrize("name", NORMALISERS)
def test_preprocessing_constants_determine_the_input_range(run, name):
    convention, body, constants, (gain, offset) = NORMALISERS[name]
    net = planar(
        f"{body}  y = Conv{SAME}(n, green, bias)",
        outputs=1,
        green=CENTRE[1:2] * gain,
        bias=[float(offset)],
        **constants,
    )
    result = run(net, noise(9, 7), "--precision", "fp32")
    assert distance(result.pixels, noise(9, 7)[..., 1]) == 0
    assert f"found from the first constants that the model takes RGB in {convention} " in result.notes


def test_a_quantiser_determines_the_input_range(run):
    net = planar(
        "q = QuantizeLinear(x, one, zero)  n = DequantizeLinear(q, one, zero)  y = Conv(n, green)",
        outputs=1,
        one=1.0,
        zero=np.uint8(0),
        green=unit_filter()[1:2] / 255,
    )
    assert distance(run(net, noise(9, 7)).pixels, noise(9, 7)[..., 1]) == 0


@pytest.mark.parametrize(
    ("mean", "deviation", "named"),
    [
        (0.45, 0.25, "0..1 "),
        (-0.1, 0.5, "-1..1"),
        (0, 1.1, "ImageNet"),
        (115, 64, "0..255 ("),
        (0, 0.004, " less 0.45 over"),
    ],
)
def test_batch_norm_statistics_determine_the_input_range(run, mean, deviation, named):
    filters = np.random.default_rng(0).random((8, 3, 3, 3))
    sums = filters.sum((1, 2, 3))
    net = planar(
        "c = Conv(x, filters)  n = BatchNormalization(c, ones, zeros, means, variances)"
        "  m = Conv(n, mix)  y = Sigmoid(m)",
        outputs=1,
        filters=filters,
        ones=np.ones(8),
        zeros=np.zeros(8),
        means=sums * mean,
        variances=(1.2 * sums * deviation) ** 2,
        mix=np.ones((1, 8, 1, 1)) / 8,
    )
    notes = run(net, noise(9, 7)).notes
    assert "first batch norm" in notes and named in notes


def valid_only_in(black, white):
    """Returns a model that clamps its input to black..white, in a way that only a trial run reveals."""
    return planar(
        f"raised = Conv{SAME}(x, centre, up)  lit = Relu(raised)  gap = Conv(lit, minus, span)"
        "  dim = Relu(gap)  y = Conv(dim, minus, top)",
        centre=CENTRE,
        minus=-unit_filter(),
        up=-np.resize(black, 3).astype(float),
        span=np.resize(white, 3) - np.resize(black, 3).astype(float),
        top=np.resize(white, 3).astype(float),
    )


def test_a_trial_detects_a_restoration_model_in_0_to_255(run):
    result = run(valid_only_in(16, 255), flat((200, 100, 50)))
    assert distance(result.pixels, flat((200, 100, 50))) == 0
    assert "found from trial runs that the model takes RGB in 0..255 (" in result.notes


def style(gain, offset):
    """Returns a model whose instance norm hides the range of its input."""
    return planar(
        f"c = Conv{SAME}(x, centre)  y = InstanceNormalization(c, gamma, beta)",
        centre=CENTRE,
        gamma=np.resize(0.15 * gain, 3),
        beta=np.resize(0.35 * gain + offset, 3),
    )


@pytest.mark.parametrize(
    ("gain", "offset"), [(1.0, 0), (255.0, 0), (2.0, -1), (1 / DEVIATION, -MEAN / DEVIATION)], ids=range(4)
)
def test_a_trial_finds_the_range_of_a_result(run, gain, offset):
    picture = noise(16, 16)
    expected = 255 * (0.35 + 0.15 * (picture - picture.mean((0, 1))) / picture.std((0, 1)))
    assert distance(run(style(gain, offset), picture).pixels, expected) < 1


def test_a_tanh_means_minus_one_to_one(run):
    picture = noise(9, 7)
    net = planar(f"c = Conv{SAME}(x, centre)  y = Tanh(c)", centre=1.5 * CENTRE)
    assert distance(run(net, picture).pixels, 127.5 * (1 + np.tanh(1.5 * (picture / 127.5 - 1)))) < 0.8


def test_input_and_output_ranges_may_differ(run):
    net = planar(
        f"c = Conv{SAME}(x, centre)  k = Clip(c, zero, one)  y = Mul(k, white)",
        centre=CENTRE,
        zero=0.0,
        one=1.0,
        white=255.0,
    )
    result = run(net, noise(9, 7))
    assert distance(result.pixels, noise(9, 7)) == 0 and "in 0..1 and gives 0..255" in result.notes


def test_the_output_range_is_detected_with_an_explicit_input_range(run):
    net = planar(f"y = Conv{SAME}(x, centre)", centre=255 * CENTRE)
    result = run(net, noise(9, 7), "--range", "0..1")
    assert distance(result.pixels, noise(9, 7)) == 0 and "found that the model gives 0..255" in result.notes


@pytest.mark.parametrize(("gain", "offset"), [(0.5, 0), (0.875, 0), (3, 0), (1, 0.3), (1, -0.1), (-1, 1)])
def test_a_tone_curve_in_0_to_1_stays_there(run, gain, offset):
    net = planar(f"y = Conv{SAME}(x, centre, bias)", centre=gain * CENTRE, bias=[float(offset)] * 3)
    picture = noise(9, 7)
    assert (
        distance(run(net, picture).pixels, np.clip(gain * picture.astype(float) + 255 * offset, 0, 255)) < 0.8
    )


@pytest.mark.parametrize("seed", range(6))
def test_an_untrained_network_stays_in_0_to_1(run, seed):
    random = np.random.default_rng(seed)
    net = planar(
        f"a = Conv{SAME}(x, first, b)  r = Relu(a)  c = Conv{SAME}(r, second)"
        "  s = Relu(c)  d = Conv(s, last)  y = Add(d, x)",
        first=random.normal(0, 0.3, (32, 3, 3, 3)),
        b=random.normal(0, 0.3, 32),
        second=random.normal(0, 0.08, (32, 32, 3, 3)),
        last=random.normal(0, 0.05, (3, 32, 1, 1)),
    )
    assert "takes RGB in 0..1 (" in run(net, noise(9, 7)).notes


def test_detection_does_not_depend_on_the_frame(run):
    net = style(255.0, 0)
    first_notes = {
        run(net, picture).notes.splitlines()[0] for picture in (noise(8, 8), flat((0, 0, 0)), flat([255] * 3))
    }
    assert len(first_notes) == 1


def test_integers_in_and_bytes_out(run):
    net = model("(uint8[1, h, w, 3] x) => (float[1, h, w, 3] y)", "y = Cast<to = 1>(x)")
    assert distance(run(net, noise(9, 7)).pixels, noise(9, 7)) == 0
