"""Compiles models' Vulkan pipelines with AMD's compiler in Mesa, without a GPU, and reports their registers.

RADV must be the first Vulkan device that the loader finds, which VK_DRIVER_FILES can ensure.
The exit status is 1 if a pipeline spills.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

FAMILIES = {"RDNA2": "navi21", "RDNA3": "navi31"}


def statistics(
    program: Path, model: Path, family: str, size: list[str], precision: str
) -> list[dict[str, int]]:
    """Returns the compiler's statistics for each pipeline."""
    settings = {"RADV_FORCE_FAMILY": family, "RADV_DEBUG": "shaderstats,nocache"}
    command = [str(program), str(model), *size, *(["fp32"] if precision == "fp32" else [])]
    log = subprocess.run(
        command,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    ).stdout
    reports = log.split("*** SHADER STATS ***")[1:]
    if not reports:
        sys.exit("the first Vulkan device is not RADV")
    return [
        {name: int(value) for name, value in re.findall(r"^([\w ]+): (\d+)$", each, re.M)} for each in reports
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--size", nargs=2, default=["768", "1024"], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--precision", choices=["fp16", "fp32"], default="fp16")
    parser.add_argument("--program", type=Path, default=Path("build/release/compile_pipelines"))
    arguments = parser.parse_args()
    spilling = 0
    for model in arguments.models:
        for name, family in FAMILIES.items():
            pipelines = statistics(arguments.program, model, family, arguments.size, arguments.precision)
            spills = sum(each["Spilled VGPRs"] + each["Scratch size"] > 0 for each in pipelines)
            registers = max(each["VGPRs"] for each in pipelines)
            print(f"{model.stem:<16}{name} {len(pipelines):3} pipelines, {registers} VGPRs, {spills} spill")
            spilling += spills
    sys.exit(spilling > 0)


if __name__ == "__main__":
    main()
