"""Fixtures for the tests that drive the program.

IMPASTO_PROGRAM is the program's path, which Wine runs if it ends in .exe. IMPASTO_CORPUS is the folder of
the model corpus.
"""

import os
import re
import shlex
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("IMPASTO_PROGRAM", ROOT / "build/release/impasto")).resolve()
IS_WINDOWS = PROGRAM.suffix == ".exe"

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report its use over the network.
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side, so threads would only wait.
os.environ["XDG_CACHE_HOME"] = str(ROOT / "build/cache")  # Pipelines stay out of the user's own cache.


def pytest_runtest_setup(item):
    if IS_WINDOWS and item.get_closest_marker("posix"):
        pytest.skip("Windows lacks what this test needs")


def pytest_terminal_summary(terminalreporter):
    """Prints the values that tests recorded as the user property "figure"."""
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    figures = [value for report in reports for name, value in report.user_properties if name == "figure"]
    if figures:
        terminalreporter.section("relative errors against ONNX Runtime")
        terminalreporter.line("\n".join(sorted(figures)))


class Impasto:
    """The program under test. `path` is what runs it, which for Windows is a script outside its `folder`."""

    folder = PROGRAM.parent
    is_windows = IS_WINDOWS

    def __init__(self, path, scratch):
        self.path = path
        self.scratch = scratch

    def attempt(self, *arguments, **options):
        command = [self.path, *map(str, arguments)]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=600, **options
        )
        # The note on the GPU fallback depends on the machine, so it is removed before tests check stderr.
        result.stderr = re.sub(r"\A.*running on the CPU, not the GPU: .*\n", "", result.stderr)
        return result

    def __call__(self, *arguments, **options):
        """Runs a command that must succeed."""
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def refuses(self, *arguments, **options):
        """Runs a command that must fail with one error line and no crash, and returns that line."""
        result = self.attempt(*arguments, **options)
        assert result.returncode == 1, result
        assert result.stdout == ""
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr

    def eval(self, model, inputs, *options):
        """Runs `impasto eval` on a dictionary of arrays, and returns the outputs in the graph's order."""
        folder = self.scratch.mktemp("eval")
        arguments = []
        for index, (name, array) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", array)
            arguments.append(f"{name}={folder / f'{index}.npy'}")
        out = folder / "out"
        self("eval", model, *arguments, "--out", out, *options)
        outputs = [np.load(out / f"{index}.npy") for index in range(len(list(out.iterdir())))]
        for file in folder.rglob("*.npy"):
            file.unlink()
        return outputs


@pytest.fixture(scope="session")
def impasto(tmp_path_factory):
    path = PROGRAM
    if not path.is_file():
        pytest.exit(f"{path} is missing: run scripts/test, or set IMPASTO_PROGRAM", returncode=1)
    if IS_WINDOWS:
        path = tmp_path_factory.mktemp("wine") / "impasto"
        path.write_text(f'#!/bin/sh\nexec wine {shlex.quote(str(PROGRAM))} "$@"\n')
        path.chmod(0o755)
    return Impasto(path, tmp_path_factory)


@pytest.fixture(scope="session")
def cuda(impasto):
    """Gives the name of the GPU device. Skips the test if no GPU is usable."""
    result = impasto.attempt("info", "upscale2x", "--device", "cuda")
    if result.returncode != 0:
        if "IMPASTO_REQUIRE_CUDA" in os.environ:
            pytest.fail(result.stderr)
        pytest.skip(result.stderr.strip())
    return "cuda"


@pytest.fixture(scope="session", autouse=True)
def required_device(request):
    """Fails every test if a required GPU is missing, which the device "auto" would hide."""
    if "IMPASTO_REQUIRE_CUDA" in os.environ:
        request.getfixturevalue("cuda")


@pytest.fixture(scope="session")
def vulkan(impasto):
    """Gives the description of the first Vulkan device. Skips the test if it is unusable."""
    line = re.search(r"^vulkan.*", impasto("devices").stdout, re.M)[0]
    if "unusable" in line:
        (pytest.fail if "IMPASTO_REQUIRE_VULKAN" in os.environ else pytest.skip)(line)
    return line


@pytest.fixture
def shared_opengl(vulkan):
    """Gives the variables that select the OpenGL of lavapipe's own build, which can share its memory."""
    libraries = ROOT / "build/mesa-lavapipe/lib"
    if "in software" not in vulkan or not (libraries / "libEGL_mesa.so").exists():
        pytest.skip("the Vulkan device is not the lavapipe of scripts/test")
    return {"LD_LIBRARY_PATH": str(libraries)}


@pytest.fixture(autouse=True)
def sample_on_software(request):
    """A software device is a thousand times too slow for most tests, so it runs only the marked ones."""
    parameters = request.node.callspec.params.values() if hasattr(request.node, "callspec") else ()
    if not any(isinstance(each, str) and each.startswith("vulkan") for each in parameters):
        return
    if "in software" in request.getfixturevalue("vulkan"):
        marker = request.node.get_closest_marker("software_vulkan")
        stride = int(os.environ.get("IMPASTO_CASE_STRIDE", marker.kwargs.get("stride", 1) if marker else 0))
        if stride == 0 or zlib.crc32(request.node.name.encode()) % stride != 0:
            pytest.skip("the Vulkan device is a software one; IMPASTO_CASE_STRIDE=1 runs every test on it")


@pytest.fixture(scope="session", params=["cpu", "cuda", "vulkan"])
def device(request):
    """Runs the test on each optimised back end."""
    if request.param != "cpu":
        request.getfixturevalue(request.param)
    return request.param


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def cpu_or_cuda(request):
    """Runs the test on each back end that trains and runs scenes."""
    if request.param != "cpu":
        request.getfixturevalue(request.param)
    return request.param


@pytest.fixture(scope="session")
def corpus():
    """Gives the folder of third-party models and pictures."""
    if "IMPASTO_CORPUS" not in os.environ:
        pytest.skip("IMPASTO_CORPUS is not set")
    return Path(os.environ["IMPASTO_CORPUS"]).resolve()
