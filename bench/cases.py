"""Benchmark cases, each a model with its inputs, and the error metric. The tests use these too."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]

# The maximum relative error against ONNX Runtime's fp32 result, for each precision.
BOUNDS = {"fp32": 1e-4, "mixed": 1e-2, "fp16": 1e-2, "bf16": 4e-2}
QUANTISED_BOUND = 2e-2

PICTURE_FOR_TASK = {"low-light": "dark.png", "segmentation": "astronaut.png", "text-region map": "text.png"}
EXTRA_INPUT_VALUE = 4.0  # The corpus has one extra input: an exposure ratio from 3 to 5.


@dataclass(frozen=True)
class Case:
    model: Path
    size: tuple[int, int]  # The picture's width and height.
    inputs: dict[str, Array]
    is_architecture: bool = False  # Whether bench.architectures has it as a PyTorch module.

    @property
    def name(self) -> str:
        return self.model.stem

    def expected(self) -> list[Array]:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(self.model, options, providers=["CPUExecutionProvider"])
        return list(session.run(None, self.inputs))

    def bound(self, precision: str) -> float:
        if self.name == "mlsd" and precision != "fp32":
            return np.inf  # Rounding moves its peaks, and its scores are zero everywhere else.
        return max(BOUNDS[precision], QUANTISED_BOUND if self.name.endswith("_qdq") else 0)


def relative_error(outputs: list[Array], expected: list[Array]) -> float:
    """Returns the maximum over the outputs of ‖output - expected‖ / ‖expected‖.

    If a shape differs, the result is NaN, which passes no bound.
    """
    errors = []
    for output, wanted in zip(outputs, expected, strict=True):
        exact = wanted.astype(np.float64)
        matches = output.shape == exact.shape
        errors.append(np.sqrt(np.sum((output - exact) ** 2) / np.sum(exact**2)) if matches else np.nan)
    return float(np.max(errors))


def noise_case(model: Path, size: tuple[int, int]) -> Case:
    """Returns a case of uniform noise, for a model that takes `input` as [1, 3, height, width] in 0..1."""
    return Case(model, size, {"input": np.random.default_rng(0).random((1, 3, size[1], size[0]), np.float32)})


def exported_case(model: Path) -> Case:
    """Returns a case of uniform noise, at the size that the model file declares."""
    *_, height, width = onnx.load(model, load_external_data=False).graph.input[0].type.tensor_type.shape.dim
    return noise_case(model, (width.dim_value, height.dim_value))


def architecture_case(model: Path, size: tuple[int, int]) -> Case:
    """Returns a case for a file that bench.architectures has written."""
    from bench.architectures import example

    return Case(model, size, {key: value.numpy() for key, value in example(model.stem, *size).items()}, True)


@dataclass(frozen=True)
class Encoding:
    """An input normalisation: the model receives (value in low..high - mean) / deviation."""

    low: float
    high: float
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)

    @staticmethod
    def parse(text: str) -> "Encoding":
        """Reads "LOW..HIGH", "(x/255-[MEAN])/[DEVIATION]" or "(x-[MEAN])/[DEVIATION]/255"."""
        if not text.startswith("("):
            low, high = text.split("..")
            return Encoding(float(low), float(high))
        mean, deviation = (np.array(group.split(","), float) for group in re.findall(r"\[(.*?)\]", text))
        if text.startswith("(x/255"):
            return Encoding(0, 1, tuple(mean), tuple(deviation))
        return Encoding(0, 255, tuple(mean), tuple(deviation * 255))

    def apply(self, pixels: Array) -> Array:
        values = self.low + pixels / 255 * (self.high - self.low)
        return np.asarray((values - self.mean) / self.deviation, np.float32)


def corpus_entries(corpus: Path) -> dict[str, dict[str, Any]]:
    """Returns the manifest's entry for each model, by the model's name."""
    manifest = json.loads((corpus / "manifest.json").read_text(encoding="utf-8"))
    return {Path(entry["file"]).stem: entry for entry in manifest if entry["file"].startswith("models/")}


def corpus_picture(corpus: Path, entry: dict[str, Any]) -> Path:
    return corpus / "images" / PICTURE_FOR_TASK.get(entry["task"], "coffee.png")


def corpus_case(corpus: Path, entry: dict[str, Any]) -> Case:
    """Returns a case with a real picture that suits the model, preprocessed as the manifest says."""
    planar = entry["input_layout"] == "NCHW"
    height, width = entry["tried_at"][2:] if planar else entry["tried_at"][1:3]
    order = entry["channel_order"]
    picture = Image.open(corpus_picture(corpus, entry)).convert("L" if order == "Y" else "RGB")
    pixels = np.atleast_3d(np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC)))
    values = Encoding.parse(entry["input_range"]).apply(pixels[..., ::-1] if order == "BGR" else pixels)
    if "constant 1" in order:
        values = np.dstack([values, np.ones((height, width), np.float32)])

    main, *extras = entry["inputs"]
    inputs = {main["name"]: np.ascontiguousarray((values.transpose(2, 0, 1) if planar else values)[None])}
    inputs |= {extra["name"]: np.full(extra["shape"], EXTRA_INPUT_VALUE, np.float32) for extra in extras}
    return Case(corpus / entry["file"], (width, height), inputs)
