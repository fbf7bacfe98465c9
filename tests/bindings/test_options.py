"""Tests the option table, through the program and through Python."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from small_models import distance, flat, identity, model, noise, planar, save

ROOT = Path(__file__).resolve().parents[2]


def inpainter():
    """Returns a model that paints white where the mask is set."""
    signature = "(float[1, 3, h, w] x, float[1, 1, h, w] mask) => (float[1, 3, h, w] y)"
    return model(signature, "y = Max(x, mask)")


def dimmer():
    return model("(float[1, 3, h, w] x, float[1] gain) => (float[1, 3, h, w] y)", "y = Mul(x, gain)")


def holes(width, height, column):
    mask = np.zeros((height, width), np.uint8)
    mask[:, column] = 255
    return mask


@pytest.fixture
def load(package, device):
    return lambda net, **options: package.load(
        net.SerializeToString(), device=device, precision="fp32", **options
    )


def test_the_program_has_a_flag_for_each_documented_option(impasto):
    rows = re.findall(r"^\| `(\w+)` \|(.*)", (ROOT / "docs/options.md").read_text(), re.M)
    usage = impasto("run", "--help").stdout
    assert len(rows) > 30
    for name, text in rows:
        assert bool(re.search(rf"--{name.replace('_', '-')}\s", usage)) != ("Only the bindings" in text), name


@pytest.mark.parametrize(
    "options",
    [
        {"edge_threshold": 0.2},
        {"edge_opacity": 1, "seen_size": "16x12"},
        {"smooth": 0},
        {"feedback": 1, "noise": 0.5},
        {"range": "-1..1", "mean": "0.1,0.2,0.3", "out_range": "-1..1"},
        {"fit": "Resize", "memory": 0.5, "contrast": 0.5},
    ],
)
def test_an_option_means_the_same_in_python_and_on_the_command_line(load, impasto, device, tmp_path, options):
    Image.fromarray(frame := noise(37, 22)).save(tmp_path / "in.png")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    engine = ["--device", device, "--precision", "fp32"]
    impasto("run", save(identity(), tmp_path), "in.png", "out.png", *flags, *engine, cwd=tmp_path)
    result = load(identity(), **options)(frame)
    assert np.array_equal(result, np.asarray(Image.open(tmp_path / "out.png")))
    assert np.array_equal(result, frame) == (options.keys() <= {"smooth", "feedback", "noise"})


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"mix": 0.5}, "mix has no effect without blend"),
        ({"noise": 0.1}, "noise has no effect without feedback"),
        ({"seconds": 1}, "seconds has no effect without feedback"),
        ({"edges": False, "edge_opacity": 1}, "edge_opacity has no effect without edges"),
        ({"edge_opacity": 1, "edges": False}, "edge_opacity has no effect without edges"),
        ({"steady": True}, "steady has no effect"),
        ({"steady": True, "smooth": 0.5}, "steady has no effect"),
        ({"feedback": False}, "feedback is no switch"),
        ({"set": {"gain": None}}, "set gain cannot be None"),
        ({"stacked_frames": True}, "no stacked frames"),
        ({"smooth": 1}, "smooth takes a number from 0 to 0.99, not 1"),
        ({"hue": float("nan")}, "hue takes a number"),
        ({"channel": {1: 0.5}}, "a channel after the picture's"),
        ({"set": {"nothing": 1}}, "no input 'nothing'"),
    ],
)
def test_an_option_that_is_invalid_or_has_no_effect_is_an_error(load, package, options, cause):
    with pytest.raises(package.Error, match=cause):
        load(identity(), **options)


def test_a_live_option_whose_effect_is_off_is_an_error_and_changes_nothing(load, package):
    effect, frame = load(identity()), noise(9, 6)
    for name in ("edge_threshold", "mix", "feedback", "smooth", "seconds"):
        with pytest.raises(package.Error, match=f"{name} has no effect"):
            effect.set(saturation=0, **{name: 0.5})
    assert np.array_equal(effect(frame), frame)


def test_the_program_refuses_options_that_its_command_would_ignore(impasto, tmp_path):
    for arguments in (
        ["convert", "upscale2x", "out.onnx", "--memory", "100"],
        ["train", "upscale", ".", "out.onnx", "--wrap"],
        ["scene", "trails", "out.png", "--hue", "0.5"],
        ["run", "upscale2x", "in.png", "out.png", "--frame-share", "0.5"],
        ["run", "paint", "in.png", "out.png", "--blend", "flowers"],
        ["run", "upscale2x", "in.png", "out.png", "--rgb", "--bgr"],
        ["bench", "upscale2x", "--channel", "4=1"],
    ):
        flag = next(word for word in arguments if word.startswith("--"))
        assert flag in impasto.refuses(*arguments, cwd=tmp_path)


def test_colour_adjustments_are_live(load):
    effect, frame = load(identity()), noise(9, 6)
    effect(frame)
    changes = {}
    for name, value in [("saturation", 0), ("saturation", 1.5), ("hue", -0.2), ("contrast", 0.5), ("hue", 0)]:
        effect.set(**{name: value})
        changes[name] = value
        assert distance(effect(frame), load(identity(), **changes)(frame)) <= 1, changes


def test_a_live_change_keeps_the_filters_temporal_state(load):
    steady, changed = load(identity(), smooth=0.9), load(identity(), smooth=0.9)
    for effect in (steady, changed):
        effect(flat((100, 100, 100)))
    changed.set(saturation=0.5)
    remembered = steady(flat((104, 104, 104)))
    assert remembered.max() < 103 and np.array_equal(changed(flat((104, 104, 104))), remembered)


def test_a_scalar_input_and_a_noise_level_are_live(load):
    frame = flat((200, 100, 40))
    effect = load(dimmer(), range=(0, 1), set={"gain": 1})
    for gain in (0.5, 0.25):
        effect.set(set={"gain": gain})
        for each in (effect, pickle.loads(pickle.dumps(effect))):
            assert distance(each(frame), frame * gain) == 0
    net = planar("y = Conv(x, w)", 4, w=np.hstack([np.eye(3), np.ones((3, 1))])[..., None, None])
    effect = load(net, channel={4: 0})
    for level in (0.2, 0):
        effect.set(channel={4: level})
        assert distance(effect(frame), frame + 255 * level) == 0


def test_a_refused_change_of_several_inputs_changes_none(load, package):
    effect, frame = load(dimmer(), range=(0, 1), set={"gain": 1}), noise(9, 6)
    for changes in ({"set": {"gain": 0.5, "other": 1}}, {"set": {"gain": 0.5}, "channel": {4: 1}}):
        with pytest.raises(package.Error):
            effect.set(**changes)
        assert np.array_equal(effect(frame), frame)


def test_a_pickle_holds_the_live_changes_in_whatever_form_they_came(load):
    signature = "(float[1, 3, h, w] x, float[1] gain, float[1] lift) => (float[1, 3, h, w] y)"
    lift = np.array([0.2])
    effect = load(model(signature, "a = Mul(x, gain)  y = Add(a, lift)"), range=(0, 1), set={"lift": lift})
    lift[0] = 0
    effect.set(set=["gain=0.5"])
    frame = flat((200, 100, 40))
    assert distance(pickle.loads(pickle.dumps(effect))(frame), frame / 2 + 51) == 0


def test_a_loaded_model_can_be_blended(load, package):
    dark, light = (planar("y = Conv(x, w)", 3, w=gain * np.eye(3)[..., None, None]) for gain in (0.5, 1.0))
    effect = load(dark, range=(0, 1), blend=package.Model(light.SerializeToString()), mix=0.5)
    frame = flat((200, 100, 40))
    assert distance(pickle.loads(pickle.dumps(effect))(frame), frame * 0.75) == 0


def test_an_integer_input_refuses_what_it_cannot_hold(load, package):
    body = "gain = Cast<to = 1>(count)  y = Mul(x, gain)"
    effect = load(model("(float[1, 3, h, w] x, uint8[1] count) => (float[1, 3, h, w] y)", body))
    for value in (0.5, 300, -1):
        with pytest.raises(package.Error, match="holds uint8"):
            effect.set(set={"count": value})


@pytest.mark.parametrize("control", ["strength", "mask"])
def test_the_range_is_found_even_if_the_model_starts_bypassed(load, control):
    shape = "1" if control == "strength" else "1, 1, h, w"
    net = model(
        f"(float[1, 3, h, w] x, float[{shape}] k) => (float[1, 3, h, w] y)",
        "a = Mul(x, half)  b = Add(a, lift)  change = Sub(b, x)  part = Mul(change, k)  y = Add(x, part)",
        half=[0.5],
        lift=[60.0],
    )
    effect, frame = load(net, set={"k": 0}), flat((200, 100, 40))
    effect.set(set={"k": 1})
    assert distance(effect(frame), frame / 2 + 60) == 0


def test_a_live_change_keeps_the_notes_of_earlier_frames(load):
    effect = load(identity())
    effect(np.full((4, 4, 3), np.nan, np.float32))
    effect.set(saturation=0.5)
    effect(np.zeros((4, 4, 3), np.float32))
    assert any("NaN" in note for note in effect.notes)


def test_an_input_that_decides_shapes_is_not_live(load, package):
    body = "scales = Concat<axis = 0>(ones, factor, factor)  y = Resize(x, , scales)"
    net = model("(float[1, 3, h, w] x, float[1] factor) => (float[1, 3, a, b] y)", body, ones=[1.0, 1.0])
    effect = load(net, set={"factor": 2})
    with pytest.raises(package.Error, match="decides the model's shapes"):
        effect.set(set={"factor": 3})
    assert effect(noise(4, 4)).shape == (8, 8, 3)


@pytest.mark.parametrize("kind", ["uint8", "bool", "float32", "float64", "batched", "file"])
def test_python_inpaints_with_a_mask_that_may_change(load, tmp_path, kind):
    def given(mask):
        if kind == "file":
            Image.fromarray(mask).save(path := tmp_path / "trous à boucher.png")
            return path
        if kind == "batched":
            return (mask > 0).astype("float32")[None, None]
        return mask if kind == "uint8" else (mask > 0).astype(kind)

    effect = load(inpainter(), range=(0, 1), set={"mask": given(holes(9, 6, 2))})
    for width, column in [(9, 2), (9, 5), (9, 7), (12, 1)]:
        if column != 2:
            effect.set(set={"mask": given(holes(width, 6, column))})
        expected = (frame := noise(width, 6)).copy()
        expected[:, column] = 255
        assert np.array_equal(effect(frame), expected)


def test_a_live_input_reaches_blended_tiles(load):
    net = model(
        "(float[1, 3, 16, 16] x, float[1] gain) => (float[1, 3, 16, 16] y)",
        "a = Mul(x, gain)  y = Add(a, zeros)",
        zeros=np.zeros((16, 16)),
    )
    effect, frame = load(net, range=(0, 1), fit="tile"), 2 * (noise(40, 30) // 2)
    assert np.array_equal(effect(frame), frame)
    effect.set(set={"gain": 0.5})
    assert np.array_equal(effect(frame), frame // 2)
    assert any("blended tiles" in note for note in effect.notes)


def test_notes_name_the_options_of_the_table(load):
    effect = load(dimmer())
    effect(noise(4, 4))
    assert "assumed 1 for the input 'gain' (set changes that)" in effect.notes


def test_devices_lists_the_cpu_and_a_reason_for_each_unusable_one(impasto):
    lines = dict(line.split(maxsplit=1) for line in impasto("devices").stdout.splitlines())
    assert lines["cpu"].startswith("CPU") and "reference" in lines
    assert "cuda:0" in lines or lines["cuda"].startswith("unusable: ")
