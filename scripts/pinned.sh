# shellcheck shell=bash
# What the scripts share that build from pinned sources, with a toolchain of packaging/. They source setup.sh first.
# shellcheck disable=SC2154

# Unpacks the sources of packaging/dependencies/sources.txt into build/sources.
fetch_sources() {
  install_packages dpkg-dev python3 xz-utils
  python3 "$root/packaging/dependencies/fetch.py" "$(debian_mirror)" "$root/build/sources"
}

# Prints DEBIAN_MIRROR, or else the archive from which this machine takes Debian's packages, or else Debian's own.
debian_mirror() {
  # shellcheck disable=SC2016
  local own=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | grep -m1 ^http)}
  echo "${own:-https://deb.debian.org/debian}"
}

# Usage: build_dependencies TOOLCHAIN [CMAKE_OPTION...]
# Builds the pinned libraries into build/TOOLCHAIN-dependencies/prefix, and installs the tools that Impasto's own build
# then needs.
build_dependencies() {
  command -v micromamba >/dev/null || die "this needs micromamba: https://mamba.readthedocs.io"
  install_packages cmake g++ make meson nasm ninja-build pkg-config
  install_shader_compiler
  install_vapoursynth
  if [[ $1 == linux ]]; then
    install_packages patchelf
    install_conda_packages linux-toolchain bin/cmake --file "$root/packaging/linux-toolchain.txt"
    PATH=$root/build/linux-toolchain/bin:$PATH
  else
    install_packages g++-mingw-w64-x86-64-posix
  fi
  fetch_sources

  local folder=$root/build/$1-dependencies
  cmake -S "$root/packaging/dependencies" -B "$folder" -G "Unix Makefiles" --toolchain "$root/packaging/$1.cmake" "${@:2}" >/dev/null
  echo "Building the pinned libraries for $1" >&2
  make --silent -C "$folder" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >/dev/null
}

# Usage: under_wine COMMAND...
# Runs a command in which `wine` starts programs in a Windows of the project's own. Wine reaches Vulkan only through a
# display, so the command gets a virtual one.
under_wine() {
  # Windows keeps shared data at a fixed address, which the preloader reserves. Without it, Linux puts the heap there at one
  # start in 9000, and Wine exits with 1 before the program runs.
  install_packages g++ wine wine64 wine64-preloader xauth xvfb
  # Without the debugger, a program that crashes ends, and does not wait in a dialogue.
  export WINEPREFIX=$root/build/wine WINEDEBUG=-all LANG=C.UTF-8 WINEDLLOVERRIDES="mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe="
  mkdir -p "$WINEPREFIX/bin"
  # Wine's server kills a program that is still there half a second after it has ended, and its exit code is then lost.
  # The exit handlers of Linux's libraries, such as lavapipe's, can take longer on a busy machine, so this `wine` runs none.
  cc -x c -shared -fPIC -o "$WINEPREFIX/bin/quick_exit.so" - <<<'void _exit(int); void exit(int code) { _exit(code); }'
  printf '#!/bin/bash\nLD_PRELOAD=%q exec %q "$@"\n' "$WINEPREFIX/bin/quick_exit.so" "$(command -v wine)" >"$WINEPREFIX/bin/wine"
  chmod +x "$WINEPREFIX/bin/wine"
  # A server and a desktop that stay save each program seconds. Started by a test, they would hold its output open.
  # shellcheck disable=SC2016
  PATH=$WINEPREFIX/bin:$PATH xvfb-run --auto-servernum bash -c '
    trap "wineserver --kill" EXIT
    { wineserver --persistent && wineboot && wine start /min notepad; } </dev/null &>/dev/null
    "$@"' bash "$@"
}
