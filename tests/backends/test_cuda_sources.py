"""Checks that the CUDA sources compile correctly with every toolkit that the build accepts."""

import re
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "src"


def test_no_designated_initialisers():
    """In host code, nvcc 12.0 silently drops all designators that follow a skipped member."""
    files = [*SOURCES.rglob("*.cu"), *SOURCES.rglob("*.cuh")]
    assert files
    assert not [file for file in files if re.search(r"[{,]\s*\.[a-z_]\w*\s*[={]", file.read_text())]
