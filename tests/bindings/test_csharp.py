"""Tests the C# binding on Mono. CSharpUser.cs has a method for each test."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from small_models import model, noise, save

ROOT = Path(__file__).resolve().parents[2]
FRAME = noise(37, 22)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("mcs"):
        pytest.skip("Mono's compiler is not installed")
    folder = tmp_path_factory.mktemp("csharp")
    for arguments in (
        ["-target:library", "-unsafe", "-out:Impasto.dll", *ROOT.glob("bindings/csharp/*.cs")],
        ["-reference:Impasto.dll", "-out:user.exe", Path(__file__).with_name("CSharpUser.cs")],
    ):
        subprocess.run(["mcs", "-langversion:7.2", "-warnaserror", *arguments], cwd=folder, check=True)
    return folder / "user.exe"


@pytest.fixture
def user(program, built, device, tmp_path):
    def run(case):
        (tmp_path / "in.raw").write_bytes(FRAME.tobytes())
        libraries = f"{built('libimpasto_c.so').parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        environment = os.environ | {"LD_LIBRARY_PATH": libraries, "LC_ALL": "C.UTF-8"}
        command = "mono", program, case, device
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


def test_frames_whole_and_in_slices_match_the_programs(user, impasto, device, tmp_path):
    shutil.copy(ROOT / "models/upscale2x.onnx", tmp_path / "modèle.onnx")
    user("Frames")
    Image.fromarray(FRAME).save(tmp_path / "in.png")
    options = "--wrap", "--hue", 0.2, "--precision", "fp32", "--device", device
    impasto("run", "upscale2x", "in.png", "out.png", *options, cwd=tmp_path)
    expected = np.asarray(Image.open(tmp_path / "out.png")).ravel().astype(int)
    for name in ("whole.raw", "sliced.raw"):
        assert np.abs(np.fromfile(tmp_path / name, np.uint8) - expected).max() <= 1


def test_tensors(user, tmp_path):
    signature = "(float[1, 3, h, w] x, float[1, 1, h, w] mask) => (float[1, 3, h, w] y)"
    save(model(signature, "y = Max(x, mask)"), tmp_path, "masked.onnx")
    *lines, filtered = user("Tensors")
    assert lines == ["x Float32 1,3,-1,-1", "mask Float32 1,1,-1,-1", "y 1,3,3,4,5,3"]
    assert filtered.startswith("True ") and "0..1" in filtered


def test_a_frame_allocates_nothing(user):
    in_frames, with_an_array = map(int, user("Allocations")[0].split())
    assert in_frames == 0 and with_an_array >= 1000


def test_errors_are_exceptions_that_name_the_cause(user):
    missing, option, span, idle, disposed = user("Errors")
    assert missing.startswith("ImpastoException") and "absent-é.onnx" in missing
    assert option == "ImpastoException: scale takes a number above 0, not 'big'"
    assert span == "ArgumentException: a frame of 74x44 needs 9768 bytes, and its span has 2442"
    assert "no frame is under way" in idle and disposed.startswith("ObjectDisposedException")
