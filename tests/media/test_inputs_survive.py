"""No command overwrites a file that it reads."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from clips import Clip
from PIL import Image

from small_models import noise, planar, save


@pytest.fixture
def refuses(impasto, tmp_path):
    def check(victim, *arguments, **options):
        before = (tmp_path / victim).read_bytes()
        assert "also an input" in impasto.refuses(*arguments, cwd=tmp_path, **options)
        assert (tmp_path / victim).read_bytes() == before

    Image.fromarray(noise(8, 8)).save(tmp_path / "in.png")
    return check


def model_with_weights_in(folder, name):
    net = planar("y = Conv(x, w)", w=np.ones((3, 3, 1, 1), "f"))
    return save(net, folder, save_as_external_data=True, location=name, size_threshold=0)


@pytest.mark.parametrize(
    ("victim", "arguments"),
    [
        ("w.png", "run model.onnx in.png w.png"),
        ("w.png", "run upscale2x in.png w.png --blend model.onnx --mix 1"),
        ("w.png", "scene trails w.png --effect model.onnx"),
        ("w.onnx", "convert model.onnx w.onnx"),
        ("w.onnx", "train upscale . w.onnx --from model.onnx"),
        ("0.npy", "eval model.onnx x=x.npy --out ."),
    ],
)
def test_side_files_of_a_model(refuses, tmp_path, victim, arguments):
    model_with_weights_in(tmp_path, victim)
    np.save(tmp_path / "x.npy", np.zeros((1, 3, 2, 2), "f"))
    refuses(victim, *arguments.split())


def test_eval_does_not_overwrite_an_earlier_result_that_it_reads(refuses, tmp_path):
    np.save(tmp_path / "0.npy", np.zeros((1, 3, 2, 2), "f"))
    refuses("0.npy", "eval", "upscale2x", "input=0.npy", "--out", ".")


@pytest.mark.parametrize("option", ["--lut={}", "--channel=4={}", "--set=input={}"])
def test_files_of_options(refuses, tmp_path, option):
    Image.fromarray(noise(8, 8)).save(tmp_path / "given.png")
    if option.startswith("--lut"):
        (tmp_path / "given.png").write_text("LUT_1D_SIZE 2\n0 0 0\n1 1 1\n")
    (tmp_path / "link.png").symlink_to("given.png")
    refuses("given.png", "run", "upscale2x", "in.png", "link.png", option.format("given.png"))


def test_a_file_that_the_shell_of_windows_redirects(impasto, tmp_path):
    if not (program := os.environ.get("IMPASTO_PROGRAM", "")).endswith(".exe"):
        pytest.skip("the program is not for Windows")
    (tmp_path / "clip.y4m").write_bytes(bytes(Clip.greys([1])))
    name = "Z:" + str(Path(program).resolve()).replace("/", "\\")
    command = ["wine", "cmd", "/c", name, "run", "upscale2x", "-", "clip.y4m", "<", "clip.y4m"]
    assert "also an input" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr


@pytest.mark.posix
def test_a_file_on_standard_input(refuses, tmp_path):
    (tmp_path / "clip.y4m").write_bytes(b"YUV4MPEG2 W2 H2 F25:1\nFRAME\n123456")
    with (tmp_path / "clip.y4m").open() as clip:
        refuses("clip.y4m", "run", "upscale2x", "-", "clip.y4m", stdin=clip)


def test_the_texture_of_a_mesh(refuses, tmp_path):
    (tmp_path / "in.png").rename(tmp_path / "my skin.png")
    mesh = {"asset": {"version": "2.0"}, "images": [{"uri": "my%20skin.png"}]}
    (tmp_path / "mesh.gltf").write_text(json.dumps(mesh))
    refuses("my skin.png", "scene", "points", "my skin.png", "--input", "mesh.gltf")
