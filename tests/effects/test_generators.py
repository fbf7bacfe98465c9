"""Tests pix2pix generators in .pict files, and the edge effect around them."""

import json
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from small_models import distance, noise, onnx_runtime

PAINT = Path(__file__).parents[2] / "models/paint.onnx"


def pack(*blocks):
    return b"".join(struct.pack(">I", len(block)) + block for block in blocks)


def unpack(content):
    blocks = []
    while content:
        end = 4 + int.from_bytes(content[:4], "big")
        blocks.append(content[4:end])
        content = content[end:]
    return blocks


def generator(width):
    """Returns a .pict file of random weights, whose first layer has this width."""
    channels = [3, *(width << min(level, 3) for level in range(8))]
    tensors = []
    for level, (outer, inner) in enumerate(pairwise(channels), 1):
        for scope, layer, kernel, outputs in [
            (f"encoder_{level}", "conv2d", [outer, inner], inner),
            (f"decoder_{level}", "conv2d_transpose", [outer, inner * (2 if level < 8 else 1)], outer),
        ]:
            shapes = {f"{layer}/kernel": [4, 4, *kernel], f"{layer}/bias": [outputs]}
            shapes |= {f"batch_normalization/{name}": [outputs] for name in ("gamma", "beta") if level > 1}
            tensors += [
                {"name": f"generator/{scope}/{name}", "shape": shape} for name, shape in shapes.items()
            ]
    codes = np.random.default_rng(width).integers(0, 256, sum(np.prod(t["shape"]) for t in tensors), np.uint8)
    return pack(
        json.dumps(tensors).encode(), np.linspace(-0.4, 0.4, 256, dtype="<f4").tobytes(), codes.tobytes()
    )


def error(picture, expected):
    return np.linalg.norm(np.asarray(picture, float) - expected) / np.linalg.norm(np.asarray(expected, float))


@pytest.fixture
def trained(corpus):
    if not (corpus.parent / "trained/expected").is_dir():
        pytest.skip("there are no expected pictures beside the corpus")
    return corpus.parent / "trained"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("mix, name", [(0, "paint"), (0.5, "half_and_half"), (1, "bloom")])
def test_the_expected_pictures(impasto, device, trained, tmp_path, precision, mix, name):
    options = ["--edges", "--blend", trained / "bloom.pict", "--mix", mix, "--precision", precision]
    options += ["--edge-threshold", 0.15, "--edge-intensity", 1, "--device", device]
    impasto("run", trained / "paint.pict", trained / "expected/source.png", tmp_path / "out.png", *options)
    pictures = Image.open(tmp_path / "out.png"), Image.open(trained / f"expected/{name}.png")
    assert distance(*pictures) <= 1 if precision == "fp32" else error(*pictures) < 1e-2


def test_a_generator_needs_no_options(impasto, device, trained, tmp_path):
    impasto(
        "run",
        trained / "bloom.pict",
        trained / "expected/edges.png",
        tmp_path / "out.png",
        "--device",
        device,
    )
    assert error(Image.open(tmp_path / "out.png"), Image.open(trained / "expected/bloom.png")) < 1e-2


@pytest.mark.parametrize("width", [1, 5, 24])
def test_any_width_converts_to_onnx(impasto, tmp_path, width):
    (tmp_path / "Größe 1.PICT").write_bytes(generator(width))
    impasto("convert", tmp_path / "Größe 1.PICT", tmp_path / "out.onnx")
    net = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(net, full_check=True)
    assert {entry.key: entry.value for entry in net.metadata_props}["impasto.range"] == "-1..1"
    x = noise(256, 256).transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
    (ours,) = impasto.eval(tmp_path / "Größe 1.PICT", {"input": x}, "--device", "cpu")
    assert distance(ours, onnx_runtime(net, input=x)[0]) < 1e-3


def test_edge_settings_are_stored_in_the_model_file(impasto, tmp_path):
    Image.fromarray(noise(40, 30) // 4).save(tmp_path / "in.png")

    def painted(model, *options):
        impasto(
            "run", model, tmp_path / "in.png", tmp_path / "out.png", "--edges", "--device", "cpu", *options
        )
        return np.asarray(Image.open(tmp_path / "out.png"))

    expected = painted("paint", "--edge-threshold", 0.15, "--edge-intensity", 1)
    impasto("convert", "paint", tmp_path / "same.onnx")
    for model in "paint", PAINT, tmp_path / "same.onnx":
        assert distance(painted(model), expected) == 0
    impasto("convert", "paint", tmp_path / "other.onnx", "--edge-threshold", 0.3, "--seen-size", "512x256")
    other = painted("paint", "--edge-threshold", 0.3, "--seen-size", "512x256")
    assert distance(painted(tmp_path / "other.onnx"), other) == 0 and distance(other, expected) > 0


def test_the_composite_has_the_frames_size(impasto, device, tmp_path):
    pixels = np.zeros((300, 640, 3), np.uint8)
    pixels[:, 320:] = 255
    Image.fromarray(pixels).save(tmp_path / "in.png")
    result = impasto(
        "run", "paint", tmp_path / "in.png", tmp_path / "out.png", "--edge-opacity", 1, "--device", device
    )
    assert "sees the picture at 256x256" in result.stderr
    brightness = np.asarray(Image.open(tmp_path / "out.png")).mean((0, 2))
    assert len(brightness) == 640 and brightness.argmin() == 318


HEADER, CODEBOOK, CODES = unpack(generator(1))


@pytest.mark.parametrize(
    "content, cause",
    [
        (pack(HEADER, CODEBOOK, CODES)[:-1], "cut off in its weights"),
        (pack(HEADER), "cut off before its codebook"),
        (pack(HEADER, CODEBOOK[4:], CODES), "codebook has 1020 bytes"),
        (pack(HEADER, b"\xff" * 1024, CODES), "NaN"),
        (pack(HEADER, CODEBOOK, CODES[1:]), "too few weights"),
        (pack(HEADER, CODEBOOK, CODES + b"x"), "1 more weights"),
        (pack(b"[" * 100_000, CODEBOOK, CODES), "not JSON"),
        (pack(b"[" * 100_000 + b"]" * 100_000, CODEBOOK, CODES), "not JSON"),
        (pack(b'[{"name": "a", "shape": [-1]}]', CODEBOOK, CODES), "impossible shape"),
        (pack(HEADER.replace(b"encoder_3/conv2d/bias", b"x"), CODEBOOK, CODES), "lacks the tensor"),
        (pack(HEADER.replace(b"[4, 4, 3, 1]", b"[4, 4, 1, 3]"), CODEBOOK, CODES), "has the shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file(impasto, tmp_path, content, cause):
    (tmp_path / "bad.pict").write_bytes(content)
    line = impasto.refuses("info", tmp_path / "bad.pict")
    assert cause in line and "bad.pict" in line
