"""Tests what a new user does first. Every system and every package runs these, with its own libraries."""

import subprocess

import numpy as np
import pytest
from clips import Clip
from ffmpeg_tools import PATTERN, audio_samples, codecs, raw, times, tone
from PIL import Image

from small_models import distance, enlarge, flat, identity, noise, save


@pytest.fixture
def folder(tmp_path):
    """Gives a folder whose name no single code page can spell."""
    (path := tmp_path / "mes vidéos 映像 🎨").mkdir()
    return path


@pytest.mark.parametrize("ending", ["png", "jpg", "webp"])
def test_the_bundled_upscaler_doubles_a_picture(impasto, folder, ending):
    Image.fromarray(flat((200, 100, 50), 24, 16)).save(folder / f"été 夏.{ending}")
    notes = impasto("run", "upscale2x", f"été 夏.{ending}", f"größer 大.{ending}", cwd=folder).stderr
    assert distance(Image.open(folder / f"größer 大.{ending}"), flat((200, 100, 50), 48, 32)) <= 8
    assert f"größer 大.{ending}" in notes


@pytest.mark.software_vulkan
def test_a_model_with_its_weights_in_another_file(impasto, folder, device):
    options = {"save_as_external_data": True, "location": "poids 重み.bin", "size_threshold": 0}
    model = save(identity(), folder, "modèle 模型.onnx", **options)
    Image.fromarray(noise(20, 12)).save(folder / "in.png")
    impasto("run", model, folder / "in.png", folder / "out.png", "--device", device)
    assert distance(Image.open(folder / "out.png"), noise(20, 12)) == 0


def test_a_folder_of_pictures(impasto, folder):
    (folder / "in").mkdir()
    for name in ("naïve.png", "写真.PNG"):
        Image.fromarray(noise(8, 8)).save(folder / "in" / name, "PNG")
    impasto("run", save(enlarge(), folder), folder / "in", folder / "résultats")
    assert sorted(file.stem for file in (folder / "résultats").iterdir()) == ["naïve", "写真"]


def test_an_error_names_the_file_and_leaves_the_old_result(impasto, folder):
    (folder / "cassé 壊.png").write_bytes(b"\x89PNG\r\n\x1a\n and no more")
    (folder / "out.png").write_text("precious")
    assert "cassé 壊.png" in impasto.refuses("run", "upscale2x", folder / "cassé 壊.png", folder / "out.png")
    assert (folder / "out.png").read_text() == "precious" and len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
def test_a_video_keeps_its_sound(impasto, make, folder, ending):
    source = make(f"{folder.name}/entrée 入力.mp4", *PATTERN, *tone(), "-pix_fmt", "yuv420p")
    result = folder / f"sortie 出力.{ending}"
    impasto("run", save(identity(), folder), source, result)
    assert codecs(result) == ["h264", "aac"] and len(times(result)) == 50
    assert np.abs(raw(result).astype(int) - raw(source)).mean() < 4
    assert np.std(audio_samples(result)) == pytest.approx(np.std(audio_samples(source)), rel=0.05)


def test_pipes_carry_every_byte(impasto, folder):
    """In text mode, Windows would change line ends, and stop at a byte of 26."""
    clip = Clip.make([[np.arange(256).reshape(16, 16)]] * 3, "mono", "F25:1 XCOLORRANGE=FULL")
    command = [impasto.path, "run", save(identity(1), folder), "-", "-"]
    result = subprocess.run(command, input=bytes(clip), capture_output=True, check=True)
    assert Clip.parse(result.stdout).distance(clip) == 0


def test_a_scene_becomes_a_mesh(impasto, folder):
    impasto("scene", "trails", folder / "traînées 跡.glb")
    assert (folder / "traînées 跡.glb").read_bytes()[:4] == b"glTF"
