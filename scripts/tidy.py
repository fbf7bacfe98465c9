"""Runs clang-tidy on the C++ translation units of a configured build, most of which are a whole folder."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SETTINGS = Path(__file__).resolve().parents[1] / ".clang-tidy"


def findings(build: Path, unit: Path) -> str:
    """Empty if there are none."""
    compiler = "--extra-arg=-w"  # Warnings are the build's job.
    tidy = ["clang-tidy-22", "--quiet", f"--config-file={SETTINGS}", f"-p={build}", compiler, str(unit)]
    result = subprocess.run(tidy, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stdout or f"{unit}: clang-tidy failed\n{result.stderr}"


def holds(unit: Path, file: Path) -> bool:
    return unit == file or f'#include "{file}"' in unit.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("files", type=Path, nargs="*", help="only the units that hold these")
    arguments = parser.parse_args()
    database = json.loads((arguments.build / "compile_commands.json").read_text())
    # Clang 19 cannot parse current CUDA headers as CUDA, so .cu files are left to nvcc's warnings.
    units = [Path(entry["file"]) for entry in database if not entry["file"].endswith(".cu")]
    units = [unit for unit in units if "site-packages" not in unit.parts]  # nanobind's own.
    if files := [file.resolve() for file in arguments.files]:
        if unknown := [str(file) for file in files if not any(holds(unit, file) for unit in units)]:
            sys.exit(f"this build does not compile {', '.join(unknown)} as C++")
        units = [unit for unit in units if any(holds(unit, file) for file in files)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = "".join(pool.map(lambda unit: findings(arguments.build, unit), units))
    sys.exit(found or None)


if __name__ == "__main__":
    main()
