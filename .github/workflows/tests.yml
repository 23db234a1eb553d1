# Checked with actionlint. It has not been run, and fedlnl has not been run on macOS or Windows.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CI: "1"

jobs:
  linux:
    runs-on: ubuntu-latest
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install uv
      - run: uv pip install --system --resolution lowest-direct --editable .
      - run: pip install hypothesis playwright pytest pytest-xdist websockets
      - run: pytest tests/common tests/client tests/server tests/privacy tests/fedlnl tests/e2e/test_command.py

  other-systems:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable ".[dev]"
      - run: fedlnl train
      - run: fedlnl train runtime=processes partition.sites=3 federation.rounds=3 privacy.secure_sums=true
      # The other tests need Linux's tools, signals or file modes.
      - run: pytest tests/common tests/client tests/server tests/fedlnl/test_estimator.py tests/fedlnl/test_frames.py
