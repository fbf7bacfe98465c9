"""`--fps`, and chains in which a model takes several frames."""

import numpy as np
import pytest
from clips import Clip
from ffmpeg_tools import PATTERN, audio_samples, probe, raw, times, tone

from small_models import distance, enlarge, identity, model, planar, save

FRAMES = "float[1, 3, h, w] img0, float[1, 3, h, w] img1"
RESULT = "(float[1, 3, h, w] y)"
BLEND = "change = Sub(img1, img0) step = Mul(change, t) y = Add(img0, step)"


def packed(channels, body=BLEND):
    sizes = np.array([3, 3, 1] + [1] * (channels - 7))
    names = ["img0", "img1", "t", "gx", "gy", "sx", "sy"][: len(sizes)]
    return planar(f"{', '.join(names)} = Split<axis = 1>(x, sizes) {body}", channels, sizes=sizes)


CROSSFADES = {
    "scalar": model(f"({FRAMES}, float t) => {RESULT}", BLEND),
    "first": model(f"(float[1, 1, 1, 1] t, {FRAMES}) => {RESULT}", BLEND),
    "map": model(f"({FRAMES}, float[1, 1, h, w] t) => {RESULT}", BLEND),
    "7 channels": packed(7),
    "11 channels": packed(11),
}
CROSSFADE = CROSSFADES["scalar"]


@pytest.fixture
def retime(impasto, device, tmp_path):
    def run_chain(nets, clip, *options):
        (tmp_path / "in.y4m").write_bytes(bytes(clip))
        first, *later = (save(net, tmp_path, f"{index}.onnx") for index, net in enumerate(nets))
        then = [word for file in later for word in ("--then", file)]
        impasto("run", first, "in.y4m", "out.y4m", "--device", device, *then, *options, cwd=tmp_path)
        return Clip.parse((tmp_path / "out.y4m").read_bytes())

    return run_chain


@pytest.mark.parametrize("kind", CROSSFADES)
def test_a_factor(retime, kind):
    result = retime([CROSSFADES[kind]], Clip.greys([10, 40, 70]), "--fps", "3x")
    assert result.levels() == [10, 20, 30, 40, 50, 60, 70, 70, 70] and result.tag("F") == "75:1"


@pytest.mark.parametrize(
    ("fps", "tag"), [("60", "60:1"), ("59.94", "60000:1001"), ("1.5x", "75:2"), ("10", "10:1")]
)
def test_a_rate(retime, fps, tag):
    result = retime([CROSSFADE], Clip.greys(range(0, 240, 24)), "--fps", fps)
    rate = np.divide(*map(int, tag.split(":")))
    expected = np.minimum(np.arange(np.ceil(0.4 * rate)) * 25 / rate, 9) * 24
    assert result.tag("F") == tag and distance(result.levels(), expected) <= 0.6


def test_the_grid_of_11_channels(retime):
    """The model samples the later frame 2 pixels to the right and 1 down, as RIFE warps by its flow."""
    body = """dx = Add(sx, sx) px = Add(gx, dx) py = Add(gy, sy) both = Concat<axis = 1>(px, py)
        grid = Transpose<perm = [0, 2, 3, 1]>(both) y = GridSample<align_corners = 1>(img1, grid)"""
    luma = np.random.default_rng(0).integers(0, 256, (6, 1900))
    clip = Clip.make([[luma]] * 2, "mono", "F25:1 XCOLORRANGE=FULL")
    between = retime([packed(11, body)], clip, "--fps", "2x", "--precision", "fp16").frames[1][0]
    assert distance(between[:-1, :-2], luma[1:, 2:]) <= 1


def test_a_scene_cut_repeats_a_frame(retime):
    result = retime([CROSSFADE], Clip.greys([10, 14, 18, 200, 204, 100, 30, 34]), "--fps", "2x")
    assert result.levels() == [10, 12, 14, 16, 18, 18, 200, 202, 204, 204, 100, 100, 30, 32, 34, 34]


