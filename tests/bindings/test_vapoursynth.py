"""Tests the plug-in in a real VapourSynth, whose own Python interpreter runs each script."""

import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

from small_models import model, planar, save

ROOT = Path(__file__).resolve().parents[2]

PRELUDE = """
import random, sys
from concurrent.futures import ThreadPoolExecutor
import vapoursynth as vs

core = vs.core
core.num_threads = 8
core.std.LoadPlugin(sys.argv[1])
device, upscaler = sys.argv[2:]

def planes(frame):
    return [bytes(frame[plane]) for plane in range(frame.format.num_planes)]

def varied(count):
    "Returns a clip in which each frame has three stripes of its own colours."
    def stripe(n, k):
        return core.std.BlankClip(None, 16, 24, vs.RGB24, 1, color=[40 + 5 * n, 200 - 60 * k, 60 + 3 * n * k])
    return core.std.Splice([core.std.StackHorizontal([stripe(n, k) for k in range(3)]) for n in range(count)])

def distance(a, b):
    "Returns the maximum mean difference of any plane, as a fraction of white."
    stats = [core.std.PlaneStats(a, b, plane) for plane in range(a.format.num_planes)]
    # Avoid frames(), which in R73 can spin for ever while it holds the GIL.
    return max(each.get_frame(n).props.PlaneStatsDiff for each in stats for n in range(len(a)))

def refusal(clip, model, **options):
    try:
        core.impasto.Run(clip, model, **options).get_frame(0)
    except vs.Error as error:
        return str(error)
"""


