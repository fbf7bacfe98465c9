"""Tests the OBS filter in libobs on a virtual display, against the program's own picture."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from screen import Screen, wait_for

from small_models import distance, model, noise, planar, save

FRAME = np.dstack([noise(48, 32), np.full((32, 48), 255, np.uint8)])


def items(*texts):
    """Gives the setting of an editable list."""
    return [{"value": text} for text in texts]


class Obs:
    def __init__(self, process, folder):
        self.process = process
        self.folder = folder

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().split()

    def set(self, **settings):
        self.ask(json.dumps(settings, default=str))

    def shows(self, expected):
        shape = *map(int, reversed(self.ask("grab"))), 4
        if shape != expected.shape:
            return False
        return distance(np.fromfile(self.folder / "grabbed.raw", np.uint8).reshape(shape), expected) <= 1


@contextmanager
def linux_host(built, folder, renderer):
    """Gives the host's command, folder and environment."""
    if renderer != "opengl":
        pytest.skip("OBS has Direct3D only on Windows")
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = built("obs_host"), "libobs-opengl.so.1", built("obs-plugins/impasto.so")
    with Screen.start() as screen:
        yield command, folder, screen.environment


def without_scheduling_calls(renderer):
    """Wine 8 aborts in the two calls by which OBS reads and sets the GPU's scheduling. OBS goes on if they
    fail, so this copy of its renderer imports a function that always does."""
    for name in b"D3DKMTQueryAdapterInfo", b"D3DKMTSetProcessSchedulingPriorityClass":
        renderer = renderer.replace(name + b"\0", b"D3DKMTEscape".ljust(len(name) + 1, b"\0"))
    return renderer


@contextmanager
def windows_host(built, folder, renderer):
    """Puts the host in the place of OBS's own program, and installs the filter as its users do."""
    if "IMPASTO_OBS" not in os.environ:
        pytest.skip("IMPASTO_OBS is not set")
    studio = Path(os.environ["IMPASTO_OBS"]).resolve()
    if renderer == "d3d11" and not (studio / "bin/64bit/d3dcompiler_47.dll").exists():
        pytest.skip("Wine's compiler cannot compile OBS's shaders, and IMPASTO_OBS lacks Microsoft's")
    (folder / "data").symlink_to(studio / "data")
    programs, plugin = folder / "bin/64bit", folder / "plugins/impasto/bin/64bit"
    direct3d = "libobs-d3d11.dll"
    shutil.copytree(studio / "bin/64bit", programs, copy_function=os.symlink, ignore=lambda *_: [direct3d])
    (programs / direct3d).write_bytes(
        without_scheduling_calls((studio / "bin/64bit" / direct3d).read_bytes())
    )
    shutil.copy(built("obs_host.exe"), programs)
    plugin.mkdir(parents=True)
    for file in "obs-plugins/impasto.dll", "impasto_c.dll":
        shutil.copy(built(file), plugin)
    yield ("wine", "obs_host.exe", f"libobs-{renderer}.dll", f"Z:{plugin}/impasto.dll"), programs, os.environ


@pytest.fixture(params=["opengl", "d3d11"])
def obs(impasto, built, tmp_path, request):
    host = windows_host if impasto.is_windows else linux_host
    with (
        host(built, tmp_path, request.param) as (command, folder, environment),
        (tmp_path / "log").open("w") as log,
    ):
        (folder / "in.raw").write_bytes(FRAME.tobytes())
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        if "shared_opengl" in request.fixturenames:
            environment = environment | request.getfixturevalue("shared_opengl")
        command = *command, "in.raw", "48", "32"
        with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
            yield Obs(process, folder)
    assert process.returncode == 0, (tmp_path / "log").read_text()


@pytest.fixture
def expected(impasto, tmp_path):
    def run(name, *options):
        Image.fromarray(FRAME).save(tmp_path / "in.png")
        impasto("run", name, "in.png", "out.png", "--device", "cpu", *options, cwd=tmp_path)
        return np.asarray(Image.open(tmp_path / "out.png").convert("RGBA"))

    return run


