"""Checks that each C++ source compiles by itself, which a unity build does not show.

In a unity build, a file may get by on what another file of its folder has included. This checks the syntax
of every file alone. Most of that time would go to the same libraries' headers, so a few sets of those are
precompiled, and a file gets only a set that it includes anyway.
"""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILER = ["clang++-19", "-std=c++20", "-w"]
# These are the costs of headers, where one of the standard library's is 1.
COSTS = {"fmt/format.h": 6, "gmock/gmock.h": 30, "gtest/gtest.h": 15}

Headers = frozenset[str]


@functools.cache
def includes(file: Path) -> tuple[set[str], set[Path]]:
    """Gives the libraries' headers that a file names, and those of the project."""
    text = file.read_text()
    libraries = {
        name for name in re.findall(r"^#include <(.+?)>", text, re.M) if name in COSTS or name.isidentifier()
    }
    folders = [file.parent, *(ROOT / name for name in ("src", "include", "tests"))]
    own = {folder / name for name in re.findall(r'^#include "(.+?)"', text, re.M) for folder in folders}
    return libraries, set(filter(Path.is_file, own))


def library_headers(source: Path) -> Headers:
    files = {source}
    while more := {other for file in files for other in includes(file)[1]} - files:
        files |= more
    return frozenset(name for file in files for name in includes(file)[0])


def cost(headers: Headers) -> int:
    return sum(COSTS.get(name, 1) for name in headers)


def choose_sets(needs: list[Headers]) -> list[Headers]:
    """Gives each file a subset of its headers. A new set is chosen while it saves much more than it costs."""
    given = [Headers() for _ in needs]

    def saving(headers: Headers) -> int:
        own = cost(headers)
        return (
            sum(max(own - old, 0) for need, old in zip(needs, costs, strict=True) if headers <= need)
            - 3 * own
        )

    while True:
        costs = list(map(cost, given))
        if saving(best := max(set(needs), key=saving)) <= 0:
            return given
        given = [
            max(old, best, key=cost) if best <= need else old for need, old in zip(needs, given, strict=True)
        ]


def errors(*arguments: object) -> str:
    """Gives the compiler's messages, which are empty if it succeeds."""
    result = subprocess.run([*COMPILER, *map(str, arguments)], capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stderr or f"the compiler failed on {arguments}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build that is configured with IMPASTO_UNITY=OFF")
    database = json.loads((parser.parse_args().build / "compile_commands.json").read_text())
    # CUDA sources are never part of a unity file, and those under site-packages are nanobind's own.
    entries = [
        each for each in database if each["file"].endswith(".cpp") and "site-packages" not in each["file"]
    ]
    given = choose_sets([library_headers(Path(entry["file"])) for entry in entries])
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        files = {headers: Path(folder, f"{index}.h") for index, headers in enumerate(set(given))}

        def precompile(headers: Headers) -> str:
            files[headers].write_text("".join(f"#include <{name}>\n" for name in sorted(headers)))
            return errors(
                "-xc++-header", "-fpch-instantiate-templates", files[headers], "-o", f"{files[headers]}.pch"
            )

        def check(entry: dict[str, str], headers: Headers) -> str:
            words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
            options = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-m"))]
            # A precompiled header serves only its own instruction set.
            if not any(option.startswith("-m") for option in options):
                options += ["-include-pch", f"{files[headers]}.pch"]
            return errors("-fsyntax-only", *options, entry["file"])

        found = "".join(pool.map(precompile, files)) or "".join(pool.map(check, entries, given))
    sys.exit(found or None)


if __name__ == "__main__":
    main()
