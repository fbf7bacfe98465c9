import subprocess
from pathlib import Path

import pytest
from PIL import Image

from small_models import distance, enlarge, noise, save


def test_the_library_example(impasto, tmp_path):
    example = Path(impasto.path).parent / "examples/upscale"
    if not example.is_file():
        pytest.skip("the example is not built beside the program")
    Image.fromarray(noise(7, 5)).save(tmp_path / "in.png")
    subprocess.run([example, save(enlarge(), tmp_path), "in.png", "out.png"], cwd=tmp_path, check=True)
    assert distance(Image.open(tmp_path / "out.png"), noise(7, 5).repeat(2, 0).repeat(2, 1)) == 0
