"""Times `impasto run` on photos of increasing size under a memory limit, and reports its peak memory."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from PIL import Image

from bench.report import markdown

KILOBYTES_IN_A_MEGABYTE = 1024


def measure(command: list[str]) -> tuple[float, float]:
    """Runs a command, and returns its time in seconds and its peak resident memory in MB."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status != 0:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / KILOBYTES_IN_A_MEGABYTE


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.photos", description=__doc__)
    program = os.environ.get("IMPASTO_PROGRAM", Path(__file__).parents[1] / "build/release/impasto")
    parser.add_argument("photo", type=Path, help="the photo, which is resized to each size")
    parser.add_argument("--program", default=str(program))
    parser.add_argument("--model", default="upscale2x")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--memory", default="256")
    parser.add_argument("--megapixels", type=float, nargs="+", default=[6.25, 12.5, 25, 50])
    arguments = parser.parse_args()
    options = ["--device", arguments.device, "--memory", arguments.memory]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source, result = f"{folder}/in.jpg", f"{folder}/out.jpg"
        for megapixels in arguments.megapixels:
            height = round((megapixels * 1e6 / 1.5) ** 0.5)
            Image.open(arguments.photo).convert("RGB").resize((height * 3 // 2, height)).save(source)
            seconds, peak = measure([arguments.program, "run", arguments.model, source, result, *options])
            rows.append([f"{megapixels:g}", f"{seconds:.1f}", f"{seconds / megapixels:.2f}", f"{peak:.0f}"])
    print(markdown(["megapixels", "seconds", "for each megapixel", "peak MB"], rows))


if __name__ == "__main__":
    main()
