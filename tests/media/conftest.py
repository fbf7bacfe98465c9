import shutil

import pytest
from clips import Clip
from ffmpeg_tools import ffmpeg

from small_models import identity, save


@pytest.fixture(scope="session")
def has_ffmpeg(impasto, tmp_path_factory):
    if not shutil.which("ffmpeg"):
        pytest.skip("FFmpeg is not installed")
    folder = tmp_path_factory.mktemp("ffmpeg")
    (folder / "in.y4m").write_bytes(bytes(Clip.greys([0])))
    if "has no FFmpeg" in impasto.attempt("run", "upscale2x", folder / "in.y4m", folder / "out.mkv").stderr:
        pytest.skip("this build has no FFmpeg")


@pytest.fixture
def make(has_ffmpeg, tmp_path):
    """Returns a function that creates a file with ffmpeg."""

    def make_file(name, *arguments, **options):
        ffmpeg(*arguments, tmp_path / name, **options)
        return tmp_path / name

    return make_file


@pytest.fixture
def run(has_ffmpeg, impasto, tmp_path):
    """Returns a function that runs a model on a video and returns the output's path and the notes."""

    def run_model(source, name, *options, net=None):
        model = save(net or identity(), tmp_path)
        notes = impasto("run", model, source, tmp_path / name, "--device", "cpu", *options).stderr
        return tmp_path / name, notes

    return run_model
