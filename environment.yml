name: cimc
channels: [conda-forge]
dependencies:
  # Build
  - cxx-compiler
  - cmake
  - ninja
  - ccache
  - clang-tools=22
  - clang-22  # Holds the built-in headers that clang-tidy needs.
  - pkg-config
  # Libraries
  - libonnx=1.22
  - libprotobuf
  - onnxruntime-cpp=1.24.2=*cpu*  # without the build string, conda picks CUDA
  - llvmdev=22
  - zlib
  - libhwy=1.4
  - fmt=12.1  # as PyTorch has it, so that both can be in one process
  - spdlog=1.17
  - cli11
  - tbb-devel
  - tomlplusplus
  - nlohmann_json
  - libzip
  - imagemagick=7.1.2=imagemagick*  # Decodes and resizes pictures. The other builds are under the AGPL.
  - libheif=*=lgpl*  # ImageMagick loads it, and the other build brings a video encoder.
  - icu
  - gtest
  - gmock
  # Python: the binding, sweeps, the zoo, benchmarks and tests
  - python=3.11
  - onnx
  - onnxruntime=1.24.2=*cpu*
  - numpy
  - pillow
  - pytest
  - ruff
  - mypy
  - nanobind
  - scikit-build-core
  - distributed
  - optuna
  - matplotlib-base
  # Packaging and lint
  - pip
  - rattler-build
  - shellcheck
