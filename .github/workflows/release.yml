# Builds the wheels and the shell for each system. A tag such as v0.1.0 also drafts a release with them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95

      - name: Build the shell
        run: |
          cargo build --release --locked --package inlay-cli
          mkdir -p dist "inlay-$TARGET"
          cp LICENSE README.md "target/release/inlay$([[ $RUNNER_OS == Windows ]] && echo .exe)" "inlay-$TARGET"
          tar -czf "dist/inlay-$TARGET.tar.gz" "inlay-$TARGET"
      - name: Run the tour
        run: target/release/inlay -f examples/tour.sql

      # On Linux this builds in a container with an old C library, so that the wheel runs on old systems.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl polars
          python examples/upsert.py
          inlay -f examples/tour.sql

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  sources:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pipx run maturin sdist --out dist
      - run: pipx run build --outdir dist dbt-inlay
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: [native, sources]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
