"""Y4M video, without FFmpeg: colours, multi-frame and recurrent models, pipes and error handling."""

import functools
import os
import pty
import re
import resource
import subprocess

import numpy as np
import pytest
from clips import Clip, interrupt

from small_models import distance, enlarge, identity, model, planar, save, unit_filter


@pytest.fixture
def run(impasto, device, tmp_path):
    def run_model(net, clip, *options):
        (tmp_path / "in.y4m").write_bytes(bytes(clip))
        files = [save(net, tmp_path), tmp_path / "in.y4m", tmp_path / "out.y4m"]
        notes = impasto("run", *files, "--device", device, *options).stderr
        return Clip.parse(files[-1].read_bytes()), notes

    return run_model


SPACES = ["420jpeg", "420mpeg2", "420paldv", "411", "422", "444", "444alpha", "mono"]
SPACES += ["420p10", "422p12", "444p16", "mono16"]


@pytest.mark.parametrize("space", SPACES)
def test_nothing_changes_through_the_identity(run, device, space):
    clip = Clip.noise(space, 33, 19, more="F30000:1001 A10:11 It XCOLORRANGE=LIMITED")
    result, notes = run(identity(), clip, "--deinterlace", "off")
    assert set(clip.tags) <= set(result.tags)
    assert result.distance(clip) <= int(device != "cpu" and space == "420p10")
    assert "interlaced" in notes


def mask_of(channel):
    return planar("y = Conv(x, pick)", outputs=1, pick=unit_filter()[channel : channel + 1])


@pytest.mark.parametrize(
    ("red", "size", "more", "options"),
    [
        ((81, 90, 240), (720, 480), "", []),
        ((63, 102, 240), (1280, 720), "", []),
        ((63, 102, 240), (16, 8), "", ["--matrix", "bt709"]),
        ((74, 97, 240), (16, 8), "XCOLORMATRIX=BT2020", []),
        ((76, 85, 255), (16, 8), "XCOLORRANGE=FULL", []),
    ],
    ids=["601", "709", "chosen", "2020", "full"],
)
def test_the_model_sees_red(run, red, size, more, options):
    clip = Clip.flat([red], *size, more)
    black, white = (0, 255) if "FULL" in more else (16, 235)
    seen = [run(mask_of(channel), clip, *options)[0].levels()[0] for channel in range(3)]
    assert distance(seen, [white, black, black]) <= 1
    assert run(identity(), clip, *options)[0].distance(clip) <= 1


def test_the_matrix_is_what_players_assume_for_the_new_size(run):
    result, _ = run(enlarge(), Clip.flat([(81, 90, 240)], 720, 480))
    assert distance(result.colours(), [(63, 102, 240)]) <= 1 and "XCOLORMATRIX=BT709" in result.tags


def test_super_white_is_clamped(run):
    halve = planar("y = Mul(x, half)", half=0.4)
    assert run(halve, Clip.flat([(250, 128, 128), (235, 128, 128), (3, 128, 128)]))[0].levels() == [
        104,
        104,
        16,
    ]


@pytest.mark.parametrize(("space", "offset"), [("420jpeg", 0), ("420mpeg2", 0.5)])
def test_chroma_lies_where_its_siting_says(run, space, offset):
    """V is a ramp that rises by 4 per pixel, so red shows where the chroma samples lie."""
    ramp = np.tile(96 + 8 * np.arange(8), (4, 1))
    clip = Clip.make([[np.full((8, 16), 128), np.full((4, 8), 128), ramp]], space, "F25:1 XCOLORRANGE=FULL")
    expected = 128 + 1.402 * (4 * (np.arange(16) - 0.5 + offset) - 32)
    assert distance(run(mask_of(0), clip)[0].frames[0][0][4, 2:-2], expected[2:-2]) < 0.7


def test_tiles(run):
    clip = Clip.noise("420mpeg2", 130, 98)
    assert run(enlarge(), clip, "--tile", 32)[0].distance(run(enlarge(), clip)[0]) <= 1


def test_a_time_range(run):
    clip = Clip.greys(range(50))
    assert run(identity(), clip, "--start", 0.28, "--end", "0:00.4")[0].levels() == [7, 8, 9]
    assert run(identity(), clip, "--start", 1.9)[0].levels() == [48, 49]


