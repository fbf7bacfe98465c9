name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    # The pinned sources come from Debian's archive, and MinGW-w64 and Wine are Debian's too.
    container:
      image: debian:12
      options: --privileged  # debootstrap mounts file systems.
    timeout-minutes: 180
    strategy:
      matrix:
        kinds: [linux wheels, windows sources]
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: for kind in ${{ matrix.kinds }}; do scripts/package "$kind"; done
      - run: scripts/test-packages
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.kinds }}
          path: |
            build/packages/*
            build/wheels/*

  # A person reads the draft, and publishes it.
  draft:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - run: find . -type f -print0 | xargs -0 gh release create "$GITHUB_REF_NAME" --draft --generate-notes
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
