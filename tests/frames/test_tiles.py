"""Tests that tiled inference matches the untiled result."""

import itertools
import re

import numpy as np
import pytest

from small_models import blur, distance, noise, planar, save, unit_filter


def weights(outputs, inputs, side=3, seed=0):
    return np.random.default_rng(seed).normal(0, 1 / side / inputs**0.5, (outputs, inputs, side, side))


def two_levels():
    """Returns a U-Net of eight convolutions, four of them at half resolution."""
    same = "Conv<pads = [1, 1, 1, 1]>"
    return planar(
        f"""a = {same}(x, first)  b = {same}(a, w)  c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(b, w)
            d = {same}(c, w)  e = Relu(d)  f = {same}(e, w)  g = {same}(f, w)  up = Resize(g, , twice)
            both = Add(up, b)  i = {same}(both, w)  j = {same}(i, last)  y = Sigmoid(j)""",
        first=weights(8, 3),
        w=weights(8, 8),
        last=weights(3, 8),
        twice=[1.0, 1.0, 2.0, 2.0],
    )


def wide(middle, **more):
    """Returns a model with 64 hidden channels, in which `middle` computes `b` from `a`."""
    return planar(
        f"""a = Conv<pads = [1, 1, 1, 1]>(x, up)  {middle}
            c = Conv<pads = [1, 1, 1, 1]>(b, down)  y = Sigmoid(c)""",
        up=weights(64, 3),
        down=weights(3, 64),
        **more,
    )


