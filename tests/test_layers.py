"""Each folder includes only those before it. See docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

ENGINE = ["base", "graph", "formats", "passes", "backends", "runtime", "frames", "effects"]
MAY_USE = {layer: ENGINE[: place + 1] for place, layer in enumerate(ENGINE)} | {
    "media": [*ENGINE, "media"],
    "train": [*ENGINE, "media", "train"],
    "scenes": [*ENGINE, "scenes"],
}


def includes(folder):
    """Each file, with the first part of each path that it includes."""
    files = [
        file for file in (ROOT / folder).rglob("*") if file.suffix in (".c", ".cpp", ".cu", ".cuh", ".h")
    ]
    assert files
    return [
        (file, part)
        for file in files
        for part in re.findall(r'#include [<"](?!.*imgui)([^/>"]+)', file.read_text())
    ]


def test_layers_use_only_those_before_them():
    assert {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()} == MAY_USE.keys()
    for layer, allowed in MAY_USE.items():
        assert not [each for each in includes(f"src/{layer}") if each[1] in MAY_USE.keys() - allowed]


def test_programs_and_bindings_use_only_the_public_api():
    for folder in ("apps", "bindings", "examples"):
        assert not [each for each in includes(folder) if each[1] in MAY_USE]


def test_public_headers_need_only_the_standard_library():
    parts = {part for _, part in includes("include")} - {"impasto", "stddef.h", "stdint.h"}
    assert all(re.fullmatch("[a-z_]+", part) for part in parts), parts
    assert not parts & {*MAY_USE, "fmt", "glm", "hwy", "nlohmann"}
