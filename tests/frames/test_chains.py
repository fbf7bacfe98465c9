"""Chains of models, exact sizes and comparisons, on pictures."""

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from small_models import blur, constant, distance, enlarge, identity, model, noise, planar, save


def stored(net, **options):
    helper.set_model_props(net, {f"impasto.{key}": value for key, value in options.items()})
    return net


def gain(factor, offset=0.0, **options):
    net = planar("s = Mul(x, factor) y = Add(s, offset)", factor=factor, offset=offset)
    return stored(net, **({"range": "0..1", "out_range": "0..1"} | options))


@pytest.fixture
def chain(impasto, device, tmp_path):
    """Returns a function that runs models one after another, and returns the pixels and the notes."""

    def run_chain(nets, pixels, *options, fails=False):
        Image.fromarray(pixels).save(tmp_path / "in.png")
        first, *later = (save(net, tmp_path, f"{index}.onnx") for index, net in enumerate(nets))
        then = [word for file in later for word in ("--then", file)]
        command = "run", first, "in.png", "out.png", "--device", device, *then, *options
        if fails:
            return impasto.refuses(*command, cwd=tmp_path)
        notes = impasto(*command, cwd=tmp_path).stderr
        return np.asarray(Image.open(tmp_path / "out.png")), notes

    return run_chain


def test_nothing_is_rounded_between_models(chain):
    pixels = noise(9, 7)
    assert distance(chain([gain(1 / 16), gain(4.0), gain(4.0)], pixels)[0], pixels) == 0


def test_the_next_model_sees_no_overshoot(chain):
    pixels = noise(9, 7)
    assert distance(chain([gain(2.0), gain(0.5)], pixels)[0], np.minimum(pixels, 127.5)) <= 0.5


def test_each_model_has_its_own_range_and_order(chain):
    pixels = noise(9, 7) // 2
    blue = np.array([0.2, 0, 0]).reshape(3, 1, 1)
    nets = [gain(1.0, 10.0), gain(1.0, blue, range="-1..1", out_range="-1..1", bgr="true")]
    result, _ = chain(nets, pixels, "--range", "0..255", "--out-range", "0..255")
    assert distance(result, pixels + np.array([10, 10, 35.5])) <= 0.6


def test_sizes_multiply_and_alpha_passes_all(chain):
    pixels = noise(5, 4, 4)
    pixels[..., 3] = 200
    result, _ = chain([enlarge(2), identity(), enlarge(3)], pixels)
    assert distance(result, pixels.repeat(6, 0).repeat(6, 1)) <= 1
    assert chain([enlarge(2), enlarge(3)], pixels, "--scale", 2)[0].shape == (8, 10, 4)


def test_a_chain_in_tiles(chain):
    nets, pixels = [blur(), enlarge(), blur()], noise(70, 50)
    tiled, notes = chain(nets, pixels, "--tile", 48)
    assert "tiles" in notes and distance(tiled, chain(nets, pixels)[0]) <= 1


def test_the_last_model_cuts_out(chain):
    pixels = noise(5, 4)
    result, _ = chain([enlarge(), constant(0.4)], pixels, "--mask-as-alpha")
    assert distance(result[..., :3], pixels.repeat(2, 0).repeat(2, 1)) == 0 and set(result[..., 3].flat) == {
        102
    }


def test_messages_name_the_model(chain):
    pixels = noise(5, 4)
    assert "model 2 of the chain: " in chain([gain(1.0), blur()], pixels)[1]
    assert "model 2 of the chain: the result's mean" in chain([identity(), gain(255.0)], pixels, fails=True)
    pair = model("(float[1, 3, h, w] a, float[1, 3, h, w] b) => (float[1, 3, h, w] y)", "y = Mean(a, b)")
    assert "model 2 of the chain takes 2 frames" in chain([identity(), pair], pixels, fails=True)


@pytest.mark.parametrize(("size", "shape"), [("x45", (45, 68)), ("50X", (33, 50)), ("21x40", (40, 21))])
def test_size(chain, size, shape):
    result, notes = chain([enlarge()], noise(30, 20), "--size", size)
    assert result.shape[:2] == shape
    assert ("stretches" in notes) == (size == "21x40")


@pytest.mark.parametrize("options", [("--size", "x"), ("--size", "40"), ("--size", "4x4", "--scale", 2)])
def test_bad_sizes(chain, options):
    assert "size" in chain([enlarge()], noise(3, 2), *options, fails=True)


def test_compare(chain):
    pixels = noise(9, 7)
    result, _ = chain([gain(0.5)], pixels, "--compare")
    assert distance(result, np.hstack([pixels, pixels / 2])) <= 0.6
    result, _ = chain([constant(0.4)], pixels, "--compare")
    assert distance(result, np.hstack([pixels, np.full_like(pixels, 102)])) == 0
    result, _ = chain([constant(0.4)], pixels, "--compare", "--mask-as-alpha")
    assert distance(result[..., 3], np.repeat([[255] * 9 + [102] * 9], 7, 0)) == 0
    assert chain([enlarge()], pixels, "--compare", "--size", "x21")[0].shape == (21, 54, 3)
