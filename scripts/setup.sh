# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. They source this file.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
venv=$root/build/venv

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so these are taken to be installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *ii* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # A broken third-party source fails the update, though the lists that matter have arrived.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# Installs what the program needs, and any further packages that are named.
install_build_packages() {
  install_packages cmake g++ ninja-build pkg-config libcli11-dev libexif-dev libfmt-dev libhwy-dev \
    libjpeg-dev liblcms2-dev libpng-dev libprotozero-dev libpugixml-dev libwebp-dev \
    nlohmann-json3-dev zlib1g-dev libglm-dev libtinygltf-dev \
    libavcodec-dev libavfilter-dev libavformat-dev libavutil-dev libswresample-dev libswscale-dev libglfw3-dev libimgui-dev "$@"
}

install_test_packages() {
  install_build_packages ffmpeg libegl-dev libgl-dev libgmock-dev libgtest-dev librapidcheck-dev python3-dev python3-venv \
    libgl1-mesa-dri libglx-mesa0 valgrind xdotool xvfb "$@"
}

# Gives pip its arguments, in a virtual environment of the project's own.
install_python_packages() {
  [[ -x $venv/bin/pip ]] || python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Usage: install_conda_package NAME PROGRAM
# Installs a package that Debian lacks from conda-forge into build/NAME, if micromamba is there. Fails if PROGRAM is
# still missing then.
install_conda_package() {
  local prefix=$root/build/$1
  [[ -x $prefix/bin/$2 ]] && return
  command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1" && return
  echo "$1 could not be installed with micromamba, so what needs it is skipped" >&2
  return 1
}

# Without VapourSynth, its plug-in is not built, and that one's tests report a skip.
install_vapoursynth() {
  install_conda_package vapoursynth vspipe || true
}

# Configures build/release. Any arguments go to CMake.
configure() {
  cmake -S "$root" --preset release "$@"
}

configure_tests() {
  configure -DIMPASTO_TESTS=ON -DIMPASTO_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" "$@"
}

# Builds the named targets, or all.
build() {
  cmake --build "$root/build/release" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
}