def dark_and_bright(width, height):
    picture = noise(width, height) // 4
    picture[:, width // 2 :] += 180
    return picture


def tiles_in(notes):
    return int(re.search(r"in (\d+) tiles", notes)[1])


@pytest.fixture
def both(run):
    """Returns a function that checks a tiled run against an untiled one, and returns its notes."""

    def compare(net, picture, tiling, *options):
        whole = run(net, picture, *options)
        tiled = run(net, picture, *options, *tiling)
        assert whole.pixels.std() > 5
        assert distance(tiled.pixels, whole.pixels) <= 1
        assert tiles_in(tiled.notes) > 1
        return tiled.notes

    return compare


@pytest.mark.parametrize("side", [32, 48])
def test_there_are_no_seams(both, side):
    assert "extra pass" not in both(two_levels(), noise(131, 97), ["--tile", side])


def test_the_memory_limit_is_met(both, impasto, tmp_path, device):
    net = wide("b = Relu(a)")
    both(net, noise(512, 512), ["--memory", 16])
    plan = impasto(
        "info", save(net, tmp_path), "--size", "512x512", "--memory", 16, "--device", device
    ).stdout
    assert 4 < float(re.search(r"memory +([\d.]+) MB", plan)[1]) <= 16


WHOLE_IMAGE = {
    "instance norm": "b = InstanceNormalization(a, gamma, beta)",
    "two norms": """n = InstanceNormalization(a, gamma, beta)  r = Relu(n)
                    b = InstanceNormalization(r, gamma, beta)""",
    "gate": "m = GlobalAveragePool(a)  b = Mul(a, m)",
    "maximum": "m = GlobalMaxPool(a)  b = Div(a, m)",
    "gram": """s = Shape(a)  f = Reshape(a, flat)  t = Transpose<perm = [0, 2, 1]>(f)  g = MatMul(f, t)
               small = Mul(g, tiny)  p = Softmax(small)  mixed = MatMul(p, f)  b = Reshape(mixed, s)""",
}
FACTORS = {"gamma": np.linspace(0.5, 2, 64), "beta": np.linspace(-1, 1, 64)}


@pytest.mark.parametrize("name", WHOLE_IMAGE)
def test_statistics_are_those_of_the_whole_picture(both, name):
    net = wide(WHOLE_IMAGE[name], flat=[1, 64, -1], tiny=1e-3, **FACTORS)
    assert "looks at the whole picture" in both(net, dark_and_bright(192, 160), ["--memory", 2])


def test_a_cheap_layer_is_recomputed_and_not_cached(both):
    net = wide(WHOLE_IMAGE["gate"])
    assert "take 1 extra pass" in both(net, dark_and_bright(192, 160), ["--memory", 2])


def test_many_norms_cost_little_more_than_the_whole_frame(both, impasto, tmp_path, device):
    names = ["a", *(f"x{index}" for index in range(11)), "b"]
    blocks = (
        f"""{x}c = Conv<pads = [1, 1, 1, 1]>({x}, w)  {x}n = InstanceNormalization({x}c, gamma, beta)
            {x}t = Tanh({x}n)  {y} = Add({x}, {x}t)  """
        for x, y in itertools.pairwise(names)
    )
    net = wide("".join(blocks), w=weights(64, 64), **FACTORS)
    options = ["--precision", "fp32"]
    assert "in host memory" in both(net, dark_and_bright(192, 160), ["--memory", 8], *options)

    def gflop(*tiling):
        plan = impasto(
            "info", save(net, tmp_path), "--size", "192x160", "--device", device, *options, *tiling
        )
        return float(re.search(r"([\d.]+) GFLOP", plan.stdout)[1])

    assert gflop("--memory", 8) < 1.5 * gflop()


def test_a_low_resolution_branch(both):
    net = wide(
        """s = Shape(a)  thumb = Resize<mode = "linear">(x, , , small)
           seen = Conv<pads = [7, 7, 7, 7]>(thumb, all)
           gate = Resize<mode = "linear">(seen, , , s)  b = Mul(a, gate)""",
        small=[1, 3, 8, 8],
        all=weights(64, 3, 15) * 4,
    )
    both(net, dark_and_bright(640, 480), ["--memory", 2])


def test_shifted_windows(both):
    net = planar(
        """top = Slice(x, zero, four, rows)  rest = Slice(x, four, end, rows)
           rolled = Concat<axis = 2>(rest, top)  s = Shape(x)
           windows = Reshape(rolled, eights)  p = Softmax<axis = 3>(windows)
           back = Reshape(p, s)  y = Mul(back, gain)""",
        zero=[0],
        four=[4],
        end=[1 << 30],
        rows=[2],
        eights=[1, 3, -1, 8, 256],
        gain=4.0,
    )
    both(net, noise(256, 256), ["--memory", 0.5])


@pytest.mark.parametrize("options", [["--wrap"], ["--scale", 0.7], ["--contrast", 2]], ids=str)
def test_options_and_alpha(both, options):
    picture = noise(300, 200, 4)
    picture[50:120, 90:, 3] = 0
    both(blur(), picture, ["--memory", 0.5], *options)


def without_exact_tiles():
    """Returns a model in which each pixel depends slightly on its whole row and column."""
    return wide("r = Softmax<axis = 2>(a)  k = Softmax<axis = 3>(r)  l = Softmax<axis = 2>(k)  b = Add(l, a)")


def test_info_counts_blended_tiles(impasto, tmp_path):
    lines = impasto("info", save(without_exact_tiles(), tmp_path), "--size", "256x256", "--memory", 4).stdout
    assert int(re.search(r"^tiles +(\d+)", lines, re.MULTILINE)[1]) > 1
    assert float(re.search(r"^memory +([\d.]+) MB", lines, re.MULTILINE)[1]) <= 4


def test_what_has_no_exact_tiles_runs_in_blended_ones(run, refusal):
    net, picture = without_exact_tiles(), noise(256, 256)
    whole, tiled = run(net, picture), run(net, picture, "--memory", 4)
    assert "blended tiles" in tiled.notes and "blended" not in whole.notes
    assert np.abs(tiled.pixels - whole.pixels.astype(int)).mean() < 3
    assert "is resized" in run(net, picture, "--memory", 4, "--fit", "resize").notes
    line = refusal(net, picture, "--memory", 0.01)
    assert "the limit is 0.01 MB" in line
    assert "blended" not in run(net, picture, "--memory", re.search(r"needs (\d+) MB", line)[1]).notes


def test_a_limit_below_any_tile(refusal):
    assert "even in tiles" in refusal(two_levels(), noise(1000, 1000), "--memory", 0.001)


def test_a_layer_of_more_than_2_to_the_31_values_is_planned_in_tiles(impasto, tmp_path, device):
    net = save(wide("b = Relu(a)"), tmp_path)
    assert (
        "\ntiles" in impasto("info", net, "--size", "5800x5800", "--memory", 1e6, "--device", device).stdout
    )


def test_the_far_corner_of_a_layer_of_more_than_2_to_the_31_values(run):
    net = planar(
        "a = Conv(x, up)  b = Relu(a)  y = Conv(b, down)", up=unit_filter(64)[:, :3], down=unit_filter(64)[:3]
    )
    picture = np.zeros((5800, 5800, 3), np.uint8)
    picture[-40:, -40:] = noise(40, 40)
    assert np.array_equal(run(net, picture).pixels, picture)
