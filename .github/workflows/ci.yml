name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: bash .ci/run
        env:
          # The compiler is installed anew each time, so its date says nothing.
          CCACHE_COMPILERCHECK: content
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: zoo
          path: build/zoo.xml
          if-no-files-found: ignore
