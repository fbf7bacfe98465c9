"""Tests the files that scripts/package has written. scripts/test-packages sets IMPASTO_PACKAGES for them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from small_models import distance, flat

ROOT = Path(__file__).resolve().parents[2]
COLOUR = (200, 100, 50)
GLIBC = {"ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}
WINDOWS = """advapi32 api-ms-win-core-synch-l1-2-0 bcrypt gdi32 imm32 kernel32 msvcrt ole32 oleaut32 psapi
shell32 shlwapi user32 winmm ws2_32"""

FILTER_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(outside C)
find_package(impasto 0.1 REQUIRED)
add_executable(filter filter.c)
target_link_libraries(filter impasto::c)
"""

PYTHON_USER = """
import impasto, numpy
print(impasto.load("upscale2x")(numpy.full((6, 8, 3), 100, numpy.uint8)).shape)
"""

VAPOURSYNTH_USER = """
import vapoursynth as vs
clip = vs.core.std.BlankClip(width=16, height=8, format=vs.RGB24, color=[100] * 3)
frame = vs.core.impasto.Run(clip, "upscale2x").get_frame(0)
print(frame.width, round(frame[0][4, 4], -1))
"""


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built(pattern):
    if "IMPASTO_PACKAGES" not in os.environ:
        pytest.skip("IMPASTO_PACKAGES is not set")
    files = list(Path(os.environ["IMPASTO_PACKAGES"]).glob(pattern))
    return max(files, key=os.path.getmtime) if files else pytest.skip(f"there is no {pattern}")