def test_settings_change_the_picture_as_the_programs_options_do(obs, expected):
    for settings, command in [
        ({"model": "upscale2x", "device": "cpu"}, ["upscale2x"]),
        ({"hue": 0.2}, ["upscale2x", "--hue", 0.2]),
        ({"hue": 0.0, "options": items("wrap", "size=60x")}, ["upscale2x", "--wrap", "--size", "60x"]),
        ({"model": "paint", "options": [], "edges_on": True}, ["paint", "--edges"]),
        ({"blend": "flowers", "mix": 0.5}, ["paint", "--edges", "--blend", "flowers", "--mix", 0.5]),
    ]:
        picture = expected(*command)
        obs.set(**settings)
        wait_for(lambda picture=picture: obs.shows(picture))
    controls = obs.ask("show")
    assert {"mix", "edge_opacity", "feedback_on"} <= set(controls)
    assert not {"file", "noise", "seconds", "problem"} & set(controls)


@pytest.mark.parametrize("setting", [{"mask_as_alpha": True}, {"options": items("mask-as-alpha")}], ids=str)
def test_background_removal(obs, expected, tmp_path, setting):
    matting = model(
        "(float[1, 3, h, w] x) => (float[1, 1, h, w] y)",
        "red = Conv(x, k)  y = Sigmoid(red)",
        k=np.array([3.0, 0, 0]).reshape(1, 3, 1, 1),
    )
    file = save(matting, tmp_path, "détourage.onnx")
    picture = expected(file, "--mask-as-alpha")
    assert np.ptp(picture[..., 3]) > 50
    obs.set(file=file, device="cpu", **setting)
    wait_for(lambda: obs.shows(picture))

    # The background stays hidden while the first result of a restarted camera is on its way.
    obs.ask("stop")
    wait_for(lambda: obs.ask("grab") == ["0", "0"])
    obs.ask("start")
    wait_for(lambda: obs.shows(FRAME) or obs.shows(picture))
    assert obs.shows(picture)


def test_a_bad_model_leaves_the_picture_with_a_message(obs, expected, tmp_path):
    doubled = expected("upscale2x")
    obs.set(model="upscale2x", device="cpu")
    wait_for(lambda: obs.shows(doubled))
    (tmp_path / "bad.onnx").write_text("no model")
    obs.set(model="", file=tmp_path / "bad.onnx")
    wait_for(lambda: obs.shows(FRAME))
    assert "problem" in obs.ask("show") and "bad.onnx" in (tmp_path / "log").read_text()
    obs.set(model="upscale2x")
    wait_for(lambda: obs.shows(doubled))
    assert "problem" not in obs.ask("show")


@pytest.mark.posix
def test_frames_stay_on_a_gpu_that_opengl_shares(obs, shared_opengl, expected, tmp_path):
    def logged(text):
        return (tmp_path / "log").read_text().count(text)

    negative = save(planar("y = Sub(one, x)", one=1.0), tmp_path, "negative.onnx")
    for loads, (line, options) in enumerate([("", []), ("size=96x", ["--size", "96x"])], start=1):
        picture = expected(negative, *options)
        obs.set(file=negative, device="vulkan", options=items(line))
        wait_for(lambda loads=loads: logged("frames stay on the GPU") == loads)
        wait_for(lambda picture=picture: obs.shows(picture))
    # No frame that went through the host has this hue.
    picture = expected(negative, *options, "--hue", 0.2)
    obs.set(hue=0.2)
    wait_for(lambda: obs.shows(picture))
    assert not logged("host memory")

    picture = expected(negative)
    obs.set(device="cpu", options=[], hue=0.0)
    wait_for(lambda: obs.shows(picture))
    assert logged("frames pass through host memory") == 1
