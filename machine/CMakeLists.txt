cimc_stage(machine USES support LIBRARIES tomlplusplus::tomlplusplus ZLIB::ZLIB)

# The built-in targets are compiled in, so that the binary needs no data files.
file(GLOB target_files CONFIGURE_DEPENDS target/targets/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${target_files})
foreach(path ${target_files})
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND builtins "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtin_targets.inc CONTENT "@builtins@" @ONLY)
target_include_directories(cimc_machine PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
