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
  mkdir -p "$root/build"
  {
    flock 3  # Scripts may run side by side.
    # A broken third-party source fails the update, though the lists that matter have arrived.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null 3>&-
  } 3>"$root/build/apt.lock"
}

# Installs what the program needs, and any further packages that are named.
install_build_packages() {
  install_packages cmake g++ ninja-build pkg-config libcli11-dev libexif-dev libfmt-dev libhwy-dev \
    libjpeg-dev liblcms2-dev libpng-dev libprotozero-dev libpugixml-dev libwebp-dev \
    nlohmann-json3-dev zlib1g-dev libglm-dev libtinygltf-dev glslc libvulkan-dev \
    libavif-dev libgif-dev libheif-dev libopenexr-dev libtiff-dev \
    libavcodec-dev libavdevice-dev libavfilter-dev libavformat-dev libavutil-dev libswresample-dev libswscale-dev \
    libglfw3-dev libimgui-dev "$@"
  # Debian 12's glslc and headers lack cooperative matrices. cmake/vulkan.cmake prefers those in build/shaderc.
  grep -qs VK_KHR_cooperative_matrix /usr/include/vulkan/vulkan_core.h || install_shader_compiler || true
}

install_test_packages() {
  install_build_packages ffmpeg libegl-dev libgl-dev libgmock-dev libgtest-dev librapidcheck-dev python3-dev python3-venv \
    libgl1-mesa-dri libglx-mesa0 libheif-examples libobs-dev libtiff-tools mono-mcs valgrind xdotool xvfb "$@"
}

# Gives pip its arguments, in a virtual environment of the project's own.
install_python_packages() {
  [[ -x $venv/bin/pip ]] || python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Usage: install_conda_packages NAME FILE PACKAGE...
# Installs packages that Debian lacks from conda-forge into build/NAME, unless that folder has FILE. Fails without micromamba.
install_conda_packages() {
  local prefix=$root/build/$1
  [[ -e $prefix/$2 ]] && return
  command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${@:3}" && return
  echo "$1 could not be installed with micromamba" >&2
  return 1
}

install_shader_compiler() {
  install_conda_packages shaderc bin/glslc shaderc=2026.3 libvulkan-headers=1.4.341
}

install_vapoursynth() {
  install_conda_packages vapoursynth bin/vspipe vapoursynth=73
}

# Adds lavapipe, a software Vulkan device with cooperative matrices, and the validation layer to those that the machine
# has. Without any device, Vulkan's tests report a skip.
use_lavapipe() {
  local prefix=$root/build/mesa-lavapipe
  install_conda_packages mesa-lavapipe lib/libEGL_mesa.so mesa-lavapipe mesa-llvmpipe vulkan-validation-layers || return 0
  sed -i "s|\"libVkLayer|\"$prefix/lib/libVkLayer|" "$prefix"/share/vulkan/explicit_layer.d/*.json
  # Both need a newer C++ library than the system's, which a program would otherwise have loaded first.
  mkdir -p "$prefix/runtime"
  ln -sf "$prefix"/lib/{libstdc++.so.6,libgcc_s.so.1} "$prefix/runtime"
  export LD_LIBRARY_PATH=$prefix/runtime${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  # Without this variable Mesa makes a folder in /tmp, and crashes if another test makes it at the same moment.
  export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$prefix/runtime}
  export GALLIVM_PERF=nopt  # The tests spend their time compiling, and not running.
  export IMPASTO_REQUIRE_VULKAN=1 VK_ADD_DRIVER_FILES=$prefix/share/vulkan/icd.d VK_ADD_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d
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