PICTURE = "float[1, 3, h, w]"
BLENDS = {
    "channels": (f"(float[1, 9, h, w] x) => ({PICTURE} y)", "y = Conv(x, mix)"),
    "time first": (
        f"(float[1, 3, 3, h, w] x) => ({PICTURE} y)",
        "a = Mul(x, by1)  y = ReduceSum<keepdims = 0>(a, one)",
    ),
    "inputs": (
        f"({PICTURE} prev, {PICTURE} cur, {PICTURE} next) => ({PICTURE} y)",
        "all = Concat<axis = 1>(prev, cur, next)  y = Conv(all, mix)",
    ),
    "luma": ("(float[1, 5, h, w] x) => (float[1, 1, h, w] y)", "y = Conv(x, five)"),
}


@pytest.mark.parametrize("name", BLENDS)
def test_a_model_that_takes_several_frames(run, name):
    shares = np.array([0.5, 0.25, 0.125])
    net = model(
        *BLENDS[name],
        mix=np.concatenate([unit_filter() * share for share in shares], axis=1),
        by1=shares.reshape(1, 3, 1, 1, 1),
        one=[1],
        five=np.pad(shares, 1).reshape(1, 5, 1, 1),
    )
    assert run(net, Clip.greys([8, 16, 64, 240]))[0].levels() == [8, 16, 54, 122]
    assert run(net, Clip.greys([80]))[0].levels() == [70]


def test_a_depth_video_keeps_its_scale_until_a_cut(run):
    depth = planar("y = Conv(x, deep)", outputs=1, deep=unit_filter()[:1] * 50)
    wall = np.tile(np.linspace(20, 120, 32), (8, 1))
    frames = [np.where(np.arange(32) < 2 * (n % 2), 250, wall) for n in range(6)] + [wall / 2 + 150]
    result = run(depth, Clip.make([[frame] for frame in frames], "mono", "F25:1 XCOLORRANGE=FULL"))[0]
    *before, (after,) = result.frames
    assert np.abs(np.diff([int(plane[4, 24]) for (plane,) in before])).max() <= 16
    assert (after.min(), after.max()) == (0, 255)


def test_of_several_results_the_current_one_counts(run):
    net = model("(float[1, 3, 5, h, w] x) => (float[1, 3, 5, h, w] y)", "y = Relu(x)")
    assert run(net, Clip.greys([1, 2, 3]))[0].levels() == [1, 2, 3]


@pytest.mark.parametrize(("state", "new_state"), [("r1i", "r1o"), ("hidden_in", "hiddenOut"), ("s", "t")])
def test_recurrent_state(run, state, new_state):
    net = model(
        f"""({PICTURE} x, float[1] ratio, float[1, 1, 1, 1] {state})
            => (float[1, 1, a, b] y, float[1, 3, a, b] {new_state})""",
        f"""scales = Concat<axis = 0>(ones, ratio, ratio)  small = Resize(x, , scales)  size = Shape(small)
            old = Expand({state}, size)  {new_state} = Add(old, small)  y = ReduceMean({new_state}, one)""",
        ones=[1.0, 1.0],
        one=[1],
    )
    result, notes = run(net, Clip.greys([10, 10, 10]), "--set", "ratio=0.5")
    assert result.levels() == [10, 20, 30] and result.tag("W") == "8"
    assert f"then takes the last frame's '{new_state}'" in notes


def test_a_state_that_must_have_its_size_from_the_start(run):
    net = model(
        f"({PICTURE} x, float[1, 3, a, b] prev_output) => (float[1, 3, a, b] output)",
        "up = Resize(x, , twice)  both = Concat<axis = 1>(up, prev_output)  output = Conv(both, sum)",
        twice=[1.0, 1.0, 2.0, 2.0],
        sum=np.concatenate([unit_filter()] * 2, axis=1),
    )
    assert run(net, Clip.greys([10, 20, 30]))[0].levels() == [10, 30, 60]


@pytest.fixture
def command(impasto, device, tmp_path):
    return [impasto.path, "run", save(identity(), tmp_path), "--device", device]


def test_pipes_keep_the_order_of_frames(command):
    clip = Clip.greys(range(200), width=64, height=48)
    result = subprocess.run([*command, "-", "-"], input=bytes(clip), capture_output=True, check=True)
    assert Clip.parse(result.stdout).levels() == clip.levels()
    assert b"200 frames" in result.stderr


