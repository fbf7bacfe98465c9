"""Times marching cubes beside scikit-image's, from a volume in memory to vertices, normals and triangles."""

import argparse
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from skimage import measure

from bench.report import markdown, milliseconds


def volumes(side: int) -> dict[str, Any]:
    """Returns test volumes whose surfaces avoid the border, where only Impasto would close them."""
    z, y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j, -1 : 1 : side * 1j]
    ball = 0.95 - np.sqrt(x * x + y * y + z * z)
    gyroid = sum(np.sin(25 * a) * np.cos(25 * b) for a, b in ((x, y), (y, z), (z, x)))
    return {"sphere": np.float32(ball), "gyroid": np.float32(np.minimum(gyroid + 0.01, 25 * ball))}


def median_milliseconds(run: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(run, number=1, repeat=3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/release/time_scenes"))
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--threads", type=int, default=1, help="Impasto's threads; scikit-image uses one")
    parser.add_argument("--rounds", type=int, default=5, help="interleaved timing rounds")
    arguments = parser.parse_args()
    rows = []
    for name, volume in volumes(arguments.side).items():
        runs = [partial(measure.marching_cubes, volume, 0, method=each) for each in ("lewiner", "lorensen")]
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/volume.npy", f"{folder}/surface.ply"]
            np.save(files[0], volume)
            command = [arguments.program, "cpu", str(arguments.threads), *files]
            rounds = [
                [float(subprocess.check_output(command)), *map(median_milliseconds, runs)]
                for _ in range(arguments.rounds)
            ]
            mesh = trimesh.load(files[1], process=False)
        ours, *methods = map(statistics.median, zip(*rounds, strict=True))
        theirs = min(methods)
        area = measure.mesh_surface_area(*runs[0]()[:2])
        times = [milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.1f}x"]
        rows.append([name, f"{len(mesh.faces):,}", *times, f"{abs(mesh.area / area - 1):.0e}"])
    print(markdown(["Volume", "Triangles", "Impasto", "scikit-image", "Ratio", "Difference in area"], rows))


if __name__ == "__main__":
    main()
