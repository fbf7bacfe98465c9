"""The rules of docs/architecture.md: what each folder may include, call and name."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENGINE = [
    "base",
    "platform",
    "graph",
    "formats",
    "passes",
    "backends",
    "runtime",
    "frames",
    "effects",
    "options",
]
MAY_USE = {layer: ENGINE[: place + 1] for place, layer in enumerate(ENGINE)} | {
    "media": [*ENGINE, "media"],
    "train": [*ENGINE, "media", "train"],
    "scenes": [*ENGINE, "scenes"],
}


def sources(*folders, without=()):
    files = [
        file
        for folder in folders
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".c", ".cpp", ".cu", ".cuh", ".h")
        and not any(file.is_relative_to(ROOT / other) for other in without)
    ]
    assert files
    return files


def includes(folder):
    """Gives each file with the first part of each path that it includes."""
    return [
        (file, part)
        for file in sources(folder)
        for part in re.findall(r'#include [<"](?!.*imgui)([^/>"]+)', file.read_text())
    ]


def matches(pattern, files):
    """Gives each match in the code and the strings of the files, but not in their comments."""
    return [
        (str(file.relative_to(ROOT)), match[0])
        for file in files
        for match in re.finditer(pattern, re.sub(r"//.*", "", file.read_text()))
    ]


def test_layers_use_only_those_before_them():
    assert {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()} == MAY_USE.keys()
    for layer, allowed in MAY_USE.items():
        assert not [each for each in includes(f"src/{layer}") if each[1] in MAY_USE.keys() - allowed]


def test_programs_and_bindings_use_only_the_public_api():
    for folder, allowed in {"apps": {"platform"}, "bindings": set(), "examples": set()}.items():
        assert not [each for each in includes(folder) if each[1] in MAY_USE.keys() - allowed]


def test_public_headers_need_only_the_standard_library():
    parts = {part for _, part in includes("include")} - {"impasto", "stddef.h", "stdint.h"}
    assert all(re.fullmatch("[a-z_]+", part) for part in parts), parts
    assert not parts & {*MAY_USE, "fmt", "glm", "hwy", "nlohmann"}


def test_only_the_folder_of_a_system_calls_that_system():
    names = "unistd|fcntl|dlfcn|pthread|sched|signal|poll|spawn|termios|windows"
    headers = rf"#include <(sys/|linux/|csignal|({names})\.h)"
    # Standard headers declare these too, on a POSIX system.
    functions = (
        r"\b(fileno|fdopen|fopen|fseeko|ftello|popen|setenv|aligned_alloc|posix_memalign|strcasecmp)\("
    )
    paths = r'"/?(proc|sys|dev)/'
    pattern = "|".join([headers, functions, paths])
    systems = ["src/platform/linux", "src/platform/windows"]
    assert all(matches(pattern, sources(system)) for system in systems)
    assert not matches(pattern, sources("src", "apps", "bindings", "include", without=systems))


def test_libraries_never_spell_a_path_in_the_systems_code_page():
    """On Windows, that loses most of Unicode. base/text.h converts to and from UTF-8."""
    assert not matches(r"\.(generic_)?string\(\)", sources("src", "bindings", without=["src/platform/linux"]))


def test_only_a_back_ends_folder_and_the_registry_name_its_vendor():
    exempt = ["src/backends/cuda", "src/backends/vulkan", "src/backends/registry.cpp", "src/platform"]
    # A .cu file elsewhere only instantiates loops, whose bodies test the compiler's own macros.
    files = [file for file in sources("src", without=exempt) if file.suffix != ".cu"]
    assert not matches(r"(?i)(?<!__)(cuda|nvidia)", files)


def test_nothing_asks_for_a_devices_name_to_learn_what_it_is():
    files = sources("src", "apps", "bindings", without=["src/backends"])
    assert not matches(r'(?i)device\w*(\(\))?(\.|->)name\(\)(\.starts_with| [!=]= ")', files)
