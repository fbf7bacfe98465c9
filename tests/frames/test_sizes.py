"""Tests that any model runs on an image of any size."""

import numpy as np
import pytest
from PIL import Image

from small_models import blur, distance, enlarge, flat, identity, model, noise, planar, save, unit_filter


def needs_multiples_of_eight():
    """Returns a U-Net that downsamples three times. Its deep path adds zero, but its size must match."""
    return planar(
        """half = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
           quarter = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(half)
           eighth = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(quarter)
           up = Resize(eighth, , scales)
           both = Concat<axis = 1>(x, up)
           y = Conv(both, first_three)""",
        scales=[1.0, 1.0, 8.0, 8.0],
        first_three=unit_filter(6)[:3],
    )


@pytest.mark.parametrize("size", [(37, 23), (8, 9), (1, 1), (300, 2), (16, 16)], ids=str)
def test_a_u_net_keeps_odd_sizes_without_a_shift(run, size):
    assert distance(run(needs_multiples_of_eight(), noise(*size)).pixels, noise(*size)) == 0


@pytest.mark.parametrize("size", [(2, 2), (1, 1), (9, 5)], ids=str)
def test_a_picture_may_be_smaller_than_a_reflection(run, size):
    net = planar(
        'wide = Pad<mode = "reflect">(x, pads)  y = Conv(wide, box)',
        pads=[0, 0, 4, 4] * 2,
        box=unit_filter(side=9),
    )
    picture = flat((200, 100, 50), *size)
    assert distance(run(net, picture).pixels, picture) == 0


def test_the_margin_of_unpadded_convolutions_is_restored(run):
    centre = np.pad(unit_filter(), [(0, 0), (0, 0), (3, 3), (3, 3)])
    assert (
        distance(run(planar("y = Conv(x, centre)", centre=centre), noise(21, 13)).pixels, noise(21, 13)) == 0
    )


def test_a_declared_size_is_overridden_where_the_graph_allows(run):
    net = model("(float[1, 3, 16, 16] x) => (float[1, 3, 16, 16] y)", "y = Conv(x, unit)", unit=unit_filter())
    result = run(net, noise(50, 30))
    assert distance(result.pixels, noise(50, 30)) == 0
    assert "resized" not in result.notes


def fixed_at_16():
    return model(
        "(float[1, 3, 16, 16] x) => (float[1, 3, 16, 16] y)", "y = Reshape(x, shape)", shape=[1, 3, 16, 16]
    )


def gradient(width, height):
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([2 * columns, 3 * rows, rows + columns]).astype(np.uint8)


def fixed(body, outputs=3, side=16, **weights):
    """Returns a fixed-size model. `body` computes `y` from `own`, the input reshaped to that size."""
    signature = f"(float[1, 3, {side}, {side}] x) => (float[1, {outputs}, h, w] y)"
    return model(signature, f"own = Reshape(x, shape)  {body}", shape=[1, 3, side, side], **weights)


@pytest.mark.parametrize("size", [(50, 30), (16, 16), (5, 40), (3, 2)], ids=str)
def test_a_local_fixed_size_model_keeps_all_detail(run, size):
    picture = noise(*size)
    result = run(fixed_at_16(), picture)
    assert distance(result.pixels, picture) == 0
    assert ("blended tiles" in result.notes) == (max(size) > 16)
    doubler = fixed("y = Resize(own, , scales)", scales=[1.0, 1.0, 2.0, 2.0])
    assert distance(run(doubler, picture).pixels, picture.repeat(2, 0).repeat(2, 1)) == 0


def test_blended_tiles_hide_their_padding(run):
    body = "y = Conv<pads = [1, 1, 1, 1]>(own, box)"
    tiled = run(fixed(body, side=64, box=unit_filter(side=3)), flat((200, 100, 50), 200, 150)).pixels
    assert distance(tiled[1:-1, 1:-1], flat((200, 100, 50), 198, 148)) <= 1


def test_a_fixed_size_model_with_a_margin(run):
    centre = np.pad(unit_filter(), [(0, 0), (0, 0), (3, 3), (3, 3)])
    net = fixed(
        "c = Conv(own, centre)  y = Resize(c, , scales)", side=28, centre=centre, scales=[1.0, 1, 2, 2]
    )
    for picture in noise(70, 41), noise(28, 28):
        assert distance(run(net, picture).pixels, picture.repeat(2, 0).repeat(2, 1)) == 0


def test_tiles_take_their_part_of_a_second_picture(run, tmp_path):
    net = model(
        "(float[1, 3, 16, 16] x, float[1, 1, 16, 16] holes) => (float[1, 3, 16, 16] y)",
        "own = Reshape(x, shape)  y = Max(own, holes)",
        shape=[1, 3, 16, 16],
    )
    holes = np.where(noise(50, 30, 1) > 128, np.uint8(255), np.uint8(0))
    Image.fromarray(holes).save(tmp_path / "holes.png")
    result = run(net, noise(50, 30), "--set", f"holes={tmp_path / 'holes.png'}")
    assert distance(result.pixels, np.maximum(noise(50, 30), holes[..., None])) == 0


