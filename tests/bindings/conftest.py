import importlib
import sys

import pytest


@pytest.fixture(scope="session")
def built(impasto):
    """Gives a function that finds a file in the program's build folder, or else skips the test."""

    def find(name):
        if not (path := impasto.folder / name).exists():
            pytest.skip(f"this build has no {name}")
        return path

    return find


@pytest.fixture(scope="session")
def package(built):
    """Imports the Python package from the build folder."""
    sys.path.insert(0, str(built("python")))
    return importlib.import_module("impasto")
