find_package(GTest CONFIG REQUIRED)

# One test binary for each stage, from the folder of the same name.
add_custom_target(unit_tests)
foreach(stage IN LISTS CIMC_STAGES)
  file(GLOB sources CONFIGURE_DEPENDS ${stage}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${stage}_tests ${sources})
  # Test bodies are mostly macro expansions, which are slow to optimize and gain nothing from it.
  target_compile_options(${stage}_tests PRIVATE -O0)
  target_include_directories(${stage}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${stage}_tests PRIVATE cimc_${stage} GTest::gmock_main)
  add_dependencies(unit_tests ${stage}_tests)
  add_test(NAME ${stage} COMMAND ${stage}_tests)
endforeach()

target_link_libraries(runtime_tests PRIVATE ONNX::onnx)  # Its parser makes the host steps.
set_source_files_properties(machine/docs_test.cpp PROPERTIES COMPILE_DEFINITIONS
  CIMC_DOCS="${PROJECT_SOURCE_DIR}/docs")

add_subdirectory(fuzz EXCLUDE_FROM_ALL)
