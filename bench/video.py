"""Times `impasto run` between two Y4M pipes, and each of its stages alone for comparison."""

import argparse
import fcntl
import json
import multiprocessing
import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench.networks import NETWORKS
from bench.report import markdown

FRAME_MARK = b"FRAME\n"
PIPE_BYTES = 1 << 20  # The buffer size that Impasto gives its own pipes.
WARM_UP_FRACTION = 0.2

Size = tuple[int, int]


def frame_bytes(size: Size) -> int:
    return len(FRAME_MARK) + size[0] * size[1] * 3 // 2


def feed(pipe: int, size: Size, frames: int) -> None:
    frame = FRAME_MARK + os.urandom(frame_bytes(size) - len(FRAME_MARK))
    with open(pipe, "wb") as stream:
        stream.write("YUV4MPEG2 W{} H{} F25:1 Ip C420mpeg2\n".format(*size).encode())
        for _ in range(frames):
            stream.write(frame)


def start_feeding(size: Size, frames: int) -> int:
    """Starts writing `frames` frames of noise to a pipe, and returns the pipe's read end."""
    read_end, write_end = os.pipe()
    fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    multiprocessing.get_context("fork").Process(
        target=feed, args=(write_end, size, frames), daemon=True
    ).start()
    os.close(write_end)
    return read_end


def drain(pipe: int, frames: int) -> tuple[float, Size]:
    """Reads a stream of `frames` frames. Returns the steady-state frame rate and the frame size."""
    with open(pipe, "rb", closefd=False) as stream:
        fields = {word[:1]: word[1:] for word in stream.readline().split()}
        size = int(fields[b"W"]), int(fields[b"H"])
        frame = bytearray(frame_bytes(size))
        arrivals = []
        while stream.readinto(frame):
            arrivals.append(time.perf_counter())
    if len(arrivals) != frames:
        raise RuntimeError(f"{len(arrivals)} of {frames} frames came")
    steady = arrivals[int(frames * WARM_UP_FRACTION) :]
    return (len(steady) - 1) / (steady[-1] - steady[0]), size


def pipe_rate(size: Size, frames: int) -> float:
    with open(start_feeding(size, frames), "rb") as pipe:
        return drain(pipe.fileno(), frames)[0]


def network_rate(program: Path, model: Path, size: Size, device: str) -> float:
    command = [
        str(program),
        "bench",
        str(model),
        "--size",
        "{}x{}".format(*size),
        "--device",
        device,
        "--json",
    ]
    return 1000 / float(json.loads(subprocess.check_output(command))["median_ms"])


def end_to_end_rate(program: Path, model: Path, size: Size, device: str, frames: int) -> tuple[float, Size]:
    command = [str(program), "run", str(model), "-", "-", "--device", device]
    with (
        open(start_feeding(size, frames), "rb") as source,
        subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE) as run,
    ):
        assert run.stdout
        return drain(run.stdout.fileno(), frames)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.video", description=__doc__)
    program = os.environ.get("IMPASTO_PROGRAM", Path(__file__).parents[1] / "build/release/impasto")
    parser.add_argument("--program", type=Path, default=program)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--frames", type=int, default=400)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=["style", "upscale", "denoise"])
    arguments = parser.parse_args()
    program, device, frames = arguments.program, arguments.device, arguments.frames
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            network = NETWORKS[name]
            model = network.write(Path(folder))
            size = network.cpu_size if device == "cpu" else network.gpu_size
            end_to_end, result = end_to_end_rate(program, model, size, device, frames)
            stages = (
                pipe_rate(size, frames),
                network_rate(program, model, size, device),
                pipe_rate(result, frames),
            )
            rates = [f"{rate:.4g}" for rate in (*stages, end_to_end)]
            rows.append([name, "{}x{}".format(*size), *rates, f"{end_to_end / min(stages):.0%}"])
    print(
        markdown(
            ["frames a second", "size", "pipe in", "network", "pipe out", "whole", "of the slowest"], rows
        )
    )


if __name__ == "__main__":
    main()
