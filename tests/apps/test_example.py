import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from small_models import distance, enlarge, noise, planar, save


def test_the_library_example(impasto, tmp_path):
    example = Path(impasto.path).parent / "examples/upscale"
    if not example.is_file():
        pytest.skip("the example is not built beside the program")
    Image.fromarray(noise(7, 5)).save(tmp_path / "in.png")
    subprocess.run([example, save(enlarge(), tmp_path), "in.png", "out.png"], cwd=tmp_path, check=True)
    assert distance(Image.open(tmp_path / "out.png"), noise(7, 5).repeat(2, 0).repeat(2, 1)) == 0


def test_the_render_loop_example(impasto, tmp_path):
    example = impasto.path.parent / "examples/render_loop"
    if not example.is_file():
        pytest.skip("the example is not built beside the program")
    subprocess.run(
        [example, Path(__file__).parents[2] / "models/paint.onnx", tmp_path / "out.png"], check=True
    )
    pixels = np.asarray(Image.open(tmp_path / "out.png"))
    assert pixels.shape == (256, 256, 3) and pixels.std() > 10


def test_the_opengl_example_draws_the_networks_result(impasto, cuda, tmp_path):
    program = impasto.path.parent / "examples/opengl"
    if not program.exists():
        pytest.skip("EGL was not found")
    sides = []
    for body in ("y = Identity(x)", "y = Sub(one, x)"):
        result = subprocess.run(
            [program, save(planar(body, one=1.0), tmp_path), tmp_path / "out.png"], capture_output=True
        )
        if b"finds no NVIDIA GPU" in result.stderr:
            pytest.skip("EGL finds no NVIDIA GPU")
        assert result.returncode == 0, result.stderr
        sides.append(np.split(np.asarray(Image.open(tmp_path / "out.png"))[..., :3], 2, axis=1))
    (left, right), (same_left, negative) = sides
    assert np.array_equal(left, same_left) and np.array_equal(negative, 255 - right)
    assert int(left[0, 0, 2]) > int(left[0, 0, 0]) + 40  # The sky is at the top.
    assert distance(left[0, -1], right[0, 0]) <= 1


def test_the_vulkan_example_saves_the_networks_result(impasto, vulkan, tmp_path):
    program = impasto.path.parent / "examples/vulkan"
    if not program.exists():
        pytest.skip("Vulkan's loader was not found")
    layers = (
        {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"} if "VK_ADD_LAYER_PATH" in os.environ else {}
    )
    pictures = []
    for body in ("y = Identity(x)", "y = Sub(one, x)"):
        command = [program, save(planar(body, one=1.0), tmp_path), tmp_path / "out.png"]
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | layers)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        pictures.append(np.asarray(Image.open(tmp_path / "out.png")))
    assert pictures[0].std() > 20 and distance(pictures[1], 255 - pictures[0]) <= 1
