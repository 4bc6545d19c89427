set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# A fused multiply-add rounds once where ONNX Runtime rounds twice, and would break bit-exactness.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers)

# Protobuf's package names eighty Abseil libraries. Linked directly, they come before the C++
# library in each search for a symbol, which makes start-up a third slower.
add_link_options(LINKER:--as-needed)