def unpacked(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked here")
    shutil.unpack_archive(archive, folder)
    (top,) = folder.iterdir()
    assert archive.name.startswith(top.name) and archive.stat().st_size < 60e6
    return top


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    return unpacked(built("packages/impasto-*-linux-x86_64.tar.xz"), tmp_path_factory)


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    return unpacked(built("packages/impasto-*-windows-x86_64.zip"), tmp_path_factory)


def check_needs_only_glibc(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]
    assert len(files) > 3
    for file in files:
        headers = run("objdump", "--private-headers", file)
        assert set(re.findall(r"NEEDED +(\S+)", headers)) <= GLIBC | {each.name for each in files}, file
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 17, file
        assert all(path.startswith("$ORIGIN") for path in re.findall(r"R(?:UN)?PATH +(\S+)", headers)), file


def check_licences(folder, *others):
    lines = (ROOT / "packaging/dependencies/sources.txt").read_text().splitlines()
    libraries = {line.split()[0] for line in lines if not line.startswith("#")} - {"googletest", "rapidcheck"}
    for library in [*libraries, "gcc-runtime", *others]:
        assert [file for file in (folder / library).iterdir() if file.stat().st_size > 400], library


def check_first_use(program):
    """Runs the tests of a new user's first steps, of picture formats and of Ctrl-C on a packaged program."""
    tests = [
        "test_first_use.py",
        "test_picture_formats.py",
        "test_y4m.py::test_ctrl_c_leaves_a_playable_file",
    ]
    tests = [f"tests/media/{each}" for each in tests]
    run(sys.executable, "-m", "pytest", *tests, cwd=ROOT, env=os.environ | {"IMPASTO_PROGRAM": str(program)})


def check_obs_filter(program):
    environment = os.environ | {"IMPASTO_PROGRAM": str(program)}
    report = run(sys.executable, "-m", "pytest", "tests/bindings/test_obs.py", cwd=ROOT, env=environment)
    assert "passed" in report


def build_filter(prefix, folder, *options):
    shutil.copy(ROOT / "examples/filter.c", folder)
    (folder / "CMakeLists.txt").write_text(FILTER_PROJECT)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", *options, cwd=folder)
    run("cmake", "--build", "build", cwd=folder)


def test_linux_needs_only_an_old_glibc(linux):
    check_needs_only_glibc(linux)


def test_linux_has_machine_code_for_every_gpu(linux):
    triton = pytest.importorskip("triton")  # It carries a cuobjdump.
    cuobjdump = next(Path(triton.__file__).parent.rglob("cuobjdump"))
    architectures = set(
        re.findall(r"\.sm_(\d+)a?\.cubin", run(cuobjdump, "--list-elf", linux / "bin/impasto"))
    )
    assert architectures >= {"80", "86", "90", "100", "120"}


def test_linux_has_every_licence(linux):
    check_licences(linux / "share/doc/impasto/licenses", "cuda-runtime")
    assert b"LGPL version 2.1 or later" in next(linux.glob("lib/impasto/libavcodec*")).read_bytes()


def test_linux_first_use(linux):
    check_first_use(linux / "bin/impasto")


def test_linux_c_library(linux, tmp_path):
    names = run("nm", "--dynamic", "--defined-only", "--just-symbols", linux / "lib/libimpasto_c.so").split()
    assert names and all(name.startswith("impasto_") for name in names)
    build_filter(linux, tmp_path)
    assert run(tmp_path / "build/filter", ROOT / "models/upscale2x.onnx").startswith("128x96")


def test_linux_obs_filter(linux, impasto, tmp_path):
    """The filter's own tests run on it, through a link to its folder, as OBS's users install it."""
    if not (host := impasto.path.with_name("obs_host")).exists():
        pytest.skip("scripts/test has not built obs_host")
    (tmp_path / "obs-plugins").symlink_to(linux / "lib/obs-plugins")
    (tmp_path / "obs_host").symlink_to(host)
    (tmp_path / "impasto").write_text(f'#!/bin/sh\nexec {shlex.quote(str(linux / "bin/impasto"))} "$@"\n')
    (tmp_path / "impasto").chmod(0o755)
    check_obs_filter(tmp_path / "impasto")


def test_linux_in_a_bare_system(linux, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    system = tmp_path / "system"
    run("debootstrap", "--variant=minbase", "bookworm", system, os.environ["DEBIAN_MIRROR"])
    shutil.copytree(linux, system / "opt/impasto", symlinks=True)
    Image.fromarray(flat(COLOUR, 24, 16)).save(system / "in.jpg")
    sources = [word for each in ("testsrc2=64x48:d=1", "sine=d=1") for word in ("-f", "lavfi", "-i", each)]
    run("ffmpeg", *sources, "-pix_fmt", "yuv420p", system / "in.mp4")

    impasto = ["chroot", system, "/opt/impasto/bin/impasto"]
    run(*impasto, "run", "upscale2x", "in.jpg", "out.png")
    assert distance(Image.open(system / "out.png"), flat(COLOUR, 48, 32)) <= 8
    run(*impasto, "run", "upscale2x", "in.mp4", "out.mkv")
    streams = run("ffprobe", "-show_entries", "stream=codec_name,width", "-of", "csv=p=0", system / "out.mkv")
    assert streams.split() == ["h264,128", "aac"]
    assert re.search(r"cuda.*unusable.*\nvulkan.*unusable.*\ncpu", run(*impasto, "devices"))
    viewer = subprocess.run([*impasto, "view", "paint"], capture_output=True, text=True)
    assert viewer.returncode == 1 and "window" in viewer.stderr


def test_windows_needs_only_the_systems_own_libraries(windows):
    files = [file for file in windows.rglob("*") if file.suffix in (".dll", ".exe")]
    known = {f"{name}.dll" for name in WINDOWS.split()} | {file.name for file in files}
    assert len(files) > 3
    for file in files:
        headers = run("x86_64-w64-mingw32-objdump", "--private-headers", file)
        hosts = {"obs.dll"} if file.parent.name == "obs-plugins" else set()
        assert {name.lower() for name in re.findall(r"DLL Name: (\S+)", headers)} <= known | hosts, file


def test_windows_has_every_licence(windows):
    check_licences(windows / "share/doc/impasto/licenses", "mingw-w64")
    assert b"LGPL version 2.1 or later" in next(windows.glob("bin/avcodec*")).read_bytes()


def test_windows_first_use(windows):
    check_first_use(windows / "bin/impasto.exe")


def test_windows_c_library(windows, tmp_path):
    headers = run("x86_64-w64-mingw32-objdump", "--private-headers", windows / "bin/impasto_c.dll")
    names = re.findall(r"^\t\[ *\d+\] (\w+)$", headers, re.M)
    assert names and all(name.startswith("impasto_") for name in names)
    build_filter(
        windows, tmp_path, "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc"
    )
    shutil.copy(windows / "bin/impasto_c.dll", tmp_path / "build")
    assert run("wine", tmp_path / "build/filter.exe", ROOT / "models/upscale2x.onnx").startswith("128x96")


def test_windows_obs_filter(windows, tmp_path):
    if "IMPASTO_OBS" not in os.environ:
        pytest.skip("IMPASTO_OBS is not set")
    if not (host := ROOT / "build/windows-tests/obs_host.exe").exists():
        pytest.skip("scripts/test-windows has not built obs_host")
    shutil.copytree(windows / "bin", tmp_path, dirs_exist_ok=True)
    shutil.copytree(windows / "lib/obs-plugins", tmp_path / "obs-plugins")
    shutil.copy(host, tmp_path)
    check_obs_filter(tmp_path / "impasto.exe")


def test_windows_plug_in(windows, tmp_path):
    """VapourSynth's own wheel runs it, in Python for Windows."""
    python = tmp_path / "python"
    conda = ["micromamba", "create", "--yes", "--channel", "conda-forge", "--platform", "win-64"]
    run(*conda, "--prefix", python, "python=3.12", env=os.environ | {"CONDA_OVERRIDE_WIN": "10"})
    site = python / "Lib/site-packages"
    tags = ["--platform=win_amd64", "--python-version=3.12", "--ignore-requires-python", "--no-deps"]
    run(sys.executable, "-m", "pip", "install", *tags, "--target", site, "vapoursynth>=81")
    (site / "vapoursynth/plugins").mkdir(exist_ok=True)
    shutil.copy(windows / "lib/vapoursynth/impasto_vapoursynth.dll", site / "vapoursynth/plugins")
    assert run("wine", python / "python.exe", "-c", VAPOURSYNTH_USER, input="").split() == ["32", "100"]


@pytest.mark.parametrize(("tag", "version"), [("cp310", "3.10"), ("cp311", "3.11"), ("cp312", "3.13")])
def test_a_wheel(tag, version, tmp_path):
    wheel = built(f"wheels/impasto-*-{tag}-*-manylinux_2_17_x86_64.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "files")
    check_needs_only_glibc(tmp_path / "files")
    check_licences(next(tmp_path.glob("files/*.dist-info/licenses")), "cuda-runtime", "nanobind")

    prefix = tmp_path / "python"
    run(
        "micromamba",
        "create",
        "--yes",
        "--channel",
        "conda-forge",
        "--prefix",
        prefix,
        f"python={version}",
        "pip",
    )
    run(prefix / "bin/pip", "install", wheel)
    assert run(prefix / "bin/python", "-c", PYTHON_USER, cwd=tmp_path).strip() == "(12, 16, 3)"
    check_first_use(prefix / "bin/impasto")
    if tag == "cp312":  # VapourSynth's wheel needs Python 3.12.
        run(prefix / "bin/pip", "install", "vapoursynth")
        assert run(prefix / "bin/python", "-c", VAPOURSYNTH_USER, cwd=tmp_path).split() == ["32", "100"]
