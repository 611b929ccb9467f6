# A project's .github/workflows/build.yml, with a copy of kfarm in its folder `kfarm`.
name: build
on: [push, pull_request]
jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: ./kfarm/deploy/github
        with:
          read-only: ${{ github.event_name == 'pull_request' }}
      - run: cmake -G Ninja -B build && cmake --build build
      - run: kfarm stats