def test_a_fast_pan_is_no_cut(retime):
    picture = np.kron(np.random.default_rng(0).integers(0, 256, (10, 30)), np.ones((8, 8), int))
    clip = Clip.make([[picture[:, x : x + 128]] for x in (0, 0, 8, 8)], "mono", "F25:1 XCOLORRANGE=FULL")
    between = retime([CROSSFADE], clip, "--fps", "2x").frames[3][0]
    assert distance(between, (clip.frames[1][0] + clip.frames[2][0]) / 2) <= 1


@pytest.mark.parametrize("place", [0, 1, 2])
def test_in_any_place_of_a_chain(retime, place):
    nets = [enlarge(), planar("y = Mul(x, x)")]
    nets.insert(place, CROSSFADE)
    result = retime(nets, Clip.greys([100, 160, 220]), "--fps", "2x", "--size", "x12", "--compare")
    squares = np.array([100, 130, 160, 190, 220, 220]) ** 2 / 255
    if place == 2:
        squares[[1, 3]] = (squares[[0, 2]] + squares[[2, 4]]) / 2
    assert result.frames[0][0].shape == (12, 48)
    assert result.levels() == [100, 100, 160, 160, 220, 220]
    assert distance([planes[0][0, 24] for planes in result.frames], squares) <= 0.7


def test_a_later_model_with_several_frames(retime):
    three = ", ".join(f"float[1, 3, h, w] {name}" for name in "abc")
    result = retime(
        [enlarge(), model(f"({three}) => {RESULT}", "y = Mean(a, b, c)")], Clip.greys([0, 30, 90])
    )
    assert result.levels() == [10, 40, 70] and result.tag("W") == "32"


def test_other_models_are_refused(impasto, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.greys([1, 2])))
    plain, crossfade = save(identity(), tmp_path), save(CROSSFADE, tmp_path, "fade.onnx")
    for first, options, message in [
        (plain, ["--fps", "50"], "needs an interpolating model"),
        (crossfade, ["--fps", "50", "--then", crossfade], "both interpolate"),
        (crossfade, ["--fps", "0x"], "--fps takes"),
        (crossfade, ["--fps", "1e9"], "a frame rate is from"),
    ]:
        assert message in impasto.refuses("run", first, "in.y4m", "out.y4m", *options, cwd=tmp_path)
    assert not (tmp_path / "out.y4m").exists()


@pytest.mark.parametrize(
    ("fps", "count", "name"), [("2x", 100, "a.mp4"), ("60", 120, "a.mkv"), ("10", 20, "a.mkv")]
)
def test_sound_stays_in_step(make, run, fps, count, name):
    source = make(
        f"in-{name}", *tone(), "-itsoffset", 0.2, *PATTERN, "-c:a", "aac", "-fps_mode", "passthrough"
    )
    result, _ = run(source, name, "--fps", fps, net=CROSSFADE)
    start, sound = times(result)[0], times(result, "a:0")[0]
    assert start - sound == pytest.approx(times(source)[0] - times(source, "a:0")[0], abs=0.002)
    assert times(result) == pytest.approx(start + np.arange(count) * 2 / count, abs=0.002)
    assert distance(audio_samples(result), audio_samples(source)) == 0


def test_rounded_times_do_not_blur_the_original_frames(make, run):
    source = make(
        "in.mkv", "-f", "lavfi", "-i", "testsrc2=64x48:30000/1001:1", "-c:v", "ffv1", "-pix_fmt", "gray"
    )
    result, _ = run(source, "out.mkv", "--fps", "60000/1001", "--codec", "ffv1", net=CROSSFADE)
    assert probe(result)[0]["avg_frame_rate"] in ("60000/1001", "19001/317")
    assert (
        distance(raw(result, "gray").reshape(-1, 48, 64)[::2], raw(source, "gray").reshape(-1, 48, 64)) == 0
    )