def test_a_closed_pipe_is_an_error(command, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.greys(range(9), width=1024, height=512)))
    with subprocess.Popen([*command, tmp_path / "in.y4m", "-"], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert re.search(rb"cannot write standard output: .*[Pp]ipe", process.stderr.read())
    assert process.returncode == 1


def test_ctrl_c_leaves_a_playable_file(command, tmp_path):
    text = interrupt(command, Clip.greys(range(6)), tmp_path / "out.y4m")
    assert "a second" in text and "is playable, and holds the first 5 frames" in text
    assert Clip.parse((tmp_path / "out.y4m").read_bytes()).levels() == [0, 1, 2, 3, 4]


def test_the_progress_bar_shows_the_time_left(command, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.greys(range(4))))
    screen, terminal = pty.openpty()
    subprocess.run([*command, tmp_path / "in.y4m", tmp_path / "out.y4m"], stderr=terminal, check=True)
    text = os.read(screen, 4096).decode()
    assert "[######  " in text and " 25% 1 frames, " in text and " left" in text


GOOD = bytes(Clip.greys([1, 2, 3]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"RIFF and so on", "does not start as Y4M"),
        (b"YUV4MPEG2 W8", "cut off"),
        (b"YUV4MPEG2 W8 H8\n", "no frames"),
        (b"YUV4MPEG2 W0 H8\n", "0x8"),
        (b"YUV4MPEG2 W-8 H8\n", "makes no sense"),
        (b"YUV4MPEG2 W2000000000 H2000000000\nFRAME\n", "limit of 250 megapixels"),
        (b"YUV4MPEG2 W15000 H15000\nFRAME\n", "cut off in frame 1"),
        (b"YUV4MPEG2 W8 H8 C410\n", "not supported"),
        (b"YUV4MPEG2 " + b"X" * 9000, "longer than"),
        (GOOD.replace(b"W16", b"W14"), "not where the size"),
    ],
    ids=range(11),
)
def test_bad_input_leaves_the_older_file(impasto, command, tmp_path, content, cause):
    (tmp_path / "in.y4m").write_bytes(content)
    (tmp_path / "out.y4m").write_bytes(b"older")
    assert cause in impasto.refuses(*command[1:], tmp_path / "in.y4m", tmp_path / "out.y4m")
    assert (tmp_path / "out.y4m").read_bytes() == b"older" and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("missing", [9, 195])
def test_a_truncated_clip_gives_its_frames_and_fails(command, tmp_path, missing):
    for name in ("out.y4m", "out.partial.y4m"):
        result = subprocess.run(
            [*command, "-", tmp_path / "out.y4m"], input=GOOD[:-missing], capture_output=True
        )
        assert result.returncode == 1 and b"cut off in frame 3" in result.stderr
        assert Clip.parse((tmp_path / name).read_bytes()).levels() == [1, 2]


def test_a_pixel_format_by_name(run):
    result, _ = run(identity(), Clip.flat([(60, 120, 140)]), "--pixel-format", "yuv422p10le")
    assert result.tag("C") == "422p10" and distance(result.colours(), [(240, 480, 560)]) <= 1


def test_a_grey_video_takes_the_colours_of_a_model(run):
    sepia = planar("y = Mul(x, tint)", tint=np.array([1, 0.7, 0.3]).reshape(1, 3, 1, 1))
    result, _ = run(sepia, Clip.make([[np.full((8, 16), 200)]], "mono"))
    assert distance(result.colours(), [(145, 83, 160)]) <= 1


def test_usage_errors(impasto, command, tmp_path):
    source = tmp_path / "in.y4m"
    source.write_bytes(bytes(Clip.noise(count=30)))
    refuses = functools.partial(impasto.refuses, *command[1:], source)
    assert "also an input" in refuses(source)
    assert "no frames in that time range" in refuses(tmp_path / "out.y4m", "--start", 9)
    assert "ends after its start" in refuses(tmp_path / "out.y4m", "--start", 1, "--end", 1)
    assert "no pixel format" in refuses(tmp_path / "out.y4m", "--pixel-format", "rgb24")
    assert "no codec" in refuses(tmp_path / "out.y4m", "--codec", "ffv1")


@pytest.mark.posix
def test_a_full_disk(impasto, command, tmp_path):
    (tmp_path / "in.y4m").write_bytes(bytes(Clip.noise(count=30)))
    line = impasto.refuses(
        *command[1:],
        tmp_path / "in.y4m",
        tmp_path / "out.y4m",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert "out.y4m: File too large" in line
    assert len(list(tmp_path.iterdir())) == 2
