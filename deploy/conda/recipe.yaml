# rattler-build build --recipe deploy/conda --channel conda-forge
package:
  name: kfarm
  version: 0.2.0

source:
  path: ../..

build:
  skip: not linux
  script:
    - cargo install --locked --no-track --root "$PREFIX" --path .
    - install -D -m 644 cmake/Kfarm.cmake "$PREFIX/share/cmake/kfarm/Kfarm.cmake"

requirements:
  build:
    - ${{ compiler('c') }}
    - rust >=1.91
    - sysroot_${{ target_platform }} 2.17.*

tests:
  - requirements:
      run:
        - gcc
    script:
      - echo 'int a;' > a.c
      - export KFARM_DIR=$PWD/cache
      - kfarm gcc -c a.c && kfarm gcc -c a.c
      - kfarm stats | grep '1 of 2 files'

about:
  summary: A compiler cache and compile farm for HPC codes
  license: Apache-2.0
  license_file: LICENSE