@pytest.fixture
def script(built, device, tmp_path):
    python = ROOT / "build/vapoursynth/bin/python"
    plugin = built("libimpasto_vapoursynth.so")
    if not python.exists():
        pytest.skip("VapourSynth is not in build/vapoursynth")

    def run(text):
        command = [
            python,
            "-I",
            "-c",
            PRELUDE + textwrap.dedent(text),
            plugin,
            device,
            ROOT / "models/upscale2x.onnx",
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr

    return run


def test_frames_in_parallel_and_out_of_order_match_those_in_order(script):
    script("""
        clip = varied(30)
        in_order = core.impasto.Run(clip, upscaler, device=device, sessions=1)
        expected = [planes(in_order.get_frame(n)) for n in range(30)]
        assert (in_order.width, in_order.height, len({tuple(each) for each in expected})) == (96, 48, 30)
        assert distance(in_order, clip.resize.Bicubic(96, 48)) < 0.01
        for sessions in (1, 4):
            shuffled = core.impasto.Run(clip, upscaler, device=device, sessions=sessions)
            order = random.Random(1).sample(range(30), 30)
            # Avoid get_frame_async(), whose callbacks in R73 can outlive the interpreter and crash it.
            with ThreadPoolExecutor(8) as threads:
                frames = list(threads.map(shuffled.get_frame, order))
            assert [planes(frame) for frame in frames] == [expected[n] for n in order]
    """)


def test_each_format_has_the_colours_that_vapoursynth_gives_it(script, tmp_path):
    save(
        planar("y = Conv(x, w)", w=np.eye(3, dtype=np.float32)[[1, 2, 0]].reshape(3, 3, 1, 1)),
        tmp_path,
        "turn.onnx",
    )
    script("""
        clip = core.std.BlankClip(None, 36, 20, vs.RGBS, 2, color=[0.7, 0.2, 0.4])
        turned = clip.std.ShufflePlanes([1, 2, 0], vs.RGB)
        for format, tags in [
            (vs.RGB24, {}), (vs.RGB30, {}), (vs.RGBH, {}), (vs.RGBS, {}), (vs.YUV420P8, {"matrix": 1}),
            (vs.YUV422P10, {"matrix": 9}), (vs.YUV444P16, {"matrix": 6, "range_s": "full"}),
        ]:
            result = core.impasto.Run(clip.resize.Point(format=format, **tags), "turn.onnx", device=device)
            assert result.format.id == format
            assert distance(result.resize.Point(format=vs.RGBS), turned) < 0.01, format
        grey = core.std.BlankClip(None, 36, 20, vs.GRAY8, 1, color=90)
        assert distance(core.impasto.Run(grey, "turn.onnx", device=device), grey) == 0
        untagged = core.std.BlankClip(None, 36, 20, vs.YUV420P8, 1)
        enlarged = core.impasto.Run(untagged, "turn.onnx", scale=40, device=device)
        assert enlarged.get_frame(0).props._Matrix == 6
    """)


def test_a_model_of_three_frames_gets_the_neighbours(script, tmp_path):
    last = model(
        "(float[1, 9, h, w] x) => (float[1, 3, h, w] y)",
        "y = Conv(x, k)",
        k=np.eye(9, dtype=np.float32)[6:].reshape(3, 9, 1, 1),
    )
    save(last, tmp_path, "last.onnx")
    script("""
        clip = varied(5)
        assert distance(core.impasto.Run(clip, "last.onnx", device=device), clip[1:] + clip[-1]) == 0
    """)


def test_a_list_of_models_is_a_chain(script):
    script("""
        clip = varied(2)
        twice = core.impasto.Run(clip, [upscaler, upscaler], device=device)
        assert (twice.width, twice.height) == (192, 96)
        assert distance(twice, clip.resize.Bicubic(192, 96)) < 0.01
        anamorphic = clip.std.SetFrameProps(_SARNum=64, _SARDen=45)
        sized = core.impasto.Run(anamorphic, upscaler, size=[80, 30], device=device).get_frame(0)
        assert (sized.width, sized.height, sized.props._SARNum, sized.props._SARDen) == (80, 30, 1, 1)
    """)


def test_invalid_arguments(script, tmp_path):
    save(planar("n = Neg(x)  y = Sqrt(n)"), tmp_path, "nan.onnx")
    script("""
        clip = varied(2)
        assert "absent.onnx" in refusal(clip, "absent.onnx")
        assert "range takes a range" in refusal(clip, upscaler, range=1)
        assert "in order" in refusal(clip, upscaler, smooth=0.5)
        assert "RGBS" in refusal(core.std.BlankClip(format=vs.YUV444PS), upscaler)
        assert "subsampling" in refusal(core.std.BlankClip(None, 6, 6, vs.YUV420P8), upscaler, scale=0.5)
        assert "NaN" in refusal(clip, "nan.onnx", device=device)
    """)


def test_fields_stay_flagged_only_if_the_height_is_unchanged(script):
    script("""
        clip = core.std.SetFieldBased(varied(1), 2)
        for scale, flag in ((1, 2), (2, 0)):
            result = core.impasto.Run(clip, upscaler, device=device, scale=scale)
            assert result.get_frame(0).props._FieldBased == flag
    """)


def test_a_second_clip_is_the_mask_and_notes_reach_the_log(script, tmp_path):
    signature = "(float[1, 3, h, w] x, float[1, 1, h, w] mask, float[1] gain) => (float[1, 3, h, w] y)"
    save(model(signature, "dim = Mul(x, gain)  y = Max(dim, mask)"), tmp_path)
    script("""
        log = []
        core.add_log_handler(lambda level, text: log.append(text))
        clip = core.std.BlankClip(None, 16, 8, vs.RGB24, 3, color=[100] * 3)
        masks = core.std.Splice([core.std.BlankClip(None, 16, 8, vs.GRAY8, 1, color=n) for n in (0, 255)])
        options = dict(device=device, clips=masks, clip_inputs="mask")
        result = core.impasto.Run(clip, "model.onnx", set="gain=0.5", **options)
        assert [set(planes(result.get_frame(n))[1]) for n in range(3)] == [{50}, {255}, {255}]
        assert sum("the model takes RGB" in line for line in log) == 1, log
        assert "no input 'hole'" in refusal(clip, "model.onnx", clips=masks, clip_inputs="hole")
        assert "clip_inputs" in refusal(clip, "model.onnx", clips=masks)
        assert "fed twice" in refusal(clip, "model.onnx", set="mask=1", **options)
        limited = core.std.BlankClip(None, 16, 8, vs.GRAY8, 1, color=235).std.SetFrameProps(_ColorRange=1)
        result = core.impasto.Run(clip, "model.onnx", **{**options, "clips": limited})
        assert set(planes(result.get_frame(0))[1]) == {255}
    """)
