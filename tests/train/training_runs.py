"""Data and checks that the tests of the recipes share."""

import json
import re
import signal
import struct
import subprocess
import time
import zlib

import numpy as np
import onnx
import onnxruntime
from PIL import Image


def blocks(width, height, seed):
    cells = np.random.default_rng(seed).integers(0, 256, (height // 7, width // 7, 3), np.uint8)
    return Image.fromarray(cells).resize((width, height), Image.Resampling.NEAREST)


def score(result):
    return float(re.search(r"(?:accuracy|PSNR) ([\d.]+)", result.stdout)[1])


def check_standard(impasto, file, x):
    """Checks a trained file against ONNX Runtime, and its reports. Returns its metadata."""
    onnx.checker.check_model(file, full_check=True)
    theirs = onnxruntime.InferenceSession(file).run(None, {"input": x})[0]
    ours = impasto.eval(file, {"input": x}, "--precision", "fp32")[0]
    np.testing.assert_allclose(ours, theirs, atol=2e-4)
    for picture in "loss", "samples":
        assert np.asarray(Image.open(file.with_suffix(f".{picture}.png"))).std() > 5
    assert not list(file.parent.glob("*.checkpoint"))
    return {entry.key: entry.value for entry in onnx.load(file).metadata_props}


def noise(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def stop_at_checkpoint(impasto, arguments, checkpoint, ending):
    with subprocess.Popen([impasto.path, *map(str, arguments)]) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(ending)
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)


def as_version_1(checkpoint):
    """Returns the checkpoint as the first release wrote it, without a model or the mark of later recipes."""
    mark = b", recipes of version 2"
    signature, _, header_bytes, model_bytes = struct.unpack_from("<8sIIQ", checkpoint)
    rest = checkpoint[24 + model_bytes : -4]
    header = json.loads(rest[:header_bytes])
    header["note_bytes"] -= len(mark)
    text = json.dumps(header).encode()
    body = struct.pack("<8sII", signature, 1, len(text)) + text + rest[header_bytes:].replace(mark, b"", 1)
    return body + struct.pack("<I", zlib.crc32(body))
