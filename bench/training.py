"""Compares ten steps of each recipe with eager PyTorch from the same initial weights, and times both."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from PIL import Image

from bench.report import markdown, milliseconds
from bench.torch_training import TorchTrainer, to_device

RECIPES = ("classify", "upscale", "pix2pix")
ROUND_SECONDS = 0.4
Batch = tuple[torch.Tensor, torch.Tensor]


@dataclass
class Setup:
    program: Path
    device: str = "cpu"
    precision: str = "fp32"
    threads: int = 2
    # For these two, 0 selects the recipe's default.
    batch: int = 0
    side: int = 0


class Trajectory(NamedTuple):
    gradients: Any  # The gradients of the first step.
    losses: Any
    weights: Any  # The weights after the last step.


class Errors(NamedTuple):
    gradients: float
    losses: float  # The maximum relative error of any loss.
    weights: float  # The weights' error, relative to how far they moved.
    own_weights: float  # The same error between PyTorch's two layouts, which is due to rounding alone.


def flatten_all(arrays: Iterable[Any]) -> Any:
    return np.concatenate([np.asarray(array).ravel() for array in arrays])


def relative_error(ours: Any, theirs: Any) -> float:
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def write_pictures(folder: Path, recipe: str) -> None:
    """Writes smooth noise in ten folders: small grey pictures for classify, and else large colour ones."""
    random = np.random.default_rng(0)
    count, side, shape = (200, 28, (7, 7)) if recipe == "classify" else (10, 288, (36, 36, 3))
    for index in range(count):
        (folder / str(index % 10)).mkdir(parents=True, exist_ok=True)
        noise = Image.fromarray(random.integers(0, 256, shape, np.uint8))
        noise.resize((side, side), Image.Resampling.BICUBIC).save(folder / str(index % 10) / f"{index}.png")


class TrainingComparison:
    """Runs one recipe in both trainers. Impasto has taken its ten steps once the constructor returns."""

    def __init__(self, recipe: str, setup: Setup, folder: Path) -> None:
        self.setup, self.folder = setup, folder
        write_pictures(folder / "data", recipe)
        words = [
            setup.program,
            recipe,
            folder / "data",
            setup.device,
            setup.threads,
            setup.precision,
            setup.batch,
            setup.side,
            folder,
        ]
        self.ours = subprocess.Popen(
            list(map(str, words)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.settings = self.read_reply()
        torch.set_num_threads(setup.threads)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False

    def read_reply(self) -> Any:
        assert self.ours.stdout
        return json.loads(self.ours.stdout.readline())

    def peer(self, layout: torch.memory_format) -> TorchTrainer:
        return TorchTrainer(self.folder, self.settings, self.setup.device, self.setup.precision, layout)

    def batch(self, step: int, layout: torch.memory_format) -> Batch:
        x, target = (
            to_device(np.load(self.folder / f"{name}{step}.npy"), self.setup.device, layout)
            for name in ("input", "target")
        )
        return x, target

    def run_peer(self, layout: torch.memory_format) -> Trajectory:
        peer = self.peer(layout)
        losses = [peer.step(*self.batch(0, layout))]
        gradients = flatten_all(weight.grad.cpu() for weight in peer.weights)
        losses += [peer.step(*self.batch(step, layout)) for step in range(1, 10)]
        weights = flatten_all(weight.detach().cpu() for weight in peer.model.constants.values())
        return Trajectory(gradients, np.array([[loss.item() for loss in row] for row in losses]), weights)

    def errors(self) -> Errors:
        theirs, channels_last_run = self.run_peer(torch.contiguous_format), self.run_peer(torch.channels_last)
        start, end = (
            flatten_all(map(numpy_helper.to_array, onnx.load(self.folder / name).graph.initializer))
            for name in ("start.onnx", "end.onnx")
        )
        losses = np.array(self.settings["losses"])[:, : theirs.losses.shape[1]]
        return Errors(
            relative_error(np.load(self.folder / "gradients.npy"), theirs.gradients),
            float(np.abs(losses / theirs.losses - 1).max()),
            relative_error(end - start, theirs.weights - start),
            relative_error(channels_last_run.weights - start, theirs.weights - start),
        )

    def time_ours(self, steps: int) -> float:
        print(steps, file=self.ours.stdin, flush=True)
        return float(self.read_reply())

    def time_peer(self, peer: TorchTrainer, batch: Batch, steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            losses = peer.step(*batch)
        losses[0].item()
        if self.setup.device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1000 / steps

    def times(self, rounds: int) -> list[float]:
        """Returns the milliseconds per step of Impasto, and of PyTorch with channels first and last."""
        peers = [
            (self.peer(layout), self.batch(0, layout))
            for layout in (torch.contiguous_format, torch.channels_last)
        ]
        for peer, batch in peers:
            self.time_peer(peer, batch, 3)
        steps = max(2, round(1000 * ROUND_SECONDS / self.time_peer(*peers[0], 2)))
        table = []
        for _ in range(rounds):
            time.sleep(0.2)  # PyTorch's threads spin for a while.
            table.append(
                [self.time_ours(steps)] + [self.time_peer(peer, batch, steps) for peer, batch in peers]
            )
        return [statistics.median(column) for column in zip(*table, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--program", type=Path, default=Path("build/release/time_training"))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, default=0, help="the batch size (default: the recipe's)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    setup = Setup(
        arguments.program, arguments.device, arguments.precision, arguments.threads, arguments.batch
    )
    header = ["Recipe", "Batch", "Impasto", "PyTorch", "Channels last", "vs faster"]
    print(markdown([*header, "Gradients", "Losses", "Weights", "PyTorch's own"], []))
    for recipe in arguments.recipes:
        with tempfile.TemporaryDirectory() as folder:
            comparison = TrainingComparison(recipe, setup, Path(folder))
            errors = [f"{error:.0e}" for error in comparison.errors()]
            times = comparison.times(arguments.rounds)
            batch = len(comparison.batch(0, torch.contiguous_format)[0])
            comparison.ours.communicate("profile\n" if arguments.profile else "")
        cells = [recipe, str(batch), *map(milliseconds, times), f"{min(times[1:]) / times[0]:.2f}x", *errors]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
