"""Tests the preprocessing of a model's input and the post-processing of its output."""

import numpy as np
import pytest
from PIL import Image

from small_models import constant, distance, enlarge, flat, identity, model, noise, planar, unit_filter


def expects(*values):
    """Returns a model that outputs 0.5 if it is fed these values."""
    return planar("y = Conv(x, unit, bias)", unit=unit_filter(), bias=0.5 - np.array(values))


@pytest.mark.parametrize(
    ("options", "fed"),
    [
        ([], (1, 0.2, 0)),
        (["--range", "-1..1"], (1, -0.6, -1)),
        (["--range", "0..255"], (255, 51, 0)),
        (["--bgr"], (0, 0.2, 1)),
        (["--mean", "0.5", "--std", "0.25"], (2, -1.2, -2)),
        (["--bgr", "--range", "0..255", "--mean", "10,20,30", "--std", "1,2,5"], (-10, 15.5, 45)),
    ],
    ids=str,
)
def test_the_values_that_a_model_is_fed(run, options, fed):
    picture = flat((255, 51, 0))
    result = run(expects(*fed), picture, *options, "--out-range", "0..1", "--precision", "fp32")
    assert distance(result.pixels, np.full(picture.shape, 127.5)) == 0.5
    assert distance(run(identity(), noise(9, 7), *options).pixels, noise(9, 7)) == 0


def test_the_result_is_rounded_and_clamped(run):
    assert distance(run(constant(-0.3, 100.6 / 255, 1.4), noise(8, 6)).pixels, flat((0, 101, 255))) == 0


def test_a_result_of_one_colour_is_pointed_out(run):
    assert "all one colour" in run(constant(0), noise(8, 8)).notes
    assert "all one colour" not in run(identity(), noise(8, 8)).notes
    assert "all one colour" not in run(identity(), flat([9, 8, 7])).notes


def test_a_result_far_outside_its_range_is_an_error(run, refusal):
    line = refusal(constant(90, 120, 150), noise(8, 6), "--range", "0..1", "--out-range", "0..1")
    assert "mean is 120, outside the expected 0..1" in line and "--out-range" in line
    assert "mean is -900" in refusal(constant(-900, -900, -900), noise(8, 6))
    result = run(constant(90, 120, 150), noise(8, 6), "--out-range", "0..255")
    assert distance(result.pixels, flat((90, 120, 150))) == 0
    assert "outside the expected" not in result.notes


def test_a_result_a_little_outside_its_range_is_pointed_out(run):
    assert "mean is 1.5, outside the expected 0..1" in run(constant(1.4, 1.5, 1.6), noise(8, 6)).notes


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        ("(float[n, h, w, 3] x) => (float[n, h, w, 3] y)", "y = Relu(x)"),
        ("(float[1, 3, h, w] x) => (float[1, h, w, 3] y)", "y = Transpose<perm = [0, 2, 3, 1]>(x)"),
        ("(float[h, w, 3] x) => (float[3, h, w] y)", "y = Transpose<perm = [2, 0, 1]>(x)"),
        ("(float[n, c, h, w] x) => (float[n, c, h, w] y)", "y = Relu(x)"),
        ("(float16[1, 3, h, w] x) => (float16[1, 3, h, w] y)", "y = Relu(x)"),
        ("(uint8[1, h, w, 3] x) => (uint8[1, h, w, 3] y)", "y = Identity(x)"),
    ],
)
def test_layouts_and_element_types(run, signature, body):
    assert distance(run(model(signature, body), noise(11, 3)).pixels, noise(11, 3)) == 0


