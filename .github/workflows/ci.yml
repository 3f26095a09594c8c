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
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The tests install Debian's packages as root, and make namespaces and a Docker engine of their own.
    container:
      image: node:22-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Prepare Python and git
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends python3-venv
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: brew install ffmpeg ripgrep
      - name: Put the runner's Chrome on PATH
        run: |
          mkdir "$RUNNER_TEMP/bin"
          cat > "$RUNNER_TEMP/bin/google-chrome" <<'END'
          #!/bin/sh
          exec '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome' "$@"
          END
          chmod +x "$RUNNER_TEMP/bin/google-chrome"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: make test ARGS=-rs
