"""Times `impasto run` between Y4M pipes or from a file, and each of its stages alone for comparison."""

import argparse
import fcntl
import json
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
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


def encode_clip(file: Path, encoder: str, size: Size, frames: int) -> None:
    """Writes a moving pattern with grain at 8 Mbit/s. It repeats 100 frames, since encoders are slow."""
    part = file.with_stem("part")
    pattern = "testsrc2=size={}x{}:duration=4,noise=alls=6:allf=t".format(*size)
    ffmpeg = ["ffmpeg", "-v", "error", "-y"]
    encoding = ["-c:v", encoder, "-preset", "veryfast", "-b:v", "8M"]
    subprocess.run(
        [*ffmpeg, "-f", "lavfi", "-i", pattern, *encoding, str(part)], check=True, capture_output=True
    )
    repeats = ["-stream_loop", str(frames // 100 - 1)]
    subprocess.run([*ffmpeg, *repeats, "-i", str(part), "-c", "copy", str(file)], check=True)


def decoder_rate(file: Path) -> float:
    """Returns the rate at which FFmpeg alone decodes on the GPU, from its own progress reports."""
    decoding = ["-hwaccel", "cuda", "-hwaccel_output_format", "cuda", "-i", str(file), "-f", "null", "-"]
    command = ["ffmpeg", "-v", "error", "-progress", "-", "-stats_period", "0.1", *decoding]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ffmpeg:
        assert ffmpeg.stdout
        marks = [(int(line[6:]), time.perf_counter()) for line in ffmpeg.stdout if line.startswith("frame=")]
    (first, start), (last, end) = marks[max(1, int(len(marks) * WARM_UP_FRACTION))], marks[-2]
    return (last - first) / (end - start)


def file_rate(program: Path, model: Path, file: Path, frames: int, options: Sequence[str] = ()) -> float:
    """Discards the results once they are on the host. A run on 100 frames measures the start-up."""

    def seconds(count: int) -> float:
        command = [str(program), "run", str(model), str(file), "-", "--device", "cuda", *options]
        start = time.perf_counter()
        subprocess.run([*command, "--end", str(count / 25)], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return (frames - 100) / (seconds(frames) - seconds(100))


def time_files(program: Path, model: Path, size: Size, encoders: Sequence[str], frames: int) -> str:
    network = network_rate(program, model, size, "cuda")
    rows = []
    for encoder in encoders:
        file = model.with_name(f"{encoder}.mp4")
        encode_clip(file, encoder, size, frames)
        decoder = decoder_rate(file)
        whole = file_rate(program, model, file, frames)
        software = file_rate(program, model, file, 400, ["--no-gpu-decoding", "--threads", "2"])
        rates = [f"{rate:.4g}" for rate in (decoder, network, whole)]
        rows.append([encoder, *rates, f"{whole / min(decoder, network):.0%}", f"{software:.4g}"])
    return markdown(
        [model.stem, "decoder", "network", "whole", "of the slower", "two software threads"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.video", description=__doc__)
    program = os.environ.get("IMPASTO_PROGRAM", Path(__file__).parents[1] / "build/release/impasto")
    parser.add_argument("--program", type=Path, default=program)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--frames", type=int, default=400)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=["style", "upscale", "denoise"])
    parser.add_argument(
        "--encoders", nargs="+", metavar="NAME", help="read files of these encoders, which CUDA decodes"
    )
    arguments = parser.parse_args()
    program, device, frames = arguments.program, arguments.device, arguments.frames
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            network = NETWORKS[name]
            model = network.write(Path(folder))
            size = network.cpu_size if device == "cpu" else network.gpu_size
            if arguments.encoders:
                print(time_files(program, model, size, arguments.encoders, frames // 100 * 100))
                continue
            end_to_end, result = end_to_end_rate(program, model, size, device, frames)
            stages = (
                pipe_rate(size, frames),
                network_rate(program, model, size, device),
                pipe_rate(result, frames),
            )
            rates = [f"{rate:.4g}" for rate in (*stages, end_to_end)]
            rows.append([name, "{}x{}".format(*size), *rates, f"{end_to_end / min(stages):.0%}"])
    if rows:
        columns = ["frames a second", "size", "pipe in", "network", "pipe out", "whole", "of the slowest"]
        print(markdown(columns, rows))


if __name__ == "__main__":
    main()