def test_grey_stays_grey_unless_the_model_adds_colour(run):
    grey = 2 * (noise(9, 7, 1) // 2)
    assert distance(run(identity(), grey).pixels, grey) == 0
    sepia = planar("y = Mul(x, tint)", tint=np.reshape([1, 1, 0.5], (3, 1, 1)))
    assert distance(run(sepia, grey).pixels, np.dstack([grey, grey, grey // 2])) == 0


def test_grey_stays_grey_through_an_upscaler(impasto, device, tmp_path):
    Image.fromarray(np.where(noise(24, 24, 1) > 100, np.uint8(255), np.uint8(0))).save(tmp_path / "in.png")
    impasto("run", "upscale2x", tmp_path / "in.png", tmp_path / "out.png", "--device", device)
    assert Image.open(tmp_path / "out.png").mode == "L"


def test_a_luma_model_keeps_the_colour(run):
    brighten = planar("y = Add(x, step)", 1, 1, step=20 / 255)
    assert distance(run(brighten, flat((200, 100, 50))).pixels, flat((220, 120, 70))) == 0
    assert distance(run(enlarge(2, 1), flat((200, 100, 50))).pixels, flat((200, 100, 50), 16, 12)) == 0
    assert distance(run(identity(1), noise(9, 7, 1)).pixels, noise(9, 7, 1)) == 0


def test_a_mask_is_grey(run):
    green = planar("y = Conv(x, green)", outputs=1, green=unit_filter()[1:2])
    assert distance(run(green, noise(9, 7)).pixels, noise(9, 7)[..., 1]) == 0


def test_of_two_classes_the_second_is_white(run):
    assert np.all(run(constant(1, 1 + np.log(4)), noise(8, 6)).pixels == 204)
    net = planar(
        "scores = Conv(x, zeros, bias)  y = Softmax<axis = 1>(scores)",
        outputs=2,
        zeros=np.zeros((2, 3, 1, 1)),
        bias=[0, np.log(4)],
    )
    assert np.all(run(net, noise(8, 6)).pixels == 204)


def test_the_best_of_many_classes_gives_the_colour(run):
    assert distance(run(constant(0, 1, 2, 7, 3), noise(8, 6)).pixels, flat((128, 128, 0))) == 0


def test_the_final_result_is_chosen_among_outputs(run, refusal):
    net = model(
        "(float[1, 3, h, w] x) => (float[1, 3, h, w] inner, float[1, 3, h, w] last)",
        "inner = Sub(one, x)  last = Sub(one, inner)",
        one=1.0,
    )
    result = run(net, noise(9, 7))
    assert distance(result.pixels, noise(9, 7)) == 0
    assert "chose the output 'last' over 'inner'" in result.notes
    assert distance(run(net, noise(9, 7), "--output", "inner").pixels, 255 - noise(9, 7)) == 0
    assert "no output 'outer'" in refusal(net, noise(9, 7), "--output", "outer")


def test_a_classifier_is_refused(refusal):
    net = model("(float[1, 3, h, w] x) => (float[1, 3] y)", "mean = GlobalAveragePool(x)  y = Flatten(mean)")
    assert "not a picture" in refusal(net, noise(8, 8))


def test_a_number_for_an_extra_input(run):
    net = model("(float[1] gain, float[1, 3, h, w] x) => (float[1, 3, h, w] y)", "y = Mul(x, gain)")
    assert distance(run(net, flat((200, 100, 50)), "--set", "gain=0.5").pixels, flat((100, 50, 25))) == 0
    assert "assumed 1 for the input 'gain'" in run(net, flat((200, 100, 50))).notes


def test_a_picture_for_an_extra_input(run, refusal, tmp_path):
    net = model("(float[1, 3, h, w] x, float[1, 1, h, w] mask) => (float[1, 3, h, w] y)", "y = Mul(x, mask)")
    Image.new("L", (3, 2), 51).save(tmp_path / "mask.png")
    result = run(net, flat((200, 100, 50)), "--set", f"mask={tmp_path / 'mask.png'}")
    assert distance(result.pixels, flat((40, 20, 10))) == 0
    assert distance(run(net, flat((200, 100, 50)), "--set", "mask=0.2").pixels, result.pixels) == 0
    assert "needs a second picture" in refusal(net, noise(8, 6))


@pytest.mark.parametrize("body", ["y = Log(x)", "y = Div(x, x)"])
def test_one_value_that_is_not_finite_is_an_error(refusal, body):
    picture = flat((200, 100, 50), 40, 30)
    picture[17, 23, 1] = 0
    assert "NaN or infinity" in refusal(planar(body), picture)


def test_overflow_in_fp16_is_not_a_black_picture(run):
    net = planar(
        "a = Conv(x, up)  b = Conv(a, up)  c = Conv(b, down)  y = Conv(c, down)",
        up=unit_filter() * 1000,
        down=unit_filter() / 1000,
    )
    assert distance(run(net, flat((128, 128, 128))).pixels, flat((128, 128, 128))) == 0


def test_16_bits_stay_intact(run):
    ramp = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    assert distance(run(identity(1), ramp).pixels, ramp) == 0


def disc_on_transparent_black():
    rows, columns = np.mgrid[-16:16, -16:16]
    return np.dstack([np.where(rows**2 + columns**2 < 100, 255, 0).astype(np.uint8)] * 4)


@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_scaled_and_leaves_no_dark_ring(run, channels):
    net = planar(
        "soft = Conv<pads = [2, 2, 2, 2]>(x, box)  y = Resize(soft, , scales)",
        box=unit_filter(side=5),
        scales=[1.0, 1.0, 2.0, 2.0],
    )
    pixels = run(net, disc_on_transparent_black()[..., :channels]).pixels
    assert pixels.shape[2] == channels
    colour, alpha = pixels[..., :-1], pixels[..., -1]
    assert alpha.shape == (64, 64)
    assert np.all(alpha[24:40, 24:40] == 255) and np.all(alpha[:8] == 0)
    assert np.all(colour[alpha > 0] == 255)


@pytest.mark.parametrize("channels", [3, 4])
def test_the_colours_under_transparent_pixels_survive(run, channels):
    picture = noise(20, 20, 4)
    picture[5:15, :, 3] = 0
    assert distance(run(identity(channels), picture).pixels, picture) == 0


COLOURS = np.uint8([[(0, 100, 56), (17, 220, 5)], [(150, 97, 230), (255, 2, 13)]])


@pytest.mark.parametrize("prepared", [[], ["--bgr", "--range", "-1..1", "--mean", "0.1,0.2,0.3"]], ids=str)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--saturation", 0.5], [(50, 100, 78), (118.5, 220, 112.5), (190, 163.5, 230), (255, 128.5, 134)]),
        (["--hue", -0.1], [(4, 100, 0), (146, 220, 5), (97, 123.8, 230), (255, 2, 164.8)]),
        (["--contrast", 0.5], (COLOURS + COLOURS.mean((0, 1))) / 2),
        (["--saturation", 0, "--contrast", 0], [201.25] * 12),
    ],
    ids=["saturation", "hue", "contrast", "both"],
)
def test_colour_adjustments(run, device, prepared, options, expected):
    result = run(identity(), COLOURS, *prepared, *options)
    assert distance(result.pixels, np.reshape(expected, COLOURS.shape)) <= (0.75 if device == "cpu" else 1)


def test_colour_adjustments_leave_alpha_alone_and_grey_takes_contrast(run):
    clear = np.dstack([COLOURS, [[255, 200], [100, 255]]]).astype(np.uint8)
    assert distance(run(identity(), clear, "--hue", 0.5, "--contrast", 2).pixels[..., 3], clear[..., 3]) == 0
    grey = run(identity(1), np.uint8([[100, 140]]), "--hue", 0.5, "--saturation", 2, "--contrast", 2)
    assert distance(grey.pixels, [[80, 160]]) == 0


@pytest.mark.parametrize("option", [("--saturation", -1), ("--hue", "nan"), ("--contrast", "inf")], ids=str)
def test_invalid_colour_adjustments_are_rejected(refusal, option):
    assert option[0].removeprefix("--") in refusal(identity(), COLOURS, *option)


def green_times(gain, bias=0.0):
    return planar("y = Conv(x, green, bias)", outputs=1, green=unit_filter()[1:2] * gain, bias=[float(bias)])


def test_a_depth_is_stretched(run):
    picture = np.uint8([[(0, 10, 0), (0, 20, 0), (0, 60, 0)]]).repeat(2, 0)
    result = run(green_times(255, 100), picture)
    assert distance(result.pixels, [[0, 51, 255]] * 2) == 0
    assert "lies in 110..160" in result.notes and "--out-range" in result.notes
    assert (
        distance(run(green_times(255, 100), picture, "--out-range", "0..255").pixels, [[110, 120, 160]] * 2)
        == 0
    )


def test_a_mask_can_become_the_alpha(run, refusal):
    picture = noise(9, 7)
    assert distance(run(green_times(1), picture, "--mask-as-alpha").pixels, picture[..., [0, 1, 2, 1]]) == 0
    assert run(green_times(1), flat((9, 51, 7, 100)), "--mask-as-alpha").pixels[0, 0].tolist() == [
        9,
        51,
        7,
        20,
    ]
    assert "no mask" in refusal(identity(), picture, "--mask-as-alpha")


def test_a_result_far_below_black_suggests_the_range(run):
    net = planar("y = Conv(x, unit, bias)", unit=unit_filter() * -2, bias=[1.0] * 3)
    assert "may work in -1..1 (--range" in run(net, noise(32, 32)).notes
    assert "may work" not in run(identity(), noise(32, 32)).notes


def cube(side, colour_of, ending="\n"):
    steps = np.linspace(0, 1, side)
    lines = [" ".join(map(str, colour_of(r, g, b))) for b in steps for g in steps for r in steps]
    return ending.join(['TITLE "a look"', "# remark", f"LUT_3D_SIZE {side}", "DOMAIN_MIN 0 0 0", "", *lines])


@pytest.mark.parametrize(("side", "ending", "encoding"), [(2, "\n", "utf-8"), (17, "\r\n", "utf-8-sig")])
def test_a_lut_is_trilinear(run, tmp_path, side, ending, encoding):
    def look(r, g, b):
        return r * g * b, 1 - b, (r + g) / 2

    (tmp_path / "look.cube").write_bytes(cube(side, look, ending).encode(encoding))
    picture = np.vstack([noise(16, 15), flat((255, 255, 255), 16, 1)])
    expected = 255 * np.dstack(look(*np.moveaxis(picture / 255, 2, 0)))
    assert distance(run(identity(), picture, "--lut", tmp_path / "look.cube").pixels, expected) < 0.8


def rows(colours):
    return "".join(" ".join(map(str, colour)) + "\n" for colour in colours)


CURVES = np.linspace(0, 1, 1024)[:, None] ** [0.8, 1, 2]
REVERSING_CUBE = rows((b, g, r) for b in (0, 1) for g in (0, 1) for r in (0, 1))


@pytest.mark.parametrize(
    ("text", "look"),
    [
        ("LUT_1D_SIZE 1024\n" + rows(CURVES), lambda x: x ** [0.8, 1, 2]),
        ("LUT_1D_SIZE 1024\nDOMAIN_MAX 1 2 4\n" + rows(CURVES), lambda x: (x / [1, 2, 4]) ** [0.8, 1, 2]),
        (
            "LUT_3D_SIZE 2\nDOMAIN_MIN 0.25 0 -1\nDOMAIN_MAX 0.75 2 1\n" + REVERSING_CUBE,
            lambda x: np.clip((x - [0.25, 0, -1]) / [0.5, 2, 2], 0, 1)[..., ::-1],
        ),
        (
            "LUT_1D_SIZE 1024\nLUT_1D_INPUT_RANGE -1 1\nLUT_3D_SIZE 2\nLUT_3D_INPUT_RANGE 0 4\n"
            + rows(3 * CURVES)
            + REVERSING_CUBE,
            lambda x: (0.75 * ((x + 1) / 2) ** [0.8, 1, 2])[..., ::-1],
        ),
    ],
    ids=["curves", "curves with a domain", "cube with a domain", "shaper"],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_luts_with_curves_and_domains(run, tmp_path, text, look, channels):
    (tmp_path / "look.cube").write_text(text)
    picture = noise(16, 16, channels)
    expected = 255 * look(np.broadcast_to(np.atleast_3d(picture), (16, 16, 3)) / 255)
    assert distance(run(identity(), picture, "--lut", tmp_path / "look.cube").pixels, expected) < 0.8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no LUT_3D_SIZE"),
        ("LUT_3D_SIZE 2\n0 0 0", "takes 8"),
        ("LUT_3D_SIZE 99999", "from 2 to 256"),
        ("LUT_1D_SIZE 65537", "from 2 to 65536"),
        ("LUT_1D_SIZE 2\nDOMAIN_MAX 1 0 1\n0 0 0\n1 1 1", "minimum is not below"),
        ("LUT_3D_SIZE 2\n0 0 0\n0 nan 0", "not a colour"),
    ],
    ids=range(6),
)
def test_a_bad_lut(refusal, tmp_path, text, cause):
    (tmp_path / "look.cube").write_text(text)
    assert cause in refusal(identity(), noise(4, 4), "--lut", tmp_path / "look.cube")
