"""Tests how a model's spare channels, masks, Lab chroma and stacked outputs are interpreted."""

import numpy as np
import onnx
import pytest
from PIL import Image

from small_models import distance, flat, model, noise, planar, save, unit_filter

ORANGE = flat((200, 100, 50))


def mixer(matrix, bias=None):
    """Returns a 1x1 convolution with one output channel for each row of the matrix."""
    weights = np.array(matrix, float)[..., None, None]
    outputs, inputs = weights.shape[:2]
    return planar(
        "y = Conv(x, w, b)",
        inputs,
        outputs,
        w=weights,
        b=np.zeros(outputs) if bias is None else np.array(bias, float),
    )


def denoiser(colours=3):
    return mixer(np.hstack([np.eye(colours), -np.ones((colours, 1))]))


def saved(pixels, tmp_path):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(tmp_path / "given.png")
    return tmp_path / "given.png"


def test_a_noise_level_is_never_guessed(run, refusal):
    assert distance(run(denoiser(), ORANGE, "--channel", "4=0.2").pixels, ORANGE - 51.0 + [0, 0, 1]) == 0
    assert "--channel 4=VALUE" in refusal(denoiser(), ORANGE)
    grey = np.full((6, 8), 200, np.uint8)
    assert distance(run(denoiser(1), grey, "--channel", "2=0.2").pixels, grey - 51) == 0
    assert "--channel 2=VALUE" in refusal(denoiser(1), grey)


def test_guides_are_not_taken_for_frames(run, refusal, tmp_path):
    for guides in 1, 2:
        net = mixer(np.hstack([np.eye(3), *[0.1 * np.eye(3)] * guides]))
        assert "--channel 4=VALUE" in refusal(net, ORANGE)
        assert "got the picture as each" in run(net, ORANGE, "--stacked-frames").notes
    albedo = saved(flat((100, 0, 200), 3, 2), tmp_path)
    assert "--channel 7=VALUE" in refusal(net, ORANGE, "--channel", f"4={albedo}")
    result = run(net, ORANGE, "--channel", f"4={albedo}", "--channel", "7=0,0.2,0")
    assert distance(result.pixels, flat((210, 105, 70))) == 0


def test_two_frames_that_are_mixed_are_frames(run):
    assert "got the picture as each" in run(mixer(np.hstack([np.eye(3) / 2] * 2)), ORANGE).notes


def test_a_detectors_fourth_channel_is_1_unless_it_is_set(run):
    fourth = mixer([[0, 0, 0, 0.4]])
    assert np.all(run(fourth, ORANGE).pixels == 102)
    assert np.all(run(fourth, ORANGE, "--channel", "4=0.5").pixels == 51)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("5=1", "no input has a channel 5"),
        ("1=1", "N=VALUE"),
        ("4", "N=VALUE"),
        ("4=1,2", "up to 1 number"),
        ("3=1", "channel 2"),
    ],
)
def test_an_invalid_channel_is_rejected(refusal, given, cause):
    assert cause in refusal(denoiser(), ORANGE, "--channel", given)


def test_convert_stores_channels_as_version_2(impasto, run, tmp_path):
    impasto("convert", save(denoiser(), tmp_path, "plain.onnx"), tmp_path / "set.onnx", "--channel", "4=0.2")
    net = onnx.load(tmp_path / "set.onnx")
    assert {entry.key: entry.value for entry in net.metadata_props}["impasto.version"] == "2"
    assert distance(run(net, flat([200] * 3)).pixels, flat([149] * 3)) == 0


def test_an_error_names_a_scalar_that_was_not_set(refusal):
    net = model("(float[1, 3, h, w] x, float[1] t) => (float[1, 3, h, w] y)", "l = Log(t)  y = Div(x, l)")
    assert "--set t=VALUE" in refusal(net, ORANGE)
    net = model("(float[1, 3, h, w] x, int64[1] size) => (float[1, 3, a, b] y)", "y = Reshape(x, size)")
    assert "--set size=VALUE" in refusal(net, ORANGE)


STROKE = np.zeros((6, 8), np.uint8)
STROKE[2:4, 1:4] = 255
MASK_IMAGES = {
    "white on black": np.dstack([STROKE] * 3),
    "opaque": np.dstack([STROKE, np.full_like(STROKE, 255)]),
    "black on clear": np.dstack([0 * STROKE] * 3 + [STROKE]),
    "red on clear white": np.dstack([np.full_like(STROKE, 255), 255 - STROKE, 255 - STROKE, STROKE]),
    "grey and alpha": np.dstack([0 * STROKE, STROKE]),
    "erased from a photo": np.dstack([noise(8, 6), 255 - STROKE]),
}


