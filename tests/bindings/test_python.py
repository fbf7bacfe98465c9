"""Tests the Python package against the program and ONNX Runtime."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from small_models import model, noise, planar, save

ROOT = Path(__file__).resolve().parents[2]


def gain(factor):
    return planar("y = Conv(x, w)", w=factor * np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1))


@pytest.mark.parametrize(
    "name, options, flags",
    [
        ("upscale2x", {}, []),
        ("upscale2x", {"scale": 1.5, "hue": 0.2, "wrap": True}, ["--scale", 1.5, "--hue", 0.2, "--wrap"]),
        (
            "paint",
            {"edges": True, "blend": "flowers", "mix": 0.3},
            ["--edges", "--blend", "flowers", "--mix", 0.3],
        ),
    ],
)
def test_a_frame_matches_the_programs_result(package, impasto, device, tmp_path, name, options, flags):
    Image.fromarray(frame := noise(37, 22)).save(tmp_path / "in.png")
    impasto("run", name, "in.png", "out.png", *flags, "--device", device, cwd=tmp_path)
    expected = np.asarray(Image.open(tmp_path / "out.png"))
    effect = package.load(name, device=device, **options)
    assert (effect(frame) == expected).all()
    assert (pickle.loads(pickle.dumps(effect))(frame) == expected).all()
    *slices, result = effect.in_slices(frame, 0.01)
    assert slices and (result == expected).all()


def test_value_ranges_are_detected_and_checked(package):
    frame = 2 * (noise(9, 6) // 2)
    in_bytes = planar("y = Clip(x, black, grey)", black=0.0, grey=255.0)
    effect = package.load(in_bytes.SerializeToString(), precision="fp32")
    assert np.array_equal(effect(frame), frame) and "0..255" in effect.notes[0]
    far_off = package.load(gain(300).SerializeToString(), range=(0, 1), out_range=(0, 1))
    with pytest.raises(package.Error, match="outside the expected"):
        far_off(frame)


def test_a_list_of_models_is_a_chain(package):
    frame = noise(9, 6)
    ranges = {"impasto.range": "0..1", "impasto.out_range": "0..1"}
    darker, brighter = gain(1 / 16), gain(4)
    for net in (darker, brighter):
        onnx.helper.set_model_props(net, ranges)
    models = [net.SerializeToString() for net in (darker, brighter, brighter)]
    chain = package.load(models)
    for effect in (chain, pickle.loads(pickle.dumps(chain)), package.load(models[0], then=models[1:])):
        assert np.array_equal(effect(frame), frame)
    assert package.load(["upscale2x"] * 2, size=(0, 20))(frame).shape == (20, 30, 3)
    with pytest.raises(package.Error, match="at least one"):
        package.load([])


def test_an_extra_channel(package):
    net = planar("y = Conv(x, w)", 4, w=np.hstack([np.eye(3), np.ones((3, 1))])[..., None, None])
    frame = noise(9, 6) // 2
    assert np.array_equal(package.load(net.SerializeToString(), channel={4: 0.2})(frame), frame + 51)
    with pytest.raises(package.Error, match="channel 4"):
        package.load(net.SerializeToString())


def test_arrays_of_any_strides_and_dtype(package):
    half = package.load(gain(0.5).SerializeToString(), precision="fp32")
    frame = 2 * (noise(9, 6, 4) // 2)
    frame.setflags(write=False)
    for array in (frame[..., :3], frame[::-1, ::2, 2::-1], np.asfortranarray(frame[..., :3])):
        assert np.array_equal(half(array), array // 2)
    assert np.array_equal(half(frame[..., 0]), frame[..., 0] // 2)
    for dtype in ("uint16", ">u2", "float16", "float32"):
        array = (frame[..., :3] / (1 if "u" in dtype else 256)).astype(dtype)
        assert half(array) == pytest.approx(array / 2, abs=1e-3)
    assert "the model takes RGB in 0..1" in half.notes[0]


def test_live_options(package, tmp_path):
    effect = package.load(save(gain(1), tmp_path), blend=save(gain(0), tmp_path, "black.onnx"))
    effect.set(mix=0.75)
    for each in (effect, pickle.loads(pickle.dumps(effect))):
        assert (each(np.full((4, 4, 3), 200, np.uint8)) == 50).all()


def test_invalid_arguments_raise_errors_that_name_the_cause(package):
    upscale = package.load("upscale2x")
    for cause, action in {
        "absent.onnx": lambda: package.load("absent.onnx"),
        'no option "sale"': lambda: package.load("upscale2x", sale=2),
        "range takes a range": lambda: package.load("upscale2x", range=1),
        "not float64": lambda: upscale(np.zeros((4, 4, 3))),
        r"\[4, 4, 7\]": lambda: upscale(np.zeros((4, 4, 7), np.uint8)),
        "cannot change": lambda: upscale.set(scale=2),
        "'input' was not given": lambda: package.Session("upscale2x").run({}),
        "no option 'edges'": lambda: package.Session("upscale2x", edges=True),
        "none of classify": lambda: package.train("detect", ".", "a.onnx"),
    }.items():
        with pytest.raises(package.Error, match=cause):
            action()
    abandoned = upscale.in_slices(noise(90, 90), 0.001)
    next(abandoned)
    upscale(noise(4, 4))
    with pytest.raises(package.Error, match="another frame"):
        next(abandoned)


def test_raw_tensors(package, device):
    net = model(
        "(float[n] a, int64 b) => (bool[n] z, int64 y)", "c = Cast<to = 1>(b)  z = Less(a, c)  y = Mul(b, b)"
    )
    session = package.Session(net.SerializeToString(), device=device)
    assert session.model.inputs == [("a", "float32", (None,)), ("b", "int64", ())]
    z, y = session.run({"a": np.float32([1, 5, 3e9]), "b": np.int64(2**31 + 1)})
    assert (z.dtype, z.tolist(), y.dtype, y.tolist()) == (
        bool,
        [True, True, False],
        np.int64,
        (2**31 + 1) ** 2,
    )


def test_a_pickle_holds_the_side_files_too(package, tmp_path):
    net = gain(0.5)
    net.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(net.graph.initializer[0]), "w")
    )
    onnx.save(net, tmp_path / "m.onnx", save_as_external_data=True, location="side", size_threshold=0)
    pickled = pickle.dumps(package.Model(tmp_path / "m.onnx"))
    (tmp_path / "side").unlink()
    assert (package.load(pickle.loads(pickled))(np.full((2, 2, 3), 100, np.uint8)) == 50).all()


def test_threads_share_a_filter_and_others_run_meanwhile(package):
    upscale = package.load("upscale2x", device="cpu", threads=1)
    frames = [noise(20 + n, 30) for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(upscale, frames), map(upscale, frames)))

    # With this switch interval, the thread yields only where it releases the GIL itself.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        native, done, frame = upscale._engines[None], [], noise(600, 600)
        thread = threading.Thread(target=lambda: done.append(native.run(frame, result)))
        result = np.empty((1200, 1200, 3), np.uint8)
        thread.start()
        assert not done
        thread.join()
    finally:
        sys.setswitchinterval(interval)


def test_pytorchs_tensors_stay_on_their_device_and_stream(package, cpu_or_cuda):
    torch = pytest.importorskip("torch")
    upscale = package.load("upscale2x", device=cpu_or_cuda)
    session = package.Session("upscale2x", device=cpu_or_cuda, precision="fp32")
    frame, x = noise(33, 21), np.random.default_rng(0).random((2, 3, 9, 8), np.float32)
    expected = upscale(frame), session.run({"input": x})[0]
    for stream in (None, torch.cuda.Stream()) if cpu_or_cuda == "cuda" else (None,):
        pixels, batch = (
            torch.tensor(frame, device=cpu_or_cuda),
            torch.tensor(x, device=cpu_or_cuda, requires_grad=True),
        )
        with torch.cuda.stream(stream) if stream else torch.enable_grad():
            if cpu_or_cuda == "cuda":
                torch.cuda.synchronize()
                torch.cuda._sleep(200_000_000)  # Work on any other stream would read too early.
            results = upscale(pixels + 0), session.run({"input": batch + 0})[0]
            assert all(result.device.type == cpu_or_cuda for result in results)
            assert all(map(np.array_equal, (result.cpu().numpy() for result in results), expected))
    upscale.wait()


def test_training_resumes_after_an_exception(package, cpu_or_cuda, tmp_path):
    for n in range(3):
        Image.fromarray(noise(40 + n, 40)).save(tmp_path / f"{n}.png")
    steps = []

    def interrupt(progress):
        steps.append(progress.step)
        if len(steps) == 2:
            raise KeyboardInterrupt

    job = {"steps": 5, "batch": 2, "side": 8, "width": 4, "progress": interrupt, "device": cpu_or_cuda}
    (tmp_path / ".out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        package.train("upscale", tmp_path, tmp_path / ".out/a.onnx", **job)
    done = package.train("upscale", tmp_path, tmp_path / ".out/a.onnx", **job)
    assert steps == [1, 2, 3, 4, 5] and "PSNR" in done.score
    assert package.load(tmp_path / ".out/a.onnx")(noise(5, 4)).shape == (8, 10, 3)


def test_a_trainer_learns_a_gain(package, cpu_or_cuda, tmp_path):
    trainer = package.Trainer(gain(1).SerializeToString(), rate=0.03, device=cpu_or_cuda, precision="fp32")
    x = np.random.default_rng(0).standard_normal((1, 3, 8, 8), np.float32)
    losses = [trainer.step(x, x / 2) for _ in range(200)]
    assert losses[0] == pytest.approx(np.square(x / 2).mean(), rel=1e-4) and losses[-1] < 1e-5
    trainer.save(tmp_path / "a.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"x": x})[0] == pytest.approx(
        x / 2, abs=0.01
    )


def test_the_ray_example_gives_the_single_process_result(package, built, tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "in").mkdir()
    frames = {f"é {n}.PNG": noise(10 + n, 12) for n in range(5)}
    for name, frame in frames.items():
        Image.fromarray(frame).save(tmp_path / "in" / name)
    (tmp_path / "in/bad.jpg").write_text("no picture")
    # Without this file, Ray asks the network which cloud it is in, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": "local"}
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too: only the loopback address.
    environment["PYTHONPATH"] = str(built("python"))
    script = shutil.copy(ROOT / "examples/ray_folder.py", tmp_path)
    command = [
        sys.executable,
        script,
        "upscale2x",
        "in",
        "out",
        "--workers",
        str(min(2, len(os.sched_getaffinity(0)))),
    ]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True, timeout=400
    )
    assert result.returncode == 1 and "bad.jpg: cannot identify" in result.stderr, result.stderr
    upscale = package.load("upscale2x", device="cpu")
    assert len(list((tmp_path / "out").iterdir())) == len(frames)
    for name, frame in frames.items():
        assert (np.asarray(Image.open(tmp_path / f"out/{name}.png")) == upscale(frame)).all()
