"""`--resume`."""

import itertools
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from clips import Clip
from ffmpeg_tools import audio_samples, probe, raw, times
from test_frame_rate import CROSSFADE

from small_models import distance, identity, model, planar, save

pytestmark = pytest.mark.posix

# Each frame takes some milliseconds, so that a run can be caught on its way.
DELAY = "a = Conv<pads = [5, 5, 5, 5]>(x, out) b = Conv<pads = [5, 5, 5, 5]>(a, back) same = Add(x, b)"
DELAY_WEIGHTS = {"out": np.ones((96, 3, 11, 11)), "back": np.zeros((3, 96, 11, 11))}
SLOW = planar(f"{DELAY} y = Identity(same)", **DELAY_WEIGHTS)
RECURRENT = model(
    "(float[1, 3, h, w] x, float[1, 3, h, w] state) => (float[1, 3, h, w] y, float[1, 3, h, w] new_state)",
    f"{DELAY} y = Mean(same, state, state, state) new_state = Identity(y)",
    **DELAY_WEIGHTS,
)


@pytest.fixture
def film(make):
    """A minute with sound, which is long enough that a resumed run skips its start without decoding."""
    picture, sound = "testsrc2=64x48:2:60", "sine=440:sample_rate=8000:duration=60"
    return make("film.mkv", "-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", sound, "-g", 8, "-c:a", "flac")


@pytest.fixture
def command(impasto, tmp_path):
    def make_command(net, source, name, *options):
        words = save(net, tmp_path), source, tmp_path / name, "--device", "cpu", "--threads", 1, *options
        return [impasto.path, "run", *map(str, words)]

    return make_command


def finish_with_interruptions(command):
    """Stops the command again and again, a little later each time. Returns the frames at which it resumed."""
    resumed = []
    for attempt in itertools.count():
        with subprocess.Popen([*command, "--resume"], stderr=subprocess.PIPE, text=True) as process:
            try:
                process.wait(0.25 * 1.2**attempt)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
            log = process.communicate()[1]
        resumed += map(int, re.findall(r"resuming .* after (\d+) frames", log))
        if process.returncode == 0:
            return resumed
        assert process.returncode in (130, -signal.SIGINT), log


def kill_after_a_checkpoint(command, journal):
    """The process is mostly paused, so that it is still on its way when its first checkpoint is due."""
    with subprocess.Popen([*command, "--resume"], stderr=subprocess.DEVNULL) as process:
        while not (journal / "checkpoint").exists():
            assert process.poll() is None
            process.send_signal(signal.SIGCONT)
            time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.06 if journal.exists() else 0)
        process.kill()


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_every_frame_once_with_continuous_sound(command, film, tmp_path, name):
    subprocess.run(command(SLOW, film, f"whole-{name}", "--quality", 95), check=True)
    assert finish_with_interruptions(command(SLOW, film, name, "--quality", 95))
    result, whole = tmp_path / name, tmp_path / f"whole-{name}"
    assert times(result) == times(whole) and len(times(result)) == 120
    errors = np.abs(raw(result).astype(int) - raw(whole)).reshape(120, -1).mean(1)
    assert errors.max() < 1.5
    assert np.array_equal(audio_samples(result), audio_samples(whole))
    assert not (tmp_path / f"{name}.resume").exists()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.y4m", ["--every", 3]),
        ("a.mkv", ["--codec", "ffv1", "--fps", 3, "--start", 20]),
        ("%d.bmp", ["--end", 50]),
    ],
)
def test_the_same_pixels(command, film, tmp_path, name, options):
    if "--fps" in options:
        options = [*options, "--then", save(CROSSFADE, tmp_path, "fade.onnx")]
    subprocess.run(command(SLOW, film, f"whole-{name}", *options), check=True)
    kill_after_a_checkpoint(command(SLOW, film, name, *options), tmp_path / f"{name}.resume")
    assert finish_with_interruptions(command(SLOW, film, name, *options))
    assert distance(raw(tmp_path / name), raw(tmp_path / f"whole-{name}")) == 0


def test_a_recurrent_model_resumes_to_the_same_picture(command, film, tmp_path):
    subprocess.run(command(RECURRENT, film, "whole.y4m", "--smooth", 0.5), check=True)
    resumable = command(RECURRENT, film, "a.y4m", "--smooth", 0.5)
    kill_after_a_checkpoint(resumable, tmp_path / "a.y4m.resume")
    assert not (tmp_path / "a.y4m").exists()
    assert "resuming" in subprocess.run([*resumable, "--resume"], capture_output=True, text=True).stderr
    assert (tmp_path / "a.y4m").read_bytes() == (tmp_path / "whole.y4m").read_bytes()


def test_a_changed_job_is_refused(impasto, command, film, tmp_path):
    journal = tmp_path / "a.mkv.resume"
    kill_after_a_checkpoint(command(SLOW, film, "a.mkv", "--hue", 0.1), journal)

    def refusal(net, *options):
        return impasto.refuses(*command(net, film, "a.mkv", "--resume", *options)[1:])

    assert "--hue has changed" in refusal(SLOW, "--hue", 0.2)
    assert "--hue is no longer given" in refusal(SLOW)
    assert "--scale has changed" in refusal(SLOW, "--hue", 0.1, "--scale", 2)
    assert "model.onnx has changed" in refusal(identity(), "--hue", 0.1)
    segment = journal / "000000.segment"
    for file, message in (
        (film, "the input has changed"),
        (segment, "damaged"),
        (journal / "checkpoint", "damaged"),
    ):
        content = file.read_bytes()
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]) if file == film else content[:-9])
        assert message in refusal(SLOW, "--hue", 0.1)
        file.write_bytes(content)
    subprocess.run(command(SLOW, film, "a.mkv", "--resume", "--hue", 0.1), check=True)
    assert [stream["codec_name"] for stream in probe(tmp_path / "a.mkv")] == ["h264", "flac"]


def test_what_cannot_be_resumed_says_so(impasto, command, has_ffmpeg, tmp_path):
    source = tmp_path / "in.y4m"
    source.write_bytes(bytes(Clip.greys([1, 2])))
    for net, name, options in (
        (SLOW, "a.gif", []),
        (SLOW, "a.png", []),
        (RECURRENT, "a.y4m", ["--every", 2]),
    ):
        assert "cannot be resumed" in impasto.refuses(*command(net, source, name, "--resume", *options)[1:])
    assert "pipe" in impasto.refuses("run", "upscale2x", source, "-", "--resume")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.y4m", "model.onnx"]
