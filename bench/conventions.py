"""Measures how well `impasto run` detects a model's input normalisation.

It rewrites published models for each common convention, and counts how often a run with no options then gives
the right picture. It also measures the start-up time that the detection adds.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from bench.cases import Array, Encoding, corpus_entries, corpus_picture
from bench.report import markdown

CONVENTIONS = {
    "0..1": Encoding(0, 1),
    "-1..1": Encoding(-1, 1),
    "0..255": Encoding(0, 255),
    "ImageNet": Encoding(0, 1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
PICTURE_TASKS = ("low-light", "style transfer", "super-resolution")
TOLERANCE = 3  # The maximum mean absolute error of a correct picture, in 8-bit levels.
SIDE = 256


@dataclass(frozen=True)
class Published:
    file: Path
    encoding: Encoding
    gives_picture: bool
    photo: Path


def range_options(encoding: Encoding) -> list[str]:
    mean, deviation = (",".join(map(str, values)) for values in (encoding.mean, encoding.deviation))
    return [f"--range={encoding.low}..{encoding.high}", "--mean", mean, "--std", deviation]


def channels_of(port: onnx.ValueInfoProto) -> tuple[int, int]:
    """Returns the number of channels and the channel axis."""
    extents = [dimension.dim_value for dimension in port.type.tensor_type.shape.dim]
    axis = 1 if extents[1] in (1, 3) else 3
    return extents[axis], axis


def encoding_for_model(encoding: Encoding, file: Path) -> Encoding:
    """Returns `encoding`, reduced to one mean and one deviation if the model takes luma."""
    if channels_of(onnx.load(file).graph.input[0])[0] > 1:
        return encoding
    return Encoding(encoding.low, encoding.high, (fmean(encoding.mean),), (fmean(encoding.deviation),))


def rescaling(
    graph: onnx.GraphProto, port: onnx.ValueInfoProto, source: str, target: str, old: Encoding, new: Encoding
) -> list[onnx.NodeProto]:
    """Returns nodes that convert a picture from the encoding `old` to `new`.

    The Clip changes no value. It hides the constants that follow from the detection, for which they would
    give the answer away.
    """
    channels, axis = channels_of(port)
    black, white, new_black, new_white = (
        each.apply(np.full(min(channels, 3), level)) for each in (old, new) for level in (0.0, 255.0)
    )
    gain = (new_white - new_black) / (white - black)
    for name, values, neutral in (("gain", gain, 1), ("offset", new_black - black * gain, 0)):
        row = np.append(values, [neutral] * (channels - len(values))).astype(np.float32)
        graph.initializer.append(
            numpy_helper.from_array(row.reshape(-1, *[1] * (3 - axis)), f"{target}/{name}")
        )
    return [
        helper.make_node("Clip", [source], [f"{target}/hidden"]),
        helper.make_node("Mul", [f"{target}/hidden", f"{target}/gain"], [f"{target}/scaled"]),
        helper.make_node("Add", [f"{target}/scaled", f"{target}/offset"], [target]),
    ]


def rewritten(model: Published, encoding: Encoding) -> onnx.ModelProto:
    """Returns the same network, as if it had been trained with this encoding."""
    net = onnx.load(model.file)
    graph = net.graph
    inner, graph.input[0].name = graph.input[0].name, "picture"
    nodes = [*rescaling(graph, graph.input[0], "picture", inner, encoding, model.encoding), *graph.node]
    if model.gives_picture:
        del graph.output[:-1]
        inner, graph.output[0].name = graph.output[0].name, "result"
        nodes += rescaling(graph, graph.output[0], inner, "result", model.encoding, encoding)
    del graph.node[:]
    graph.node.extend(nodes)
    return net


class DetectionBenchmark:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder

    def picture(self, file: Path, photo: Path, options: Sequence[str] = ()) -> Array | None:
        """Runs the model on the photo, and returns the result, or None if the run fails."""
        small, result = self.folder / "in.png", self.folder / "out.png"
        Image.open(photo).convert("RGB").resize((SIDE, SIDE)).save(small)
        command = [self.program, "run", str(file), str(small), str(result), "--device", "cpu", *options]
        if subprocess.run(command, capture_output=True, check=False).returncode != 0:
            return None
        return np.asarray(Image.open(result), float)

    def error(self, model: Published, encoding: Encoding | None) -> float:
        """Returns the mean absolute error of a run with no options, against one with the correct options.

        If `encoding` is None, the model is used as published.
        """
        file = model.file
        if encoding:
            encoding = encoding_for_model(encoding, file)
            onnx.save(rewritten(model, encoding), file := self.folder / "model.onnx")
        explicit = self.picture(file, model.photo, range_options(encoding or model.encoding))
        detected = self.picture(file, model.photo)
        assert explicit is not None, f"{model.file} does not run"
        return np.inf if detected is None else float(np.abs(detected - explicit).mean())

    def added_milliseconds(self, model: Published) -> float:
        """Returns the detection time: that of `info`, minus that for a copy with stored ranges."""

        def seconds(file: Path) -> float:
            start = time.perf_counter()
            subprocess.run([self.program, "info", file, "--size", "1x1"], capture_output=True, check=True)
            return time.perf_counter() - start

        explicit = self.folder / "explicit.onnx"
        options = [*range_options(model.encoding), "--out-range=0..1"]
        subprocess.run(
            [self.program, "convert", model.file, explicit, *options], capture_output=True, check=True
        )
        return 1000 * float(np.median([seconds(model.file) - seconds(explicit) for _ in range(7)]))


def report(program: str, models: Sequence[Published], is_timed: bool = True) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        benchmark = DetectionBenchmark(program, Path(folder))
        errors = np.array([[benchmark.error(m, e) for e in (None, *CONVENTIONS.values())] for m in models])
        for model, own in zip(models, errors, strict=True):
            added = f"{benchmark.added_milliseconds(model):.0f}" if is_timed else "-"
            rows.append([model.file.stem, *(f"{error:.1f}" for error in own), added])
    rows.append(["right", *(f"{count} of {len(models)}" for count in (errors <= TOLERANCE).sum(0)), ""])
    return markdown(["mean error in codes", "as published", *CONVENTIONS, "added ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.conventions", description=__doc__)
    program = os.environ.get("IMPASTO_PROGRAM", Path(__file__).parents[1] / "build/release/impasto")
    parser.add_argument("corpus", type=Path, help="the folder of manifest.json")
    parser.add_argument("--program", default=str(program))
    arguments = parser.parse_args()
    models = [
        Published(
            arguments.corpus / entry["file"],
            Encoding.parse(entry["input_range"]),
            entry["task"] in PICTURE_TASKS,
            corpus_picture(arguments.corpus, entry),
        )
        for entry in corpus_entries(arguments.corpus).values()
    ]
    print(report(arguments.program, models))


if __name__ == "__main__":
    main()
