"""Checks that the CUDA sources compile correctly with every toolkit that the build accepts."""

import re
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "src"


def files_with(pattern):
    files = [*SOURCES.rglob("*.cu"), *SOURCES.rglob("*.cuh")]
    assert files
    return [file for file in files if re.search(pattern, file.read_text())]


def test_no_designated_initialisers():
    """In host code, nvcc 12.0 silently drops all designators that follow a skipped member."""
    assert not files_with(r"[{,]\s*\.[a-z_]\w*\s*[={]")


def test_no_std_swap():
    """In device code, nvcc 13.0 silently drops a swap of objects that hold `__half2` values."""
    assert not files_with(r"std::(ranges::)?swap")
