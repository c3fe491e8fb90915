name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  engine-and-scene:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test

  desktop:
    name: Self-tests in Slicer ${{ matrix.slicer }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        slicer: ["5.10.0", "5.12.3"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the libraries that Slicer needs
        run: |
          sudo apt-get update
          sudo apt-get install --yes xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 \
            qt5dxcb-plugin libxcb-cursor0 libsm6
      - name: Download the official release
        env:
          VERSION: ${{ matrix.slicer }}
        run: |
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location --retry 3 --output "$RUNNER_TEMP/slicer.tar.gz" \
            "https://download.slicer.org/download?os=linux&stability=release&version=$VERSION"
          tar --extract --file "$RUNNER_TEMP/slicer.tar.gz" --directory "$RUNNER_TEMP/slicer" --strip-components 1
          echo "SLICER=$RUNNER_TEMP/slicer/Slicer" >> "$GITHUB_ENV"
      - name: Run the self-tests
        run: |
          python -m pip install pytest hypothesis
          python -m pytest Testing/slicer/desktop
