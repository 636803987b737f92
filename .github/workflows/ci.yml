name: CI
on:
  push: {branches: [main]}
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The plugins' tests need Debian 12's PostgreSQL, and buildah needs to mount.
    container:
      image: golang:1.26-bookworm
      options: --privileged
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends postgresql bzip2
      - uses: actions/checkout@v5
        with: {fetch-depth: 0} # test/compat builds earlier releases
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
