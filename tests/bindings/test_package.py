"""Tests the installed package, by building programs outside the checkout against `cmake --install`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(outside C CXX)
find_package(impasto 0.1 REQUIRED)
add_executable(filter filter.c)
target_link_libraries(filter impasto::c)
add_executable(every every.cpp)
target_link_libraries(every impasto::train impasto::scenes)
"""

EVERY_LIBRARY = """
#include <impasto/media.h>
#include <impasto/scenes.h>
#include <impasto/training.h>

int main(int argc, char**) {
  const impasto::Queue queue{impasto::Device()};
  impasto::Trails trails(queue);
  impasto::write_picture("out.png", {queue.read(trails.render({}, {8, 8}).colour)});
  impasto::write_mesh("out.glb", trails.mesh());
  if (argc > 1) impasto::train_model({}, queue.device());
}
"""


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", built("cmake_install.cmake").parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def check_filter(program, prefix, **options):
    size, level = run(program, prefix / "share/impasto/models/upscale2x.onnx", **options).split()
    assert size == "128x96" and abs(int(level) - 100) < 4


def test_find_package(prefix, tmp_path):
    shutil.copy(ROOT / "examples/filter.c", tmp_path)
    (tmp_path / "every.cpp").write_text(EVERY_LIBRARY)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    check_filter(tmp_path / "build/filter", prefix)
    run(tmp_path / "build/every", cwd=tmp_path)
    assert (tmp_path / "out.png").exists() and (tmp_path / "out.glb").exists()


def test_pkg_config(prefix, tmp_path):
    folder = next(prefix.glob("**/pkgconfig"))
    environment = os.environ | {"PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}

    def flags(name):
        return run("pkg-config", "--cflags", "--libs", name, env=environment).split()

    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, ROOT / "examples/filter.c", *flags("impasto-c"), cwd=tmp_path)
    check_filter(tmp_path / "a.out", prefix, env=environment)
    (tmp_path / "every.cpp").write_text(EVERY_LIBRARY)
    run("c++", "-std=c++20", "every.cpp", *flags("impasto"), cwd=tmp_path)
    run(tmp_path / "a.out", cwd=tmp_path, env=environment)
    assert (tmp_path / "out.glb").exists()


def test_only_our_symbols_are_exported(built):
    names = run("nm", "--dynamic", "--defined-only", "--just-symbols", built("libimpasto_c.so")).split()
    header = (ROOT / "include/impasto/impasto.h").read_text()
    assert len(names) == header.count(" impasto_")
    assert all(name.startswith("impasto_") and f" {name}(" in header for name in names)


def test_a_build_that_lacks_a_package_says_how_to_install_it(tmp_path):
    hidden = ["-DCMAKE_IGNORE_PATH=/usr/include;/include", "-DSKBUILD=2"]
    result = subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True)
    assert result.returncode != 0
    assert "sudo apt-get install" in result.stderr and "libhwy-dev" in result.stderr


@pytest.mark.parametrize("has_cli11", [True, False])
def test_a_build_for_pip_installs_the_program_too_where_it_can_be_built(tmp_path, has_cli11):
    pytest.importorskip("nanobind")
    options = [
        "-DSKBUILD=2",
        "-DSKBUILD_SCRIPTS_DIR=scripts",
        "-DIMPASTO_CUDA=OFF",
        f"-DPython_EXECUTABLE={sys.executable}",
    ]
    run("cmake", "-S", ROOT, "-B", tmp_path, *options, *([] if has_cli11 else ["-DIMPASTO_CLI11_FOLDER=OFF"]))
    rules = (tmp_path / "cmake_install.cmake").read_text()
    assert "_native" in rules and "libimpasto_c" not in rules and ("scripts/impasto" in rules) == has_cli11


@pytest.mark.parametrize("header", sorted(path.name for path in (ROOT / "include/impasto").glob("*.h")))
def test_a_public_header_compiles_alone_and_brings_in_the_error_type(header):
    is_c = header == "impasto.h"
    program = f"#include <impasto/{header}>\n" + ("" if is_c else 'impasto::Error error{""};\n')
    language = ["cc", "-std=c99", "-xc"] if is_c else ["c++", "-std=c++20", "-xc++"]
    run(*language, "-fsyntax-only", "-I", ROOT / "include", "-", input=program)


def test_the_engine_builds_alone(tmp_path):
    """The full build has already compiled these files, so only the configuration is checked."""
    hidden = [
        f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
        for name in ("CLI11", "glm", "JPEG", "PNG", "PkgConfig", "ZLIB")
    ]
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        tmp_path,
        "--preset",
        "engine",
        "-DIMPASTO_CUDA=OFF",
        "-DIMPASTO_UNITY=OFF",
        *hidden,
    )
    files = [Path(entry["file"]) for entry in json.loads((tmp_path / "compile_commands.json").read_text())]
    folders = {file.relative_to(ROOT).parts[:2] for file in files}
    assert {("src", "options"), ("bindings", "c")} <= folders
    assert not {part for folder in folders for part in folder} & {"media", "train", "scenes", "apps"}


def test_find_package_gives_the_c_library_without_the_others_dependencies(prefix, tmp_path):
    shutil.copy(ROOT / "examples/filter.c", tmp_path)
    project = PROJECT[: PROJECT.index("add_executable(every")].replace("C CXX", "C")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON"]
    (tmp_path / "CMakeLists.txt").write_text(project)
    run("cmake", "-B", "build", *options, cwd=tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(project.replace("REQUIRED", "REQUIRED COMPONENTS media"))
    result = subprocess.run(["cmake", "-B", "build", *options], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0 and "impasto::media needs hwy" in result.stderr
