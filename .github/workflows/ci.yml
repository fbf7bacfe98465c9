name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The scripts install all that they need. Hosted runners have no GPU and no CUDA toolkit, so the GPU's tests report a skip.
  test-and-lint:
    runs-on: ubuntu-24.04
    container: debian:12  # Ubuntu lacks clang-tidy 22, which is three times as fast as 19.
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - name: Get micromamba, which brings VapourSynth, Vulkan's tools and actionlint
        uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  engine-alone:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install ninja-build libfmt-dev libhwy-dev libprotozero-dev nlohmann-json3-dev
      - run: cmake --preset engine -DIMPASTO_WERROR=ON
      - run: cmake --build --preset engine
