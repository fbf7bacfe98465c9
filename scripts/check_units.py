"""Checks that each C++ source compiles by itself, which a unity build does not show.

In a unity build, a file may get by on what another file of its folder has included. This checks the syntax
of every file alone, which finds those faults in a fraction of the time that generating code would take.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def errors(entry: dict[str, str]) -> str:
    """Gives the compiler's messages for one entry of the database, which are empty if the file compiles."""
    command = re.sub(r" -o \S+", "", entry["command"]) + " -fsyntax-only"
    result = subprocess.run(
        command, shell=True, cwd=entry["directory"], capture_output=True, text=True, check=False
    )
    return "" if result.returncode == 0 else result.stderr or f"{entry['file']}: the compiler failed\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build that is configured with IMPASTO_UNITY=OFF")
    database = json.loads((parser.parse_args().build / "compile_commands.json").read_text())
    # CUDA sources are never part of a unity file, and those under site-packages are nanobind's own.
    entries = [
        each for each in database if each["file"].endswith(".cpp") and "site-packages" not in each["file"]
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = "".join(pool.map(errors, entries))
    sys.exit(found or None)


if __name__ == "__main__":
    main()