@pytest.mark.parametrize("name", MASK_IMAGES)
def test_a_mask_as_users_draw_it(run, tmp_path, name):
    mask = saved(MASK_IMAGES[name], tmp_path)
    expected = np.where(STROKE[..., None] > 0, 0, ORANGE)
    net = model("(float[1, 3, h, w] x, float[1, 1, h, w] m) => (float[1, 3, h, w] y)", "y = Sub(x, m)")
    assert distance(run(net, ORANGE, "--set", f"m={mask}").pixels, expected) == 0
    assert distance(run(denoiser(), ORANGE, "--channel", f"4={mask}").pixels, expected) == 0


@pytest.mark.parametrize("colours", [1, 3])
def test_logits_go_through_a_sigmoid(run, colours):
    net = mixer([[40 / colours] * colours], [-20])
    greys = np.uint8([[0, 60, 120, 127, 135, 255]]).repeat(2, 0)
    expected = 255 / (1 + np.exp(20 - 40 * (greys / 255)))
    picture = np.dstack([greys] * 3)
    assert distance(run(net, picture, "--precision", "fp32").pixels, expected) < 0.6
    assert distance(run(net, picture[:, :3], "--mask-as-alpha").pixels[..., 3], expected[:, :3]) < 1.5


def test_a_line_drawing_model_that_ends_in_tanh(run):
    net = planar("g = Conv(x, green)  y = Tanh(g)", outputs=1, green=unit_filter()[1:2])
    assert (
        distance(run(net, noise(9, 7)).pixels, 127.5 * (1 + np.tanh(noise(9, 7)[..., 1] / 127.5 - 1))) < 0.8
    )


def test_a_model_that_draws_its_mask_in_alpha(run):
    net = mixer([*np.eye(3), [0, 1, 0]])
    picture = noise(9, 7)
    for options in [], ["--mask-as-alpha"]:
        assert distance(run(net, picture, *options).pixels, picture[..., [0, 1, 2, 1]]) == 0


def test_pictures_that_are_stacked_in_one_output(run, refusal):
    net = mixer([*-np.eye(3), *np.eye(3)], [1, 1, 1, 0, 0, 0])
    picture = noise(9, 7)
    result = run(net, picture)
    assert distance(result.pixels, picture) == 0 and "showed channels 4..6 of the 6" in result.notes
    for selection in "y:1..3", ":1..3", "1..3":
        assert distance(run(net, picture, "--output", selection).pixels, 255 - picture) == 0
    assert distance(run(net, picture, "--output", "y:5").pixels, picture[..., 1]) == 0
    assert "no channel 7" in refusal(net, picture, "--output", "y:5..7")
    assert "counted from 1" in refusal(net, picture, "--output", "y:0..2")


# sRGB colours, with their published L, a and b.
LAB = {
    (255, 0, 0): (53.24, 80.09, 67.20),
    (70, 130, 180): (52.47, -4.08, -32.19),
    (8, 4, 2): (1.28, 0.68, 0.90),
}


def grey_of(lightness):
    y = ((lightness + 16) / 116) ** 3 if lightness > 8 else lightness / 903.3
    level = 1.055 * y ** (1 / 2.4) - 0.055 if y > 0.0031308 else 12.92 * y
    return np.full((6, 8), round(255 * level), np.uint8)


@pytest.mark.parametrize("colour", LAB)
@pytest.mark.parametrize("inputs", [1, 3])
def test_a_colouriser_gives_colour(run, colour, inputs):
    lightness, *chroma = LAB[colour]
    net = mixer(np.zeros((2, inputs)), chroma)
    assert distance(run(net, grey_of(lightness), "--lab").pixels, flat(colour)) <= 2
    assert distance(run(net, flat(colour), "--lab").pixels, flat(colour)) <= 2


def test_a_colouriser_is_fed_l_and_keeps_the_pictures_detail(run):
    lightness, a, b = LAB[70, 130, 180]
    net = model(
        "(float[1, 1, 8, 8] x) => (float[1, 2, 2, 2] y)",
        "own = Reshape(x, shape)  y = Conv<strides = [4, 4]>(own, w)",
        shape=[1, 1, 8, 8],
        w=np.reshape([a, b], (2, 1, 1, 1)) / lightness,
    )
    assert distance(run(net, flat((70, 130, 180), 30, 20), "--lab").pixels, flat((70, 130, 180), 30, 20)) <= 1
    grey = noise(30, 20, 1)
    assert distance(run(mixer(np.zeros((2, 1))), grey, "--lab").pixels, np.dstack([grey] * 3)) <= 1


def test_a_colouriser_that_ends_in_tanh(run, refusal):
    _, *chroma = LAB[70, 130, 180]
    net = planar(
        "c = Conv(x, w, b)  y = Tanh(c)", 1, 2, w=np.zeros((2, 1, 1, 1)), b=np.arctanh(np.array(chroma) / 110)
    )
    assert distance(run(net, flat((70, 130, 180)), "--lab").pixels, flat((70, 130, 180))) <= 1
    assert "2 channels a and b" in refusal(mixer([[1]]), ORANGE, "--lab")
