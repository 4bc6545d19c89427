# The conda package: rattler-build build --recipe packaging -c conda-forge
package:
  name: cimc
  version: 0.1.0

source:
  path: ..

build:
  script: CMAKE_PREFIX_PATH=$PREFIX $PYTHON -m pip install . --no-build-isolation --no-deps
  python:
    entry_points:
      - cimc-sweep = cimc.sweep.command:main
      - cimc-zoo = cimc.zoo.command:main

requirements:
  build:
    - cxx-compiler
    - cmake
    - ninja
    - pkg-config
    - ${{ "sysroot_" ~ target_platform }} 2.34.*
  host:
    - python 3.11.*
    - pip
    - nanobind
    - scikit-build-core
    - libonnx 1.22.*
    - libprotobuf
    - libabseil
    - onnxruntime-cpp 1.24.2.* *cpu*
    - llvmdev 22.*
    - zlib
    - zstd  # LLVM links to it.
    - libhwy 1.4.*
    - fmt 12.1.*
    - spdlog 1.17.*
    - cli11
    - tbb-devel
    - tomlplusplus
    - nlohmann_json
    - libzip
    - imagemagick 7.1.2.* imagemagick*
    - libheif * lgpl*
    - icu
  run:
    - __glibc >=2.34
    - libgcc >=15  # cxx-compiler does not export its own libraries.
    - libstdcxx >=15
    - python
    - numpy
    - tomlplusplus
    - imagemagick 7.1.2.* imagemagick*
    - libheif * lgpl*
    - onnxruntime-cpp 1.24.2.* *cpu*
    - onnxruntime 1.24.2.* *cpu*
    - onnx 1.22.*
    - matplotlib-base
    - distributed
    - optuna

tests:
  - script:
      - cimc targets
      - cimc-sweep --help
      - cimc-zoo --help

about:
  summary: An ONNX compiler and bit-exact simulator for compute-in-memory accelerators
  license: Apache-2.0
  license_file: LICENSE
