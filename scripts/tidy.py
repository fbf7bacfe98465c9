"""Runs clang-tidy on the C++ files of a configured build.

Most of clang-tidy's time goes to the standard library's headers, so the files of a folder are checked as
one translation unit. Two of them may use the same private name, so a finding there is only a suspicion: the
files that it names are checked again, each alone, and only that can fail.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SETTINGS = Path(__file__).resolve().parents[1] / ".clang-tidy"

Flags = tuple[str, ...]


def flags_of(command: str) -> Flags:
    """What stands between the compiler and "-o OBJECT -c SOURCE"."""
    words = shlex.split(command)
    return tuple(words[1 : words.index("-o")])


def findings(files: list[Path], flags: Flags) -> str:
    """Empty if there are none."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.writelines(f'#include "{file}"\n' for file in files)
        joined.flush()
        tidy = ["clang-tidy-19", "--quiet", f"--config-file={SETTINGS}", joined.name]
        compiler = [*flags, "-w", "-ferror-limit=0"]  # Warnings are the build's job.
        result = subprocess.run([*tidy, "--", *compiler], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    return result.stdout or f"{files[0]}: clang-tidy failed\n{result.stderr}"


def check(files: list[Path], flags: Flags) -> str:
    found = findings(files, flags)
    if not found or len(files) == 1:
        return found

    def named_in(kind: str) -> list[Path]:
        return [file for file in files if re.search(rf"^{re.escape(str(file))}:\d+:\d+: {kind}", found, re.M)]

    suspects = named_in("error") or named_in("note") or files  # An error in a header names no source.
    others = [file for file in files if file not in suspects]
    print(f"Checking alone: {', '.join(os.path.relpath(file) for file in suspects)}", flush=True)
    return "".join(findings([file], flags) for file in suspects) + (check(others, flags) if others else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("files", type=Path, nargs="*", help="only these")
    arguments = parser.parse_args()
    database = json.loads((arguments.build / "compile_commands.json").read_text())
    # Clang 19 cannot parse current CUDA headers as CUDA, so .cu files are left to nvcc's warnings.
    commands = {Path(entry["file"]): entry["command"] for entry in database if entry["file"].endswith(".cpp")}
    files = [file.resolve() for file in arguments.files] or list(commands)
    if unknown := [str(file) for file in files if file not in commands]:
        sys.exit(f"this build does not compile {', '.join(unknown)} as C++")

    groups = defaultdict(list)
    for file in files:
        includes_itself = b"hwy/foreach_target.h" in file.read_bytes()  # Once for each instruction set.
        groups[file if includes_itself else file.parent, flags_of(commands[file])].append(file)
    largest_first = sorted(groups, key=lambda key: -len(groups[key]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = "".join(pool.map(lambda key: check(groups[key], key[1]), largest_first))
    sys.exit(found or None)


if __name__ == "__main__":
    main()
