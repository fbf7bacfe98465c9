"""Runs a model on a folder of pictures with Ray Data: one session on each worker.

    python ray_folder.py upscale2x photos/ big/ --workers 8

It joins the cluster that RAY_ADDRESS names, or else starts a local one. All machines must see both folders.
"""

import argparse
from pathlib import Path

import numpy as np
import ray
from PIL import Image, ImageOps

import impasto


class Worker:
    def __init__(self, model: impasto.Model, threads: int, results: Path) -> None:
        self.filter = impasto.load(model, threads=threads)
        self.results = results

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        source = Path(row["item"])
        try:
            with Image.open(source) as picture:
                frame = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
        except OSError as error:
            return {"failure": f"{source}: {error}"}
        self.filter.reset()  # A recurrent model must not carry state from one picture to the next.
        result = self.filter(frame)
        # Ray may kill a worker and rerun its rows, so each result is written atomically.
        temporary = self.results / f".{source.name}.part"
        Image.fromarray(result[..., 0] if result.shape[2] == 1 else result).save(temporary, "PNG")
        temporary.replace(self.results / f"{source.name}.png")
        return {"failure": ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=impasto.Model)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("results", type=Path, help="the output folder; a.jpg becomes a.jpg.png")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="CPU threads per worker (default: 1)")
    parser.add_argument("--gpus", type=float, default=0, help="GPUs per worker (default: 0)")
    arguments = parser.parse_args()
    extensions = Image.registered_extensions()
    files = [
        str(file) for file in arguments.pictures.resolve().iterdir() if file.suffix.lower() in extensions
    ]
    arguments.results.mkdir(exist_ok=True)
    done = ray.data.from_items(files).map(
        Worker,
        fn_constructor_args=(arguments.model, arguments.threads, arguments.results.resolve()),
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=arguments.threads,
        num_gpus=arguments.gpus,
    )
    raise SystemExit("\n".join(row["failure"] for row in done.iter_rows() if row["failure"]) or None)


if __name__ == "__main__":
    main()
