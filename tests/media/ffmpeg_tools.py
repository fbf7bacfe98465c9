"""Wrappers for ffmpeg and ffprobe, which create the inputs of video tests and inspect their outputs."""

import json
import subprocess

import numpy as np

PATTERN = ["-f", "lavfi", "-i", "testsrc2=size=64x48:rate=25:duration=2"]


def tone(frequency=440):
    return ["-f", "lavfi", "-i", f"sine={frequency}:sample_rate=44100:duration=2"]


def ffmpeg(*arguments, **options):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return result.stdout


def probe(file, what="streams", *options):
    command = ["ffprobe", "-v", "error", "-of", "json", f"-show_{what}", *options, file]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[what]


def times(file, stream="v:0"):
    return sorted(float(packet["pts_time"]) for packet in probe(file, "packets", "-select_streams", stream))


def codecs(file):
    return [stream["codec_name"] for stream in probe(file)]


def raw(file, pixels="rgb24"):
    options = ["-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", pixels]
    return np.frombuffer(ffmpeg("-i", file, *options, "-"), np.uint16 if pixels.endswith("le") else np.uint8)


def audio_samples(file):
    """Returns the samples of the first audio track, at 8 kHz."""
    return np.frombuffer(ffmpeg("-i", file, "-map", "0:a:0", "-ar", 8000, "-f", "f32le", "-"), np.float32)


def displayed_pixel(file, matrix):
    """Returns the first pixel as displayed by a player that ignores colour tags and assumes `matrix`."""
    untagged = f"scale=in_color_matrix={matrix}:in_range=tv:flags=accurate_rnd+full_chroma_int,format=rgb24"
    return np.frombuffer(ffmpeg("-i", file, "-vf", untagged, "-f", "rawvideo", "-"), np.uint8)[:3]