GLOBAL_CONTEXT = {
    "mask": lambda: fixed("y = Conv(own, green)", 1, green=unit_filter()[1:2]),
    "mirror": lambda: fixed("y = Slice(own, last, first, axis, last)", last=[-1], first=[-99], axis=[3]),
    "latent": lambda: fixed(
        "latent = Conv<strides = [16, 16]>(own, mean)  y = Add(own, latent)", mean=unit_filter(side=16) / 1000
    ),
}


@pytest.mark.parametrize("name", GLOBAL_CONTEXT)
def test_a_model_that_needs_global_context_gets_a_resized_picture(run, name):
    result = run(GLOBAL_CONTEXT[name](), gradient(50, 30))
    expected = {"mask": gradient(50, 30)[..., 1], "mirror": gradient(50, 30)[:, ::-1]}.get(
        name, gradient(50, 30)
    )
    assert distance(result.pixels, expected) <= 3
    assert "takes only 16x16, so the picture is resized" in result.notes


def test_fit_overrides_the_choice(run):
    resized = run(fixed_at_16(), gradient(50, 30), "--fit", "resize")
    assert distance(resized.pixels, gradient(50, 30)) <= 3 and "resized" in resized.notes
    tiled = run(GLOBAL_CONTEXT["mask"](), noise(50, 30), "--fit", "TILE")
    assert distance(tiled.pixels, noise(50, 30)[..., 1]) == 0


def test_a_segmenter_runs_at_the_size_that_it_declares(run):
    net = model(
        "(float[1, 3, 16, 16] x) => (float[1, 1, 16, 16] y)",
        "y = Conv<pads = [5, 5, 5, 5]>(x, wide)",
        wide=np.pad(unit_filter()[1:2], [(0, 0), (0, 0), (5, 5), (5, 5)]),
    )
    assert "is made for 16x16, so the picture is resized" in run(net, noise(50, 30)).notes
    assert distance(run(net, noise(50, 30), "--fit", "tile").pixels, noise(50, 30)[..., 1]) == 0


def test_the_scale_comes_from_the_graph(run):
    assert distance(run(enlarge(3), noise(7, 5)).pixels, noise(7, 5).repeat(3, 0).repeat(3, 1)) == 0


def test_a_scale_other_than_the_models(run):
    expected = Image.fromarray(gradient(100, 70)).resize((200, 140), Image.Resampling.BICUBIC)
    assert distance(run(enlarge(4), gradient(100, 70), "--scale", 2).pixels, expected) <= 2
    assert distance(run(enlarge(4), gradient(100, 70), "--scale", 2, "--tile", 32).pixels, expected) <= 2


def test_a_tiny_scale_leaves_a_pixel_and_a_huge_one_is_refused(run, refusal):
    assert run(identity(), flat((9, 99, 199)), "--scale", 0.001).pixels.tolist() == [[[9, 99, 199]]]
    assert "cannot scale by" in refusal(identity(), noise(8, 8), "--scale", 1e6)


def test_wrapping_commutes_with_rolling(run):
    texture = noise(32, 32)
    plain = run(blur(), texture, "--wrap").pixels
    rolled = run(blur(), np.roll(texture, (16, 16), (0, 1)), "--wrap").pixels
    assert distance(np.roll(plain, (16, 16), (0, 1)), rolled) <= 1
    assert distance(plain, run(blur(), texture).pixels) > 20


def test_tiles_can_wrap_and_a_resized_picture_cannot(run, refusal):
    shift = np.zeros((3, 3, 3, 3))
    shift[:, :, 0, 0] = np.eye(3)
    net = fixed("y = Conv<pads = [1, 1, 1, 1]>(own, shift)", side=64, shift=shift)
    assert distance(run(net, noise(64, 64), "--wrap").pixels, np.roll(noise(64, 64), (1, 1), (0, 1))) == 0
    assert "cannot wrap" in refusal(fixed_at_16(), noise(16, 16), "--wrap", "--fit", "resize")


def test_wrapping_covers_a_wide_receptive_field(run):
    far = np.zeros((3, 3, 3, 3))
    far[:, :, 0, 0] = np.eye(3)
    net = planar("y = Conv<dilations = [90, 90], pads = [90, 90, 90, 90]>(x, far)", far=far)
    texture = noise(200, 120)
    assert distance(run(net, texture, "--wrap").pixels, np.roll(texture, (90, 90), (0, 1))) == 0


def test_info_gives_the_receptive_field(impasto, tmp_path):
    assert "5x5 pixels\n" in impasto("info", save(blur(), tmp_path)).stdout
    centred = planar("mean = GlobalAveragePool(x)  y = Sub(x, mean)")
    assert "1x1 pixels, and statistics" in impasto("info", save(centred, tmp_path)).stdout
